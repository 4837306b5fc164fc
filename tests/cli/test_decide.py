import json

import pytest

from sayso.v1 import types_pb2 as wire
from tests.support.cli import on_terminal


def reopened(shop):
    """A refund that was approved for staging, and is pending again for prod."""
    held = shop.agent.check("refund", {"order_id": "A", "amount": 800}, context={"at": "staging"})
    shop.frank.approve(held)
    assert shop.agent.resume(held, context={"at": "prod"}).revision == 2
    return held


def test_approving_by_short_id_releases_the_call(sayso, shop, held):
    ran = sayso("approve", held.action_id[:8].upper(), "-m", "Broken on arrival")
    assert ran.out == f"{held.action_id[:8]} is approved: Refund 800 on order A-1001\n"
    granted = shop.agent.resume(held)
    assert granted.verdict == wire.VERDICT_ALLOW
    assert [(v.reviewer, v.comment) for v in granted.decisions] == [("fiona", "Broken on arrival")]


def test_a_rejection_reaches_the_model(sayso, shop, held):
    assert "is rejected" in sayso("reject", held.action_id, "-m", "Out of warranty").out
    assert "Out of warranty" in shop.agent.resume(held).message


def test_a_late_approval_is_told_who_settled_it(sayso, shop, held):
    shop.frank.reject(held)
    assert "Rejected by frank" in sayso("approve", held.action_id).error


def test_repeating_an_approval_does_not_hide_that_the_action_was_stopped(sayso, shop):
    held = shop.agent.check("transfer")
    assert "still needs 1 from finance" in sayso("approve", held.action_id).out
    shop.frank.reject(held)
    assert "Rejected by frank" in sayso("approve", held.action_id).error


def test_a_script_cannot_approve_a_later_revision_without_naming_it(sayso, shop):
    held = reopened(shop)
    assert "--revision 2" in sayso("approve", held.action_id).error
    assert "revision 2, not 1" in sayso("approve", held.action_id, "--revision", 1).error
    assert shop.admin.get(held).state == wire.ACTION_STATE_PENDING
    assert "is approved" in sayso("approve", held.action_id, "--revision", 2).out


def test_a_terminal_shows_the_action_and_the_edit_before_it_asks(sayso, shop):
    held = reopened(shop)
    ran = on_terminal("approve", held.action_id, "--set", "args.amount=600", answer=lambda: "y\n")
    shown, _, after = ran.out.partition("Approve revision 2? [y/N]")
    assert '"at": "prod"' in shown
    assert "- args.amount: 800" in shown
    assert "+ args.amount: 600" in shown
    assert "is approved" in after


@pytest.mark.parametrize("typed", ["\n", "\x04"], ids=["enter", "end of input"])
def test_only_yes_approves_on_a_terminal(sayso, shop, held, typed):
    assert on_terminal("approve", held.action_id, answer=lambda: typed).code == 1
    assert not shop.admin.get(held).decisions


def test_an_action_that_changes_while_the_reviewer_reads_is_not_approved(sayso, shop):
    held = shop.agent.check("transfer")

    def answer():
        shop.frank.approve(held, input={"account": "another"})
        return "y\n"

    ran = on_terminal("approve", held.action_id, answer=answer)
    assert ran.code == 1
    assert "revision 2, not 1" in ran.out
    assert [vote.reviewer for vote in shop.admin.get(held).decisions] == ["frank"]


def test_an_edit_keeps_exact_numbers_and_masked_values(sayso, shop):
    sent = '{"order_id": 10000000000000001, "amount": 800, "fee": 0.10, "card": "4242"}'
    held = shop.agent.check("refund", arguments_json=sent)
    ran = sayso("approve", held.action_id, "--set", "args.amount=600.000000000000000001", "--json")
    edited = sent.replace("800", "600.000000000000000001")
    assert edited.partition(', "card"')[0] in json.loads(ran.out)["arguments_json"]
    assert shop.agent.resume(held).arguments_json == edited


def test_arguments_come_from_a_file_as_an_editor_saves_it(sayso, shop, held, tmp_path):
    (tmp_path / "new.json").write_text('{"order_id": "Å",\r\n"amount": 700}\r\n', "utf-8-sig")
    ran = sayso("approve", held.action_id, "--args", "@new.json", "--input", '{"by": "card"}')
    assert ran.code == 0
    granted = shop.agent.resume(held)
    assert json.loads(granted.arguments_json) == {"order_id": "Å", "amount": 700}
    assert json.loads(granted.input_json) == {"by": "card"}


@pytest.mark.parametrize("edit", [("--set", "result.text=Hi"), ("--result", '{"text": "Hi"}')])
def test_a_result_can_be_edited(sayso, shop, edit):
    held = shop.agent.check("draft", phase="PHASE_AFTER", result={"text": "Yo"})
    assert sayso("approve", held.action_id, *edit, who="sam").code == 0
    assert json.loads(shop.agent.resume(held).result_json) == {"text": "Hi"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "args.ammount=600"], "args.ammount"),
        (["--set", "args.amount=1,000"], "plain number"),
        (["--set", "amount=600"], "args.amount=600"),
        (["--set", "result.text=Hi"], "no result"),
        (["--args", ""], "--args is not valid JSON"),
        (["--args", "@missing.json"], "missing.json: No such file"),
        (["--input", "yes"], "--input is not valid JSON"),
        (["--comment", "caf\udce9"], "not valid UTF-8"),
        (["--reviewer", "maria"], "delegate"),
    ],
)
def test_a_mistake_approves_nothing(sayso, shop, held, options, message):
    assert message in sayso("approve", held.action_id, *options).error
    assert not shop.admin.get(held).decisions


def test_only_an_eligible_reviewer_approves(sayso, shop, held):
    assert "finance" in sayso("approve", held.action_id, who="sam").error
    assert "agent" in sayso("approve", held.action_id, who="agent").error
    assert not shop.admin.get(held).decisions


def test_a_delegate_names_the_reviewer(sayso, shop):
    held = shop.agent.check("shell")
    assert "--reviewer" in sayso("approve", held.action_id, who="delegate").error
    assert sayso("approve", held.action_id, "--reviewer", "dana", who="delegate").code == 0
    assert "dana approved revision 1 through delegate" in sayso("show", held.action_id).words
