"""A small OTLP/HTTP receiver that keeps the spans it is sent."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from sayso_sidecar.cli.output import say, warn
from sayso_sidecar.telemetry.settings import Destination
from sayso_sidecar.telemetry.transport import ExportError, open_transport


@dataclass(frozen=True, slots=True)
class Span:
    trace_id: str
    id: str
    parent_id: str
    name: str
    service: str
    start_ns: int
    failed: bool
    attributes: dict[str, str]


class Receiver(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.received: dict[str, Span] = {}  # by id, since an exporter may send a span again
        self.requests: list[bytes] = []

    def trace(self, trace_id: str) -> list[Span]:
        spans = [span for span in self.received.copy().values() if span.trace_id == trace_id]
        return sorted(spans, key=lambda span: span.start_ns)

    def pass_on(self, to: Destination, trace_id: str) -> None:
        """Sends one trace to the user's own collector."""
        request = ExportTraceServiceRequest.FromString(b"".join(self.requests))  # which merges them
        for scope in (scope for sender in request.resource_spans for scope in sender.scope_spans):
            kept = [span for span in scope.spans if span.trace_id.hex() == trace_id]
            scope.ClearField("spans")
            scope.spans.extend(kept)
        try:
            with closing(open_transport(to)) as transport:
                transport.send(request.SerializeToString())
        except ExportError as error:
            warn(f"warning: cannot send the trace to {to.address} over {to.protocol}: {error}")
        else:
            say(f"\nSent to {to.address} as trace {trace_id}")


class _Handler(BaseHTTPRequestHandler):
    server: Receiver

    def handle(self) -> None:
        with suppress(ConnectionError, DecodeError):  # the demo kills senders in mid-sentence
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        spans = _spans(ExportTraceServiceRequest.FromString(body))
        self.server.requests.append(body)
        self.server.received.update({span.id: span for span in spans})
        self.send_response(200)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def receiving() -> Iterator[Receiver]:
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()


def _spans(request: ExportTraceServiceRequest) -> Iterator[Span]:
    for sender in request.resource_spans:
        service = _texts(sender.resource.attributes).get("service.name", "")
        for span in (span for scope in sender.scope_spans for span in scope.spans):
            yield Span(
                trace_id=span.trace_id.hex(),
                id=span.span_id.hex(),
                parent_id=span.parent_span_id.hex(),
                name=span.name,
                service=service,
                start_ns=span.start_time_unix_nano,
                failed=span.status.code == Status.STATUS_CODE_ERROR,
                attributes=_texts(span.attributes),
            )


def _texts(attributes: Any) -> dict[str, str]:
    return {attribute.key: attribute.value.string_value for attribute in attributes}
