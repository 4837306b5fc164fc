"""The client's tests share one sidecar. Each works in a run of its own."""

import uuid

import pytest

import sayso
from tests.client.helpers import POLICY, connect
from tests.support.sidecar import Sidecar


@pytest.fixture(scope="package")
def sidecar(postgres, tmp_path_factory):
    with postgres.database() as url:
        sidecar = Sidecar(tmp_path_factory.mktemp("client"), POLICY, database_url=url)
        try:
            yield sidecar.start()
        finally:
            sidecar.close()


@pytest.fixture
def gate(sidecar):
    with connect(sidecar) as gate:
        yield gate


@pytest.fixture
def run_id():
    run_id = uuid.uuid4().hex
    with sayso.scope(run_id=run_id):
        yield run_id
