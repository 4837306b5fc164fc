"""A finished span, as plain data."""

from dataclasses import dataclass
from typing import NamedTuple

# Pairs rather than a dict, so that an encoder can remember the ones that recur.
Attributes = tuple[tuple[str, str | int | float | bool | tuple[str, ...]], ...]


class SpanRef(NamedTuple):
    trace_id: bytes
    span_id: bytes
    sampled: bool = True
    tracestate: str = ""

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id.hex()}-{self.span_id.hex()}-{int(self.sampled):02}"


@dataclass(slots=True)
class Span:
    name: str
    trace_id: bytes
    span_id: bytes
    parent: SpanRef | None
    start_ns: int
    end_ns: int
    attributes: Attributes
    server: bool = False  # its kind is SERVER, not INTERNAL
    link: SpanRef | None = None
    error: str = ""  # if set, its status is ERROR with this description
