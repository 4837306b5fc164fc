"""Makes calls, numbered across all agents, and notes every answer."""

import asyncio
import itertools
import os
import random
from contextlib import suppress

import sayso
from tests.faults.actors import shop
from tests.faults.actors.actor import Actor

MIX = {
    "send_email": 86,
    "refund": 7,
    "payout": 2.5,
    "issue_credit": 2,
    "close_account": 1.5,
    "return": 1,
}
LANES_PER_GATE = 6
REPLAYED_AT_START = 50
CALLS_PER_CUSTOMER = 100
WAIT_SECONDS = 15


class Agent:
    def __init__(self, actor):
        self.actor = actor
        self.gates = [*map(actor.gate, actor.servers), actor.gate()]
        self.workflows = {gate: shop.returns_workflow(actor, gate) for gate in self.gates}
        self._tickets = actor.open("tickets")
        # As a framework does after a crash. Other agents may be in the middle of these calls.
        taken = os.fstat(self._tickets).st_size
        self._replays = list(range(max(taken - REPLAYED_AT_START, 0) + 1, taken + 1))

    async def lane(self, gate):
        while True:
            order = self._replays.pop() if self._replays else self._take_ticket()
            dice = self.actor.dice("call", order)
            [kind] = dice.choices(list(MIX), MIX.values())
            amount = dice.randint(1, 1000)
            is_raced = dice.random() < (0.4 if kind == "refund" else 0.02)
            rivals = [random.choice(self.gates)] if is_raced else []
            await asyncio.gather(*(self._insist(g, kind, order, amount) for g in [gate, *rivals]))

    def _take_ticket(self):
        """An append is atomic and takes no lock, which a paused agent would keep."""
        os.write(self._tickets, b".")
        return os.lseek(self._tickets, 0, os.SEEK_CUR)

    async def _insist(self, gate, kind, order, amount):
        """Replays the call on other sidecars until one answers."""
        arguments = {"order": order, "amount": amount}
        context = {"customer": order // CALLS_PER_CUSTOMER}
        while True:
            with suppress(sayso.Unavailable), sayso.scope(context=context):
                with self.actor.expecting():
                    if kind == "return":
                        await self._start_run(gate, arguments)
                    else:
                        await self._call(gate, kind, arguments)
                return
            gate = random.choice(self.gates)

    async def _start_run(self, gate, state):
        # How a runner hears that it lost the run, which another may even have finished.
        with self.actor.expecting("LEASE_LOST", "STALE_REVISION", "CLAIM_REUSED"):
            run = await self.workflows[gate].aio.start(f"return-{state['order']}", state)
            self.actor.note("saved", run=run.id, revision=run.revision, state=run.state)

    async def _call(self, gate, tool, arguments):
        order = arguments["order"]
        call_id = f"call-{order}"
        with sayso.scope(run_id=f"chat-{order}", call_id=call_id):
            queue = "payouts" if tool == "payout" else ""
            answer = await gate.aio.check(tool, arguments, queue=queue, resume=False)
        self._note(call_id, answer)
        if answer.verdict == "hold" and not queue:
            answer = await self._wait(gate, answer, self.actor.dice("wait", order).random())
            self._note(call_id, answer)
        if answer.granted:
            await shop.perform(self.actor, gate, answer)

    async def _wait(self, gate, held, luck):
        if luck < 0.05:
            with self.actor.expecting("WRONG_STATE"):
                await gate.aio.cancel(held.action_id)
        # A changed fact must send an approved action back to its reviewers.
        with sayso.scope(context={"flagged": True} if luck > 0.92 else {}):
            return await gate.aio.claim(held.action_id, wait=WAIT_SECONDS)

    def _note(self, call_id, answer):
        self.actor.note("told", call=call_id, action=answer.action_id, state=answer.state)


async def main(actor):
    agent = Agent(actor)
    async with asyncio.TaskGroup() as lanes:
        for gate, _ in itertools.product(agent.gates, range(LANES_PER_GATE)):
            lanes.create_task(agent.lane(gate))


if __name__ == "__main__":
    Actor.run(main)
