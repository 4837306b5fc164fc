"""A real OTLP collector on loopback, over gRPC and HTTP, that keeps what it receives."""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from google.rpc import status_pb2
from google.rpc.error_details_pb2 import RetryInfo
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support.expect import wait_until

PROTOCOLS = ["grpc", "http/protobuf"]


@dataclass
class ReceivedSpan:
    """Ids are in hex, as in `Event`."""

    name: str
    trace_id: str
    span_id: str
    parent_id: str
    server: bool
    failed: bool
    attributes: dict
    links: list  # of (trace_id, span_id)
    resource: dict
    message: Span


class Collector:
    """Give `env()` to a sidecar, then `wait_for` spans. It can stop and start on the same ports."""

    def __init__(self):
        self.spans = []
        self.headers = []  # of each request
        self.failures = []  # (gRPC code, HTTP status) to answer the next requests with
        self.retry_after = None  # seconds for which a failure asks to be left alone
        self.response = otlp.ExportTraceServiceResponse()
        self.ports = dict.fromkeys(PROTOCOLS, 0)

    def env(self, protocol="grpc"):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.ports[protocol]}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_BSP_SCHEDULE_DELAY": "20",
        }

    def find(self, attributes=(), **fields):
        """The spans with these attributes and fields: `find({"sayso.verdict": "hold"})`."""
        return [
            span
            for span in list(self.spans)
            if dict(attributes).items() <= span.attributes.items()
            and fields.items() <= vars(span).items()
        ]

    def wait_for(self, attributes=(), *, count=1, **fields):
        """Like `find`, once there are at least `count`."""
        wait_until(lambda: len(self.find(attributes, **fields)) >= count)
        return self.find(attributes, **fields)

    def start(self):
        self._grpc = grpc.server(ThreadPoolExecutor(2), options=[("grpc.so_reuseport", 0)])
        otlp_grpc.add_TraceServiceServicer_to_server(self, self._grpc)
        self._http = ThreadingHTTPServer(("127.0.0.1", self.ports["http/protobuf"]), _HttpHandler)
        self._http.collector = self
        self.ports = {"grpc": self.listen(self._grpc, self._http)}
        self.ports["http/protobuf"] = self._http.server_port
        self._grpc.start()
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()
        return self

    def listen(self, grpc_server, http_server):
        """Returns the gRPC port. A subclass can add TLS here."""
        return grpc_server.add_insecure_port(f"127.0.0.1:{self.ports['grpc']}")

    def stop(self):
        self._grpc.stop(grace=1).wait()
        self._http.shutdown()
        self._http.server_close()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def Export(self, request, context):
        if failure := self.receive(request, dict(context.invocation_metadata())):
            if self.retry_after:
                status = status_pb2.Status(code=failure[0].value[0], message="staged failure")
                status.details.add().Pack(RetryInfo(retry_delay={"seconds": self.retry_after}))
                trailer = "grpc-status-details-bin", status.SerializeToString()
                context.set_trailing_metadata([trailer])
            context.abort(failure[0], "staged failure")
        return self.response

    def receive(self, request, headers):
        self.headers.append(headers)
        if self.failures:
            return self.failures.pop(0)
        self.spans += [
            _received(span, group.resource)
            for group in request.resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]
        return None


class _HttpHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if (self.path, self.headers["content-type"]) != ("/v1/traces", "application/x-protobuf"):
            self.send_error(404)
            return
        if self.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        headers = {name.lower(): value for name, value in self.headers.items()}
        collector = self.server.collector
        failure = collector.receive(otlp.ExportTraceServiceRequest.FromString(body), headers)
        self.send_response(failure[1] if failure else 200)
        if failure and collector.retry_after:
            self.send_header("retry-after", collector.retry_after)
        self.end_headers()
        self.wfile.write(collector.response.SerializeToString())

    def log_message(self, *_):
        pass


def _received(span, resource):
    return ReceivedSpan(
        name=span.name,
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        parent_id=span.parent_span_id.hex(),
        server=span.kind == Span.SPAN_KIND_SERVER,
        failed=span.status.code == Status.STATUS_CODE_ERROR,
        attributes={pair.key: _plain(pair.value) for pair in span.attributes},
        links=[(link.trace_id.hex(), link.span_id.hex()) for link in span.links],
        resource={pair.key: _plain(pair.value) for pair in resource.attributes},
        message=span,
    )


def _plain(value):
    if value.HasField("array_value"):
        return tuple(map(_plain, value.array_value.values))
    return getattr(value, value.WhichOneof("value"))
