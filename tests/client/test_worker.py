import asyncio
import threading
from decimal import Decimal

import pytest

import sayso
from tests.client.helpers import both_ways, done, fails, in_background, state
from tests.support import wait_until
from tests.support.cli import sayso as command


@both_ways
def test_a_deferred_call_runs_in_the_worker_as_approved(sidecar, gate, run_id, way):
    paid = []

    @gate.guard(on_hold="defer", queue=run_id, omit=["ledger"])
    @way
    def process_refund(amount: Decimal, ledger):
        ledger.append(amount)
        return 1000 / amount

    assert done(process_refund(80, paid)) == Decimal("12.5")
    replies = [done(process_refund(amount, paid)) for amount in (800, 801, 802, 803)]
    assert "has not run" in replies[0]
    worker = sayso.Worker([process_refund], concurrency=1, supply={"ledger": paid})
    worker.drain()
    assert paid == [80]

    sidecar.fiona.approve(replies[0].action_id, arguments={"amount": 0})
    sidecar.fiona.approve(replies[1].action_id)
    sidecar.fiona.reject(replies[2].action_id)
    assert done(process_refund(801, paid)).action_id == replies[1].action_id
    worker.drain()
    assert paid == [80, 0, 801]
    states = [state(sidecar, reply) for reply in replies]
    assert states == ["failed", "succeeded", "rejected", "pending"]


def test_a_stopping_worker_finishes_what_it_has_and_takes_no_more(sidecar, gate, run_id):
    entered, leave = [], threading.Event()

    @gate.guard(on_hold="defer", queue=run_id)
    def book(seat: int):
        entered.append(seat)
        leave.wait(60)

    replies = [book(seat) for seat in range(3)]
    for reply in replies:
        sidecar.fiona.approve(reply.action_id)
    worker = sayso.Worker([book], concurrency=2)
    working = in_background(lambda: asyncio.run(worker.serve()))
    wait_until(lambda: len(entered) == 2)
    worker.stop()
    leave.set()
    working.result(60)
    assert [state(sidecar, reply) for reply in replies] == ["succeeded", "succeeded", "approved"]


def test_a_worker_that_is_refused_ends(sidecar):
    gate = sayso.Gate(sidecar.address, token="wrong")
    with fails("BAD_TOKEN"):
        sayso.Worker([gate.guard(on_hold="defer", queue="q", name="book")(lambda: 1)]).run()


def test_a_worker_refuses_what_it_could_not_run(gate):
    with pytest.raises(TypeError, match='on_hold="defer"'):
        sayso.Worker([gate.guard(on_hold="raise")(lambda: 1)])
    with fails("BAD_ARGUMENTS", "supply="):
        sayso.Worker([gate.guard(on_hold="defer", queue="q", omit=["db"])(lambda db: 1)])


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("shop.py", "write shop:tools"),
        ("shop.py:tools", "write shop:tools"),
        ("no_such_shop:tools", "There is no module no_such_shop"),
        ("json:tools", "json has no tools"),
        ("json:dumps", "is not guarded"),
    ],
)
def test_the_command_explains_a_wrong_target(target, message, monkeypatch):
    monkeypatch.syspath_prepend(".")  # Puts the path back afterwards.
    assert message in command("worker", target).error
