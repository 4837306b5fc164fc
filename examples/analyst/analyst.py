"""Analyse, propose, execute. A critical financial request pauses after the analysis, which a
reviewer may correct. A news summary never pauses.

In this folder, each in a terminal of its own:

    sayso serve --policy policy.yaml
    python analyst.py "Wire 2 million to the new supplier"
    sayso pending
"""

import asyncio
import sys
from typing import Any
from uuid import uuid4

import sayso

State = dict[str, Any]

workflow = sayso.Workflow(sayso.Gate(agent="analyst"), "analyst")
executed: list[str] = []


@workflow.step(review_result=True, then="propose", repeatable=True)
async def analyse(state: State) -> State:
    """Keywords stand in for a model here."""
    if {"wire", "transfer", "invest"} & set(state["request"].lower().split()):
        return {"topic": "finance", "risk": "critical", "finding": "pay in full today"}
    return {"topic": "news", "risk": "low", "finding": "write three bullet points"}


@workflow.step(then="execute", repeatable=True)
async def propose(state: State) -> State:
    return {"plan": f"{state['request']}: {state['finding']}"}


@workflow.step(then=None)
async def execute(state: State) -> None:
    executed.append(state["plan"])


async def main(request: str) -> None:
    run = await workflow.aio.start(f"request-{uuid4()}", {"request": request}, wait=3600)
    print(f"{run.state}: {run.result['plan'] if run.result else run.error or run.note}")


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "Summarise today's news"))
