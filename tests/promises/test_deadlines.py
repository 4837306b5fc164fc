"""Deadlines hold whether or not the sweeper has run, and never approve."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.promises.helpers import approved, error_reason, fresh, resume_next, said, state, story
from tests.support import refused, wait_until

POLICY = """
version: 1
name: shop
default: deny
rules:
  - {name: everyday, tools: [refund, credit], effect: allow}
  - name: large
    tools: [refund, credit]
    above: {args.amount: 500}
    effect: review
    review: {expires: 2h, use_within: 30m}
  - {name: huge, tools: [refund], above: {args.amount: 5000}, effect: review, review: {expires: 1h}}
  - {name: brief, tools: [page], effect: review, review: {expires: 1s}}
limits:
  - {name: credits, tools: [credit], sum: args.amount, per: run_id, above: 1000, effect: deny}
"""


@pytest.fixture
def no_sweeper(one, clock):
    with clock.sweepers_stopped(partial(one.agent.check, "refund", {"amount": 800})):
        yield


@pytest.mark.usefixtures("no_sweeper")
def test_a_late_approval_is_refused_and_the_action_is_expired_not_rejected(one, clock):
    held = one.agent.check("refund", {"amount": 800})
    clock.age(held, hours=3)
    assert clock.stored_state(held) == "pending"
    with refused("FAILED_PRECONDITION", "WRONG_STATE") as refusal:
        one.sam.approve(held)
    assert "expired" in refusal.message
    assert said(one.agent.resume(held)) == "deny expired"
    assert story(one, held) == ["checked", "expired"]


@pytest.mark.usefixtures("no_sweeper")
def test_an_old_approval_or_lease_is_good_for_nothing(one, clock):
    queue = fresh()
    unused, queued = approved(one), approved(one, queue=queue)
    grant = one.agent.check("refund", {"amount": 80})
    for action in (unused, queued, grant):
        clock.age(action, minutes=31)
    assert said(one.agent.resume(unused)) == "deny expired"
    assert resume_next(one.agent, queue) is None
    assert said(one.agent.resume(grant, claim_id=grant.claim_id)) == "duplicate in_doubt"


@pytest.mark.usefixtures("no_sweeper")
@pytest.mark.parametrize("dry_run", [False, True])
def test_an_overdue_action_is_not_joined_and_holds_no_share(one, clock, dry_run):
    ask = partial(one.agent.check, "credit", {"amount": 800}, run_id=fresh())
    overdue = ask()
    clock.age(overdue, hours=3)
    again = ask(call_id="call-2", dry_run=dry_run)
    assert said(again).startswith("hold")
    assert again.action_id != overdue.action_id


def test_a_deadline_that_passes_while_an_approval_waits_to_commit_refuses_it(one, clock):
    held = one.agent.check("page")
    passed = "SELECT FROM sayso.actions WHERE id = $1 AND deadline > clock_timestamp()"
    with ThreadPoolExecutor() as pool, clock.locked(held):
        vote = pool.submit(one.sam.approve, held)
        wait_until(lambda: not clock.sql(passed, held.action_id))
    assert error_reason(vote.exception()) == "WRONG_STATE"
    assert state(one.sam.get(held)) == "expired"


def test_the_shortest_review_sets_the_deadline_and_an_approval_starts_its_own(one, clock):
    held = one.agent.check("refund", {"amount": 8000})
    assert held.expire_time.seconds - one.sam.get(held).create_time.seconds == 3600
    clock.age(held, minutes=55)
    one.sam.approve(held)
    clock.age(held, minutes=25)
    assert said(one.agent.resume(held)) == "allow running"


def test_the_sweepers_end_each_forgotten_action_once(one, clock):
    actions = [one.agent.check("refund", {"amount": n}) for n in (800, 80)] + [approved(one)]
    for action in actions:
        clock.age(action, hours=3)
    wait_until(lambda: list(map(clock.stored_state, actions)) == ["expired", "in_doubt", "expired"])
    assert [len(story(one, action)) for action in actions] == [2, 2, 3]


def test_a_waiting_resume_is_told_of_the_expiry(one):
    assert said(one.agent.resume(one.agent.check("page"), wait=50)) == "deny expired"


def test_the_stored_deadline_outranks_what_a_replica_remembers(one, clock):
    held = one.agent.check("refund", {"amount": 800})
    clock.sql(
        "UPDATE sayso.actions SET deadline = now() - interval '1h' WHERE id = $1", held.action_id
    )
    with refused("FAILED_PRECONDITION", "WRONG_STATE"):
        one.fiona.approve(held)
