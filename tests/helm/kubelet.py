"""Stands in for a kubelet and a container engine: runs a stored Pod's containers as processes.

Commands, variables and files are the Pod's own. Two things are moved: each mount to a temporary
folder, and each port from every interface to a free one on loopback.
"""

import base64
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2

from tests.helm.cluster import free_port
from tests.support import wait_until
from tests.support.docs import ROOT


def image_setting(instruction):
    """The arguments of each such instruction in the image's last stage."""
    stage = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    return re.findall(rf"^{instruction} (.+)$", stage, re.MULTILINE)


class Process:
    """The image's entry point, with only the image's variables and these."""

    def __init__(self, folder, arguments, variables):
        self.home = Path(tempfile.mkdtemp(dir=folder))
        self._log = self.home.with_suffix(".log")
        [entrypoint] = map(json.loads, image_setting("ENTRYPOINT"))
        env = dict(setting.split("=", 1) for setting in image_setting("ENV"))
        env |= dict.fromkeys(["HOME", "TMPDIR"], str(self.home))
        env["PATH"] = str(Path(sys.executable).parent)
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*entrypoint, *(arguments or json.loads(*image_setting("CMD")))],
                env=env | variables,
                cwd=self.home,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, condition):
        def holds():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_until(holds)

    def kill(self):
        self.process.kill()
        self.process.wait()
        print(self.log)  # pytest shows it if the test failed


class Pod:
    def __init__(self, namespace, stored, folder, stack):
        self._namespace, self._stack = namespace, stack
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self.spec = stored["spec"]
        self._containers = {
            container["name"]: container
            for container in self.spec.get("initContainers", []) + self.spec["containers"]
        }
        self._declared = {
            port["name"]: port["containerPort"]
            for container in self._containers.values()
            for port in container.get("ports", [])
        }
        self._moved = {number: free_port() for number in self._declared.values()}
        self.sync_volumes()

    def start(self, name):
        """Returns the Process once its startup probe passes, if it has one."""
        container = self._containers[name]
        variables = self.variables(name)
        arguments = [self._move(container, _expand(text, variables)) for text in container["args"]]
        running = Process(self._folder, arguments, variables)
        self._stack.callback(running.kill)
        if "startupProbe" in container:
            running.wait_for(lambda: self.passes(name, "startupProbe"))
        return running

    def variables(self, name):
        container, found = self._containers[name], {}
        if self.spec["enableServiceLinks"]:
            found |= self._service_links()
        for variable in container.get("env", []):
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                found[variable["name"]] = self._data("secret", source)[source["key"]].decode()
            else:
                found[variable["name"]] = self._move(container, _expand(variable["value"], found))
        return found

    def address(self, port_name):
        return f"127.0.0.1:{self._moved[self._declared[port_name]]}"

    def passes(self, name, probe):
        request = self._containers[name][probe]["httpGet"]
        url = f"http://{self.address(request['port'])}{request['path']}"
        try:
            return httpx2.get(url, trust_env=False, timeout=30).is_success
        except httpx2.TransportError:
            return False

    def sync_volumes(self):
        for volume in self.spec.get("volumes", []):
            folder = self._folder / volume["name"]
            folder.mkdir(exist_ok=True)
            if "emptyDir" not in volume:
                _swap_in(folder, dict(self._files(volume["projected"]["sources"])))

    def _files(self, sources):
        for source in sources:
            [(kind, reference)] = source.items()
            data = self._data(kind, reference)
            for item in reference.get("items") or [{"key": key, "path": key} for key in data]:
                yield item["path"], data[item["key"]]

    def _data(self, kind, reference):
        decode = base64.b64decode if kind == "secret" else str.encode
        stored = self._namespace.get(kind, reference["name"])["data"]
        return {key: decode(value) for key, value in stored.items()}

    def _service_links(self):
        for service in self._namespace.get("services")["items"]:
            prefix = service["metadata"]["name"].upper().replace("-", "_")
            host, ports = service["spec"]["clusterIP"], service["spec"]["ports"]
            yield f"{prefix}_SERVICE_HOST", host
            yield f"{prefix}_SERVICE_PORT", str(ports[0]["port"])
            yield f"{prefix}_PORT", f"tcp://{host}:{ports[0]['port']}"
            for port in ports:
                yield f"{prefix}_SERVICE_PORT_{port['name'].upper()}", str(port["port"])
                yield f"{prefix}_PORT_{port['port']}_TCP", f"tcp://{host}:{port['port']}"

    def _move(self, container, text):
        mounts = {
            m["mountPath"]: self._folder / m["name"] for m in container.get("volumeMounts", [])
        }
        return move(text, mounts, self._moved)


def move(text, folders, ports):
    for inside, outside in folders.items():
        text = re.sub(rf"(^|[=:]){re.escape(inside)}(?=/|$)", rf"\g<1>{outside}", text)
    return re.sub(r"0\.0\.0\.0:(\d+)", lambda found: f"127.0.0.1:{ports[int(found[1])]}", text)


def _expand(text, variables):
    def value(found):
        return variables.get(found[1], found[0]) if found[1] else "$"

    return re.sub(r"\$\$|\$\((\w+)\)", value, text)


def _swap_in(folder, files):
    """As a kubelet updates a volume: each file links through ..data, which one rename repoints."""
    data = folder / "..data"
    old = data.resolve() if data.is_symlink() else None
    new = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, content in files.items():
        (new / name).write_bytes(content)
        (new / name).chmod(0o644)
    (folder / "..data_tmp").symlink_to(new.name)
    (folder / "..data_tmp").replace(data)
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    if old:
        shutil.rmtree(old)
