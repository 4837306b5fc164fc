"""A call held in one language is run in the other."""

from decimal import Decimal

import pytest

from tests.support.collector import Collector
from tests.typescript.clients import POLICY, Client

pytestmark = pytest.mark.external
both_ways = pytest.mark.parametrize(
    ("holder", "runner"), [("typescript", "python"), ("python", "typescript")]
)
ARGUMENTS = {"amount": Decimal("500.000000000000000001"), "account": 10**16 + 1}


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def sidecar(start_shared_sidecar, collector):
    return start_shared_sidecar(POLICY, env=collector.env())


def hold(language, sidecar, collector, **fields):
    """Gives the approved action, and the span that asked. The process that asked is dead."""
    with Client(language, sidecar, collector.env()) as agent:
        held = agent.call(arguments=ARGUMENTS, **fields)
        action = sidecar.sam.approve(held)
        [turn] = collector.wait_for(name="turn", trace_id=action.trace_id)
    assert held.ran == []
    return action, turn


@both_ways
def test_one_trace_follows_a_call_to_its_worker(sidecar, collector, holder, runner):
    action, turn = hold(holder, sidecar, collector, queue=holder)
    with Client(runner, sidecar, collector.env()) as worker:
        assert worker.do("drain", queue=holder, does="nest").ran == [ARGUMENTS]
        about = {"sayso.action.id": action.id}
        [tool] = collector.wait_for(about, name="execute_tool refund")
    steps = collector.wait_for(about, name="sayso.transition", count=4)
    states = sorted(step.attributes["sayso.state.to"] for step in steps)
    assert states == ["approved", "pending", "running", "succeeded"]
    assert {span.trace_id for span in [tool, *steps]} == {turn.trace_id}
    assert not any(span.failed for span in collector.find(trace_id=turn.trace_id))
    collector.wait_for({"gen_ai.tool.name": "get_order"}, parent_id=tool.span_id)
    languages = {span.resource.get("telemetry.sdk.language") == "python" for span in (turn, tool)}
    assert languages == {True, False}


@both_ways
def test_a_process_with_no_sdk_still_carries_the_trace(sidecar, collector, holder, runner):
    action, turn = hold(holder, sidecar, collector)
    with Client(runner, sidecar) as resumer:
        assert resumer.do("resume", action_id=action.id, does="nest").ran == [ARGUMENTS]
    [nested] = collector.wait_for({"gen_ai.tool.name": "get_order"}, trace_id=turn.trace_id)
    assert nested.server


def test_workers_of_both_languages_share_a_queue_and_run_each_call_once(sidecar):
    with Client("python", sidecar) as python, Client("typescript", sidecar) as typescript:
        clients = [python, typescript] * 5
        held = [sidecar.sam.approve(client.call(queue="shared")).id for client in clients]
        workers = [client.start("drain", queue="shared") for client in clients[:4]]
        assert sorted(key for worker in workers for key in worker.end().keys) == sorted(held)
