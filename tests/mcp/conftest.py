import pytest

from tests.mcp.helpers import POLICY, Nearby, client_of, proxying
from tests.mcp.shop import Shop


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


@pytest.fixture
def server_era():
    return "session"


@pytest.fixture
def client_era():
    return "stateless"


@pytest.fixture
def shop(server_era):
    return Shop(server_era)


@pytest.fixture
def connect(sidecar, shop, client_era):
    """Each call is a new proxy in front of the same server."""
    endpoint = Nearby(shop)

    def connect(client=(), **options):
        return client_of(proxying(sidecar, endpoint, **options), client_era, **dict(client))

    return connect
