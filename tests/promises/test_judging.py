"""What was approved is what runs, and only if today's policy and facts still agree."""

import json

import pytest

from tests.promises.helpers import approved, fresh, needs, said, state, story
from tests.support import refused, wait_until

POLICY = """
version: 1
name: shop
default: deny
tools:
  deploy: {volatile: [context.request_time]}
  analyse: {editable: [result.advice]}
  "ping": {track: true}
rules:
  - {name: everyday, tools: [refund, "get_*", analyse, ping], effect: allow}
  - {name: large, tools: [refund], above: {args.amount: 500}, effect: review}
  - {name: risky, tools: [deploy, wire, delete, archive, "sync_*"], effect: review}
  - {name: critical, tools: [analyse], phase: after, above: {result.risk: 7}, effect: review}
  - {name: reckless, tools: [analyse], phase: after, above: {result.risk: 9}, effect: deny}
"""
UPDATED = """
version: 1
name: shop
default: allow
tools:
  deploy: {volatile: [context.request_time, context.cluster]}
rules:
  - {name: large, tools: [refund], above: {args.amount: 500}, effect: review, review: {by: finance}}
  - {name: risky, tools: [wire], effect: review, review: {approvals: 2}}
  - {name: frozen, tools: [delete], effect: deny}
"""


@pytest.mark.parametrize(
    "amount",
    ['"800"', "8e2", "500.000000000000000001", '"NaN"', '"9,000"', "true", "null", "-800", None],
)
def test_a_large_or_unreadable_amount_is_held(one, amount):
    arguments = f'{{"amount": {amount}}}' if amount else "{}"
    assert said(one.agent.check("refund", arguments_json=arguments)) == "hold pending"


@pytest.mark.parametrize("amount", [500, "500.00"])
def test_the_threshold_itself_passes(one, amount):
    assert said(one.agent.check("refund", {"amount": amount})) == "allow running"


@pytest.mark.parametrize(
    "arguments", ['{"amount": NaN}', "[]", '{"amount": 8', '{"amount": 800, "amount": 8}']
)
def test_malformed_arguments_are_refused_and_nothing_is_stored(one, arguments):
    run = fresh()
    with refused("INVALID_ARGUMENT", "INVALID_JSON"):
        one.agent.check("refund", arguments_json=arguments, run_id=run)
    assert not one.admin.list(run_id=run)


def test_arguments_come_back_exactly_as_they_were_sent(one, two):
    sent = '{"z": 10000000000000001,  "amount": 500.10, "a": "\\u0000 🧾"}'
    held = one.agent.check("refund", arguments_json=sent)
    two.sam.approve(held)
    assert two.agent.resume(held).arguments_json == sent


def test_a_deny_rule_added_after_the_approval_stops_it_for_good(one, updated):
    held = approved(one, "delete")
    answer = updated.agent.resume(held)
    assert (said(answer), answer.arguments_json) == ("deny denied", "")
    assert [rule.name for rule in answer.rules] == ["frozen"]
    assert said(one.agent.resume(held)) == "deny denied"


def test_an_approval_that_falls_short_of_todays_rule_reopens_under_it(one, updated, clock):
    held = approved(one, "wire")
    clock.age(held, hours=20)
    reopened = updated.agent.resume(held)
    assert (said(reopened), reopened.revision) == ("hold pending", 2)
    assert "risky" in reopened.reason
    action = one.sam.get(held)
    assert action.policy_version == updated.admin.status().policy_version
    assert needs(action) == {"risky": []}

    clock.age(held, hours=20)
    assert state(one.sam.approve(reopened)) == "pending"
    one.fiona.approve(reopened)
    assert said(updated.agent.resume(held)) == "allow running"


def test_votes_are_weighed_by_todays_groups(one, updated):
    by_support = one.agent.check("refund", {"amount": 800})
    one.sam.approve(by_support)
    assert said(updated.agent.resume(by_support)) == "hold pending"
    assert said(updated.agent.resume(approved(one))) == "allow running"


@pytest.mark.parametrize("now", [{"cluster": "prod"}, {}, {"cluster": "staging", "force": True}])
def test_changed_facts_reopen_the_review_and_are_named(one, two, now):
    held = approved(one, "deploy", context={"cluster": "staging"})
    reopened = two.agent.resume(held, context=now)
    assert said(reopened) == "hold pending"
    assert ("context.force" if "force" in now else "context.cluster") in reopened.reason
    assert json.loads(one.sam.get(held).context_json) == now
    with refused("ABORTED", "STALE_REVISION"):
        one.sam.approve(held)
    one.fiona.approve(reopened)
    assert said(two.agent.resume(held, context=now)) == "allow running"
    assert story(one, held) == ["checked", "voted", "reopened", "voted", "granted"]


def test_an_old_approval_sent_again_does_not_approve_the_reopened_action(one):
    held = approved(one, "deploy", context={"cluster": "staging"})
    one.agent.resume(held, context={"cluster": "prod"})
    assert state(one.fiona.approve(held)) == "pending"


@pytest.mark.parametrize("now", [{}, {"context_json": '{"request_time": 2, "replicas": 3.0}'}])
def test_absent_volatile_or_respelt_facts_reopen_nothing(one, now):
    held = approved(one, "deploy", context={"replicas": 3, "request_time": 1})
    assert said(one.agent.resume(held, **now)) == "allow running"


def test_a_looser_policy_does_not_excuse_changed_facts(one, updated):
    held = approved(one, "deploy", context={"cluster": "staging"})
    assert said(updated.agent.resume(held, context={"cluster": "prod"})) == "hold pending"
    assert said(updated.agent.resume(held, context={"cluster": "prod"})) == "hold pending"


def test_a_review_reason_holds_what_is_allowed_and_frees_nothing(one):
    held = one.agent.check(f"get_{fresh()}", review_reason="The customer sounded unsure.")
    assert said(held) == "hold pending"
    assert "The customer sounded unsure." in held.reason
    one.sam.approve(held)
    assert said(one.agent.resume(held)) == "allow running"
    assert said(one.agent.check("launch", review_reason="Please?")).startswith("deny")


def test_a_dry_run_stores_nothing_and_grants_nothing(one, clock):
    run = fresh()
    for amount, verdict in [(80, "allow"), (800, "hold")]:
        answer = one.agent.check(
            "refund", {"amount": amount}, run_id=run, checkpoint=b"state", dry_run=True
        )
        assert (said(answer), answer.action_id, answer.claim_id) == (verdict, "", "")
    assert not one.admin.list(run_id=run)
    assert not clock.sql("SELECT FROM sayso.runs WHERE run_id = $1", run)


def test_only_a_tracked_tool_is_protected_from_repeats(one):
    run = fresh()
    twice = {t: [said(one.agent.check(t, run_id=run)) for _ in range(2)] for t in ("get_x", "ping")}
    assert twice == {"get_x": ["allow", "allow"], "ping": ["allow running", "duplicate running"]}


def test_a_tool_with_actions_stays_tracked_on_a_replica_that_would_allow_it(one, updated):
    tool, run = f"sync_{fresh()}", fresh()
    assert said(updated.agent.check(tool)) == "allow"
    one.sam.reject(one.agent.check(tool, run_id=run))
    wait_until(lambda: updated.agent.check(tool).action_id)
    assert said(updated.agent.check(tool.upper(), run_id=run)) == "deny rejected"


def judge_result(sidecar, risk, **fields):
    result = {"risk": risk, "advice": "sell"}
    return sidecar.agent.check("analyse", phase="PHASE_AFTER", result=result, **fields)


def test_a_result_rule_does_not_gate_the_call_and_an_unmatched_result_passes(one):
    assert said(one.agent.check("analyse")).startswith("allow")
    passed = judge_result(one, 2)
    assert (said(passed), passed.claim_id) == ("allow succeeded", "")
    assert said(one.agent.check("launch", phase="PHASE_AFTER", result=1)).startswith("allow")


def test_a_reviewed_result_is_released_as_edited_as_often_as_asked(one, two):
    held = judge_result(one, 8)
    assert (said(held), held.result_json, two.agent.resume(held).result_json) == (
        "hold pending",
        "",
        "",
    )
    with refused("INVALID_ARGUMENT", "NOT_EDITABLE"):
        one.sam.approve(held, result={"risk": 1, "advice": "sell"})
    one.sam.approve(held, result={"risk": 8, "advice": "wait"})
    for replica in (one, two):
        answer = replica.agent.resume(held)
        assert (said(answer), answer.claim_id) == ("allow succeeded", "")
        assert json.loads(answer.result_json) == {"risk": 8, "advice": "wait"}
    assert one.sam.get(held).attempt == 0


def test_a_check_sent_again_never_allows_a_result_that_a_reviewer_replaced(one):
    ids = {"run_id": fresh(), "claim_id": fresh()}
    held = judge_result(one, 8, **ids)
    one.sam.approve(held, result={"risk": 8, "advice": "wait"})
    one.agent.resume(held, claim_id=ids["claim_id"])
    assert said(judge_result(one, 8, **ids)) == "duplicate succeeded"


def test_a_denied_or_rejected_result_is_never_handed_back(one):
    denied, rejected = judge_result(one, 10), judge_result(one, 8)
    one.sam.reject(rejected)
    answers = [denied, one.agent.resume(denied), one.agent.resume(rejected)]
    assert [said(answer) for answer in answers] == ["deny denied"] * 2 + ["deny rejected"]
    assert not any(answer.result_json for answer in answers)
