"""The demo's agent, a process of its own. It reads one order and prints one answer, as JSON."""

import json
import os
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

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
    with (
        trace.get_tracer(__name__).start_as_current_span("invoke_agent support-bot"),
        sayso.scope(run_id="ticket-7", call_id="call-1", checkpoint=checkpoint),
    ):
        try:
            refund("A-1001", Decimal(800))
        except sayso.Held as held:
            return {"verdict": "hold", "action_id": held.action_id, "reason": held.answer.reason}
    return {"verdict": "allow"}


if __name__ == "__main__":
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    print(json.dumps({"ready": True}), flush=True)
    for line in sys.stdin:
        reply = obey(json.loads(line))
        provider.force_flush()
        print(json.dumps(reply), flush=True)
