"""Writing a file whole or not at all."""

from __future__ import annotations

import gzip
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from errno import EACCES, EISDIR, ENOENT, EROFS
from typing import BinaryIO

from ..readers._formats.frames import Writable

_DESCRIPTOR_FOLDERS = ("/dev/fd", "/proc/self/fd", "/proc/thread-self/fd")
_MOST_LINKS = 40


def descriptor_named_by(path: str) -> int | None:
    """The number of an open file, for a name such as `/dev/stdout` or a link to one."""
    folders = {os.path.realpath(name) for name in _DESCRIPTOR_FOLDERS}
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if os.path.realpath(folder) in folders and name.isdecimal() and os.path.exists(path):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def check_writable(path: str) -> None:
    """Raise the `OSError` that writing would, so that no work is done in vain."""
    if os.path.isdir(path) or os.path.basename(path) in ("", ".", ".."):
        raise OSError(EISDIR, "that is a folder; add the name of a file")
    if descriptor_named_by(path) is not None:
        return
    needed = [path] if os.path.exists(path) else []
    if not needed or os.path.isfile(path):
        needed.append(os.path.dirname(os.path.realpath(path)))
        if not os.path.isdir(needed[-1]):
            raise OSError(ENOENT, "its folder does not exist")
    for each in needed:
        if not os.access(each, os.W_OK):
            is_read_only = os.name == "posix" and os.statvfs(each).f_flag & os.ST_RDONLY
            code = EROFS if is_read_only else EACCES
            raise OSError(code, os.strerror(code))


def whole_file(path: str, check: Callable[[str], object] = str) -> AbstractContextManager[Writable]:
    """Write a draft beside `path`, and move it there on success. A name in `.gz` is gzipped.

    `check` gets the path of the finished draft, and can raise to keep the old file.
    """
    check_writable(path)
    descriptor = descriptor_named_by(path)
    # Write to a descriptor, pipe or device directly. Opening a descriptor by its name would erase
    # the file behind it.
    if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
        return open(path if descriptor is None else os.dup(descriptor), "wb")
    return _replacing(os.path.realpath(path), path.endswith(".gz"), check)  # a link stays a link


@contextmanager
def _replacing(target: str, is_zipped: bool, check: Callable[[str], object]) -> Iterator[Writable]:
    draft = os.path.join(os.path.dirname(target), f".costwire-{os.urandom(8).hex()}.tmp")
    try:
        yield from _drafted(draft, target, is_zipped)
        check(draft)
        os.replace(draft, target)
    finally:
        _remove(draft)


def _drafted(draft: str, target: str, is_zipped: bool) -> Iterator[Writable]:
    """Yield the open draft once, and then see that it is on the disk."""
    with open(draft, "xb") as file:
        if os.path.exists(target):
            shutil.copymode(target, draft)
        if is_zipped:
            yield from _zipping(file)
        else:
            yield file
        file.flush()
        os.fsync(file.fileno())


def _zipping(file: BinaryIO) -> Iterator[Writable]:
    with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
        yield zipped


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
