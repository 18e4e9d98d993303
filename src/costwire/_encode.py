"""Messages to bytes.

One pass writes into one buffer. A sub-message gets one byte for its length, which is filled
in afterwards and widened if it has to be, so no pass is spent on computing sizes.
A small sub-message that occurs again, as a decoded shape does, is copied from the first time.

The writers return an `EncodeError` instead of raising it. Each level then adds to its path
without a handler, which the main loop is too long to have.
"""

from __future__ import annotations

import struct
from contextlib import suppress
from typing import Any

from ._decode import SHARED_COUNT, SHARED_ROOM, SHARED_SIZE
from ._errors import EncodeError
from ._field import Field
from ._kinds import BOOL, STRING, EnumKind, Float, Scalar, too_long, wrong_class
from ._limits import current_limits, too_deep
from ._message import Message, Schema, schema_of
from ._wire import LEN, MAX_LENGTH, MAX_VARINT, varint

_INTEGER, _MESSAGE, _MESSAGES, _TEXT, _BYTE, _OTHER = (object() for _ in range(6))

# (action, tag bytes, the action's detail, field)
_Step = tuple[object, bytes, Any, Field]

# The bytes of the small sub-messages that one call has written, by the message's id.
_Written = dict[int, bytearray]


class _Varints(dict[int, bytes]):
    """Recent varints. Lengths recur, and so do the high bits of times and addresses."""

    def __missing__(self, value: int) -> bytes:
        if len(self) >= SHARED_COUNT:
            self.clear()
        encoded = self[value] = varint(value)
        return encoded


_VARINTS = _Varints()
_VALUE_OPENING = bytes([2 << 3 | LEN, 0])  # of a message in a map entry


def encode(message: Message) -> bytes:
    """Return the message's canonical bytes, or raise `EncodeError`."""
    return bytes(_encoded(message))


def size(message: Message) -> int:
    """Return `len(encode(message))`, at about the same cost."""
    return len(_encoded(message))


def _encoded(message: Message) -> bytearray:
    schema_of(message)
    out = bytearray()
    if error := _write_message(out, b"", type(message), message, current_limits().max_depth, {}):
        raise error
    return out


def _write_message(
    out: bytearray, opening: bytes, cls: Any, message: Any, room: int, written: _Written
) -> EncodeError | None:
    """Append a message. `opening` is its tag and a byte for its length, or empty at the root."""
    if type(message) is not cls:
        return wrong_class(cls, message)
    out += opening
    if room <= SHARED_ROOM:
        if room < 0:
            return EncodeError(too_deep())
    elif (body := written.get(id(message))) is not None:
        out[-1] = len(body)
        out += body
        return None
    start = len(out)
    schema = cls._schema
    values = schema.values_of(message)
    for position, default, step in schema.write_plan or _make_plan(schema):
        value = values[position]
        if value is default:
            continue
        action, tag, detail, field = step
        if action is _INTEGER and type(value) is int:
            if 0 < value < 1 << 21:
                out += tag
                while value > 127:
                    out.append(value & 127 | 128)
                    value >>= 7
                out.append(value)
                continue
            if value and detail._min <= value <= detail._max:
                low = value & (1 << 21) - 1
                out += tag
                out.append(low & 127 | 128)
                out.append(low >> 7 & 127 | 128)
                out.append(low >> 14 | 128)
                out += _VARINTS[(value & MAX_VARINT) >> 21]
                continue
        if action is _MESSAGE:
            if error := _write_message(out, tag, detail, value, room - 1, written):
                return error._inside(field.name)
        elif action is _MESSAGES:
            index = 0
            for item in value:
                if error := _write_message(out, tag, detail, item, room - 1, written):
                    return error._inside(field.name, index)
                index += 1  # noqa: SIM113 - faster than `enumerate` for a few items
        elif action is _TEXT and type(value) is str and value.isascii() and value:
            out += tag
            if len(value) < 128:
                out.append(len(value))
            elif len(value) > MAX_LENGTH:
                return too_long(len(value))._inside(field.name)
            else:
                out += _VARINTS[len(value)]
            out += value.encode()
        elif action is _BYTE and type(value) is detail and 0 < value < 128:
            out += tag
            out.append(value)
        elif error := _write_other(out, tag, field, value, room, written):
            return error
    out += values[-1]
    if opening:
        length = len(out) - start
        if length > 127:
            return _fill_length(out, start)
        out[start - 1] = length
        if length <= SHARED_SIZE:
            if len(written) >= SHARED_COUNT:
                written.clear()
            written[id(message)] = out[start:]
    return None


def _write_other(
    out: bytearray, tag: bytes, field: Any, value: Any, room: int, written: _Written
) -> EncodeError | None:
    """Append a map, a repeated scalar, or a scalar that has no inline path."""
    kind = field._scalar
    if field.key:
        return _write_map(out, tag, field, value, room - 1, written)
    if field.packed and value:
        start = _reserve_length(out, tag)
        if not _append_floats(out, kind, value) and (error := _write_items(out, b"", field, value)):
            return error
        error = _fill_length(out, start)
        return error and error._inside(field.name)
    if field.repeated:
        return _write_items(out, tag, field, value)
    start = len(out) + len(tag)
    error = _write_items(out, tag, field, (value,))
    # Every kind's default, and nothing else, is written as zero bytes alone.
    if field._default is not None and not any(out[start : start + 8]):
        del out[start - len(tag) :]
    return error


def _write_items(out: bytearray, tag: bytes, field: Any, items: Any) -> EncodeError | None:
    write = field._scalar._write
    for index, item in enumerate(items):
        out += tag
        try:
            write(out, item)
        except EncodeError as error:
            return error._inside(field.name, index if field.repeated else None)
    return None


def _append_floats(out: bytearray, kind: Scalar, items: Any) -> bool:
    """Pack all the items in one call, if they are valid floats."""
    if isinstance(kind, Float):
        with suppress(struct.error, OverflowError, TypeError):
            out += struct.pack(kind._layout(len(items)), *items)
            return True
    return False


def _write_map(
    out: bytearray, tag: bytes, field: Any, entries: Any, room: int, written: _Written
) -> EncodeError | None:
    key = None
    try:
        for key in _sorted_keys(field.key, entries):
            if error := _write_entry(out, tag, field, key, entries[key], room, written):
                raise error
    except EncodeError as failure:
        return failure._inside(field.name, key)
    return None


def _write_entry(
    out: bytearray, tag: bytes, field: Any, key: Any, value: Any, room: int, written: _Written
) -> EncodeError | None:
    if room < 0:
        return EncodeError(too_deep())
    start = _reserve_length(out, tag)
    out.append(1 << 3 | field.key._wire_type)
    field.key._write(out, key)
    if field._scalar:
        out.append(2 << 3 | field._wire_type)
        field._scalar._write(out, value)
    elif error := _write_message(out, _VALUE_OPENING, field.kind, value, room - 1, written):
        return error
    return _fill_length(out, start)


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


def _fill_length(out: bytearray, start: int) -> EncodeError | None:
    length = len(out) - start
    if length > MAX_LENGTH:
        return too_long(length)
    out[start - 1 : start] = _VARINTS[length]
    return None


def _make_plan(schema: Schema) -> list[tuple[int, Any, _Step]]:
    plan = [(slot, field._default, _step(field)) for slot, field in enumerate(schema.fields)]
    schema.write_plan = plan
    return plan


def _step(field: Field) -> _Step:
    wire_type = LEN if field.key or field.packed else field._wire_type
    tag, scalar = _VARINTS[field.number << 3 | wire_type], field._scalar
    if scalar is None and not field.key:
        return _MESSAGES if field.repeated else _MESSAGE, tag + b"\0", field.kind, field
    if scalar and scalar._plain_max > 0:
        return _INTEGER, tag, scalar, field
    if isinstance(scalar, EnumKind) or scalar is BOOL:
        return _BYTE, tag, bool if scalar is BOOL else field.kind, field
    return _TEXT if scalar is STRING else _OTHER, tag, None, field
