"""One process at a time continues a run, from its newest checkpoint."""

from functools import partial

import pytest

from sayso.v1 import run_pb2
from tests.promises.helpers import error_reason, fresh, race, said
from tests.support import refused

POLICY = """
version: 1
name: shop
default: deny
rules:
  - {name: everyday, tools: [refund], effect: allow}
  - {name: large, tools: [refund], above: {args.amount: 500}, effect: review}
"""
lease_lost = partial(refused, "FAILED_PRECONDITION", "LEASE_LOST")


class Runner:
    """One agent's requests about one run."""

    def __init__(self, agent, run_id):
        self.agent, self.run_id = agent, run_id

    def send(self, rpc, **fields):
        if "queue" not in fields or rpc != "ClaimRun":
            fields["run_id"] = self.run_id
        request_type = getattr(run_pb2, f"{rpc}Request")
        return self.agent.call(getattr(self.agent.runs, rpc), request_type, **fields)

    def save(self, data, revision, **fields):
        return self.send("SaveCheckpoint", checkpoint=data, revision=revision, **fields).run

    def claim(self, **fields):
        return self.send("ClaimRun", **fields)

    def finish(self, outcome="SUCCEEDED", **fields):
        return self.send("FinishRun", outcome=f"OUTCOME_{outcome}", **fields).run

    def ask(self, amount=800, **fields):
        return self.agent.check("refund", {"amount": amount}, run_id=self.run_id, **fields)

    @property
    def state(self):
        return run_pb2.RunState.Name(self.send("GetRun").run.state).removeprefix("RUN_STATE_")

    @property
    def data(self):
        return self.send("GetRun").checkpoint.data


@pytest.fixture
def here(one):
    return Runner(one.agent, fresh())


@pytest.fixture
def there(two, here):
    return Runner(two.agent, here.run_id)


def test_a_save_replaces_only_the_revision_that_it_names(here, there):
    assert here.save(b"one", 0).revision == there.save(b"one", 0).revision == 1
    for stale in (0, 2):
        with refused("ABORTED", "STALE_REVISION"):
            there.save(b"other", stale)
    assert there.save(b"two", 1).revision == 2
    assert here.data == b"two"


@pytest.mark.parametrize("revision", [0, 1])
def test_one_of_many_racing_saves_wins(here, there, revision):
    if revision:
        here.save(b"first", 0)
    results = race(partial(r.save, bytes([n]), revision) for n, r in enumerate([here, there] * 5))
    (winner,) = (n for n, result in enumerate(results) if isinstance(result, run_pb2.Run))
    del results[winner]
    assert set(map(error_reason, results)) == {"STALE_REVISION"}
    assert here.data == bytes([winner])


def test_a_checkpoint_is_saved_with_a_new_hold_and_only_then(one, here, there):
    here.ask(80, checkpoint=b"allowed")
    with refused("NOT_FOUND", "NOT_FOUND"):
        here.send("GetRun")
    held = here.ask(checkpoint=b"held")
    there.ask(checkpoint=b"repeated")
    there.ask(checkpoint=b"joined", call_id="call-2")
    assert here.data == b"held"
    there.save(b"newest", 1)
    one.sam.approve(held)
    checkpoint = one.agent.resume(held).checkpoint
    assert (checkpoint.data, checkpoint.revision) == (b"newest", 2)


def test_a_run_is_ready_only_when_none_of_its_actions_is_pending(one, here, there, clock):
    first, second, third = (here.ask(800 + n, checkpoint=b"state") for n in range(3))
    one.sam.approve(first)
    one.sam.reject(second)
    assert (there.claim().claim_id, there.state) == ("", "WAITING")
    clock.age(third, hours=25)
    assert there.claim().checkpoint.data == b"state"


def test_a_decision_that_comes_before_the_save_is_not_lost(one, here, there):
    queue = fresh()
    one.sam.approve(here.ask())
    here.save(b"late", 0, queue=queue)
    assert there.claim(queue=queue).checkpoint.data == b"late"


@pytest.mark.parametrize("by_queue", [False, True])
def test_of_the_processes_that_race_for_a_run_one_continues_it(one, here, there, by_queue):
    queue = fresh()
    held = here.ask()
    here.save(b"state", 0, queue=queue)
    one.sam.approve(held)
    source = {"queue": queue} if by_queue else {}
    claims = race(partial(runner.claim, **source) for runner in [here, there] * 6)
    (won,) = (claim for claim in claims if claim.claim_id or claim.HasField("checkpoint"))
    assert there.claim(claim_id=won.claim_id, **source).checkpoint.data == b"state"


def test_a_waiting_claim_wakes_when_another_replica_decides(one, here, there):
    held = here.ask(checkpoint=b"state")
    claim, _ = race([partial(there.claim, wait=50), partial(one.sam.approve, held)])
    assert claim.checkpoint.data == b"state"


def test_a_leased_run_takes_writes_from_its_claim_alone(one, here, there):
    claim = fresh()
    here.save(b"mine", 0, claim_id=claim)
    for other in ("", fresh()):
        with lease_lost():
            there.save(b"theirs", 1, claim_id=other)
        with lease_lost():
            there.finish(claim_id=other)
        with lease_lost():
            there.ask(checkpoint=b"theirs", run_claim_id=other)
    there.send("ReleaseRun", claim_id=fresh())
    assert (here.state, here.data) == ("RUNNING", b"mine")
    assert not one.admin.list(run_id=here.run_id)

    assert said(here.ask(checkpoint=b"paused", run_claim_id=claim)) == "hold pending"
    here.save(b"released", 2, claim_id=claim, release=True)
    assert there.state == "WAITING"


@pytest.mark.parametrize("successor", ["none", "running", "finished"])
def test_a_runner_that_lost_its_lease_can_write_nothing(here, there, clock, successor):
    old = fresh()
    here.save(b"good", 0, claim_id=old)
    clock.age_run(here.run_id, minutes=6)
    if successor != "none":
        new = there.claim().claim_id
        assert new
        if successor == "finished":
            there.finish(claim_id=new)
    for write in (
        partial(here.ask, checkpoint=b"zombie", run_claim_id=old),
        partial(here.save, b"zombie", 1, claim_id=old),
        partial(here.send, "RenewRun", claim_id=old),
        partial(here.finish, claim_id=old),
    ):
        with lease_lost():
            write()
    assert there.data == b"good"


def test_renewing_and_saving_keep_the_lease(here, there, clock):
    claim = fresh()
    here.save(b"one", 0, claim_id=claim)
    clock.age_run(here.run_id, minutes=4)
    here.send("RenewRun", claim_id=claim)
    clock.age_run(here.run_id, minutes=4)
    here.save(b"two", 1, claim_id=claim)
    clock.age_run(here.run_id, minutes=4)
    assert not there.claim().claim_id


def test_a_finished_run_keeps_its_checkpoint_and_a_save_opens_it_again(here, there):
    here.save(b"last", 0)
    claim = here.claim().claim_id
    for runner in (here, there):
        assert runner.finish("FAILED", claim_id=claim, error="boom").error == "boom"
    assert (there.claim(wait=50).claim_id, there.state, there.data) == ("", "FAILED", b"last")
    here.save(b"again", 1)
    assert there.state == "READY"


def test_a_run_is_its_agents_own(one, here):
    queue = fresh()
    here.save(b"private", 0, queue=queue)
    stranger = Runner(one.other_agent, here.run_id)
    with refused("NOT_FOUND", "NOT_FOUND"):
        stranger.claim()
    assert not stranger.claim(queue=queue).claim_id
    assert not Runner(one.sam, here.run_id).send("GetRun", agent="agent").HasField("checkpoint")
