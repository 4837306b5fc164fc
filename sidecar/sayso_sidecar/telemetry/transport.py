"""The ways to reach a collector."""

from typing import Protocol

from sayso_sidecar.telemetry.settings import Destination


class ExportError(Exception):
    def __init__(self, message: str, *, retry: bool, after: float = 0) -> None:
        super().__init__(message)
        self.retry = retry
        self.after = after  # seconds that the collector asked to be left alone


class Transport(Protocol):
    def send(self, request: bytes) -> bytes:
        """Returns the collector's response, or raises ExportError."""

    def close(self) -> None: ...


def open_transport(to: Destination) -> Transport:
    if to.protocol == "grpc":
        from sayso_sidecar.telemetry.grpc_transport import GrpcTransport

        return GrpcTransport(to)
    from sayso_sidecar.telemetry.http_transport import HttpTransport

    return HttpTransport(to)
