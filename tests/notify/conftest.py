import pytest

from tests.notify.receivers import Receivers


@pytest.fixture(scope="module")
def receivers():
    with Receivers() as receivers:
        yield receivers


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
