"""Whether a call costs more in a full database, or against a busy limit."""

import asyncio
import itertools
import json
import time
from statistics import median
from uuid import uuid4

import grpc

from sayso.v1 import gate_pb2, gate_pb2_grpc
from sayso.v1 import types_pb2 as pb
from tests.benchmarks import tracked
from tests.benchmarks.measure import Row, interleave, latency_row, timed

LIMITED = f"""{tracked.POLICY}
limits:
  - name: daily
    tools: [refund]
    sum: args.amount
    per: args.customer
    window: 24h
    above: 1000000000
    effect: deny
"""

# Copies of one real, finished action, each with all the rows that it has.
_COPIES = """
    WITH model AS (SELECT * FROM sayso.actions WHERE id = $1),
    copies AS (SELECT md5($1 || n::text)::uuid AS id, n FROM generate_series(1, $2::int) AS n),
    actions AS (
        INSERT INTO sayso.actions
        SELECT new.* FROM model, copies AS c, json_populate_record(model::sayso.actions,
            json_build_object('id', c.id, 'run_id', c.id, 'fingerprint', md5(c.id::text),
                'created_at', model.created_at - n * interval '10 ms')) AS new
    ), events AS (
        INSERT INTO sayso.events OVERRIDING USER VALUE
        SELECT new.* FROM sayso.events AS e, copies AS c,
            json_populate_record(e, json_build_object('subject_id', c.id)) AS new
        WHERE e.subject_id = $1
    ), names AS (
        INSERT INTO sayso.call_names SELECT md5(id::text), 'call-1', id FROM copies
    ), shares AS (
        INSERT INTO sayso.limit_shares
        SELECT c.id, total_id, amount, granted_at - n * interval '10 ms'
        FROM sayso.limit_shares, copies AS c WHERE action_id = $1
    ), totals AS (
        UPDATE sayso.limit_totals SET total = total + amount * $2
        FROM sayso.limit_shares WHERE action_id = $1 AND total_id = id
    )
    INSERT INTO sayso.claims
    SELECT md5(c.id::text), agent, policy_name, false, c.id FROM model, copies AS c
"""


def _refund(sidecar, customer):
    grant = sidecar.agent.check("refund", {"amount": 80, "customer": customer})
    assert grant.verdict == pb.VERDICT_ALLOW
    return grant


def _fill(sidecar, customer, count):
    grant = _refund(sidecar, customer)
    sidecar.agent.report(grant)
    sidecar.sql(_COPIES, grant.action_id, count - 1)
    sidecar.sql("VACUUM ANALYZE")
    sidecar.sql("CHECKPOINT")


def stored_actions(rig):
    full, empty = rig.sidecar(tracked.POLICY), rig.sidecar(tracked.POLICY)
    _fill(full, "", rig.count(1_000_000))
    count = rig.count(300)
    times = interleave(
        rig.rounds,
        full=timed(tracked.sayso_work(rig, full)[0], count),
        empty=timed(tracked.sayso_work(rig, empty)[0], count),
    )
    yield latency_row(
        "A million stored actions / none", times["full"], times["empty"], must=1.5, goal=1.1
    )


def busy_limit(rig):
    sidecar = rig.sidecar(LIMITED)
    in_window = rig.count(100_000)
    _fill(sidecar, "busy", in_window)
    (usage,) = sidecar.admin.get(_refund(sidecar, "busy")).limits
    assert int(usage.total) == 80 * (in_window + 1)

    # Each quiet customer has ten calls in the window, and is then measured ten times.
    count = rig.count(200)
    quiet = [f"quiet-{n // 10}" for n in range(count * (rig.rounds + 1))]
    for customer in quiet:
        _refund(sidecar, customer)
    turns = iter(quiet)
    times = interleave(
        rig.rounds,
        busy=timed(lambda: _refund(sidecar, "busy"), count),
        quiet=timed(lambda: _refund(sidecar, next(turns)), count),
    )
    yield latency_row("100,000 calls in a window / ten", times["busy"], times["quiet"], must=2.0)


def throughput(rig):
    limited, plain = rig.sidecar(LIMITED), rig.sidecar(tracked.POLICY)
    count = rig.count(1500)

    def rate(sidecar, customers):
        return lambda: asyncio.run(_calls_a_second(sidecar, customers, count))

    rates = interleave(
        rig.rounds, **{
            "no limit": rate(plain, itertools.repeat("")),
            "many limit keys": rate(limited, map(str, itertools.cycle(range(1000)))),
            "one hot limit key": rate(limited, itertools.repeat("hot")),
        },
    )  # fmt: skip
    for name, found in rates.items():
        yield Row(f"Tracked calls with reports, {name}", f"{median(found):,.0f} a second")


async def _calls_a_second(sidecar, customers, count):
    metadata, turns = sidecar.agent.metadata, itertools.islice(customers, count)

    async def caller(gate):
        for customer in turns:
            request = gate_pb2.CheckActionRequest(
                run_id=uuid4().hex,
                call_id="call-1",
                tool="refund",
                arguments_json=json.dumps({"amount": 80, "customer": customer}),
            )
            grant = await gate.CheckAction(request, metadata=metadata)
            report = gate_pb2.ReportOutcomeRequest(
                action_id=grant.action_id, claim_id=grant.claim_id, outcome=pb.OUTCOME_SUCCEEDED
            )
            reported = await gate.ReportOutcome(report, metadata=metadata)
            assert reported.state == pb.ACTION_STATE_SUCCEEDED

    async with grpc.aio.insecure_channel(sidecar.address) as channel:
        start = time.perf_counter()
        await asyncio.gather(*(caller(gate_pb2_grpc.GateServiceStub(channel)) for _ in range(32)))
        return count / (time.perf_counter() - start)
