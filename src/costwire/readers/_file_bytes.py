"""A file's bytes, unzipped if need be. The start can be inspected without consuming it."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from .._buffers import Readable, read_some, read_up_to
from .._limits import current_limits, raised_by
from ._diagnose import AdvisedError, DamageError, TooLargeError
from ._formats.frames import HEADER, starts_with_record

HEAD_SIZE = 1 << 16
_MAGIC = {"gzip": b"\x1f\x8b\x08", "xz": b"\xfd7zXZ\0"}
_MOST_XZ_MEMORY = 1 << 27  # for its dictionary. Unzipping what `xz -9` wrote takes half of this
_ZIPPED_CHUNK = 1 << 13
# gzip shrinks a recording 5 to 50 times, and a zip bomb 1,000 times.
_ALWAYS_UNZIPPED, _HIGHEST_RATIO = 1 << 26, 200

IsEnough = Callable[[bytes], bool]


class FileBytes:
    """The content of a file or a pipe. `head` is its start, and `stream` reads it from the start.

    With `is_enough`, the file is live: no read waits for more bytes than it needs, and `head` stops
    growing as soon as `is_enough(head)` is true.
    """

    def __init__(self, file: Readable, size: int = 0, is_enough: IsEnough | None = None) -> None:
        self.size = size  # 0 if unknown
        self.is_live = is_enough is not None
        self._unzipped = None
        if is_enough:
            start = _Peeked(
                _Available(file),
                lambda head: bool(_compression(head, HEADER.size)) or is_enough(head),
            )
        else:
            start = _Peeked(file)
        if compression := _compression(start.head):
            self._unzipped = _Unzipped(start, compression)
            start, self.size = _Peeked(self._unzipped, is_enough), 0
        self.head = start.head
        self.stream = io.BufferedReader(start, HEAD_SIZE)
        is_on_disk = self.size and isinstance(file, io.BufferedReader) and file.seekable()
        self._plain_file: Any = file if is_on_disk else None

    @property
    def cut_off(self) -> str | None:
        """Says that compressed data ends early. This is known only once `stream` has ended."""
        unzipped = self._unzipped
        return f"{unzipped.name} data is cut off" if unzipped and unzipped.is_cut_off else None

    def read_one_message(self) -> bytes:
        check_fits_one_message(self.size)
        source = self.stream
        if self._plain_file:  # reading the file itself saves copying it twice
            source = self._plain_file
            source.seek(0)
        data = source.read(self.size)
        data += read_up_to(source, current_limits().max_message_size + 1 - len(data))
        check_fits_one_message(len(data))
        return data


def check_fits_one_message(size: int) -> None:
    most = current_limits().max_message_size
    if size > most:
        raise TooLargeError(f"the message is over {most:,} bytes {raised_by('max_message_size')}")


@contextmanager
def open_file(
    path: str | os.PathLike[str], is_enough: IsEnough | None = None
) -> Iterator[FileBytes]:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        yield FileBytes(file, size, None if file.seekable() else is_enough)


def _compression(head: bytes, least_size: int = 0) -> str | None:
    """A TFRecord's length can start with gzip's magic bytes, so rule that out by its checksum."""
    name = next((name for name, magic in _MAGIC.items() if head.startswith(magic)), None)
    return name if name and len(head) >= least_size and not starts_with_record(head) else None


class _Available:
    """Reads the bytes that have arrived, where a buffered stream's `read` would wait for more."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def read(self, size: int, /) -> Any:
        if isinstance(self._file, io.BufferedIOBase):
            with suppress(io.UnsupportedOperation):  # a subclass may lack `read1`
                return self._file.read1(size)
        return self._file.read(size)


class _Unzipped:
    """Unzips a stream. If the data is cut off, it just ends, so that its start can be used.

    `gzip.GzipFile` is no use on a pipe, as it waits for input while it still has bytes to unzip.
    """

    def __init__(self, file: Readable, name: str) -> None:
        self._file, self.name = file, name
        self._new_member, self._damage = _decompressor(name)
        self._member = self._new_member()
        self._pending = b""
        self._size = self._zipped_size = 0
        self.is_cut_off = False

    def read(self, size: int, /) -> bytes:
        while not (chunk := self._unzip(size)):
            if not self._pending:
                self._pending = self._file.read(_ZIPPED_CHUNK)
                self._zipped_size += len(self._pending)
                if not self._pending:
                    self.is_cut_off = not self._member.eof
                    return b""
        self._size += len(chunk)
        self._check_size()
        return chunk

    def _unzip(self, size: int) -> bytes:
        if self._member.eof:  # zeros or another member may follow
            self._pending = self._pending.lstrip(b"\0")
            if not self._pending:
                return b""
            self._member = self._new_member()
        member, chunk = self._member, self._decompress(size)
        # zlib hands back the input that it has not used yet, and lzma keeps it.
        self._pending = (
            member.unused_data if member.eof else getattr(member, "unconsumed_tail", b"")
        )
        return chunk

    def _decompress(self, size: int) -> bytes:
        try:
            chunk: bytes = self._member.decompress(self._pending, size)
        except self._damage as error:
            cause = "CRC check failed" if "data check" in str(error) else error
            raise DamageError(f"damaged {self.name} data: {cause}") from None
        return chunk

    def _check_size(self) -> None:
        most = current_limits().max_unzipped_size
        if self._size > (most or max(_ALWAYS_UNZIPPED, _HIGHEST_RATIO * self._zipped_size)):
            limit = f"{most:,} bytes" if most else f"{_HIGHEST_RATIO} times its size"
            option = raised_by("max_unzipped_size")
            raise TooLargeError(f"the {self.name} data unzips to over {limit} {option}")


def _decompressor(name: str) -> tuple[Callable[[], Any], type[Exception]]:
    """How to start unzipping a member, and the error for damage. Most files need neither module."""
    if name == "gzip":
        import zlib

        return partial(zlib.decompressobj, zlib.MAX_WBITS | 16), zlib.error  # 16 means gzip
    try:
        import lzma
    except ImportError:
        raise AdvisedError("this Python was built without xz", "unpack the file first") from None
    return partial(lzma.LZMADecompressor, lzma.FORMAT_XZ, _MOST_XZ_MEMORY), lzma.LZMAError


class _Peeked(io.RawIOBase):
    """A stream whose first bytes are read ahead into `head`, and can still be read from it."""

    def __init__(self, file: Readable, is_enough: IsEnough | None = None) -> None:
        head = b""
        while len(head) < HEAD_SIZE and not (head and is_enough and is_enough(head)):
            chunk = read_some(file, HEAD_SIZE - len(head))
            head += chunk
            if not chunk:
                file = io.BytesIO()  # a terminal would wait for a second end of input
                break
        self.head, self._head, self._rest = head, io.BytesIO(head), file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._head.read(len(buffer)) or read_some(self._rest, len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)
