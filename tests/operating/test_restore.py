"""A dump goes into a new cluster, and Sayso carries on there."""

import re

import pytest

from sayso.v1 import types_pb2 as pb
from tests.operating import manual
from tests.support import cli, docs, refused, sql

pytestmark = pytest.mark.external


def spend_transaction_ids(url, up_to):
    sql(
        url,
        f"""DO $$ BEGIN
            WHILE pg_current_xact_id() < '{up_to}' LOOP COMMIT; END LOOP;
        END $$""",
    )


@pytest.fixture
def move(new_cluster, start_sidecar, tmp_path):
    """A sidecar on a cluster of some age, and the steps that take its data to a new one."""

    class Move:
        def __init__(self):
            self.owner_url, url = manual.set_up(new_cluster())
            spend_transaction_ids(url, 5000)
            self.old = start_sidecar(manual.POLICY, database_url=url)

        def dump(self):
            manual.run("pg_dump", tmp_path, OLD_URL=self.owner_url)

        def restore(self):
            self.old.stop()
            owner_url, url = manual.make_roles(new_cluster())
            manual.run("pg_restore", tmp_path, NEW_URL=owner_url)
            return start_sidecar(manual.POLICY, database_url=url)

    return Move()


def test_actions_totals_and_watching_carry_on_in_a_new_cluster(move):
    old, paying = move.old, {"tool": "refund", "arguments": {"amount": 100}, "run_id": "paid"}
    paid = old.agent.check(**paying)
    old.agent.report(paid, result={"refund": "re_1"})
    running = old.agent.check("refund", {"amount": 200})
    approved = old.agent.check("refund", {"amount": 600}, checkpoint=b"\x00\xffstate")
    old.sam.approve(approved)
    pending = old.agent.check("refund", {"amount": 700})
    story = old.sam.events(approved)
    move.dump()
    new = move.restore()

    assert new.sam.events(approved) == story
    repeat = new.agent.check(**paying)
    assert (repeat.verdict, repeat.result_json) == (pb.VERDICT_DUPLICATE, '{"refund": "re_1"}')
    assert new.agent.report(running).state == pb.ACTION_STATE_SUCCEEDED
    grant = new.agent.resume(approved)
    assert (grant.verdict, grant.checkpoint.data) == (pb.VERDICT_ALLOW, b"\x00\xffstate")
    assert new.agent.resume(approved).verdict == pb.VERDICT_DUPLICATE
    assert new.agent.check("refund", {"amount": 1401}).verdict == pb.VERDICT_DENY

    # The old events now seem to come from transactions that have yet to happen.
    [(ahead,)] = new.sql("SELECT max(transaction_id) > pg_current_xact_id() FROM sayso.events")
    assert ahead
    watch = new.sam.watch()
    try:
        changes = ((each.action.id, each.action.state) for each in watch)
        assert {next(changes)[0], next(changes)[0]} == {pending.action_id, approved.action_id}
        new.sam.approve(pending)
        assert next(changes) == (pending.action_id, pb.ACTION_STATE_APPROVED)

        spend_transaction_ids(new.database_url, 6000)
        held = new.agent.check("refund", {"amount": 1400})
        repeated = dict(iter(changes.__next__, (held.action_id, pb.ACTION_STATE_PENDING)))
        assert repeated[paid.action_id] == pb.ACTION_STATE_SUCCEEDED
        assert all(new.sam.get(action).state == state for action, state in repeated.items())
    finally:
        watch.cancel()


def test_what_came_after_the_dump_is_forgotten_and_can_run_again(move):
    old, paying = move.old, {"tool": "refund", "arguments": {"amount": 100}, "run_id": "late"}
    caught, missed = (old.agent.check("refund", {"amount": 600}) for _ in range(2))
    for action in caught, missed:
        old.sam.approve(action)
    move.dump()
    late = old.agent.check(**paying)
    for grant in late, old.agent.resume(caught), old.agent.resume(missed):
        assert old.agent.report(grant).state == pb.ACTION_STATE_SUCCEEDED
    new = move.restore()

    listing = re.search(r"`sayso (pending .+?)`", (docs.ROOT / manual.PAGE).read_text())[1]
    as_admin = "--server", new.address, "--token", new.token("admin")
    assert caught.action_id[:8] in cli.sayso(*listing.split(), *as_admin).out
    assert cli.sayso("cancel", caught.action_id, *as_admin).code == 0
    assert new.agent.resume(caught).verdict == pb.VERDICT_DENY
    assert new.agent.resume(missed).verdict == pb.VERDICT_ALLOW

    with refused("NOT_FOUND", "NOT_FOUND"):
        new.agent.resume(late)
    again = new.agent.check(**paying)
    assert again.verdict == pb.VERDICT_ALLOW
    assert again.action_id != late.action_id
