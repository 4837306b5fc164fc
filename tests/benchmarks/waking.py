"""How soon a decision on one replica gives its grant to a waiter on another."""

import gc
import random
import time
from statistics import median

from sayso.v1 import gate_pb2
from sayso.v1 import types_pb2 as pb
from tests.benchmarks import tracked
from tests.benchmarks.measure import Row, p99

SECONDS_BETWEEN_DECISIONS = 0.01


def run(rig):
    deciding = rig.sidecar(tracked.POLICY)
    agent = rig.sidecar(tracked.POLICY, deciding.database_url).agent
    reviewer = deciding.fiona

    def wait():
        held = agent.check("refund", {"amount": 800})
        fields = {"action_id": held.action_id, "wait": 3000, "timeout": 3600}
        return held, agent.call(agent.gate.Resume.future, gate_pb2.ResumeRequest, **fields)

    waiting = [wait() for _ in range(rig.count(10_000))]
    choose, times = random.Random(1), []
    gc.freeze()  # this process's own pauses are not the sidecar's
    for _ in range(rig.count(1000)):
        place = choose.randrange(len(waiting))
        held, waiter = waiting[place]
        assert not waiter.done()
        time.sleep(SECONDS_BETWEEN_DECISIONS)  # spreads them over the sidecar's recurring work
        start = time.perf_counter()
        reviewer.approve(held)
        assert waiter.result().verdict == pb.VERDICT_ALLOW
        times.append((time.perf_counter() - start) * 1e3)
        waiting[place] = wait()

    yield Row(
        "Decision to grant, 10,000 waiting, p99 / 100 ms",
        f"{median(times):.1f} ms, p99 {p99(times):.1f}", "100 ms", p99(times) / 100,
        must=1.0, goal=0.2,
    )  # fmt: skip
