"""Keeps a call in one trace, whether or not the application has set up an SDK."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from sayso._errors import Denied, Held

_W3C = TraceContextTextMapPropagator()
_tracer = trace.get_tracer("sayso")


def headers() -> tuple[tuple[str, str], ...]:
    carrier: dict[str, str] = {}
    _W3C.inject(carrier)
    return tuple(carrier.items())


@contextmanager
def continuing(traceparent: str) -> Iterator[None]:
    """Joins the trace of a stored action or run, unless this code is already in it."""
    stored = trace.get_current_span(_W3C.extract({"traceparent": traceparent}))
    theirs, ours = stored.get_span_context(), trace.get_current_span().get_span_context()
    if not theirs.is_valid or theirs.trace_id == ours.trace_id:
        yield
        return
    trace.get_current_span().add_link(theirs)
    token = context.attach(trace.set_span_in_context(stored))
    try:
        yield
    finally:
        context.detach(token)


@contextmanager
def span(
    name: str, attributes: Mapping[str, str], *, fine: tuple[type[Exception], ...] = (Held, Denied)
) -> Iterator[trace.Span]:
    """Exceptions that are `fine` do not mark the span as an error."""
    started = _tracer.start_span(name, attributes=attributes)
    if not started.get_span_context().is_valid:  # With no SDK, stay under the caller's span.
        yield started
        return
    token = context.attach(trace.set_span_in_context(started))
    try:
        yield started
    except fine:
        raise
    except Exception as error:
        # The type alone, since an error's text often quotes arguments.
        started.set_attribute("error.type", type(error).__qualname__)
        started.set_status(trace.StatusCode.ERROR)
        raise
    finally:
        context.detach(token)
        started.end()
