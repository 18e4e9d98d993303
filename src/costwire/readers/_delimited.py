"""Streams of messages, each preceded by its length as a varint."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count

from .._decode import read_whole
from .._encode import encode
from .._errors import DecodeError
from .._kinds import checked_length
from .._limits import check_size
from .._message import M, Message
from .._plan import plan_for, select
from ..wire import MAX_LENGTH_SIZE, append_varint, check_available, scan_varint
from ._streams import Frame, Readable, Writable, read_up_to


def write_delimited(stream: Writable, messages: Iterable[Message]) -> None:
    """Write each message, after its length, to a buffered binary stream."""
    for message in messages:
        body, prefix = encode(message), bytearray()
        append_varint(prefix, checked_length(len(body)))
        stream.write(bytes(prefix) + body)


def read_delimited(
    cls: type[M], stream: Readable, *, only: Iterable[str] | None = None
) -> Iterator[M]:
    """Yield the messages of a binary stream, reading no further than the one yielded.

    A `DecodeError` counts its offset from where reading began, and its path starts with the
    message's index.
    """
    plan = plan_for(cls, select(cls, only))
    frames = delimited_frames(stream)
    for index in count():
        start = 0
        try:
            frame = next(frames, None)
            if frame is None:
                return
            start = frame.offset
            message = read_whole(plan, frame.body)
        except DecodeError as error:
            error.offset += start
            error._inside("", index)
            raise
        yield message


def delimited_frames(stream: Readable) -> Iterator[Frame]:
    """A frame's offset is that of its body."""
    offset = 0
    while prefix := _read_prefix(stream):
        size, _ = scan_varint(prefix, 0, len(prefix), offset, "length", MAX_LENGTH_SIZE)
        check_size(size, "the record", offset)
        body = read_up_to(stream, size)
        check_available(len(body), size, offset)
        yield Frame(offset + len(prefix), body)
        offset += len(prefix) + size


def _read_prefix(stream: Readable) -> bytes:
    prefix = b""
    while len(prefix) < MAX_LENGTH_SIZE and (byte := stream.read(1)):
        prefix += byte
        if byte < b"\x80":
            break
    return prefix
