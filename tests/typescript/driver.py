"""Does what clients.py asks, as clients/typescript/test/driver.mjs does in Node."""

import json
import os
import sys
import threading
from collections import defaultdict
from decimal import Decimal
from types import SimpleNamespace

import grpc
from opentelemetry import trace

import sayso
from sayso._json import dumps

releases = defaultdict(threading.Event)
workers = {}
runs = {}
printing = threading.Lock()


def export_spans(endpoint):
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    collector = TraceServiceStub(grpc.insecure_channel(endpoint.removeprefix("http://")))

    class Exporting(SpanProcessor):
        def on_end(self, span):
            collector.Export(encode_spans([span]))

    provider = TracerProvider()
    provider.add_span_processor(Exporting())
    trace.set_tracer_provider(provider)


def say(**message):
    with printing:
        print(dumps(message), flush=True)


def saved(text):
    return sayso.Checkpoint(bytes.fromhex(text), "hex")


def guarded(gate, ask):
    def tool(**arguments):
        say(id=ask.id, ran=arguments, action_id=sayso.current_action().action_id)
        if ask.does == "block":
            releases[ask.id].wait()
        if ask.does == "fail":
            raise RuntimeError("the bank is closed")
        if ask.does == "fail_harmlessly":
            raise LookupError("no such order")
        if ask.does == "nest":
            gate.check("get_order", {})
        return "x" * (1 << 20) if ask.does == "overflow" else {"paid": arguments}

    return gate.guard(
        name=ask.tool,
        on_hold="defer" if ask.queue else ask.on_hold or "raise",
        queue=ask.queue or "",
        wait=ask.wait if ask.on_hold == "wait" else None,
        review_result=bool(ask.review_result),
        no_effect=LookupError,
    )(tool)


def in_scope(ask, work):
    checkpoint = ask.checkpoint and saved(ask.checkpoint)
    with sayso.scope(
        run_id=ask.run_id, call_id=ask.call_id or "", context=ask.context, checkpoint=checkpoint
    ) as seen:
        value = work()
    if isinstance(value, sayso.Pending):
        return {"pending": value, "action_id": value.action_id}
    checkpoint = seen.answers[-1].checkpoint
    return {"value": value, "edits": seen.edits, "checkpoint": checkpoint and checkpoint.data.hex()}


def shown(ask, run):
    if run is None:
        return {"state": None}
    runs[ask.holder] = run
    return {
        "state": run.state,
        "revision": run.revision,
        "result": run.result,
        "claimed": bool(run.claim_id),
        "checkpoint": run.checkpoint and run.checkpoint.data.hex(),
    }


def operate(gate, ask):
    wait = ask.wait or 0
    match ask.operation:
        case "call":
            with trace.get_tracer("driver").start_as_current_span("turn"):
                return in_scope(ask, lambda: guarded(gate, ask)(**ask.arguments))
        case "resume":
            return in_scope(ask, lambda: gate.resume(guarded(gate, ask), ask.action_id, wait=wait))
        case "work":
            workers[ask.id] = sayso.Worker([guarded(gate, ask)], concurrency=ask.concurrency or 4)
            if not releases[ask.id].is_set():
                workers[ask.id].run()
        case "drain":
            sayso.Worker([guarded(gate, ask)]).drain()
        case "watch":
            where = {"action_id": ask.action_id, "run_id": ask.run_id, "states": ask.states}
            for action in gate.watch(**{key: value for key, value in where.items() if value}):
                say(id=ask.id, seen=action.state)
        case "save_run":
            run = runs.get(ask.holder, ask.run_id)
            return shown(ask, gate.save_run(run, saved(ask.checkpoint), queue=ask.queue or ""))
        case "get_run":
            return shown(ask, gate.get_run(ask.run_id))
        case "claim_run":
            return shown(ask, gate.claim_run(ask.run_id, wait=wait))
        case "claim_next_run":
            return shown(ask, gate.claim_next_run(ask.queue))
        case "keep_run":
            with gate.renewing_run(runs[ask.holder]):
                releases[ask.id].wait()
        case "release_run":
            return shown(ask, gate.release_run(runs[ask.holder]))
        case "finish_run":
            return shown(ask, gate.finish_run(runs[ask.holder], result=ask.result))
        case "list_runs":
            return {"ids": [run.id for run in gate.list_runs(queue=ask.queue, states=ask.states)]}
    return {}


class Ask(SimpleNamespace):
    def __getattr__(self, _):
        return None


def serve(ask):
    gate = sayso.Gate(
        ask.server, token=ask.token, timeout=float(ask.timeout), lease=float(ask.lease or 300)
    )
    ask.wait = ask.wait and float(ask.wait)
    try:
        ended = operate(gate, ask)
    except sayso.SaysoError as error:
        ended = {"error": type(error).__name__, "reason": error.reason, "message": str(error)}
        ended["action_id"] = getattr(error, "action_id", None)
    except Exception as error:
        ended = {"error": "own", "message": str(error)}
    say(id=ask.id, ended=ended)


if __name__ == "__main__":
    if endpoint := os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
        export_spans(endpoint)
    for line in sys.stdin:
        ask = Ask(**json.loads(line, parse_float=Decimal))
        if ask.operation == "release":
            if ask.id in workers:
                workers[ask.id].stop()
            releases[ask.id].set()
        else:
            threading.Thread(target=serve, args=[ask], daemon=True).start()
