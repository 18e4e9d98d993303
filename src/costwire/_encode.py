"""Messages to bytes.

One pass writes into one buffer. A sub-message gets one byte for its length, which is filled
in afterwards and widened if it has to be, so no pass is spent on computing sizes.
"""

from __future__ import annotations

from typing import Any

from ._errors import EncodeError
from ._field import Field
from ._kinds import STRING, Scalar, checked_length
from ._message import Message, Schema, schema_of
from .wire import LEN, MAX_DEPTH, TOO_DEEP, append_varint

_INTEGER, _TEXT, _MESSAGE, _MESSAGES, _OTHER = range(5)

# For each field in number order: (default, action, tag bytes, action's detail, field)
_Step = tuple[Any, int, bytes, Any, Field]


def encode(message: Message) -> bytes:
    """Return the message's canonical bytes, or raise `EncodeError`."""
    return bytes(_encoded(message))


def size(message: Message) -> int:
    """Return `len(encode(message))`, at about the same cost."""
    return len(_encoded(message))


def _encoded(message: Message) -> bytearray:
    out = bytearray()
    _write_fields(out, schema_of(message), message, 0)
    return out


def _write_fields(out: bytearray, schema: Schema, message: Message, depth: int) -> None:
    steps = schema.write_plan
    if steps is None:
        steps = schema.write_plan = [_step(field) for field in schema.fields]
    values = schema.values_of(message)
    for (default, action, tag, detail, field), value in zip(steps, values):
        if value is default:
            continue
        index = None
        try:
            if action == _INTEGER and type(value) is int and 0 < value <= detail:
                out += tag
                while value > 127:
                    out.append(value & 127 | 128)
                    value >>= 7
                out.append(value)
            elif action == _MESSAGE:
                _write_message(out, tag, detail, value, depth + 1)
            elif action == _MESSAGES:
                for index, item in enumerate(value):  # noqa: B007 - names the item in an error
                    _write_message(out, tag, detail, item, depth + 1)
            elif action == _TEXT and type(value) is str and value.isascii() and 0 < len(value) < 128:
                out += tag
                out.append(len(value))
                out += value.encode()
            elif field.key:
                for index in _sorted_keys(field.key, value):
                    _write_entry(out, tag, field, index, value[index], depth + 1)
            elif field.packed:
                if value:
                    start = _open_length(out, tag)
                    for index, item in enumerate(value):  # noqa: B007
                        field._scalar._write(out, item)
                    _close_length(out, start)
            elif field.repeated:
                for index, item in enumerate(value):  # noqa: B007
                    out += tag
                    field._scalar._write(out, item)
            else:
                out += tag
                start = len(out)
                field._scalar._write(out, value)
                # Every kind's default, and nothing else, is written as all zero bytes.
                if default is not None and not any(out[start : start + 8]):
                    del out[start - len(tag) :]
        except EncodeError as error:
            error._inside(field.name, index)
            raise
    out += values[-1]


def _write_message(out: bytearray, tag: bytes, cls: Any, message: Any, depth: int) -> None:
    if type(message) is not cls:
        raise EncodeError(f"expected {cls.__qualname__}, got {type(message).__qualname__}")
    if depth > MAX_DEPTH:
        raise EncodeError(TOO_DEEP)
    start = _open_length(out, tag)
    _write_fields(out, cls._schema, message, depth)
    _close_length(out, start)


def _write_entry(out: bytearray, tag: bytes, field: Any, key: Any, value: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise EncodeError(TOO_DEEP)
    start = _open_length(out, tag)
    out.append(1 << 3 | field.key._wire_type)
    field.key._write(out, key)
    if field._scalar:
        out.append(2 << 3 | field._wire_type)
        field._scalar._write(out, value)
    else:
        _write_message(out, bytes([2 << 3 | LEN]), field.kind, value, depth + 1)
    _close_length(out, start)


def _sorted_keys(kind: Scalar, entries: Any) -> list[Any]:
    for key in entries:  # first, because keys of mixed types would fail to sort
        try:
            kind._write(bytearray(), key)
        except EncodeError as error:
            raise EncodeError(f"bad key: {error.reason}") from None
    return sorted(entries)


def _open_length(out: bytearray, tag: bytes) -> int:
    out += tag
    out.append(0)
    return len(out)


def _close_length(out: bytearray, start: int) -> None:
    length = len(out) - start
    if length < 128:
        out[start - 1] = length
    else:
        prefix = bytearray()
        append_varint(prefix, checked_length(length))
        out[start - 1 : start] = prefix


def _step(field: Field) -> _Step:
    tag = bytearray()
    append_varint(tag, field.number << 3 | (LEN if field.key or field.packed else field._wire_type))
    scalar = field._scalar
    action, detail = _OTHER, None
    if scalar is None and not field.key:
        action, detail = _MESSAGES if field.repeated else _MESSAGE, field.kind
    elif scalar is STRING:
        action = _TEXT
    elif scalar and scalar._plain_max > 0:
        action, detail = _INTEGER, scalar._plain_max
    return field._default, action, bytes(tag), detail, field
