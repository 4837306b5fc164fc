"""An application for real processes to run. Each side effect is a line in the file LEDGER."""

import os
import signal
import sys
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter

import sayso


def append(name, line):
    with Path(os.environ["LEDGER"]).with_name(name).open("a") as file:
        print(line, file=file)


class ToFile(SpanExporter):
    def export(self, spans):
        for span in spans:
            append("spans", span.to_json(indent=None))


trace.set_tracer_provider(TracerProvider())
trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(ToFile()))

gate = sayso.Gate(timeout=60)
flow = sayso.Workflow(gate, "returns")


@gate.guard(on_hold="defer", queue="bookings")
def book(seat: int):
    append("ledger", f"book {seat}")


@flow.step(then="process_refund")
def prepare(state):
    append("ledger", "prepare")


@flow.step(gate=["amount"], then="close")
def process_refund(state):
    append("ledger", f"refund {state['amount']} {os.getpid()}")


@flow.step(then=None)
def close(state):
    append("ledger", f"close {os.getpid()}")


JOBS = [book, flow]

if __name__ == "__main__":
    if sys.argv[1] == "pause":
        with trace.get_tracer("app").start_as_current_span("chat"), sayso.scope(run_id="chat"):
            book(7)
            flow.start("return", {"amount": 800})
        os.kill(os.getpid(), signal.SIGKILL)
    print("working on it", file=sys.stderr, flush=True)
    print(flow.resume("return", wait=120).state)
