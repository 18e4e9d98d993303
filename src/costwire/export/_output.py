"""Writing a file safely: whole or not at all, and never over a recording."""

from __future__ import annotations

import gzip
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from errno import EACCES, EISDIR, ENOENT, EROFS
from itertools import zip_longest
from typing import BinaryIO

from .. import DecodeError, Error, ParseError, iter_decode, protos
from ..readers import read_tfrecords
from ..readers._detect.identify import identify
from ..readers._file_bytes import FileBytes, open_file
from ..readers._formats.chrome import is_chrome_trace
from ..readers._formats.frames import Writable
from ..readers._record import CHROME_FORMAT, PROVENANCE_NAME, Entry, ReadOptions
from ._chrome_trace import EXPORT_STARTS

_DESCRIPTOR_FOLDERS = ("/dev/fd", "/proc/self/fd", "/proc/thread-self/fd")
_MOST_LINKS = 40

_DAMAGED = "damaged"
_OWN_OUTPUTS = (b"<!DOCTYPE html>", *EXPORT_STARTS)
_WALL_TIME_TAG, _WALL_TIME_SIZE = b"\t", 9  # of an event's first field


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


def recording_format(path: str) -> str | None:
    """The format of the recording at `path`. None if there is no such file, or no recording."""
    if not os.path.isfile(path):
        return None
    try:
        with open_file(path) as data:
            return _format_of(data)
    except DecodeError as error:
        # Any text with a colon fails to parse, but only a message fails inside a field.
        return None if isinstance(error, ParseError) and not error.path else _DAMAGED
    except (Error, OSError):
        return None


def _format_of(data: FileBytes) -> str | None:
    if data.head.startswith(_OWN_OUTPUTS):
        return None
    if is_chrome_trace(data.head.decode("utf-8-sig", "replace")):  # from any program
        return CHROME_FORMAT
    options = ReadOptions([])
    format = identify(data, options).format
    has_other_lines = format in ("text", "json") and options.notes
    return "log" if has_other_lines else format


def is_lost_by_replacing(path: str, draft: str) -> bool:
    """Tell whether replacing `path` by `draft`, of the same format, would lose a recording.

    Nothing is lost if the content is the same, or if the old file is a trimmed or redacted copy.
    """
    format = recording_format(path)
    if format is None:
        return False
    try:
        with open_file(path) as old, open_file(draft) as new:
            return _would_lose(old, new, format) and not _has_only_copies(path)
    except Error:  # the old file is damaged
        return True


def _would_lose(old: FileBytes, new: FileBytes, format: str) -> bool:
    if format == "events":
        return any(a != b for a, b in zip_longest(_events(old), _events(new)))
    return old.read_one_message() != new.read_one_message()


def _events(data: FileBytes) -> Iterator[bytes]:
    """Yield the events without their times, as an untimed message gets the time of writing."""
    for event in read_tfrecords(data.stream):
        yield event[_WALL_TIME_SIZE:] if event.startswith(_WALL_TIME_TAG) else event


def _has_only_copies(path: str) -> bool:
    with open_file(path) as data:
        return set(map(_is_marked_profile, identify(data, ReadOptions([])).entries)) == {True}


def _is_marked_profile(entry: Entry) -> bool:
    """Tell whether this is a profile that costwire has trimmed, redacted or salvaged."""
    if entry.cls is not protos.XSpace:
        return False
    return PROVENANCE_NAME in iter_decode(protos.XSpace, entry.encoded(), "planes.name")
