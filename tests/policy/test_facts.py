import json
from dataclasses import replace
from decimal import Decimal

import pytest

from sayso_sidecar.errors import Refusal
from sayso_sidecar.policy.ruling import SCHEMA
from tests.support.policies import call, data, errors, judge, names, policy

MASK = "[redacted]"
HIDDEN_N = '{"n": "[redacted]"}'


def facts(text):
    return policy(f"tools: {{pay: {{{text}}}}}").facts("pay")


def test_entries_that_match_a_tool_are_merged_and_its_own_summary_wins():
    merged = policy(
        "tools: {'*': {summary: any, redact: args.a},"
        " Pay: {summary: own, editable: [args.b, input]}}"
    ).facts("PAY")
    assert (merged.summary(call()), merged.redacts) == ("own", True)
    assert merged.editable == ("args.b", "input")


class TestSummary:
    def test_a_template_is_filled_with_visible_masked_values(self):
        tool = facts(
            "summary: '{{{args.to}}} {sum(args.p[*])} {args.card.n} {args.x}', redact: args.card"
        )
        summary = tool.summary(call({"to": "a\u202e\nb", "p": [1, 2.5], "card": {"n": 4}}))
        assert summary == "{a\\u{202e}\\nb} 3.5 [redacted] (args.x is missing)"

    def test_without_a_template_it_reads_like_the_call(self):
        assert facts("").summary(call({"a": 1, "b": "x", "c": [1]})) == 'pay(a=1, b="x", c=[1])'

    def test_it_is_short_and_says_what_it_leaves_out(self):
        args = {"list": [1] * 99, "text": "a" * 9999 + "; reboot"} | dict.fromkeys(
            map(str, range(999))
        )
        summary = facts("").summary(call(args))
        assert len(summary) < 400
        for words in ("[… 99 items]", "more characters", "; reboot", " more)"):
            assert words in summary


class TestRedaction:
    @pytest.mark.parametrize(
        ("path", "args", "masked"),
        [
            ("args.card", {"card": 4, "CARD": [4], "a": 1}, {"card": MASK, "CARD": MASK, "a": 1}),
            ("args.l[*].n", {"l": [{"n": 4}, {}, "4"]}, {"l": [{"n": MASK}, {}, MASK]}),
            ("args.l[*].n", {"l": {"n": 4}}, {"l": MASK}),
            ("args.w.n", {"w": '{"n":4,"a":1}'}, {"w": '{"n": "[redacted]", "a": 1}'}),
            ("args.w.n", {"W": '{"n":4}'}, {"W": '{"n": "[redacted]"}'}),
            ("args.w.n", {"w": '{"n":4'}, {"w": MASK}),
            ("args.w.n", {"w": '{"n":4,"n":5}'}, {"w": MASK}),
            ("args.w.w.n", {"w": '{"w":"{\\"n\\":4}"}'}, {"w": json.dumps({"w": HIDDEN_N})}),
            ("args.n", {"n": 4, "w": '{"a":1}'}, {"n": MASK, "w": '{"a":1}'}),
            ("args.w", {"w": '{"a":1}'}, {"w": MASK}),
            ("args", {"a": 1, "w": "{}"}, {"a": MASK, "w": MASK}),
        ],
    )  # fmt: skip
    def test_masking_hides_all_that_may_be_meant_and_can_be_undone(self, path, args, masked):
        tool, stored = facts(f"redact: '{path}', decode: [args.w.w, args.w]"), call(args)
        assert tool.mask(stored).args == masked
        assert tool.unmask(tool.mask(stored), stored) == stored == call(args)

    def test_context_result_and_input_are_masked_too(self):
        tool = facts("redact: [context.key, result, input.code]")
        masked = tool.mask(call(context={"key": "k"}, result=[1], input={"code": 1}))
        assert (masked.context, masked.result, masked.input) == (
            {"key": MASK},
            MASK,
            {"code": MASK},
        )
        plain = call({"a": 1})
        assert tool.mask(plain) is plain

    def test_free_text_is_scrubbed(self):
        secret = call({"card": {"n": 41114111, "name": 'Zoë "Z"', "pin": "12"}})
        text = 'card 41114111 of Zoë "Z" (Zo\\u00eb \\"Z\\"), pin 12, code 5123'
        scrubbed = facts("redact: args.card").scrub(secret, text)
        assert scrubbed == f"card {MASK} of {MASK} ({MASK}), pin {MASK}, code 5123"

    def test_no_reason_or_label_gives_away_a_value(self):
        gate = policy("""
            tools:
              pay: {redact: [args.card, args.sum]}
              typed: {redact: args.card, schema: {properties: {card: {type: string}}}}
            rules:
              - {name: a, tools: pay, effect: review, above: {args.card.n: 1}}
              - {name: b, tools: pay, effect: review, when: "args[args.card.text] == 1"}
              - {name: c, tools: pay, effect: review, when: "size(args) > 0"}
            limits: {name: l, tools: pay, sum: args.sum, per: args.card.n, above: 1, effect: review}
        """)
        args = {"card": {"n": 4111, "text": "4111"}, "sum": 4111}
        held = judge(gate, args, review_reason="check 4111")
        assert len(held.matches) == 5 and held.shares[0].masked
        denied = judge(gate, args, tool="typed")
        assert denied.effect == "deny"
        assert "4111" not in f"{held.matches} {held.reason} {held.shares[0].label} {denied}"

    def test_an_edit_beside_a_mask_keeps_the_secret(self):
        tool = facts("redact: [args.card, args.w.n], decode: args.w")
        stored = call({"card": "4111", "a": 1, "w": '{"n": 4, "b": 1}'})
        edited = call({"card": MASK, "a": 2, "w": '{"n": "[redacted]", "b": 2}'})
        assert tool.unmask(edited, stored).args == {"card": "4111", "a": 2, "w": '{"n": 4, "b": 2}'}

    def test_a_list_item_that_moves_keeps_its_own_secret(self):
        tool = facts("redact: 'args.l[*].card'")

        def paying(*items):
            return call({"l": [{"card": card, "sum": amount} for card, amount in items]})

        stored = paying(("A", 1), ("B", 2))
        assert tool.unmask(paying((MASK, 2)), stored) == paying(("B", 2))
        assert tool.unmask(paying((MASK, 2), (MASK, 1)), stored) == paying(("B", 2), ("A", 1))
        assert tool.unmask(paying((MASK, 1), (MASK, 9)), stored) == paying(("A", 1), ("B", 9))
        with pytest.raises(Refusal, match=r"args.l\[0\].card holds \[redacted\]"):
            tool.unmask(paying((MASK, 9)), stored)


@pytest.mark.parametrize(
    ("change", "forbidden"),
    [
        ({"amount": 2, "l": [{"qty": 5, "id": 1}], "w": '{"b": 1, "a": 2}'}, []),
        ({"to": "b", "amount_2": 1, "Amount": 1}, ["args.to", "args.amount_2", "args.Amount"]),
        ({"l": [{"qty": 1, "id": 2}, {}]}, ["args.l[0].id", "args.l[1]"]),
        ({"w": '{"a": 1, "b": 2}'}, ["args.w.b"]),
        ({"w": "{"}, ["args.w"]),
        ({"w": {"a": 1, "b": 1}}, ["args.w"]),
    ],
)
def test_edits_outside_the_editable_paths_are_named(change, forbidden):
    tool = facts("editable: [args.amount, 'args.l[*].qty', args.w.a], decode: args.w")
    args = {"amount": 1, "to": "a", "l": [{"qty": 1, "id": 1}], "w": '{"a":1,"b":1}'}
    assert tool.forbidden_edits(call(args), call(args | change)) == forbidden


def test_input_and_result_need_to_be_editable_too():
    tool, old = facts("editable: input.note"), call(result="a")
    assert tool.forbidden_edits(old, replace(old, input={"note": "x"})) == []
    new = replace(old, result="b", input={"other": 1})
    assert tool.forbidden_edits(old, new) == ["result", "input.other"]


def test_volatile_facts_are_left_out_of_the_stable_context():
    tool = facts("volatile: [context.time, 'context.hops[*].at', context.a.b]")
    context = data({"time": 1, "Time": 2, "hops": [{"at": 1, "to": "x"}], "a": "text"})
    assert tool.stable_context(context) == {"Time": 2, "hops": [{"to": "x"}], "a": "text"}
    assert context["time"] == 1
    assert facts("").stable_context(context) is context


def test_rules_see_into_decoded_strings():
    gate = policy("""
        tools: {pay: {decode: args.w}}
        rules: {name: r, tools: pay, above: {args.w.amount: 5}, effect: review}
    """)
    wrapped = ['{"amount": 5}', {"amount": 5}, '{"amount": 6}', "{", '{"amount":1,"amount":9}']
    assert [judge(gate, {"w": w}).effect for w in wrapped] == ["allow"] * 2 + ["review"] * 3


class TestSchema:
    GATE = """
        tools:
          pay:
            schema:
              required: [n]
              properties: {n: {$ref: "#/$defs/count"}, price: {multipleOf: 0.01}}
              additionalProperties: false
              $defs: {count: {type: integer, maximum: 5}}
        limits: {name: l, tools: pay, above: 9, effect: review}
    """

    def test_fitting_arguments_pass(self):
        assert judge(policy(self.GATE), '{"n": 2.0, "price": 19.99}').effect == "allow"

    @pytest.mark.parametrize(
        ("args", "words"),
        [
            ("{}", "args.n is missing"),
            ('{"n": 6}', "args.n does not meet `maximum: 5`"),
            ('{"n": true}', 'type: "integer"'),
            ('{"n": 1, "x": 1}', 'a key outside ["n", "price"]'),
            ('{"n": 1, "price": 1e300}', "could not be checked"),
        ],
    )
    def test_a_call_that_breaks_it_is_denied_and_not_counted(self, args, words):
        ruling = judge(policy(self.GATE), args, {"l": Decimal(99)})
        assert (ruling.effect, names(ruling)[0], ruling.shares) == ("deny", SCHEMA, ())
        assert words in ruling.reason

    @pytest.mark.parametrize(
        ("schema", "advice"),
        [
            ("{$ref: 'other.json'}", "nothing is fetched"),
            ("{properties: {a: {$ref: '#/$defs/x'}}}", "is not in this schema"),
            ("{properties: {a: {maximun: 1}}}", "did you mean `maximum`"),
            ("{type: text}", "bad JSON Schema at $.type"),
            ("{$schema: [1]}", "$schema"),
            ("{maximum: 1,000}", "a comma"),
        ],
    )
    def test_a_schema_that_cannot_work_is_an_error_at_load(self, schema, advice):
        assert advice in errors(f"tools: {{pay: {{schema: {schema}}}}}")
