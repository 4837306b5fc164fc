import pytest

from tests.mcp.helpers import POLICY


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def sidecar(start_shared_sidecar):
    return start_shared_sidecar(POLICY)


@pytest.fixture
def as_agent(sidecar, monkeypatch):
    monkeypatch.setenv("SAYSO_SERVER", sidecar.address)
    monkeypatch.setenv("SAYSO_TOKEN", sidecar.token("agent"))
