import pickle

from hypothesis import example, given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from sayso_sidecar.telemetry import Span, SpanRef
from sayso_sidecar.telemetry.encoding import Encoder

RESOURCE = (("service.name", "sayso"), ("team", "payments"))


def ids(size):
    return st.integers(1, 256**size - 1).map(lambda number: number.to_bytes(size))


# Long enough to need lengths of one, two and three bytes.
texts = st.builds(lambda text, times: text * times, st.text(), st.sampled_from([1, 1, 40, 6000]))
values = (
    texts
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.lists(st.text(), max_size=3).map(tuple)
)
refs = st.builds(SpanRef, ids(16), ids(8), st.booleans(), st.sampled_from(["", "a=1,b=2"]))
spans = st.builds(
    Span,
    name=st.text(),
    trace_id=ids(16),
    span_id=ids(8),
    parent=st.none() | refs,
    start_ns=st.integers(0, 2**64 - 1),
    end_ns=st.integers(0, 2**64 - 1),
    attributes=st.dictionaries(st.text(min_size=1), values, max_size=5).map(
        lambda pairs: tuple(pairs.items())
    ),
    server=st.booleans(),
    link=st.none() | refs,
    error=st.text(),
)


def span_with(*attributes):
    return Span("s", b"t" * 16, b"s" * 8, None, 1, 2, attributes)


def decoded(spans):
    encoder = Encoder(RESOURCE, "sayso", "1.2")
    return ExportTraceServiceRequest.FromString(encoder.request(map(encoder.span, spans)))


def as_sdk_span(span):
    def context(ref, remote=False, state=""):
        numbers = int.from_bytes(ref.trace_id), int.from_bytes(ref.span_id)
        state = trace.TraceState.from_header([state])
        return trace.SpanContext(*numbers, is_remote=remote, trace_state=state)

    return ReadableSpan(
        name=span.name,
        context=context(span, state=span.parent.tracestate if span.parent else ""),
        parent=span.parent and context(span.parent, remote=span.server),
        resource=Resource(dict(RESOURCE)),
        attributes=dict(span.attributes),
        links=[trace.Link(context(span.link))] if span.link else [],
        kind=trace.SpanKind.SERVER if span.server else trace.SpanKind.INTERNAL,
        status=trace.Status(trace.StatusCode.ERROR, span.error) if span.error else trace.Status(),
        start_time=span.start_ns,
        end_time=span.end_ns,
        instrumentation_scope=InstrumentationScope("sayso", "1.2"),
    )


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(spans, min_size=1, max_size=3))
@example([span_with(("n", 1)), span_with(("n", True)), span_with(("n", 1.0))])
def test_spans_decode_to_what_the_stock_encoder_gives(spans):
    spans *= 2  # the second time, attributes come from the cache
    expected = encode_spans([as_sdk_span(span) for span in spans])
    for span in expected.resource_spans[0].scope_spans[0].spans:
        if not span.status.code:
            span.ClearField("status")  # absent and empty both mean unset
        for link in span.links:
            link.flags = 0  # which says that we do not know if the linked span is remote
    assert decoded(spans) == expected


def test_values_that_protobuf_cannot_hold_become_text():
    request = decoded([span_with(("half", "a\ud800"), ("huge", 2**63))])
    [span] = request.resource_spans[0].scope_spans[0].spans
    assert [pair.value.string_value for pair in span.attributes] == ["a\\ud800", str(2**63)]


def test_values_that_never_recur_do_not_pile_up():
    encoder = Encoder(RESOURCE, "sayso", "1.2")
    for number in range(10_000):
        encoder.span(span_with(("id", f"{number:0200}"), ("long", f"{number:05000}")))
    assert len(pickle.dumps(encoder)) < 2_000_000
