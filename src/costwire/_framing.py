"""Streams in which each message follows a header with its length. This does no I/O."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from io import BytesIO
from typing import Generic, Literal, NamedTuple

from ._buffers import checked_view
from ._decode import read_message
from ._encode import encode
from ._errors import OUT_OF_MEMORY, CutOffError, DecodeError, Error, quoted
from ._kept_limits import call_under
from ._kinds import checked_length
from ._limits import check_size, current_limits
from ._message import M, Message
from ._plan import plan_for
from ._wire import MAX_LENGTH_SIZE, Buffer, cut_off, scan_varint, varint

FramingName = Literal["delimited", "grpc"]


def _delimited_size(header: bytes, offset: int) -> int:
    return scan_varint(header, 0, len(header), offset, "length", MAX_LENGTH_SIZE)[0]


def _grpc_header(size: int) -> bytes:
    """The header is a flag for compression, and the length in four big-endian bytes."""
    return b"\0" + size.to_bytes(4, "big")


def _grpc_size(header: bytes, offset: int) -> int:
    if header[0] == 1:  # the method is named outside the stream, in an HTTP header
        raise DecodeError("the gRPC message is compressed, which is not supported", offset)
    if header[0]:
        raise DecodeError(f"invalid gRPC flag {header[0]}", offset)
    if len(header) < 5:
        raise CutOffError("gRPC header is cut off", offset)
    return int.from_bytes(header[1:], "big")


class _Framing(NamedTuple):
    header_for: Callable[[int], bytes]
    size_in: Callable[[bytes, int], int]


_FRAMINGS = {
    "delimited": _Framing(varint, _delimited_size),
    "grpc": _Framing(_grpc_header, _grpc_size),
}


def _framing_called(name: str) -> _Framing:
    if name not in _FRAMINGS:
        raise Error(f"no framing is called {quoted(name)}; there are delimited and grpc")
    return _FRAMINGS[name]


def frame(message: Message, framing: FramingName = "delimited") -> bytes:
    """Return the message's bytes after a header, as `FrameDecoder` reads them."""
    header_for, body = _framing_called(framing).header_for, encode(message)
    return header_for(checked_length(len(body))) + body


class Splitter:
    """Collects one frame after another, from pieces of at most `wanted` bytes."""

    def __init__(self, framing: str) -> None:
        self._size_in = _framing_called(framing).size_in
        self._header, self._body = b"", BytesIO()
        self._size: int | None = None  # known once the header is whole
        self._offset = 0  # of the header
        self.wanted = 1

    def add(self, piece: bytes) -> tuple[int, bytes] | None:
        """Return the offset and bytes of the message that `piece` completes, if any."""
        if self._size is None:
            self._add_to_header(piece)
        else:
            self.wanted -= self._body.write(piece)
        if self.wanted:
            return None
        start, body = self._offset + len(self._header), self._body.getvalue()
        self._header, self._body, self._size = b"", BytesIO(), None
        self._offset, self.wanted = start + len(body), 1
        return start, body

    def _add_to_header(self, piece: bytes) -> None:
        self._header += piece
        try:
            size = self._size_in(self._header, self._offset)
        except CutOffError:
            return
        check_size(size, "the record", self._offset)
        self._size = self.wanted = size

    def close(self) -> None:
        if self._header:
            size = self._size_in(self._header, self._offset)
            raise cut_off(self._body.tell(), size, self._offset)


class FrameDecoder(Generic[M]):
    """Turns the chunks of a stream, cut anywhere, into messages.

    A `DecodeError` counts its offset from the first byte fed, and its path starts with the
    message's index. `on_error` gets the error of a bad message in a sound frame, which is then
    skipped. Any other failure ends the stream, and every later call raises it again.
    """

    def __init__(
        self,
        cls: type[M],
        framing: FramingName = "delimited",
        *,
        only: Iterable[str] | None = None,
        on_error: Callable[[DecodeError], object] | None = None,
    ) -> None:
        self._plan = plan_for(cls, only)
        self._splitter = Splitter(framing)
        self._on_error = on_error
        self._limits = current_limits()
        self._count = 0  # of the frames before the current one
        self._failure: Exception | None = None

    def feed(self, chunk: Buffer) -> list[M]:
        """Return the messages that `chunk` completes. Damage after one raises in the next call."""
        if type(chunk) is not bytes:
            with checked_view(chunk) as view:
                chunk = view.tobytes()
        messages: list[M] = []
        if self._failure is None:
            call_under(self._limits, self._read_chunk, chunk, messages)
        if self._failure is not None and not messages:
            raise self._failure.with_traceback(None)
        return messages

    def _read_chunk(self, chunk: bytes, messages: list[M]) -> None:
        pos = 0
        try:
            while pos < len(chunk):
                start, pos = pos, pos + self._splitter.wanted
                if found := self._split(chunk[start:pos]):
                    self._read_frame(*found, messages)
        except OUT_OF_MEMORY:
            messages.clear()  # so that `feed` raises now, and leaves memory to handle that
            self._failure = MemoryError()
        except Exception as error:  # the rest of the chunk is lost, and with it the next header
            self._failure = error

    def _split(self, piece: bytes) -> tuple[int, bytes] | None:
        try:
            return self._splitter.add(piece)
        except DecodeError as error:
            raise error._inside("", self._count) from None

    def _read_frame(self, offset: int, body: bytes, messages: list[M]) -> None:
        depth = self._limits.max_depth
        try:
            messages.append(read_message(self._plan, body, 0, len(body), depth, {}, offset))
        except DecodeError as error:
            error._mark_as_corrupt()
            error._inside("", self._count)
            if self._on_error is None:
                raise error  # on Python 3.9, a bare `raise` would bring back its first class
            error.__context__ = None  # an error that is kept must not keep the frame's bytes
            self._on_error(error.with_traceback(None))
        self._count += 1

    def close(self) -> None:
        """Say that the stream has ended. Raise `CutOffError` if a message is unfinished."""
        if self._failure is not None:
            raise self._failure.with_traceback(None)
        try:
            self._splitter.close()
        except CutOffError as error:
            raise error._inside("", self._count) from None
