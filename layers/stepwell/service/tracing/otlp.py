"""Encodes spans as an OTLP `ExportTraceServiceRequest`, in protobuf's wire format.

The numbers below are OTLP's field numbers, which never change. Encoding these few messages here
keeps the protobuf runtime out of the `upkeep` function.
"""

import struct
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from stepwell.service.tracing.spans import Link, Span, SpanEvent, Value

_VARINT, _FIXED64, _SIZED = 0, 1, 2
_INTERNAL, _CLIENT = 1, 3
_ERROR = 2
_EPOCH = datetime.fromtimestamp(0, UTC)


def encode(resource: Mapping[str, Value], trace_id: str, spans: Sequence[Span]) -> bytes:
    scope = _sized(1, _text(1, "stepwell"))
    scope_spans = _sized(2, scope, *(_sized(2, _span(trace_id, span)) for span in spans))
    return _sized(1, _sized(1, _attributes(1, resource)), scope_spans)


def _span(trace_id: str, span: Span) -> bytes:
    fields = [
        _id(1, trace_id),
        _id(2, span.id),
        _id(4, span.parent or ""),
        _text(5, span.name),
        _number(6, _CLIENT if span.type == "model" else _INTERNAL),
        _time(7, span.started_at),
        _time(8, span.ended_at or span.started_at),
        _attributes(9, span.attributes),
        *map(_event, span.events),
        *map(_link, span.links),
        _sized(15, _text(2, span.error), _number(3, _ERROR)) if span.error else b"",
    ]
    return b"".join(fields)


def _event(event: SpanEvent) -> bytes:
    return _sized(11, _time(1, event.at), _text(2, event.name), _attributes(3, event.attributes))


def _link(link: Link) -> bytes:
    return _sized(13, _id(1, link.trace_id), _id(2, link.span_id))


def _attributes(field: int, attributes: Mapping[str, Value]) -> bytes:
    pairs = attributes.items()
    return b"".join(_sized(field, _text(1, key), _sized(2, _value(it))) for key, it in pairs)


def _value(value: Value) -> bytes:
    match value:
        case str():
            return _text(1, value)
        case bool():
            return _number(2, value)
        case int():
            return _number(3, value)
        case float():
            return _tag(4, _FIXED64) + struct.pack("<d", value)
        case list():
            return _sized(5, *(_sized(1, _value(item)) for item in value))


def _id(field: int, digits: str) -> bytes:
    return _sized(field, bytes.fromhex(digits))


def _text(field: int, text: str) -> bytes:
    return _sized(field, text.encode(errors="replace"))


def _time(field: int, moment: datetime) -> bytes:
    nanoseconds = (moment - _EPOCH) // timedelta(microseconds=1) * 1000
    return _tag(field, _FIXED64) + struct.pack("<Q", nanoseconds)


def _number(field: int, number: int) -> bytes:
    return _tag(field, _VARINT) + _varint(number % 2**64)


def _sized(field: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return _tag(field, _SIZED) + _varint(len(body)) + body


def _tag(field: int, wire_type: int) -> bytes:
    return _varint(field << 3 | wire_type)


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*digits, number])
