"""Calls that go through Postgres, through the Python client, beside CTRLRun and LangGraph."""

from functools import partial
from uuid import uuid4

import sayso
from tests.benchmarks import peers
from tests.benchmarks.measure import Row, interleave, latency, latency_row, timed

POLICY = """
version: 1
default: deny
rules:
  - {name: refunds, tools: [refund], effect: allow}
  - {name: large-refunds, tools: [refund], above: {args.amount: 500}, effect: review}
"""


def sayso_work(rig, sidecar):
    """An allowed call with its report, and a held one that is approved, resumed and reported."""
    gate = rig.keep(sayso.Gate(sidecar.address, token=sidecar.token("agent")))
    reviewer = sidecar.fiona

    @gate.guard(on_hold="raise")
    def refund(order: str, amount: int):
        return amount

    def allowed():
        order = uuid4().hex
        with sayso.scope(run_id=order, call_id="call-1"):
            assert refund(order, 80) == 80

    def held(finish):
        order = uuid4().hex
        with sayso.scope(run_id=order, call_id="call-1"):
            try:
                refund(order, 800)
            except sayso.Held as hold:
                action_id = hold.action_id
            reviewer.approve(action_id)
            assert finish(action_id) == 800

    def by_grant(action_id):
        grant = gate.claim(action_id)
        return gate.perform(grant, lambda: refund.__wrapped__(**grant.arguments))

    # `resume` first reads the action, to see that it fits the function.
    return allowed, partial(held, by_grant), partial(held, partial(gate.resume, refund))


def run(rig):
    sidecar = rig.sidecar(POLICY)
    allowed, held, looked_up = sayso_work(rig, sidecar)
    peer_allowed, peer_held = peers.ctrlrun_work(rig.database())
    work = {
        "allowed": allowed,
        "held": held,
        "looked_up": looked_up,
        "peer_allowed": peer_allowed,
        "peer_held": peer_held,
        "langgraph": peers.langgraph_work(rig),
        "commit": peers.commit_work(rig),
    }
    count = rig.count(200)
    times = interleave(rig.rounds, **{name: timed(one, count) for name, one in work.items()})
    ((finished,),) = sidecar.sql("SELECT count(*) FROM sayso.actions WHERE state = 'succeeded'")
    assert finished == 3 * count * (rig.rounds + 1)

    cycle = "Hold, approve, resume, report"
    yield latency_row(
        "Tracked call and report / CTRLRun",
        times["allowed"], times["peer_allowed"], must=0.75, goal=0.4,
    )  # fmt: skip
    yield latency_row(f"{cycle} / CTRLRun", times["held"], times["peer_held"], must=0.75, goal=0.5)
    yield latency_row(
        "The same with `gate.resume` / CTRLRun", times["looked_up"], times["peer_held"]
    )
    yield latency_row(f"{cycle} / LangGraph", times["held"], times["langgraph"])
    yield Row("One bare commit", latency(times["commit"]))
