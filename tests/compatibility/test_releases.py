"""What a release offered still works, and what it stored still opens."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from sayso.v1 import types_pb2 as pb
from tests.compatibility import stored
from tests.compatibility.names import public_names
from tests.support.audit import verify

RELEASES = sorted(Path(__file__).parent.glob("v[0-9]*"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def version(release):
    return int(release.name.removeprefix("v"))


def test_no_public_name_has_gone(release):
    assert set((release / "names.txt").read_text().splitlines()) - public_names() == set()


def test_its_migration_has_not_been_edited(release):
    recorded = (release / "migration.sha256").read_text().strip()
    assert stored.migration_digest(version(release)) == recorded, "add a new migration instead"


def test_its_database_opens_whole(release, database_url, start_sidecar):
    stored.load(database_url, release / "tables", version(release))
    sidecar = start_sidecar(stored.POLICY, database_url=database_url)
    agent = sidecar.agent
    assert verify(database_url, release / "audit.pub")["problems"] == []

    found = {state: stored.ask(sidecar, state) for state in stored.STATES}
    for state, answer in found.items():
        assert pb.ActionState.Name(answer.state) == f"ACTION_STATE_{state.upper()}"
    assert json.loads(found["succeeded"].result_json) == {"refund": "R-1"}
    assert "No receipt." in found["rejected"].reason
    assert "4242424242" not in str(sidecar.sam.get(found["pending"]))

    assert json.loads(agent.resume(found["approved"]).arguments_json)["amount"] == 700
    sidecar.frank.approve(found["pending"])  # the first vote is in the database
    grant = agent.resume(found["pending"])
    assert (grant.arguments_json, grant.checkpoint.data) == (stored.ODD, stored.CHECKPOINT)

    (paused,) = sidecar.admin.list(run_id="workflow")
    sidecar.frank.approve(sidecar.fiona.approve(paused))
    assert stored.workflow(sidecar).resume("workflow").result["paid"] == 600

    (usage,) = sidecar.admin.get(agent.check("refund", {"amount": 1})).limits
    assert Decimal(usage.total) == 4 * Decimal("800.10") + 700 + 600 + 1
