import pytest

from sayso_sidecar.telemetry import SpanRef, caller_span, new_span_id, new_trace_id

TRACE, SPAN = "ab" * 16, "cd" * 8
HEADER = f"00-{TRACE}-{SPAN}-01"


def test_new_ids_survive_the_trip_through_a_header():
    ref = SpanRef(new_trace_id(), new_span_id(), False, "a=1")
    assert caller_span(ref.traceparent, "a=1") == ref
    assert new_trace_id() != ref.trace_id
    assert new_span_id() != ref.span_id


@pytest.mark.parametrize("header", [f" {HEADER}\t", f"00-{TRACE}-{SPAN}-03", f"01{HEADER[2:]}-x"])
def test_spaces_unknown_flags_and_later_versions_are_accepted(header):
    assert caller_span(header, None).traceparent == HEADER


@pytest.mark.parametrize(
    "header",
    [
        None,
        "",
        HEADER[:-1],
        HEADER.upper(),
        f"{HEADER}-x",
        f"{HEADER}\n",
        f"ff{HEADER[2:]}",
        HEADER.replace(TRACE, "0" * 32),
        HEADER.replace(SPAN, "0" * 16),
    ],
)
def test_an_invalid_traceparent_names_no_span(header):
    assert caller_span(header, "a=1") is None


@pytest.mark.parametrize("state", ["a=" + "x" * 511, "a=\0", "a=é"], ids=["long", "NUL", "accent"])
def test_a_bad_tracestate_is_dropped_and_the_parent_kept(state):
    assert caller_span(HEADER, state) == caller_span(HEADER, None) is not None
