"""TFRecord: each record is a 64-bit length, its checksum, the data and the data's checksum."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache

from .._buffers import Readable, checked_view, read_up_to
from .._errors import CutOffError, DecodeError
from .._kept_limits import keeps_limits
from .._kinds import checked_length
from .._limits import check_size
from .._wire import Buffer
from ._crc32c import crc32c
from ._streams import Frame, Writable, as_stream

HEADER = struct.Struct("<QI")
FOOTER = struct.Struct("<I")


def write_tfrecords(stream: Writable, records: Iterable[bytes]) -> None:
    """Write each record to a buffered binary stream."""
    for record in records:
        stream.write(_header(checked_length(checked_view(record).nbytes)))
        stream.write(record)
        stream.write(FOOTER.pack(_checksum(record)))


@keeps_limits
def read_tfrecords(stream: Readable | Buffer) -> Iterator[bytes]:
    """Yield each record of a binary stream, and raise `DecodeError` at a bad or cut-off one."""
    for frame in tfrecord_frames(as_stream(stream)):
        if not is_intact(frame):
            raise bad_checksum(frame)
        yield frame.body


def tfrecord_frames(stream: Readable) -> Iterator[Frame]:
    """Check each length, and leave the data for the caller to check if it is of use."""
    offset = 0
    while header := read_up_to(stream, HEADER.size):
        size = _checked_size(header, offset)
        body, footer = read_up_to(stream, size), read_up_to(stream, FOOTER.size)
        if len(footer) < FOOTER.size:
            raise CutOffError("record is cut off", offset)
        yield Frame(offset, body, FOOTER.unpack(footer)[0])
        offset += HEADER.size + size + FOOTER.size


def _checked_size(header: bytes, offset: int) -> int:
    if len(header) < HEADER.size:
        raise CutOffError("record is cut off", offset)
    size: int = HEADER.unpack(header)[0]
    if header != _header(size):
        raise DecodeError("bad CRC on the length of the record", offset)
    check_size(size, "the record", offset)
    return size


def starts_with_record(head: bytes) -> bool:
    return head[: HEADER.size] == _header(int.from_bytes(head[:8], "little"))


def is_intact(frame: Frame) -> bool:
    return frame.checksum is None or frame.checksum == _checksum(frame.body)


def bad_checksum(frame: Frame) -> DecodeError:
    return DecodeError("bad CRC on the data of the record", frame.offset)


@lru_cache(maxsize=256)  # the scalars that fill an event file come in few sizes
def _header(size: int) -> bytes:
    return HEADER.pack(size, _checksum(size.to_bytes(8, "little")))


def _checksum(data: bytes) -> int:
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF  # TFRecord's "mask"
