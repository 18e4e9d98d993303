"""Streams of messages, each preceded by its length as a varint."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from .._buffers import Readable, read_some
from .._errors import DecodeError
from .._framing import FrameDecoder, Splitter, frame
from .._kept_limits import keeps_limits
from .._message import M, Message
from .._wire import Buffer
from ._streams import Frame, Writable, as_stream


def write_delimited(stream: Writable, messages: Iterable[Message]) -> None:
    """Write each message, after its length, to a buffered binary stream."""
    for message in messages:
        stream.write(frame(message))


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


def delimited_frames(stream: Readable) -> Iterator[Frame]:
    """A frame's offset is that of its body."""
    splitter = Splitter("delimited")
    while piece := read_some(stream, splitter.wanted):
        if found := splitter.add(piece):
            yield Frame(*found)
    splitter.close()
