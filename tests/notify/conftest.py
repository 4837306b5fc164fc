import pytest

from tests.notify.receivers import Receivers


@pytest.fixture(scope="module")
def receivers():
    with Receivers() as receivers:
        yield receivers


@pytest.fixture(scope="module", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield
