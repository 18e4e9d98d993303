"""Streams of messages, each preceded by its length as a varint."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Protocol

from .._decode import read_message
from .._encode import encode
from .._errors import DecodeError
from .._kinds import checked_length
from .._message import M, Message
from .._plan import plan_for, select
from ..wire import MAX_LENGTH_SIZE, append_varint, check_available, scan_length
from ._streams import Readable, read_up_to


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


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
    offset = 0
    for index in count():
        prefix = _read_prefix(stream)
        if not prefix:
            return
        try:
            size, _ = scan_length(prefix, 0, len(prefix), 0)
            body = read_up_to(stream, size)
            check_available(len(body), size, 0)
            offset += len(prefix)
            message = read_message(plan, body, 0, size, 0, {})
        except DecodeError as error:
            error.offset += offset
            error._inside("", index)
            raise
        offset += size
        yield message


def _read_prefix(stream: Readable) -> bytes:
    prefix = b""
    while len(prefix) < MAX_LENGTH_SIZE and (byte := stream.read(1)):
        prefix += byte
        if byte < b"\x80":
            break
    return prefix
