"""The bytes of a file or of standard input, unzipped if need be."""

from __future__ import annotations

import gzip
import os
import zlib
from io import BytesIO

from .._errors import Error
from ..wire import MAX_LENGTH
from ._streams import Readable, read_up_to

_GZIP_MAGIC = b"\x1f\x8b"  # 0x1f is no valid tag, so no message starts like this
_TOO_LARGE = "larger than 2 GiB, the most that a protobuf message can be"


def read_bytes(path: str) -> bytes:
    """Return the contents of `path`, where `-` is standard input."""
    with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
        if os.fstat(file.fileno()).st_size > MAX_LENGTH:
            raise Error(_TOO_LARGE)
        data = _read_all(file)
    if data.startswith(_GZIP_MAGIC):
        try:
            data = _read_all(gzip.GzipFile(fileobj=BytesIO(data)))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise Error(f"damaged gzip data: {error}") from None
    if not data:
        raise Error("the file is empty")
    return data


def _read_all(stream: Readable) -> bytes:
    data = read_up_to(stream, MAX_LENGTH + 1)
    if len(data) > MAX_LENGTH:
        raise Error(_TOO_LARGE)
    return data
