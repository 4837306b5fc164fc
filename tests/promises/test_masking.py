"""A redacted value reaches the runtime and no one else; everything else reaches the reviewer."""

import json

from tests.promises.helpers import fresh, said, to_run
from tests.support import wait_until

CARD = "4242424242424242"
POLICY = """
version: 1
name: shop
default: deny
tools:
  charge:
    summary: "Charge {args.amount} to {args.card}"
    editable: [args.amount]
    redact: [args.card, context.session]
  look_up: {redact: [args.card]}
  verify: {redact: [args.card]}
  shell: {summary: "Run {args.command}"}
rules:
  - {name: everyday, tools: [charge, look_up, verify], effect: allow}
  - {name: large, tools: [charge], above: {args.amount: 500}, effect: review}
  - {name: odd-card, tools: [verify], above: {args.card: 0}, effect: review}
  - {name: commands, tools: [shell], effect: review}
limits:
  - {name: by-card, tools: [charge], sum: args.amount, per: args.card, above: 100, effect: review}
"""
UPDATED = "{version: 1, name: shop, default: review}\n"


def everything_shown(sidecar, answer):
    """All that people and the model can read about an action."""
    shown = [answer.summary, answer.reason, answer.message, answer.rules, sidecar.log]
    for reader in (sidecar.sam, sidecar.admin, sidecar.delegate):
        stream = reader.watch(action_id=answer.action_id)
        shown += [reader.get(answer), reader.events(answer), next(stream)]
        shown += reader.list(action_id=answer.action_id)
        stream.cancel()
    return "\n".join(map(str, shown))


def test_only_the_grant_carries_a_redacted_value(one, two, updated):
    one.agent.check("charge", {"amount": 50, "card": CARD})
    held = one.agent.check(
        "charge", {"amount": 800, "card": CARD}, review_reason=f"Is {CARD} stolen?"
    )
    assert CARD not in everything_shown(two, held)
    assert "Charge 800 to" in held.summary

    edit = json.loads(two.sam.get(held).arguments_json) | {"amount": 600}
    assert CARD not in str(updated.sam.approve(held, arguments=edit))
    grant = one.agent.resume(held)
    assert to_run(grant) == {"amount": 600, "card": CARD}

    one.agent.report(grant, "failed", error=f"Card {CARD} declined", result={"card": CARD})
    for replica in (one, updated):
        assert CARD not in everything_shown(replica, grant)


def test_a_reopening_names_a_redacted_fact_without_its_values(one):
    held = one.agent.check("charge", {"amount": 800, "card": CARD}, context={"session": "s3cret-1"})
    one.sam.approve(held)
    reopened = one.agent.resume(held, context={"session": "s3cret-2"})
    assert "context.session" in reopened.reason
    assert "s3cret" not in everything_shown(one, reopened)


def test_a_reason_does_not_quote_a_redacted_value(one):
    for card in (CARD, f"{CARD}-x"):
        held = one.agent.check("verify", {"card": card})
        assert said(held) == "hold pending"
        assert CARD not in everything_shown(one, held)


def test_the_call_log_never_holds_a_redacted_value(one, clock):
    run = fresh()
    assert said(one.agent.check("look_up", {"card": CARD, "shop": "north"}, run_id=run)) == "allow"
    query = "SELECT c::text FROM sayso.call_log AS c WHERE run_id = $1"
    ((row,),) = wait_until(lambda: clock.sql(query, run))
    assert "north" in row
    assert CARD not in row


def test_a_reviewer_gets_all_of_a_long_command_and_hidden_characters_are_marked(one):
    command = "echo \u202e\u200b" + "safe " * 5000 + "; rm -rf /srv"
    action = one.sam.get(one.agent.check("shell", {"command": command}))
    assert json.loads(action.arguments_json) == {"command": command}
    assert "202e" in action.summary.lower()
    assert not {"\u202e", "\u200b"} & set(action.summary)
