import json

import pytest

from sayso_sidecar.errors import UserError
from sayso_sidecar.policy import compile_policy
from sayso_sidecar.policy.offline import lint
from sayso_sidecar.policy.offline.draft import draft
from sayso_sidecar.policy.offline.toolset import left_to_default, read_tools, tool_warnings
from tests.support.policies import call, judge, policy

ALLOW = "tools: pay, effect: allow"
LARGE = "tools: pay, effect: review, above: {args.amount: 500}"


def rules(*each, default="deny", more=""):
    lines = "".join(f"  - {{name: r{number}, {rule}}}\n" for number, rule in enumerate(each))
    return policy(f"rules:\n{lines}{more}", default)


def said(warnings):
    return "\n".join(message for _, message in warnings)


@pytest.mark.parametrize(
    ("each", "default", "warning"),
    [
        ((ALLOW, "tools: 'p*', effect: review"), "deny", "`r0` can never decide anything: the s"),
        ((ALLOW, LARGE, "tools: pay, effect: deny, above: {args.amount: 100}"), "deny", "`r1` can"),
        ((ALLOW, LARGE + ", at_most: {args.amount: 500}"), "deny", "both of its thresholds"),
        ((ALLOW,), "allow", "the default allows anyway"),
        ((ALLOW + ", phase: after",), "deny", "passes anyway"),
        (("tools: get, effect: allow", LARGE), "review", "nothing allows pay short of"),
        (("tools: get, effect: allow", LARGE), "deny", "the default denies the rest"),
        ((LARGE,), "review", "this policy holds everything"),
        (("tools: '*', effect: review",), "allow", "this policy holds everything"),
        ((LARGE + ", review: {escalate: {after: 24h, to: b}}",), "allow", "before it escalates"),
        (("tools: pay, effect: deny, review: {by: a}",), "allow", "nobody is asked"),
    ],
)
def test_what_is_legal_but_probably_wrong_gets_a_warning(each, default, warning):
    assert warning in said(lint.logic_warnings(rules(*each, default=default)))


@pytest.mark.parametrize(
    "each",
    [
        (ALLOW, LARGE),
        ("tools: 'p*', effect: allow", LARGE),
        (ALLOW, LARGE, "tools: pay, effect: deny, above: {args.amount: 900}"),
        (ALLOW, LARGE.replace("above", "at_least"), LARGE.replace("review", "deny")),
        (ALLOW, "tools: pay, effect: deny, agents: intern"),
        (ALLOW, "tools: pay, effect: deny, shadow: true"),
        (ALLOW, "tools: pay, effect: deny, unless: {when: args.ok}"),
        ("tools: get, effect: allow", "tools: pay, effect: review", LARGE),
    ],
)
def test_a_sound_policy_gets_none(each):
    assert said(lint.logic_warnings(rules(*each))) == ""


def test_groups_need_enough_members():
    gate = rules(
        LARGE + ", review: {by: [finanse, $requester]}",
        LARGE + ", review: {by: finance, approvals: 2}",
        LARGE + ", review: {by: users, approvals: 3}",
    )
    members = {"finance": {"a"}, "users": {"app", lint.ANY_NUMBER}}
    assert said(lint.group_warnings(gate, members)).splitlines() == [
        "the group `finanse` has no members; did you mean `finance`?",
        "this needs 2 approvals, and its groups have 1 member",
    ]


SCHEMA = {
    "properties": {"amount": {}, "api_key": {}, "items": {"items": {"$ref": "#/$defs/item"}}},
    "$defs": {"item": {"properties": {"price": {}}}},
}


def tools_from(tmp_path, listing):
    (tmp_path / "tools.json").write_text(json.dumps(listing), encoding="utf-8-sig")
    return read_tools(tmp_path / "tools.json")


@pytest.mark.parametrize(
    "listing",
    [
        {"tools": [{"name": "Pay", "inputSchema": SCHEMA}, {"name": "wipe"}]},
        {"id": 1, "result": {"tools": [{"name": "Pay", "inputSchema": SCHEMA}, {"name": "wipe"}]}},
        [
            {"type": "function", "function": {"name": "Pay", "parameters": SCHEMA}},
            {"type": "function", "name": "wipe"},
            {"type": "web_search"},
        ],
    ],
)
def test_misspelt_tools_and_arguments_are_caught(tmp_path, listing):
    gate = rules(
        "tools: [pay, pey_*, paay], effect: allow",
        LARGE.replace("amount", "amuont"),
        "tools: pay, effect: deny, above: {'sum(args.items[*].prize)': 1}, when: args.amount > 1",
        more="tools: {pay: {redact: args.apikey}}",
    )
    tools = tools_from(tmp_path, listing)
    assert said(tool_warnings(gate, tools)).splitlines() == [
        "no tool is called `pey_*`; correct or remove it",
        "no tool is called `paay`; did you mean `Pay`?",
        "Pay has no `args.amuont`; did you mean `amount`?",
        "Pay has no `args.items[*].prize`; did you mean `price`?",
        "Pay has no `args.apikey`; did you mean `api_key`?",
    ]
    assert left_to_default(gate, tools) == ["wipe"]


@pytest.mark.parametrize("listing", [[], {"a": 1}, [{"description": "x"}], ["pay"]])
def test_a_file_that_lists_no_tools_is_refused(tmp_path, listing):
    with pytest.raises(UserError, match=r"no (tools|name)"):
        tools_from(tmp_path, listing)


def test_a_draft_allows_only_what_reads(tmp_path):
    reading = [{"name": "getOrder"}, {"name": "no", "annotations": {"readOnlyHint": True}}]
    changing = [
        {"name": "pay", "inputSchema": SCHEMA},
        {"name": "get_or_create"},
        {"name": "get_lock", "annotations": {"readOnlyHint": False}},
        {"name": "*", "annotations": {"readOnlyHint": True}},
        {"name": "get_a\n    effect: allow"},
    ]
    gate = compile_policy(draft(tools_from(tmp_path, reading + changing)))
    effects = [judge(gate, tool=tool["name"]).effect for tool in reading + changing]
    assert effects == ["allow"] * 2 + ["review"] * 5
    assert gate.facts("pay").mask(call({"api_key": "k"})).args == {"api_key": "[redacted]"}


def test_a_draft_redacts_a_secret_that_is_named_like_a_header(tmp_path):
    tool = {"name": "pay", "inputSchema": {"properties": {"X-Api-Key": {}}}}
    facts = compile_policy(draft(tools_from(tmp_path, [tool]))).facts("pay")
    assert facts.mask(call({"X-Api-Key": "k"})).args == {"X-Api-Key": "[redacted]"}
