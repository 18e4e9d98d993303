"""Messages to bytes.

One pass writes into one buffer. A sub-message gets one byte for its length, which is filled
in afterwards and widened if it has to be, so no pass is spent on computing sizes.
"""

from __future__ import annotations

from typing import Any

from ._errors import EncodeError
from ._field import Field
from ._kinds import STRING, EnumKind, Scalar, checked_length
from ._limits import current_limits, too_deep
from ._message import Message, Schema, schema_of
from .wire import LEN, append_varint

_INTEGER, _MESSAGE, _MESSAGES, _TEXT, _ENUM, _OTHER = range(6)

# (action, tag bytes, the action's detail, field)
_Step = tuple[int, bytes, Any, Field]


def encode(message: Message) -> bytes:
    """Return the message's canonical bytes, or raise `EncodeError`."""
    return bytes(_encoded(message))


def size(message: Message) -> int:
    """Return `len(encode(message))`, at about the same cost."""
    return len(_encoded(message))


def _encoded(message: Message) -> bytearray:
    schema_of(message)
    out = bytearray()
    _write_message(out, b"", type(message), message, current_limits().max_depth)
    return out


def _write_message(out: bytearray, opening: bytes, cls: Any, message: Any, room: int) -> None:
    """Append a message. `opening` is its tag and a byte for its length, or empty at the root."""
    if type(message) is not cls:
        raise EncodeError(f"expected {cls.__qualname__}, got {type(message).__qualname__}")
    if room < 0:
        raise EncodeError(too_deep())
    schema = cls._schema
    out += opening
    start = len(out)
    values = schema.values_of(message)
    for position, default, step in schema.write_plan or _make_plan(schema):
        value = values[position]
        if value is default:
            continue
        action, tag, detail, field = step
        try:
            if action == _INTEGER and type(value) is int and 0 < value <= detail:
                out += tag
                while value > 127:
                    out.append(value & 127 | 128)
                    value >>= 7
                out.append(value)
            elif action == _MESSAGE:
                _write_message(out, tag, detail, value, room - 1)
            elif action == _MESSAGES:
                index = 0
                for item in value:
                    _write_message(out, tag, detail, item, room - 1)
                    index += 1
            elif (
                action == _TEXT and type(value) is str and 0 < len(value) < 128 and value.isascii()
            ):
                out += tag
                out.append(len(value))
                out += value.encode()
            elif action == _ENUM and type(value) is detail and 0 < value < 128:
                out += tag
                out.append(value)
            else:
                _write_other(out, tag, field, value, room)
        except EncodeError as error:
            if action in (_MESSAGE, _MESSAGES):
                error._inside(field.name, index if field.repeated else None)
            raise
    out += values[-1]
    if opening:
        length = len(out) - start
        if length < 128:
            out[start - 1] = length
        else:
            _fill_length(out, start)


def _write_other(out: bytearray, tag: bytes, field: Any, value: Any, room: int) -> None:
    """Append a map, a repeated scalar, or a scalar that has no inline path."""
    kind = field._scalar
    index = None
    try:
        if field.key:
            for index in _sorted_keys(field.key, value):
                _write_entry(out, tag, field, index, value[index], room - 1)
        elif field.packed:
            if value:
                start = _reserve_length(out, tag)
                for index, item in enumerate(value):  # noqa: B007 - names the item in an error
                    kind._write(out, item)
                _fill_length(out, start)
        elif field.repeated:
            for index, item in enumerate(value):  # noqa: B007
                out += tag
                kind._write(out, item)
        else:
            out += tag
            start = len(out)
            kind._write(out, value)
            # Every kind's default, and nothing else, is written as zero bytes alone.
            if field._default is not None and not any(out[start : start + 8]):
                del out[start - len(tag) :]
    except EncodeError as error:
        error._inside(field.name, index)
        raise


def _write_entry(out: bytearray, tag: bytes, field: Any, key: Any, value: Any, room: int) -> None:
    if room < 0:
        raise EncodeError(too_deep())
    start = _reserve_length(out, tag)
    out.append(1 << 3 | field.key._wire_type)
    field.key._write(out, key)
    if field._scalar:
        out.append(2 << 3 | field._wire_type)
        field._scalar._write(out, value)
    else:
        _write_message(out, bytes([2 << 3 | LEN, 0]), field.kind, value, room - 1)
    _fill_length(out, start)


def _sorted_keys(kind: Scalar, entries: Any) -> list[Any]:
    for key in entries:  # first, because keys of mixed types would fail to sort
        try:
            kind._write(bytearray(), key)
        except EncodeError as error:
            raise EncodeError(f"bad key: {error.reason}") from None
    return sorted(entries)


def _reserve_length(out: bytearray, tag: bytes) -> int:
    out += tag
    out.append(0)
    return len(out)


def _fill_length(out: bytearray, start: int) -> None:
    prefix = bytearray()
    append_varint(prefix, checked_length(len(out) - start))
    out[start - 1 : start] = prefix


def _make_plan(schema: Schema) -> list[tuple[int, Any, _Step]]:
    plan = [(slot, field._default, _step(field)) for slot, field in enumerate(schema.fields)]
    schema.write_plan = plan
    return plan


def _step(field: Field) -> _Step:
    encoded = bytearray()
    wire_type = LEN if field.key or field.packed else field._wire_type
    append_varint(encoded, field.number << 3 | wire_type)
    tag, scalar = bytes(encoded), field._scalar
    if scalar is None and not field.key:
        return _MESSAGES if field.repeated else _MESSAGE, tag + b"\0", field.kind, field
    if scalar and scalar._plain_max > 0:
        return _INTEGER, tag, scalar._plain_max, field
    if isinstance(scalar, EnumKind):
        return _ENUM, tag, field.kind, field
    return _TEXT if scalar is STRING else _OTHER, tag, None, field
