"""Writing a file whole or not at all."""

from __future__ import annotations

import gzip
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from errno import EACCES

from ..readers._streams import Writable


@contextmanager
def whole_file(path: str) -> Iterator[Writable]:
    """Write beside `path` and take its place on success. A name in `.gz` is gzipped."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe stays in place
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)  # a link stays a link
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise PermissionError(EACCES, os.strerror(EACCES))
    draft = os.path.join(os.path.dirname(target), f".costwire-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                shutil.copymode(target, draft)
            if path.endswith(".gz"):
                with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
                    yield zipped
            else:
                yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)
