"""OTLP over gRPC."""

from pathlib import Path
from typing import Any

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from sayso_sidecar.telemetry.settings import Destination
from sayso_sidecar.telemetry.transport import ExportError

_EXPORT = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "metrics": "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
}
_WORTH_A_RETRY = {
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.ABORTED,
    grpc.StatusCode.OUT_OF_RANGE,
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DATA_LOSS,
}
# By default gRPC backs off for up to two minutes, long after a collector has returned.
_OPTIONS = [("grpc.initial_reconnect_backoff_ms", 250), ("grpc.max_reconnect_backoff_ms", 2000)]


class GrpcTransport:
    def __init__(self, to: Destination) -> None:
        compression = grpc.Compression.Gzip if to.gzip else None
        if to.secure:
            to.tls_context()  # checks the files now: gRPC would only fail each batch
            credentials = grpc.ssl_channel_credentials(
                _read(to.certificate), _read(to.client_key), _read(to.client_certificate)
            )
            self._channel = grpc.secure_channel(to.address, credentials, _OPTIONS, compression)
        else:
            self._channel = grpc.insecure_channel(to.address, _OPTIONS, compression)
        self._export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            _EXPORT[to.signal], None, None
        )
        self._metadata = tuple(to.headers.items())
        self._timeout = to.timeout

    def send(self, request: bytes) -> bytes:
        try:
            return self._export(request, timeout=self._timeout, metadata=self._metadata)
        except grpc.RpcError as error:
            after = _asked_to_wait(error)
            throttled = error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED and after is not None
            raise ExportError(
                f"{error.code().name}: {error.details()}",
                retry=throttled or error.code() in _WORTH_A_RETRY,
                after=after or 0,
            ) from None

    def close(self) -> None:
        self._channel.close()


def _read(path: Path | None) -> bytes | None:
    return path.read_bytes() if path else None


def _asked_to_wait(error: grpc.RpcError) -> float | None:
    trailers: Any = error.trailing_metadata() or ()
    status = Status.FromString(dict(trailers).get("grpc-status-details-bin", b""))
    info = RetryInfo()
    if any(detail.Unpack(info) for detail in status.details):
        return float(info.retry_delay.ToTimedelta().total_seconds())
    return None
