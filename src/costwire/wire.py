"""Protobuf's bytes without a schema: varints and fields."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ._buffers import checked_view
from ._errors import DecodeError
from ._kept_limits import keeps_limits
from ._wire import (
    EGROUP,
    I32,
    I64,
    LEN,
    SGROUP,
    VARINT,
    Buffer,
    append_varint,
    scan_field,
    scan_length,
    scan_tag,
    scan_varint,
)

__all__ = [
    "EGROUP",
    "I32",
    "I64",
    "LEN",
    "SGROUP",
    "VARINT",
    "RawField",
    "append_varint",
    "iter_fields",
    "read_varint",
]


class RawField(NamedTuple):
    """One field: its tag is at `offset`, and its value is `data[start:end]`."""

    number: int
    wire_type: int
    offset: int
    start: int
    end: int


def read_varint(data: Buffer, pos: int = 0) -> tuple[int, int]:
    """Return the varint at `pos`, less any bits past 64, and the position after it."""
    if type(data) is not bytes:
        checked_view(data).release()
    return scan_varint(data, pos, len(data), pos)


@keeps_limits
def iter_fields(data: Buffer, start: int = 0, end: int | None = None) -> Iterator[RawField]:
    """Yield the fields in `data[start:end]`, and raise `DecodeError` at any damage."""
    checked_view(data).release()
    pos, end, _ = slice(start, end).indices(len(data))
    while pos < end:
        tag, value_start, value_end, after = scan_field(data, pos, end)
        yield RawField(tag >> 3, tag & 7, pos, value_start, value_end)
        pos = after


def length_header_at(data: Buffer, offset: int) -> tuple[int, int, int, int] | None:
    """The header of a field with a length, even if its value is cut off; None for anything else.

    It is (tag, the length's start, the length, the value's start).
    """
    with suppress(DecodeError):
        tag, after_tag = scan_tag(data, offset, len(data))
        if tag & 7 == LEN:
            return tag, after_tag, *scan_length(data, after_tag, len(data), offset)
    return None
