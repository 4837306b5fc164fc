import os
import subprocess
import sys
import zipfile

import pytest

from tests.client.helpers import environment
from tests.support.docs import ROOT

USE = """
import importlib.metadata, google.protobuf, sayso, sayso.v1.gate_pb2_grpc

print(google.protobuf.__version__.split(".")[0])
guard = sayso.Gate(timeout=60).guard(on_hold="raise", name="process_refund")
print(guard(lambda amount: amount)(80))
print(*sorted(d.name.lower().replace("_", "-") for d in importlib.metadata.distributions()))
"""
PIP = [sys.executable, "-m", "pip", "-q"]


def test_the_client_carries_the_projects_licence():
    assert (ROOT / "clients/python/LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", "--no-deps", "-w", folder, ROOT / "clients/python"], check=True)
    [wheel] = folder.iterdir()
    names = zipfile.ZipFile(wheel).namelist()
    assert "sayso/py.typed" in names
    assert any(name.endswith("/LICENSE") for name in names)
    return wheel


@pytest.mark.external
@pytest.mark.parametrize(
    ("major", "pins"),
    [("5", ["grpcio==1.71.2", "opentelemetry-api==1.30.0"]), ("6", []), ("7", [])],
)
def test_the_client_installs_alone_and_works_on_protobuf(sidecar, wheel, tmp_path, major, pins):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    python = tmp_path / "bin/python"
    install = [*PIP, "--python", python, "install", wheel, f"protobuf=={major}.*", *pins]
    subprocess.run(install, check=True)
    env = os.environ | environment(sidecar)
    printed = subprocess.check_output([python, "-I", "-c", USE], env=env, cwd=tmp_path, text=True)
    version, result, installed = printed.splitlines()
    assert (version, result) == (major, "80")
    theirs = {"typing-extensions", "importlib-metadata", "zipp", "deprecated", "wrapt"}
    expected = {"sayso-client", "grpcio", "protobuf", "opentelemetry-api"}
    assert set(installed.split()) - theirs == expected
