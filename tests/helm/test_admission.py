"""A real API server takes each scenario, under the restricted pod security level."""

import json

import pytest

from tests.helm.cluster import WORKLOADS, documents, pod_of
from tests.support.docs import ROOT

pytestmark = pytest.mark.external

CHART = ROOT / "helm/sayso"
SCENARIOS = sorted((CHART / "ci").iterdir())


def admit(namespace, *chart):
    """Returns every object, the workloads' Pods included, as the API server stored it."""
    namespace.run("helm", "lint", "--strict", *chart)
    rendered = documents(namespace.run("helm", "template", "shop", *chart))
    pods = [pod_of(each) for each in rendered if each["kind"] in WORKLOADS]
    stored = namespace.create(*rendered, *pods)
    assert len(stored) == len(rendered) + len(pods)
    return stored


def selected(stored, kind, labels):
    return [
        each
        for each in stored
        if each["kind"] == kind and labels.items() <= each["metadata"].get("labels", {}).items()
    ]


def containers(pod):
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def port_names(pod):
    return {port["name"] for each in containers(pod) for port in each.get("ports", [])}


@pytest.mark.parametrize("values", SCENARIOS, ids=lambda path: path.stem)
def test_each_scenario_is_admitted(namespace, values):
    for pod in selected(admit(namespace, CHART, f"--values={values}"), "Pod", {}):
        assert all(each["securityContext"]["readOnlyRootFilesystem"] for each in containers(pod))


def test_every_selector_finds_its_own_pod_and_port(namespace, example_agent, tmp_path):
    [production] = documents((CHART / "ci/production-values.yaml").read_text())
    production["central"]["enabled"] = True
    (tmp_path / "values.yaml").write_text(json.dumps({"sayso": production}))
    stored = admit(namespace, example_agent, f"--values={tmp_path}/values.yaml")
    spec = {each["kind"]: each.get("spec") for each in stored}
    assert len(selected(stored, "Pod", {})) == 3  # the centre, the migration and the agent

    [central] = selected(stored, "Pod", spec["Service"]["selector"])
    assert {port["targetPort"] for port in spec["Service"]["ports"]} == port_names(central)
    for selector in spec["PodDisruptionBudget"]["selector"], spec["NetworkPolicy"]["podSelector"]:
        assert selected(stored, "Pod", selector["matchLabels"]) == [central]
    opened = {rule["ports"][0]["port"] for rule in spec["NetworkPolicy"]["ingress"]}
    assert opened == port_names(central) - {"grpc"}

    [service] = selected(stored, "Service", spec["ServiceMonitor"]["selector"]["matchLabels"])
    targets = {port["name"]: port["targetPort"] for port in service["spec"]["ports"]}
    assert targets[spec["ServiceMonitor"]["endpoints"][0]["port"]] == "sayso-metrics"
    backend = spec["Ingress"]["rules"][0]["http"]["paths"][0]["backend"]["service"]
    assert (backend["name"], targets[backend["port"]["name"]]) == ("shop-sayso", "inbox")
    assert service["metadata"]["name"] == "shop-sayso"

    [agent] = selected(stored, "Pod", spec["PodMonitor"]["selector"]["matchLabels"])
    assert {spec["PodMonitor"]["podMetricsEndpoints"][0]["port"]} == port_names(agent)


def test_the_server_refuses_a_privileged_pod_and_an_unknown_field(namespace, example_agent):
    rendered = namespace.run(
        "helm", "template", "shop", example_agent, "--set=sayso.serviceMonitor.enabled=true"
    )
    deployment, monitor = documents(rendered)
    pod = pod_of(deployment)
    pod["spec"]["initContainers"][0]["securityContext"] |= {
        "privileged": True,
        "allowPrivilegeEscalation": True,
    }
    assert 'violates PodSecurity "restricted:latest": privileged' in namespace.refuses(pod)
    monitor["spec"]["endpoints"] = []
    assert 'unknown field "spec.endpoints"' in namespace.refuses(monitor)
