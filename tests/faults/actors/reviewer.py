"""Watches pending actions. Approves, edits or rejects them, or lets them expire."""

import asyncio
import json
from contextlib import suppress

import sayso
from tests.faults.actors.actor import Actor

# What a reviewer hears when someone else, or the clock, was first; or when an edit breaks a limit.
_EXPECTED = ("WRONG_STATE", "STALE_REVISION", "EDIT_DENIED")


async def review(actor, gate, action):
    # The call and not the action's random id, so that the seed decides.
    call = action.run_id, action.proto.call_id
    if actor.dice("neglect", call).random() < 0.04:
        return
    dice = actor.dice("review", call, actor.name, action.revision)
    approves, arguments, edit = dice.random() > 0.08, action.arguments, {}
    if approves and arguments and action.revision == 1 and dice.random() < 0.2:
        arguments = {**arguments, "amount": dice.randint(1, 1000)}
        edit = {"arguments": arguments}
    await asyncio.sleep(dice.random() / 5)
    vote = {
        "action": action.id,
        "reviewer": actor.name,
        "revision": action.revision,
        "approves": approves,
        "arguments": arguments,
        "context": json.loads(action.proto.context_json),
    }
    actor.note("voting", **vote)
    decide = gate.aio.approve if approves else gate.aio.reject
    while True:
        with suppress(sayso.Unavailable):
            with actor.expecting(*_EXPECTED):
                decided = await decide(action.id, revision=action.revision, **edit)
                actor.note("voted", **vote, state=decided.state)
            return


async def main(actor):
    gate, taken = actor.gate(), set()
    in_finance = actor.name != "sam"
    async with asyncio.TaskGroup() as reviews:
        while True:
            with suppress(sayso.Unavailable), actor.expecting():
                pending = gate.aio.watch(states=["pending"], tool="refund" if in_finance else "")
                async for action in pending:
                    is_mine = in_finance == (action.tool == "refund")
                    is_new = (action.id, action.revision) not in taken
                    if is_mine and is_new and action.state == "pending":
                        taken.add((action.id, action.revision))
                        reviews.create_task(review(actor, gate, action))


if __name__ == "__main__":
    Actor.run(main)
