"""Three replicas on one database, shared by every test here.

`one` and `two` run the module's `POLICY`. `updated` runs its `UPDATED`, as during a rollout.
"""

from contextlib import ExitStack, closing

import pytest

from tests.promises.clock import Clock
from tests.promises.helpers import race, set_policies
from tests.support.sidecar import CAST, Sidecar

_CAST = CAST | {"bea": ("reviewer", ["support", "finance"])}


@pytest.fixture(scope="session")
def replicas(postgres, tmp_path_factory):
    with postgres.database() as url, ExitStack() as stack:
        policy = "{version: 1, name: shop, default: deny}"
        sidecars = [
            Sidecar(tmp_path_factory.mktemp("replica"), policy, database_url=url, identities=_CAST)
            for _ in range(3)
        ]
        for sidecar in sidecars:
            stack.callback(sidecar.close)
        race(sidecar.start for sidecar in sidecars)
        assert not postgres.pooler_url or "behind a pooler" in sidecars[0].log
        yield sidecars


@pytest.fixture
def one(request, replicas):
    policy = request.module.POLICY
    texts = policy, policy, getattr(request.module, "UPDATED", policy)
    set_policies(dict(zip(replicas, texts, strict=True)))
    return replicas[0]


@pytest.fixture
def two(one, replicas):
    return replicas[1]


@pytest.fixture
def updated(one, replicas):
    return replicas[2]


@pytest.fixture(scope="session")
def clock(replicas):
    with closing(Clock(replicas[0].database_url, sweepers=len(replicas))) as clock:
        yield clock
