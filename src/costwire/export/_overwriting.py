"""Telling whether an existing file is a recording, which an output must not replace."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import zip_longest

from .. import DecodeError, Error, ParseError, iter_decode, protos
from ..readers import read_tfrecords
from ..readers._detect.identify import identify
from ..readers._file_bytes import FileBytes, open_file
from ..readers._formats.chrome import is_chrome_trace
from ..readers._record import CHROME_FORMAT, PROVENANCE_NAME, Entry, ReadOptions
from ._chrome_trace import EXPORT_STARTS

_DAMAGED = "damaged"
_OWN_OUTPUTS = (b"<!DOCTYPE html>", *EXPORT_STARTS)
_WALL_TIME_TAG, _WALL_TIME_SIZE = b"\t", 9  # of an event's first field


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
