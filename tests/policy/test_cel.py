import json

import pytest

from tests.support.policies import errors, judge, policy


def rule(when):
    return f"rules: {{name: r, tools: pay, effect: deny, when: {json.dumps(when)}}}"


@pytest.mark.parametrize(
    ("when", "args", "outcome"),
    [
        ("args.a > 500 && args.a / 2.0 == 400.0", {"a": 800}, True),
        ("args.a.trim().lowerAscii() == 'usd'", {"a": " USD"}, True),
        ("args.a in [1, 2]", {"a": 2.0}, True),
        ("args.id == 10000000000000001", {"id": 10000000000000001}, True),
        ("args.id == 10000000000000001", '{"id": 10000000000000001.0}', True),
        ("args.id == 10000000000000001", {"id": 10000000000000000}, False),
        ("args.id == 1", {"id": 10**30}, None),
        ("args.a > 500", {"a": "80"}, None),
        ("args.a > 500", {}, None),
        ("args.a", {"a": "yes"}, None),
        ("has(args.a) && args.a != 'USD'", {}, False),
        ("has(args.a) && args.a != 'USD'", {"A": "EUR"}, None),
        ("args.l.exists(i, i.a > 5)", {"l": [{"a": 1, "A": 9}]}, None),
        ("args.c != 'ls'", {"c": "ls\0; reboot"}, None),
        ("args.c != 'ls'", {"c": "\ud800"}, None),
        ("args.c != 'ls'", {"c": "ls", "unread": ["\0", 10**30]}, False),
        ("args.l.exists(i, i == 2)", {"l": [1] * 20_000}, None),
        ("tool == 'pay' && now.getFullYear() == 2026", {}, True),
        # However an argument is named, the expression must be given it.
        ("args.size() == 2 && has(args.a)", {"a": 1, "b": 1}, True),
        ("args.size // comment\n() == 2", {"a": 1, "b": 1}, True),
        ("'b' in args && args.a == 1", {"a": 1, "b": 1}, True),
        ("args[args.key] == 1", {"key": "b", "b": 1}, True),
        ("args['a' + 'b'] == args[\"c d\"]", {"ab": 1, "c d": 1}, True),
        ("args.a == r'\\d' && has(args.b) && '' == ''", {"a": "\\d", "b": 1}, True),
        ("args.a != '''it's''' && has(args.b) && '' == ''", {"a": "", "b": 1}, True),
        ("args.a != '//' && has(args . b)", {"a": "", "b": 1}, True),
        ("args.a == 1 // it's\n&& has(.args.b) && '' == ''", {"a": 1, "b": 1}, True),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_an_expression_is_true_false_or_unknown(when, args, outcome):
    match = judge(policy(rule(when)), args, tool="Pay").matches[0]
    assert (None if match.unknown else match.name == "r") is outcome


def test_the_reason_gives_the_values_that_were_read():
    ruling = judge(policy(rule("args.cabin == 'first'")), {"cabin": "first"})
    assert "`args.cabin == 'first'` is true: args.cabin is \"first\"" in ruling.reason


@pytest.mark.parametrize(
    ("when", "advice"),
    [
        ("args.a = 1", "CEL writes =="),
        ("amount > 1", "CEL sees args"),
        ("size(args)", "must be true or false"),
        ("tool == 'Bash'", "write 'bash'"),
        ("tool in ['a', 'B']", "always in lower case"),
        ("result.a > 1", "add `phase: after`"),
        ("args.a == r'\\'' && has(args.b) && '' == ''", "string"),
        ("args.a.matches('(')", "regular expression"),
        ('args.a.matches(r"(?!x)")', "regular expression"),
    ],
)
def test_an_expression_that_cannot_work_is_an_error_at_load(when, advice):
    assert advice in errors(rule(when))
