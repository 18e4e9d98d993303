"""Protobuf bytes without a schema, a field to a line, as far as any damage."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from .._errors import CutOffError, DecodeError
from .._limits import current_limits
from .._wire import I32, LEN, SGROUP, VARINT
from ..text._write import bytes_literal, string_literal
from ..wire import RawField, iter_fields, length_header_at, read_varint

_CONTROL = re.compile(rb"[\0-\x1f]")


def raw_lines(data: bytes) -> Iterator[str]:
    """Yield the lines, and then raise `DecodeError` if the data is damaged."""
    width = len(str(len(data)))
    for offset, depth, text in _fields(data, 0, len(data), 0):
        yield f"{'' if offset is None else offset:>{width}}  {'  ' * depth}{text}\n"


# (offset, depth, text)
_OutputLine = tuple["int | None", int, str]


def _fields(data: bytes, start: int, end: int, depth: int) -> Iterator[_OutputLine]:
    try:
        for field in iter_fields(data, start, end):
            yield from _field(data, field, depth)
    except DecodeError as error:
        yield from _cut_off_field(data, error, depth)
        raise


def _field(data: bytes, field: RawField, depth: int) -> Iterator[_OutputLine]:
    number, wire_type, offset, start, end = field
    is_group = wire_type == SGROUP
    if _may_nest(depth) and (is_group or (wire_type == LEN and _is_message(data, start, end))):
        yield offset, depth, f"{number} {{  # {'group' if is_group else f'{end - start} bytes'}"
        yield from _fields(data, start, end, depth + 1)
        yield None, depth, "}"
    else:
        yield offset, depth, f"{number}: {_value(wire_type, data[start:end])}"


def _cut_off_field(data: bytes, error: DecodeError, depth: int) -> Iterator[_OutputLine]:
    """Show what there is of a value that the end of the data cuts off."""
    header = length_header_at(data, error.offset)
    if header is None:
        return
    tag, _, size, start = header
    comment = f"# cut off after {len(data) - start} of {size} bytes"
    if _may_nest(depth) and _is_message(data, start, len(data), may_be_cut_off=True):
        yield error.offset, depth, f"{tag >> 3} {{  {comment}"
        yield from _fields(data, start, len(data), depth + 1)
    else:
        yield error.offset, depth, f"{tag >> 3}: {_value(LEN, data[start:])}  {comment}"


def _may_nest(depth: int) -> bool:
    return depth < current_limits().max_depth


def _is_message(data: bytes, start: int, end: int, may_be_cut_off: bool = False) -> bool:
    """A guess, as the wire does not tell a message from a string. Plain text is a string."""
    if not _CONTROL.search(data, start, end):
        return False
    sound = 0
    try:
        for _ in iter_fields(data, start, end):
            sound += 1
    except DecodeError as error:
        return may_be_cut_off and (sound > 1 or isinstance(error, CutOffError))
    return True


def _value(wire_type: int, raw: bytes) -> str:
    if wire_type == VARINT:
        number = read_varint(raw)[0]
        return f"{number}  # or {number - 2**64}" if number >> 63 else str(number)
    if wire_type in (LEN, SGROUP):
        with suppress(UnicodeDecodeError):
            return string_literal(raw.decode())
        return bytes_literal(raw)
    (real,) = struct.unpack("<f" if wire_type == I32 else "<d", raw)
    return f"0x{raw[::-1].hex()}  # as a {'float' if wire_type == I32 else 'double'}, {real:.9g}"
