"""The demo's agent, a process of its own. It reads one order and prints one answer, as JSON."""

import json
import os
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

import sayso


def process_refund(order_id: str, amount: Decimal) -> str:
    """Pays whenever it is called. Only the gate keeps it from paying twice."""
    with Path("ledger").open("a") as ledger:
        print(f"paid {amount} on order {order_id} by process {os.getpid()}", file=ledger)
    return "refunded"


def obey(order: dict[str, str]) -> dict[str, Any]:
    gate = sayso.Gate(order["server"], agent="support-bot", timeout=60)
    refund = gate.guard(on_hold="raise")(process_refund)
    if "resume" in order:
        with sayso.scope() as seen:
            try:
                gate.resume(refund, order["resume"])
            except sayso.Duplicate as duplicate:  # the winner is still paying
                return {"verdict": duplicate.answer.verdict}
        answer = seen.answers[-1]
        restored = answer.checkpoint.data.decode() if answer.checkpoint else None
        return {"verdict": answer.verdict, "checkpoint": restored}

    checkpoint = sayso.Checkpoint(order["checkpoint"].encode(), "json")
    with sayso.scope(run_id="ticket-7", call_id="call-1", checkpoint=checkpoint):
        try:
            refund("A-1001", Decimal(800))
        except sayso.Held as held:
            return {"verdict": "hold", "action_id": held.action_id, "reason": held.answer.reason}
    return {"verdict": "allow"}


if __name__ == "__main__":
    print(json.dumps({"ready": True}), flush=True)
    for line in sys.stdin:
        print(json.dumps(obey(json.loads(line))), flush=True)
