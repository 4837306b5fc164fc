"""Runs approved payouts, continues ready workflows and carries out the admin's retries."""

import asyncio
from contextlib import suppress

import sayso
from tests.faults.actors import shop
from tests.faults.actors.actor import Actor


async def retry(actor, gate, action):
    """The agent that made the call may be dead. Both workers try, so they race."""
    with suppress(sayso.Unavailable), actor.expecting():
        if action.run_id.startswith("return-"):
            run = await gate.aio.get_run(action.run_id)
            if not run.finished:
                return
        if (answer := await gate.aio.claim(action.id)).granted:
            await shop.perform(actor, gate, answer)


async def main(actor):
    gate = actor.gate()
    jobs = [shop.payout_tool(actor, gate), shop.returns_workflow(actor, gate)]
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(sayso.Worker(jobs, concurrency=8).serve())
        while True:
            with suppress(sayso.Unavailable):
                for action in await gate.aio.list_actions(states=["approved"]):
                    if action.proto.attempt and not action.proto.queue:
                        tasks.create_task(retry(actor, gate, action))
            await asyncio.sleep(1)


if __name__ == "__main__":
    Actor.run(main)
