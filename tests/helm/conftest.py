import shutil
import uuid
from contextlib import ExitStack

import pytest

from tests.helm.cluster import Namespace, Shell, api_server, pod_of
from tests.helm.kubelet import Pod
from tests.support.docs import ROOT


@pytest.fixture(scope="session")
def shell(tmp_path_factory):
    return Shell(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def example_agent(shell, tmp_path_factory):
    """A copy of the example chart, with the Sayso chart packed into it."""
    charts = shutil.copytree(ROOT / "helm", tmp_path_factory.mktemp("charts") / "helm")
    shell.run("helm", "dependency", "update", charts / "example-agent")
    return charts / "example-agent"


@pytest.fixture(scope="session")
def kubeconfig(shell):
    with api_server(shell.home) as config:
        yield config


@pytest.fixture
def namespace(shell, kubeconfig):
    return Namespace(shell.home, f"test-{uuid.uuid4().hex[:8]}", kubeconfig).open()


@pytest.fixture
def schedule(namespace, open_dir):
    """`schedule(workload)`: its Pod, admitted by the API server and with its volumes in place."""
    with ExitStack() as stack:
        yield lambda workload: Pod(namespace, *namespace.create(pod_of(workload)), open_dir, stack)
