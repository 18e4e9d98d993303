"""The protobuf wire format: varints, tags and the extent of a field."""

from __future__ import annotations

from typing import TYPE_CHECKING, Union

from ._errors import CutOffError, DecodeError, EncodeError, LimitError
from ._limits import current_limits, too_deep

if TYPE_CHECKING:
    from mmap import mmap

Buffer = Union[bytes, bytearray, memoryview, "mmap"]

VARINT, I64, LEN, SGROUP, EGROUP, I32 = range(6)

MAX_FIELD_NUMBER = 2**29 - 1
MAX_LENGTH = 2**31 - 1
MAX_LENGTH_SIZE = 5
MAX_VARINT = 2**64 - 1


def append_varint(out: bytearray, value: int) -> None:
    """Append `value`, from 0 to 2**64 - 1, to `out`."""
    if not 0 <= value <= MAX_VARINT:
        raise EncodeError("a varint holds 0 to 2**64 - 1")
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)


def varint(value: int) -> bytes:
    out = bytearray()
    append_varint(out, value)
    return bytes(out)


def scan_varint(
    data: Buffer, pos: int, end: int, offset: int, what: str = "varint", max_size: int = 10
) -> tuple[int, int]:
    """Read a varint that must stop before `end`; an error calls it `what`, at `offset`."""
    value = shift = 0
    while pos < end:
        byte = data[pos]
        pos += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value & MAX_VARINT, pos
        shift += 7
        if shift == 7 * max_size:
            raise DecodeError(f"{what} is longer than {max_size} bytes", offset)
    raise CutOffError(f"{what} is cut off", offset)


def scan_tag(data: Buffer, offset: int, end: int) -> tuple[int, int]:
    """Return the valid tag at `offset` and the position after it."""
    tag, pos = scan_varint(data, offset, end, offset, "tag", 5)
    if not 1 <= tag >> 3 <= MAX_FIELD_NUMBER:
        raise DecodeError(f"invalid field number {tag >> 3}", offset)
    if tag & 7 > I32:
        raise DecodeError(f"invalid wire type {tag & 7}", offset)
    return tag, pos


def scan_length(data: Buffer, pos: int, end: int, offset: int) -> tuple[int, int]:
    """Return the length prefix at `pos` and the position after it."""
    size, pos = scan_varint(data, pos, end, offset, "length", MAX_LENGTH_SIZE)
    if size > MAX_LENGTH:
        raise DecodeError(f"length {size} is over protobuf's 2 GiB limit", offset)
    return size, pos


def cut_off(available: int, size: int, offset: int) -> CutOffError:
    return CutOffError(f"value is cut off after {available} of {size} bytes", offset)


def scan_field(
    data: Buffer, offset: int, end: int, room: int | None = None
) -> tuple[int, int, int, int]:
    """Check the field at `offset`: (tag, value start, value end, next field's offset).

    `room` is how many more levels may nest; by default, as in an outermost message.
    """
    # The commonest field has a tag of one byte, and a length of one or two.
    if offset + 1 < end and 7 < (tag := data[offset]) < 128 and tag & 7 == LEN:
        size, pos = data[offset + 1], offset + 2
        if size > 127 and pos < end:
            size, pos = size + (data[pos] - 1 << 7), pos + 1
        if size < 1 << 14 and pos + size <= end:
            return tag, pos, pos + size, pos + size
    tag, pos = scan_tag(data, offset, end)
    wire_type = tag & 7
    if wire_type == VARINT:
        size = scan_varint(data, pos, end, offset)[1] - pos
    elif wire_type == LEN:
        size, pos = scan_length(data, pos, end, offset)
    elif wire_type == SGROUP:
        room = current_limits().max_depth if room is None else room
        return (tag, pos, *_scan_group(data, tag >> 3, offset, pos, end, room - 1))
    elif wire_type == EGROUP:
        raise DecodeError(f"end of group {tag >> 3} has no start", offset)
    else:
        size = 8 if wire_type == I64 else 4
    if end - pos < size:
        raise cut_off(end - pos, size, offset)
    return tag, pos, pos + size, pos + size


def _scan_group(
    data: Buffer, number: int, offset: int, pos: int, end: int, room: int
) -> tuple[int, int]:
    """Return where the group's end tag starts and stops."""
    if room < 0:
        raise LimitError(too_deep(), offset)
    while pos < end:
        tag, after_tag = scan_tag(data, pos, end)
        if tag == number << 3 | EGROUP:
            return pos, after_tag
        pos = scan_field(data, pos, end, room)[3]
    raise CutOffError(f"group {number} has no end", offset)
