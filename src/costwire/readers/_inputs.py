"""Turning what the user named into a flat list of parts, such as the files in a directory."""

from __future__ import annotations

import errno
import io
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Union

from .._buffers import Readable, checked_view
from .._errors import Error, clipped, type_name
from .._message import Message
from .._notes import Note, counted, listed
from ._foreign import ForeignMessage, is_foreign
from ._record import Loaded
from ._skipped import Skipped

PATHS = (str, os.PathLike)
BUFFERS = (bytes, bytearray, memoryview)

RawInput = Union[str, "os.PathLike[str]", bytes, bytearray, memoryview, Readable, ForeignMessage]
Input = Union[RawInput, Message, Loaded]
Inputs = Union[Input, Iterable[Input]]


class Part(NamedTuple):
    """One input that can be read by itself."""

    input: Input
    name: str | None = None  # None if it is the only input
    directory: str = ""  # set if a search of that found it, so it may be any kind of file
    is_newest_run: bool = False  # a profile that must be readable, even though a search found it
    note: Note | None = None  # what to say if it is read

    @property
    def can_reopen(self) -> bool:
        """False for a stream or a pipe, which can be read only once."""
        if isinstance(self.input, PATHS):
            return os.path.isfile(self.input)
        return isinstance(self.input, (*BUFFERS, Message, Loaded)) or is_foreign(self.input)


def list_parts(
    inputs: Inputs, skipped: list[Skipped], notes: list[Note]
) -> tuple[list[Part], str | None]:
    """Return the parts, and "directory", "several" or None for how they were named."""
    given = _as_list(inputs)
    if len(given) == 1 and not (isinstance(given[0], PATHS) and os.path.isdir(given[0])):
        return [Part(given[0])], None
    # These are imported here, as one file needs neither and the start must be quick.
    from ._copies import without_copies, without_side_files
    from ._dumps import dump_notes
    from ._runs import newest_event_files, newest_runs

    parts: list[Part] = []
    for number, item in enumerate(given, 1):
        if not isinstance(item, PATHS):
            name = getattr(item, "name", None) if hasattr(item, "read") else None
            parts.append(Part(item, name if isinstance(name, str) else f"input {number}"))
        elif os.path.isdir(path := os.fspath(item)):
            found = list(_files_below(path, path if len(given) > 1 else "", skipped))
            found = without_side_files(found, skipped)
            parts += newest_event_files(without_copies(newest_runs(found), found, skipped))
        else:
            os.stat(path)  # report a mistyped name before reading the other files
            parts.append(Part(path, path))
    parts = without_side_files(parts, skipped)
    notes += dump_notes(part.input for part in parts if isinstance(part.input, str))
    if len(given) == 1:
        return parts, "directory"
    notes += _repeated_file_notes(parts)
    return parts, "several"


def _repeated_file_notes(parts: list[Part]) -> list[Note]:
    names: dict[str, list[str]] = {}
    for path in (part.input for part in parts if isinstance(part.input, str)):
        names.setdefault(os.path.realpath(path), []).append(path)
    repeated = [first for first, *others in names.values() if others]
    if not repeated:
        return []
    text = "Named more than once, and counted each time: {}."
    count = counted(len(repeated), "file")
    return [Note(text.format(listed(repeated, "and")), shareable=text.format(count))]


def _as_list(inputs: Any) -> list[Input]:
    is_several = isinstance(inputs, Iterable) and not _is_one_input(inputs)
    given = [_checked(each) for each in (inputs if is_several else [inputs])]
    if not given:
        raise Error("the list of inputs is empty")
    return given


def _is_one_input(value: object) -> bool:
    known = (*PATHS, *BUFFERS, Message, Loaded)
    return isinstance(value, known) or hasattr(value, "read") or is_foreign(value)


def _refuse_text_as_path(path: str) -> None:
    try:
        os.stat(path)
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG or "\n" in path:
            raise OSError(error.errno, error.strerror, clipped(path)) from None


def _checked(value: Any) -> Any:
    if isinstance(value, io.TextIOBase) or not _is_one_input(value):
        raise TypeError(
            f"expected a path, bytes, a binary file or a message, got {type_name(value)}"
        )
    if isinstance(value, BUFFERS):
        checked_view(value).release()
    # A file's text, given in place of its name, must not end up in the error.
    if isinstance(value, str) and clipped(value) != value:
        _refuse_text_as_path(value)
    return value


def _files_below(root: str, prefix: str, skipped: list[Skipped]) -> Iterator[Part]:
    def name(path: str) -> str:
        return os.path.join(prefix, os.path.relpath(path, root))

    def skip(path: str, reason: str) -> None:
        skipped.append(Skipped(name(path), reason))

    paths = []
    for folder, folders, names in os.walk(
        root, onerror=lambda e: skip(e.filename, str(e.strerror))
    ):
        for path in (os.path.join(folder, name) for name in (*folders, *names)):
            if os.path.isfile(path):
                paths.append(path)
            elif not os.path.isdir(path):  # reading a pipe could block for ever
                skip(path, "not a regular file")
            elif os.path.islink(path):
                skip(path, "a link to a directory")
    return (Part(path, name(path), root) for path in sorted(paths))
