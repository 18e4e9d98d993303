"""Reading a bounded amount from a stream."""

from __future__ import annotations

from io import BytesIO
from typing import Protocol

_CHUNK = 1 << 20


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def read_up_to(stream: Readable, size: int) -> bytes:
    """Read `size` bytes, or fewer if the stream ends.

    `stream.read(size)` may stop short on a pipe, and allocates `size` bytes before it knows
    that they exist.
    """
    found = BytesIO()
    while found.tell() < size and (chunk := stream.read(min(size - found.tell(), _CHUNK))):
        found.write(chunk)
    return found.getvalue()
