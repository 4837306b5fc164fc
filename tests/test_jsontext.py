from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso_sidecar.errors import Reason, Refusal
from sayso_sidecar.jsontext import canonical, differences, dump, parse, parse_object


def read(text):
    return parse(text, "arguments", 1 << 20)


@pytest.mark.parametrize(
    ("text", "reason", "words"),
    [
        ('{"secret": ', Reason.INVALID_JSON, "not valid JSON"),
        ("", Reason.INVALID_JSON, "not valid JSON"),
        ('{"a": NaN}', Reason.INVALID_JSON, "NaN"),
        ('{"a": -Infinity}', Reason.INVALID_JSON, "Infinity"),
        ('{"a": [{"secret": 1, "secret": 2}]}', Reason.INVALID_JSON, "duplicate key"),
        ('["secret"]', Reason.INVALID_JSON, "must be a JSON object"),
        ("[" * 65 + "]" * 65, Reason.TOO_LARGE, "64 levels"),
        ("[" * 100_000, Reason.TOO_LARGE, "64 levels"),
        ("9" * 101, Reason.TOO_LARGE, "100 digits"),
        ("1." + "0" * 100, Reason.TOO_LARGE, "100 digits"),
        ("1e309", Reason.TOO_LARGE, "308"),
        ("1e-309", Reason.TOO_LARGE, "308"),
        ("1e" + "9" * 30, Reason.TOO_LARGE, "308"),
        ('"' + "é" * 600_000 + '"', Reason.TOO_LARGE, "1 MiB"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_faults_are_refused_by_name_without_quoting_the_text(text, reason, words):
    with pytest.raises(Refusal, match=f"^arguments .*{words}") as refusal:
        parse_object(text, "arguments", 1 << 20)
    assert refusal.value.reason is reason
    assert "secret" not in str(refusal.value)


def test_values_at_the_limits_pass():
    assert read("[" * 64 + "]" * 63 + ", []]")
    assert read("-" + "9" * 100) == 1 - 10**100
    assert read("1e308") == Decimal("1e308")
    assert parse('"é"', "x", 4) == "é"


def test_numbers_and_odd_text_survive_a_round_trip():
    text = '{"id": 10000000000000001, "amount": 500.10, "note": "\\u0000🙂", "half": "\\ud800"}'
    assert dump(read(text)).encode() == text.encode()


def test_the_canonical_form_is_fixed():
    value = read('{"b": [2.0, 2e0, 800, -0.0, 0.50, true, null], "a": "é"}')
    assert canonical(value) == b'{"a":"\\u00e9","b":[2,2,8E+2,0,0.5,true,null]}'


def test_the_canonical_form_keeps_different_values_apart():
    texts = ["1", "true", '"1"', "0", "false", "null", "[]", "{}", "1" + "0" * 60, f"1{1:060}"]
    assert len({canonical(read(text)) for text in texts}) == len(texts)


def test_differences_name_what_was_changed_added_or_removed():
    old = read('{"items": [{"qty": 1}], "same": 2, "gone": null, "flag": 1}')
    new = read('{"items": [{"qty": 2}, 3], "same": 2.0, "flag": true, "a\\u202eb": 0}')
    assert differences(old, new, "args") == [
        "args.items[0].qty",
        "args.items[1]",
        "args.gone",
        "args.flag",
        'args["a\\u{202e}b"]',
    ]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([Decimal("1.0"), "1", "\0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(VALUES, VALUES)
def test_values_have_no_differences_exactly_when_their_canonical_forms_agree(one, other):
    assert (not differences(one, other, "x")) == (canonical(one) == canonical(other))
    assert canonical(read(dump(one))) == canonical(one)
