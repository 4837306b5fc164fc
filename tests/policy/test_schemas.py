"""No argument can make a tool's schema slow. Most of these would not end if one could."""

import json

import pytest

from tests.support.policies import errors, judge, policy

SLOW = "^(a+)+$"
ALMOST = "a" * 10_000 + "!"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def body(schema):
    return f"tools: {{pay: {{schema: {json.dumps(schema)}}}}}"


def fits(schema, args):
    return judge(policy(body(schema)), args).effect == "allow"


def text(pattern):
    return {"properties": {"s": {"pattern": pattern}}}


@pytest.mark.parametrize(
    ("schema", "wrap"),
    [
        (text(SLOW), lambda s: {"s": s}),
        ({"propertyNames": {"pattern": SLOW}}, lambda s: {s: 1}),
        ({"patternProperties": {SLOW: {}}, "additionalProperties": False}, lambda s: {s: 1}),
        (
            {"not": {"not": {"$schema": DRAFT_7} | text(SLOW)}, "$schema": DRAFT_7},
            lambda s: {"s": s},
        ),
        (
            {"$schema": DRAFT_7, "additionalProperties": {"$ref": "#"}} | text(SLOW),
            lambda s: {"inner": {"s": s}},
        ),
    ],
)
def test_no_pattern_backtracks(schema, wrap):
    assert fits(schema, wrap("aaa"))
    assert not fits(schema, wrap(ALMOST))


def test_pattern_properties_apply_their_schema():
    schema = {"patternProperties": {"^n": {"type": "integer"}}}
    assert fits(schema, {"n1": 1, "other": "x"})
    assert "args.n1 does not meet" in judge(policy(body(schema)), {"n1": "x"}).reason


@pytest.mark.parametrize(
    ("pattern", "value", "expected"),
    [
        ("^a$", "a\n", False),
        (r"^\d$", "\u0663", False),
        (r"^\u00e9\\u0041$", "\xe9\\u0041", True),
        (r"^\p{L}$", "\xe9", True),
        ("^ls$", "ls\0; rm", False),
        (".", "\ud800", False),
    ],
)
def test_patterns_read_text_as_json_schema_means(pattern, value, expected):
    assert fits(text(pattern), {"s": value}) is expected


def test_unique_items_are_not_compared_in_pairs():
    schema = {"properties": {"l": {"uniqueItems": True}}}
    assert fits(schema, {"l": [{"n": n} for n in range(40_000)] + [1, True]})
    assert not fits(schema, '{"l": [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]}')


def test_a_recursive_union_does_not_double_at_each_level():
    branch = {"properties": {"of": {"$ref": "#"}}}
    schema = {"anyOf": [branch | {"required": ["all"]}, branch | {"required": ["any"]}]}
    for innermost, expected in (({"any": 1}, True), ({}, False)):
        args = innermost
        for _ in range(60):
            args = {"any": 1, "of": args}
        assert fits(schema, args) is expected


def test_a_shared_definition_names_the_place_where_it_failed():
    small = {"$ref": "#/$defs/small"}
    schema = {
        "$defs": {"small": {"maximum": 1}, "pair": {"additionalProperties": small}},
        "properties": {"a": {"not": {"$ref": "#/$defs/pair"}}, "b": {"$ref": "#/$defs/pair"}},
    }
    assert (
        "(args.b.y does not" in judge(policy(body(schema)), {"a": {"x": 2}, "b": {"y": 2}}).reason
    )


@pytest.mark.parametrize(
    ("schema", "advice"),
    [
        (text("^(?!rm)"), "no lookaround"),
        ({"patternProperties": {r"(a)\1": {}}}, "RE2"),
        ({"$ref": "#/x-more", "x-more": text("(")}, "RE2"),
        ({"$ref": "#/x-more", "x-more": {"type": 1}}, "bad JSON Schema"),
        ({"$schema": DRAFT_7, "dependencies": {"a": ["b"], "b": text("(")}}, "RE2"),
        ({"$schema": DRAFT_7, "items": [text("(")]}, "RE2"),
        ({"not": {"$schema": DRAFT_7}}, "one draft"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "draft 4 or later"),
        ({"unevaluatedProperties": False}, "use `additionalProperties`"),
    ],
)
def test_what_cannot_be_checked_quickly_is_an_error_at_load(schema, advice):
    assert advice in errors(body(schema))
