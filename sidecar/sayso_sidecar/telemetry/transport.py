"""What the tracer asks of a way to reach a collector."""

from typing import Protocol


class ExportError(Exception):
    def __init__(self, message: str, *, retry: bool, after: float = 0) -> None:
        super().__init__(message)
        self.retry = retry
        self.after = after  # seconds that the collector asked to be left alone


class Transport(Protocol):
    def send(self, request: bytes) -> bytes:
        """Returns the collector's response, or raises ExportError."""

    def close(self) -> None: ...
