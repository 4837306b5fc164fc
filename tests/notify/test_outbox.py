"""The outbox when its processes crash, multiply or go away."""

import asyncio
from datetime import timedelta
from types import SimpleNamespace

import pytest

from sayso_sidecar.auth.principal import Principal, Role
from sayso_sidecar.errors import Refusal
from sayso_sidecar.gate.caller import Caller
from sayso_sidecar.gate.outbox import tidy_outbox, undelivered
from sayso_sidecar.store import outbox
from sayso_sidecar.store.database import Database
from tests.notify.receivers import HANG, SECRET
from tests.support import wait_until

POLICY = "{version: 1, default: review}"
LEASE = timedelta(minutes=1)


@pytest.fixture(scope="module")
def sidecar(start_shared_sidecar):
    return start_shared_sidecar(POLICY, flags=["--services", "gate"])


@pytest.fixture(autouse=True)
def one_receiver(sidecar):
    sidecar.sql("TRUNCATE sayso.outbox, sayso.receivers")
    run(sidecar, lambda db: outbox.serve_receivers(db, [outbox.Route("hook", (), (), ())]))


def run(sidecar, work):
    async def with_database():
        async with Database.open(sidecar.database_url, 4) as database:
            return await work(database)

    return asyncio.run(with_database())


def tidy(database):
    return tidy_outbox(SimpleNamespace(database=database))


def test_racing_replicas_take_each_message_once_and_in_order(sidecar):
    holds = [sidecar.agent.check("pay").action_id for _ in range(20)]
    taken = []

    async def replica(database):
        while len(taken) < len(holds):
            for message in await outbox.take_messages(database, ["hook"], LEASE):
                taken.append(message.action_id)
                await outbox.remove_message(database, message, timedelta(0), delivered=True)

    run(sidecar, lambda database: asyncio.gather(*(replica(database) for _ in range(4))))
    assert taken == holds


def test_a_sender_that_overran_its_lease_cannot_end_the_next(sidecar):
    sidecar.agent.check("pay"), sidecar.agent.check("pay")

    async def overrun(database):
        (late,) = await outbox.take_messages(database, ["hook"], timedelta(0))
        assert await outbox.take_messages(database, ["hook"], LEASE)
        await outbox.remove_message(database, late, timedelta(0), delivered=True)
        return await outbox.take_messages(database, ["hook"], LEASE)

    assert run(sidecar, overrun) == []


def test_with_no_one_to_deliver_the_outbox_stops_growing_and_empties(sidecar, caplog):
    held = sidecar.agent.check("pay")
    sidecar.sql("UPDATE sayso.receivers SET served_at = now() - interval '73h'")
    sidecar.sql("UPDATE sayso.outbox SET at = now() - interval '73h'")
    sidecar.agent.check("pay")
    run(sidecar, tidy)
    assert "Notifications for hook given up as too old: 1." in caplog.text
    (shown,) = sidecar.admin.status().receivers
    assert (shown.waiting, shown.given_up) == (0, 1)
    assert "no running sidecar" in shown.error

    def listed(role):
        caller = Caller(Principal("someone", role, frozenset()))
        return run(sidecar, lambda db: undelivered(SimpleNamespace(database=db), caller))

    assert [(each.action_id, each.given_up) for each in listed(Role.ADMIN)] == [
        (held.action_id, True)
    ]
    with pytest.raises(Refusal, match="admin"):
        listed(Role.REVIEWER)

    sidecar.sql("UPDATE sayso.outbox SET given_up_at = now() - interval '8 days'")
    run(sidecar, tidy)
    assert sidecar.sql("SELECT FROM sayso.outbox") == []


def test_notifications_survive_kill_9(sidecar, start_sidecar, receivers, tmp_path):
    sidecar.sql(
        "INSERT INTO sayso.receivers VALUES ('removed', '{}', '{}', '{}', now() - interval '6m')"
    )
    held = sidecar.agent.check("pay")
    sidecar.kill()  # between the commit and any attempt

    file = tmp_path / "notify.yaml"
    file.write_text(f"receivers: {{name: hook, webhook: '{receivers.url}/', secret: {{env: KEY}}}}")
    receivers.faults["/"] = lambda _: HANG
    central = start_sidecar(
        POLICY, database_url=sidecar.database_url, flags=["--notify", file], env={"KEY": SECRET}
    )
    wait_until(lambda: receivers.attempts("/", held))
    central.kill()  # in the middle of an attempt
    assert "removed is in no --notify file any more. Notifications dropped: 1." in central.log

    receivers.faults.clear()
    central.sql("UPDATE sayso.receivers SET free_at = now()")  # as when the lease has run out
    central.start()
    assert receivers.types("/", held, 1) == ["held"]
    assert len({each.headers["webhook-id"] for each in receivers.attempts("/", held)}) == 1
