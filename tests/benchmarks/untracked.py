"""A check that is answered from memory, beside Cerbos and an empty handler."""

import json

from sayso.v1 import gate_pb2
from sayso.v1 import types_pb2 as pb
from tests.benchmarks import cerbos
from tests.benchmarks.measure import Load, Row, interleave, latency_row, rate_row, shared_rate
from tests.benchmarks.rig import resident_megabytes
from tests.support import wait_until

METHOD = "/sayso.v1.GateService/CheckAction"
ARGUMENTS = {"customer_id": "c-1042", "region": "eu", "limit": 20, "query": "late delivery"}
GATE_ONLY = ["--services", "gate"]
DENIED = [ARGUMENTS | {"limit": 1001}, ARGUMENTS | {"region": "us"}]


def policy(rules):
    others = "".join(
        f"  - {{name: rule-{n}, tools: [tool_{n}], above: {{args.amount: {n}}}, effect: deny}}\n"
        for n in range(rules - 3)
    )
    return f"""\
version: 1
default: deny
rules:
  - {{name: reads, tools: ["search_*"], effect: allow}}
  - {{name: bulk, tools: [search_orders], above: {{args.limit: 1000}}, effect: deny}}
  - {{name: abroad, tools: [search_orders], when: 'args.region != "eu"', effect: deny}}
{others}"""


def _request(arguments):
    return gate_pb2.CheckActionRequest(
        run_id="run-1", call_id="call-1", tool="search_orders", arguments_json=json.dumps(arguments)
    )


def _load(rig, sidecar, arguments=ARGUMENTS, verdict=pb.VERDICT_ALLOW):
    def is_right(answer):
        return gate_pb2.CheckActionResponse.FromString(answer).verdict == verdict

    headers = sidecar.agent.metadata
    return Load(rig.folder, sidecar.address, METHOD, _request(arguments), is_right, headers)


def run(rig):
    spans_before = rig.spans_received("sayso")
    sidecar, large = (rig.sidecar(policy(n), flags=GATE_ONLY) for n in (10, 1000))
    peer = cerbos.Cerbos(rig)
    refusals = [_load(rig, sidecar, arguments, pb.VERDICT_DENY) for arguments in DENIED]
    for load in refusals + [peer.load(arguments, cerbos.DENY) for arguments in DENIED]:
        load.latencies(1)
    ours, many_rules = _load(rig, sidecar), _load(rig, large)
    theirs = peer.load(ARGUMENTS, cerbos.ALLOW)
    empty = Load(
        rig.folder, rig.serve("empty"), METHOD, _request(ARGUMENTS), b"".__eq__,
        sidecar.agent.metadata,
    )  # fmt: skip
    loads = {"ours": ours, "theirs": theirs, "empty": empty, "many_rules": many_rules}

    count = rig.count(3000)
    times = interleave(
        rig.rounds,
        **{name: lambda load=load: load.latencies(count) for name, load in loads.items()},
    )
    yield latency_row(
        "Untracked check / Cerbos", times["ours"], times["theirs"], must=1.0, goal=0.6
    )
    yield latency_row("Untracked check / empty handler", times["ours"], times["empty"], must=2.0)
    yield latency_row(
        "1,000 rules / 10 rules", times["many_rules"], times["ours"], must=1.5, goal=1.1
    )

    del loads["many_rules"]
    count = max(32, rig.count(10_000))
    pair = [_load(rig, rig.sidecar(policy(10), flags=GATE_ONLY)) for _ in range(2)]
    rates = interleave(
        rig.rounds,
        pair=lambda: shared_rate(pair, count),
        **{name: lambda load=load: load.rate(count) for name, load in loads.items()},
    )
    yield rate_row(
        "Untracked checks a second / Cerbos", rates["ours"], rates["theirs"], must=1.0, goal=1.5
    )
    yield rate_row("The same with two sidecars / Cerbos", rates["pair"], rates["theirs"])
    yield rate_row("Untracked checks a second / empty handler", rates["ours"], rates["empty"])

    if rig.long:
        yield from _memory(rig, sidecar, ours, peer, theirs)

    # Counted at the far end, so that a loss which the sidecar did not notice shows too.
    checks = sum(load.sent for load in (ours, *refusals))
    wait_until(lambda: sidecar.sql("SELECT count(*) FROM sayso.call_log")[0][0] == checks)
    spans = checks + sum(load.sent for load in (many_rules, *pair))
    wait_until(lambda: rig.spans_received("sayso") - spans_before >= spans)
    wait_until(lambda: rig.spans_received("cerbos") and peer.log.stat().st_size)


def _memory(rig, sidecar, ours, peer, theirs):
    early, million = resident_megabytes(sidecar.process), rig.count(1_000_000)
    for load in (ours, theirs):
        load.rate(max(32, million - load.sent))
        if load is ours:
            late = resident_megabytes(sidecar.process)
    cerbos_late = resident_megabytes(peer.process)
    yield Row(
        "Resident after a million checks / Cerbos",
        f"{late:.0f} MB", f"{cerbos_late:.0f} MB", late / cerbos_late, must=1.0, goal=0.7,
    )  # fmt: skip
    yield Row(
        "Resident after a million checks / after 100,000",
        f"{late:.0f} MB", f"{early:.0f} MB", late / early,
    )  # fmt: skip
