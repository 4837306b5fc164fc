"""A call's way from check to report."""

import json
from concurrent.futures import ThreadPoolExecutor

from sayso.v1 import types_pb2 as pb
from tests.support import wait_until

POLICY = """
version: 1
default: deny
tools:
  refund: {editable: [args.amount]}
rules:
  - {name: everyday, tools: ["get_*", refund], effect: allow}
  - {name: large, tools: [refund], above: {args.amount: 500}, effect: review}
limits:
  - name: daily
    tools: [refund]
    sum: args.amount
    per: run_id
    window: 24h
    above: 1000
    effect: review
"""


def test_a_held_call_is_edited_resumed_and_reported(sidecar):
    held = sidecar.agent.check("refund", {"amount": 800}, checkpoint=b"\0state")
    assert (held.verdict, held.state) == (pb.VERDICT_HOLD, pb.ACTION_STATE_PENDING)
    assert [action.id for action in sidecar.sam.list(states=[pb.ACTION_STATE_PENDING])] == [
        held.action_id
    ]

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(sidecar.agent.resume, held, wait=50)
        sidecar.sam.approve(held, arguments={"amount": 600})
        grant = waiting.result()

    assert grant.verdict == pb.VERDICT_ALLOW
    assert json.loads(grant.arguments_json) == {"amount": 600}
    assert "args.amount from 800 to 600" in grant.message
    assert grant.checkpoint.data == b"\0state"
    assert sidecar.agent.report(grant, result="paid").state == pb.ACTION_STATE_SUCCEEDED
    kinds = [event.kind for event in sidecar.sam.events(held)]
    assert kinds == ["checked", "edited", "granted", "reported"]


def test_the_reviewer_sees_the_calls_behind_a_total(sidecar):
    calls = [
        sidecar.agent.check("refund", {"amount": 499, "order": n}, run_id="split") for n in range(3)
    ]
    (usage,) = sidecar.sam.get(calls[2]).limits
    assert (usage.total, usage.above, usage.exceeded) == ("1497", "1000", True)
    assert {call.action_id for call in usage.calls} == {call.action_id for call in calls[:2]}
    sidecar.sam.reject(calls[2])


def test_an_untracked_call_is_logged_and_stores_no_action(sidecar):
    answer = sidecar.agent.check("get_order", {"id": 7})
    assert (answer.verdict, answer.action_id) == (pb.VERDICT_ALLOW, "")
    (row,) = wait_until(lambda: sidecar.sql("SELECT arguments_json, rules FROM sayso.call_log"))
    assert tuple(row) == ('{"id": 7}', ["everyday"])
