import hashlib
from datetime import timedelta

import pytest

from sayso_sidecar.policy import PolicyError, check_complete, compile_policy, read_policy
from tests.support.policies import errors, judge, policy

CLEAN = """\
version: 1
default: allow
rules:
  - name: large
    tools: [pay]
    effect: review
    above: {args.amount: 500}
    review: {by: [finance], expires: 90m}
  - name: never
    tools: [wipe, drop]
    effect: deny
"""


def load(tmp_path, content):
    file = tmp_path / "policy.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_policy(file)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("version", "\ufeffversion"),
        ("version", "---\n# a comment\nversion"),
        ("\n", "\r\n"),
        ("\n", "  \n\n"),
        ("effect: review", "effect: Review"),
        ("review: {by", "Review: {By"),
        ("[pay]", "pay"),
        ("[finance]", "finance"),
        ("500", '"500"'),
        ("500", "500.00"),
        ("90m", "1h30m"),
        ("90m", "1 hour 30 minutes"),
        ("90m", "1.5h"),
        ("{by: [finance], ", "{<<: &shared {by: [finance], expires: 1h}, "),
        ("version: 1", 'version: "1"'),
    ],
)
def test_a_file_as_people_type_it_means_the_same(tmp_path, clean, typed):
    gate = load(tmp_path, CLEAN.replace(clean, typed))
    assert judge(gate, {"amount": 500}).effect == "allow"
    review = judge(gate, {"amount": 500.01}).matches[0].review
    assert (review.by, review.expires) == (("finance",), timedelta(minutes=90))


@pytest.mark.parametrize("name", ["no", "on", "true", "1.10", "0500", "2026-01-01", "null"])
def test_a_name_that_yaml_would_take_for_something_else_stays_a_name(name):
    written = f"'{name}'" if name == "null" else name
    gate = policy(f"rules: {{name: r, tools: [{written}], effect: deny}}")
    assert judge(gate, tool=name).effect == "deny"


@pytest.mark.parametrize(
    ("clean", "typed", "line", "cause"),
    [
        ("500", "1,000", 7, "`1,000`: a comma"),
        ("500", "1,000,000.50", 7, "`1,000,000.50`: a comma"),
        (" {args.amount: 500}", "\n      args.amount: 1,000", 8, "a comma"),
        ("500", "0500", 7, "leading zero"),
        ("500", "$500", 7, "currency sign"),
        ("500", "1_000", 7, "not a plain number"),
        ("500", ".inf", 7, "not a plain number"),
        ("500", "-5", 7, "0 or more"),
        (": 500", ":500", 7, "space after the colon"),
        ("{args.amount: 500}", "500", 7, "`key: value` pairs"),
        ("{args.amount: 500}", "{}", 7, "nothing in it"),
        ("above: {args.amount: 500}", "when:", 7, "no value"),
        ("above: {args.amount: 500}", "when: ! has(args.a)", 7, "as a tag"),
        ("above: {args.amount: 500}", "unless: [{}]", 7, "nothing in it"),
        ("args.amount", "amount", 7, "did you mean `args.amount`"),
        ("args.amount", "'args.l[*]'", 7, "write sum(args.l[*])"),
        ("args.amount", "sum(args.l[*].a)", 7, "in quotes"),
        ("90m", "24", 8, "has no unit"),
        ("90m", "1M", 8, "cannot read the duration"),
        ("90m", "1h30", 8, "cannot read the duration"),
        ("90m", "0s", 8, "more than zero"),
        ("[finance]", "[]", 8, "nothing in it"),
        ("[finance]", "$requestor", 8, "$requester"),
        ("expires: 90m", "approvals: 0", 8, "whole number"),
        ("    tools: [pay]", "\ttools: [pay]", 5, "tab"),
        ("version: 1", "version:\xa01", 2, "no-break space"),
        ("version: 1", "```yaml\nversion: 1", 1, "Markdown"),
        ("[finance]", "[fin\u200bance]", 8, "hidden character"),
        ("[pay]", "pay, refund", 5, "as a list"),
        ("[pay]", "[pay refund]", 5, "has a space"),
        ("[pay]", "[pay|refund]", 5, "globs"),
        ("[pay]", "\n      -pay", 6, "space after the dash"),
        ("[pay]", "[pay;refund]", 5, "has `;`"),
        ("[pay]", "[pay\uff0crefund]", 5, "write several"),
        ("[pay]", "[pay()]", 5, "has `"),
        ("[pay]", "pay#why", 5, "has `#`"),
        ("[pay]", "[*_pay]", 5, "in quotes"),
        ("[pay]", "[“pay”]", 5, "curly quote"),
        ("[pay]", "[pay\u200b]", 5, "hidden character"),
        ("[pay]", "'pay", 5, "close the quote"),
        ("[pay]", "[p\0y]", 5, "this character"),
        ("effect: review", "efect: review", 6, "did you mean `effect`"),
        ("effect: review", "effect: hold", 6, "allow, review, deny"),
        ("effect: review", "effect: allow", 4, "asks nobody"),
        ("effect: deny", "effect: deny\n    effect: allow", 12, "duplicate key"),
        ("effect: deny", "effect: deny\n    Effect: allow", 12, "duplicate key"),
        ("name: never", "name: large", 9, "also on line 4"),
        ("name: never", "name: (default)", 9, "cannot start with ("),
        ("rules:", "tools: {a: {}, A: {}}\nrules:", 3, "duplicate name"),
        ("rules:", "tools: {a: {summary: 'x {args.a'}}\nrules:", 3, "brace"),
        ("rules:", "tools: {a: {editable: context.a}}\nrules:", 3, "args, result, input"),
        ("rules:", "limits:\nrules:", 3, "nothing in it"),
        ("rules:", "---\nrules:", 3, "`---`"),
        ("default: allow\n", "", 1, "`default` is missing"),
        ("version: 1", "version: 2", 1, "upgrade Sayso"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_line_and_cause(
    tmp_path, clean, typed, line, cause
):
    with pytest.raises(PolicyError) as error:
        load(tmp_path, CLEAN.replace(clean, typed))
    assert [p.line for p in error.value.problems if cause in p.message] == [line], error.value


def test_every_error_is_listed_at_once_with_the_text_around_it():
    assert errors("""
        rules:
          - {name: a, tools: x, efect: deny}
        limits:
          - {name: a, tools: x, above: 1, effect: allow}
    """).splitlines() == [
        "policy:4:25: unknown key `efect`; did you mean `effect`?",
        "    4 |   - {name: a, tools: x, efect: deny}",
        "      |                         ^",
        "policy:6:12: duplicate name `a`, also on line 4; give each its own",
        "    6 |   - {name: a, tools: x, above: 1, effect: allow}",
        "      |            ^",
        "policy:6:43: `allow` is not one of: review, deny",
        "    6 |   - {name: a, tools: x, above: 1, effect: allow}",
        "      |                                           ^",
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("# only a comment\n", "is empty"),
        ("just text", "`key: value` pairs"),
        (CLEAN.encode("utf-16"), "Save the file as UTF-8"),
        (CLEAN + "#" * (1 << 20), "limit of 1 MiB"),
        (BOMB, "expands past the limit"),
        (TOWER, "nested deeper"),
        ("[" * 200, "nested deeper"),
        ("a: &a [*a]", "no anchor"),
        ("%YAML 1.9\n---\na: 1", "not valid YAML"),
        ('a: "\\UFFFFFFFF"', "not valid YAML"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_file_that_is_no_policy_is_refused(tmp_path, content, cause):
    with pytest.raises(PolicyError, match=cause):
        load(tmp_path, content)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(PolicyError, match="No such file"):
        read_policy(tmp_path / "gone.yaml")


def test_the_version_is_the_digest_of_the_text():
    gate = compile_policy(CLEAN)
    assert (gate.name, gate.text) == ("default", CLEAN)
    assert gate.version == hashlib.sha256(CLEAN.encode()).hexdigest()


class TestHalfWrittenFiles:
    def accepted_cuts(self, running, text):
        accepted = set()
        for length in range(len(text) + 1):
            try:
                check_complete(compile_policy(text[:length]), running)
            except PolicyError:
                continue
            accepted.add(text[:length].strip())
        return accepted

    def test_no_cut_of_the_running_policy_is_taken(self):
        assert self.accepted_cuts(compile_policy(CLEAN), CLEAN) == {CLEAN.strip()}

    def test_with_an_end_marker_no_cut_of_any_new_policy_is_taken(self):
        new = CLEAN.replace("500", "600") + "..."
        assert self.accepted_cuts(compile_policy(CLEAN + "...\n"), new) == {new}

    def test_the_last_rule_can_be_removed_on_purpose(self):
        shorter, running = CLEAN.partition("  - name: never")[0], compile_policy(CLEAN)
        with pytest.raises(PolicyError, match="end the file with a line of"):
            check_complete(compile_policy(shorter), running)
        check_complete(compile_policy(shorter + "...\n"), running)

    def test_removing_a_last_comment_is_no_cut(self):
        check_complete(compile_policy(CLEAN), compile_policy(CLEAN + "  # to do\n"))
