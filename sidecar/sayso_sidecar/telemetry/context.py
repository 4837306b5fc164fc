"""Trace and span ids, new or from a caller's W3C Trace Context headers."""

import random
import re

from sayso_sidecar.telemetry.span import SpanRef

_TRACEPARENT = re.compile(
    r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?"
)
# W3C asks that 512 characters be carried. The text is passed on, never interpreted.
_TRACESTATE = re.compile(r"[\t -~]{1,512}")


def new_trace_id() -> bytes:
    return (random.getrandbits(128) or 1).to_bytes(16)


def new_span_id() -> bytes:
    return (random.getrandbits(64) or 1).to_bytes(8)


def caller_span(traceparent: str | None, tracestate: str | None) -> SpanRef | None:
    """The span that the headers name, or None if they are absent or invalid."""
    found = _TRACEPARENT.fullmatch(traceparent.strip(" \t")) if traceparent else None
    if found is None:
        return None
    version, trace_id, span_id, flags, later_fields = found.groups()
    if later_fields and version == "00":
        return None
    return SpanRef(
        bytes.fromhex(trace_id),
        bytes.fromhex(span_id),
        bool(int(flags, 16) & 1),
        tracestate if tracestate and _TRACESTATE.fullmatch(tracestate) else "",
    )
