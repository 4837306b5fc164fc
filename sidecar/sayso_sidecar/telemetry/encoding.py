"""Writes spans straight to OTLP's protobuf form, many times faster than building messages.

Each byte literal is a field's tag, `number << 3 | wire type`, from opentelemetry/proto/trace/v1
and common/v1. A tag followed by `_sized` is a string or a nested message.
"""

import struct
from collections.abc import Iterable
from functools import lru_cache

from sayso_sidecar.telemetry.span import Attributes, Span

_Value = str | int | float | bool | tuple[str, ...]

_MOST_REMEMBERED = 4096
_LONGEST_REMEMBERED = 256
_ONE_BYTE = [bytes([number]) for number in range(128)]

# trace_id, span_id, kind, start_time_unix_nano, end_time_unix_nano, flags
_pack_fixed_fields = struct.Struct("<2s16s2s8s2ssQsQ2sI").pack
_INTERNAL, _SERVER = b"\x30\x01", b"\x30\x02"
_LOCAL_PARENT, _REMOTE_PARENT = 0x100, 0x300
_STATUS_ERROR = b"\x18\x02"


class Encoder:
    def __init__(self, resource: Attributes, scope_name: str, scope_version: str) -> None:
        self._remembered: dict[object, bytes] = {}
        pairs = b"".join(b"\x0a" + _sized(_key_value(*pair)) for pair in resource)
        self._resource = b"\x0a" + _sized(pairs)
        self._scope = b"\x0a" + _sized(b"\x0a" + _text(scope_name) + b"\x12" + _text(scope_version))

    def span(self, span: Span) -> bytes:
        """One item of `ScopeSpans.spans`."""
        parent = span.parent
        recall = self._remembered.get
        fields = [recall(pair) or self._attribute(pair) for pair in span.attributes]
        fields += (
            _pack_fixed_fields(
                b"\x0a\x10", span.trace_id,
                b"\x12\x08", span.span_id,
                _SERVER if span.server else _INTERNAL,
                b"\x39", span.start_ns,
                b"\x41", span.end_ns,
                b"\x85\x01", _REMOTE_PARENT if parent and span.server else _LOCAL_PARENT,
            ),
            b"\x2a", _name(span.name),
        )  # fmt: skip
        if parent:
            fields += b"\x22", _sized(parent.span_id)
            if parent.tracestate:
                fields += b"\x1a", _text(parent.tracestate)
        if link := span.link:
            ids = b"\x0a" + _sized(link.trace_id) + b"\x12" + _sized(link.span_id)
            fields += b"\x6a", _sized(ids)
        if span.error:
            fields += b"\x7a", _sized(b"\x12" + _text(span.error) + _STATUS_ERROR)
        return b"\x12" + _sized(b"".join(fields))

    def request(self, spans: Iterable[bytes]) -> bytes:
        """An `ExportTraceServiceRequest` holding spans that `span` has encoded."""
        scope_spans = b"\x12" + _sized(b"".join([self._scope, *spans]))
        return b"\x0a" + _sized(self._resource + scope_spans)

    def _attribute(self, pair: tuple[str, _Value]) -> bytes:
        # To a dict, 1, 1.0 and True are one key, so a number is remembered with its type.
        kind = type(pair[1])
        key = pair if kind is str or kind is tuple else (pair, kind)
        if encoded := self._remembered.get(key):
            return encoded
        encoded = b"\x4a" + _sized(_key_value(*pair))
        if len(encoded) <= _LONGEST_REMEMBERED:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()  # those that recur are back within a few spans
            self._remembered[key] = encoded
        return encoded


def _key_value(key: str, value: _Value) -> bytes:
    return b"\x0a" + _name(key) + b"\x12" + _sized(_any_value(value))


def _any_value(value: _Value) -> bytes:
    if isinstance(value, str):
        return b"\x0a" + _text(value)
    if isinstance(value, bool):
        return b"\x10" + _ONE_BYTE[value]
    if isinstance(value, int):
        if -(2**63) <= value < 2**63:
            return b"\x18" + _varint(value % 2**64)
        return _any_value(str(value))
    if isinstance(value, float):
        return b"\x21" + struct.pack("<d", value)
    return b"\x2a" + _sized(b"".join(b"\x0a" + _sized(_any_value(item)) for item in value))


def _text(text: str) -> bytes:
    # One lone surrogate would make a collector refuse the whole batch.
    return _sized(text.encode("utf-8", "backslashreplace"))


_name = lru_cache(maxsize=256)(_text)  # for the names of spans and attributes, which are few


def _sized(data: bytes) -> bytes:
    size = len(data)
    return (_ONE_BYTE[size] if size < 128 else _varint(size)) + data


def _varint(number: int) -> bytes:
    if number < 128:
        return _ONE_BYTE[number]
    groups = []
    while number > 127:
        groups.append(number & 127 | 128)
        number >>= 7
    groups.append(number)
    return bytes(groups)
