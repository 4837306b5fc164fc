"""Spans and metrics, and their export."""

from sayso_sidecar.telemetry.context import caller_span, new_span_id, new_trace_id
from sayso_sidecar.telemetry.span import Span, SpanRef
from sayso_sidecar.telemetry.tracer import Tracer

__all__ = ["Span", "SpanRef", "Tracer", "caller_span", "new_span_id", "new_trace_id"]
