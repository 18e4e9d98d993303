"""The two formats that store a sequence of binary records: delimited and TFRecord.

In a delimited stream, each message follows its length as a varint. In a TFRecord file, each record
is a 64-bit length, the length's checksum, the data and the data's checksum.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple, Protocol

from ..._buffers import Readable, checked_view, read_some, read_up_to
from ..._errors import CutOffError, DecodeError
from ..._framing import FrameDecoder, Splitter
from ..._framing import frame as with_length
from ..._kept_limits import keeps_limits
from ..._kinds import checked_length
from ..._limits import check_size
from ..._message import M, Message
from ..._notes import counted, loss
from ..._wire import Buffer
from .._diagnose import DamageError, TooLargeError, damage_like
from .._record import Entry, ReadOptions
from .crc32c import crc32c

HEADER = struct.Struct("<QI")
FOOTER = struct.Struct("<I")


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class FramedBytes(NamedTuple):
    """One record of a stream."""

    offset: int
    body: bytes
    checksum: int | None = None  # as stored, not yet checked


def as_stream(source: Any) -> Readable:
    if hasattr(source, "read"):
        stream: Readable = source
        return stream
    with checked_view(source) as view:
        return BytesIO(source if type(source) is bytes else view.tobytes())


def write_delimited(stream: Writable, messages: Iterable[Message]) -> None:
    """Write each message, after its length, to a buffered binary stream."""
    for message in messages:
        stream.write(with_length(message))


@keeps_limits
def read_delimited(
    cls: type[M],
    stream: Readable | Buffer,
    *,
    only: Iterable[str] | None = None,
    on_error: Callable[[DecodeError], object] | None = None,
) -> Iterator[M]:
    """Yield the messages of a binary stream, reading no further than the one yielded.

    A `DecodeError` counts its offset from where reading began, and its path starts with the
    message's index. `on_error` is as for `FrameDecoder`.
    """
    decoder, source = FrameDecoder(cls, only=only, on_error=on_error), as_stream(stream)
    while piece := read_some(source, decoder._splitter.wanted):
        yield from decoder.feed(piece)
    decoder.close()


def delimited_frames(stream: Readable) -> Iterator[FramedBytes]:
    """Yield the records of a delimited stream, each with the offset of its body."""
    splitter = Splitter("delimited")
    while piece := read_some(stream, splitter.wanted):
        if found := splitter.add(piece):
            yield FramedBytes(*found)
    splitter.close()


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


def tfrecord_frames(stream: Readable) -> Iterator[FramedBytes]:
    """Yield the records of a TFRecord file, checking only the checksums of their lengths.

    Checking the data is slow, so the caller does that for the records that it uses.
    """
    offset = 0
    while header := read_up_to(stream, HEADER.size):
        size = _checked_size(header, offset)
        body, footer = read_up_to(stream, size), read_up_to(stream, FOOTER.size)
        if len(footer) < FOOTER.size:
            raise CutOffError("record is cut off", offset)
        yield FramedBytes(offset, body, FOOTER.unpack(footer)[0])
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


def is_intact(frame: FramedBytes) -> bool:
    return frame.checksum is None or frame.checksum == _checksum(frame.body)


def bad_checksum(frame: FramedBytes) -> DecodeError:
    return DecodeError("bad CRC on the data of the record", frame.offset)


@lru_cache(maxsize=256)  # the scalars that fill an event file come in few sizes
def _header(size: int) -> bytes:
    return HEADER.pack(size, _checksum(size.to_bytes(8, "little")))


def _checksum(data: bytes) -> int:
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF  # TFRecord's "mask"


class CheckedFrames:
    """Iterates over the complete records of a file, and adds notes about the lost ones.

    Call `check` on a record to verify its checksum.
    """

    def __init__(self, frames: Iterator[FramedBytes], options: ReadOptions) -> None:
        self._frames = frames
        self._options = options
        self._first_bad = self._bad = 0
        self.count = 0

    def __iter__(self) -> Iterator[FramedBytes]:
        try:
            for frame in self._frames:
                self.count += 1
                yield frame
        except TooLargeError:  # salvaging cannot help with this
            raise
        except DecodeError as error:
            self._end_early(error)
        if self._bad:
            skipped = counted(self._bad, "record")
            text = f"Skipped {skipped} with a bad CRC, from byte {self._first_bad}."
            self._options.notes.append(loss(text))

    def _end_early(self, error: DecodeError) -> None:
        """Handle a record whose length is damaged or cut off. No later record can be found."""
        if isinstance(error, CutOffError):
            records = counted(self.count, "whole record")
            text = f"The file is cut off in the record at byte {error.offset}, after {records}."
        elif self._options.salvage:
            text = f"Lost the rest of the file: {error}."
        else:
            advice = "--salvage reads the records before it" if self.count else ""
            raise damage_like(error)(str(error), advice, offset=error.offset) from None
        self._options.notes.append(loss(text))

    def check(self, frame: FramedBytes, is_needed: bool = True) -> bool:
        """Tell whether the checksum is right. A bad, needed record raises, unless salvaging."""
        if is_intact(frame):
            return True
        if is_needed and not self._options.salvage:
            advice = "--salvage skips damaged records"
            raise DamageError(str(bad_checksum(frame)), advice, offset=frame.offset)
        if not self._bad:
            self._first_bad = frame.offset
        self._bad += 1
        return False


def frame_entries(cls: type[Message], frames: CheckedFrames) -> Iterator[Entry]:
    return (Entry(cls, frame.body, offset=frame.offset) for frame in frames if frames.check(frame))
