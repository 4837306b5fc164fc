"""Cerbos, with a policy that matches the untracked benchmark's, and its traces and log on."""

import json
from pathlib import Path

import grpc
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tests.benchmarks.measure import Load
from tests.benchmarks.rig import free_address

(PROGRAM,) = Path(".tools/cerbos/node_modules/@cerbos").glob("cerbos-*/cerbos-*")
METHOD = "/cerbos.svc.v1.CerbosService/CheckResources"
ALLOW, DENY = 1, 2


def _rule(actions, effect, expression=None):
    condition = {"condition": {"match": {"expr": expression}}} if expression else {}
    return {"actions": actions, "effect": effect, "roles": ["agent"], **condition}


POLICY = {
    "apiVersion": "api.cerbos.dev/v1",
    "resourcePolicy": {
        "version": "default",
        "resource": "tool",
        "rules": [
            _rule(["search_*"], "EFFECT_ALLOW"),
            _rule(["search_orders"], "EFFECT_DENY", "R.attr.limit > 1000"),
            _rule(["search_orders"], "EFFECT_DENY", 'R.attr.region != "eu"'),
            *(_rule([f"tool_{n}"], "EFFECT_DENY", f"R.attr.amount > {n}") for n in range(7)),
        ],
    },
}


class Cerbos:
    def __init__(self, rig):
        folder = rig.folder / "cerbos"
        (folder / "policies").mkdir(parents=True)
        (folder / "policies" / "tool.json").write_text(json.dumps(POLICY))
        self._folder, self._address, self.log = folder, free_address(), folder / "decisions.log"
        settings = {
            "server": {"grpcListenAddr": self._address, "httpListenAddr": free_address()},
            "storage": {"driver": "disk", "disk": {"directory": str(folder / "policies")}},
            "telemetry": {"disabled": True},
            "audit": {
                "enabled": True,
                "accessLogsEnabled": False,
                "decisionLogsEnabled": True,
                "backend": "file",
                "file": {"path": str(self.log)},
            },
        }
        (folder / "config.yaml").write_text(json.dumps(settings))
        PROGRAM.chmod(0o755)
        self.process = rig.spawn(
            [PROGRAM, "server", f"--config={folder}/config.yaml", "--log-level=warn"],
            self._address,
            {
                "CERBOS_NO_TELEMETRY": "1",
                "OTEL_SERVICE_NAME": "cerbos",
                "OTEL_TRACES_SAMPLER": "always_on",
                "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"http://{rig.sink}",
                "OTEL_EXPORTER_OTLP_TRACES_INSECURE": "true",
            },
        )
        channel = rig.keep(grpc.insecure_channel(self._address))
        self._types = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))

    def load(self, arguments, effect):
        resource = {"kind": "tool", "id": "call-1", "attr": arguments}
        request = json_format.ParseDict(
            {
                "requestId": "run-1",
                "principal": {"id": "agent", "roles": ["agent"]},
                "resources": [{"actions": ["search_orders"], "resource": resource}],
            },
            self._type("cerbos.request.v1.CheckResourcesRequest")(),
        )
        parse = self._type("cerbos.response.v1.CheckResourcesResponse").FromString

        def is_right(answer):
            return parse(answer).results[0].actions["search_orders"] == effect

        return Load(self._folder, self._address, METHOD, request, is_right)

    def _type(self, name):
        return message_factory.GetMessageClass(self._types.FindMessageTypeByName(name))
