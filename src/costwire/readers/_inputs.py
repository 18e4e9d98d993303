"""Turning what the user named into a flat list of parts, such as the files in a directory."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Union

from .._errors import Error
from .._lazy import lazy_pattern
from .._message import Message
from ._record import Loaded
from ._streams import Readable
from ._wording import Importance, Note, listed

PATHS = (str, os.PathLike)
BUFFERS = (bytes, bytearray, memoryview)

# The profiler writes these beside a profile, which has all that they hold.
_SIDE_FILE = lazy_pattern(
    r".*\.(?:(?:overview_page|kernel_stats|input_pipeline|tensorflow_stats|hlo_proto|op_stats\w*)"
    r"\.pb|memory_profile\.json\.gz|profile-empty)|profile-empty"
)
_PROFILE = lazy_pattern(r"(.*)\.xplane\.pb(?:\.gz)?")
_PROFILE_AS_JSON = lazy_pattern(r"(.*)\.trace\.json(?:\.gz)?|perfetto_trace\.json\.gz")

RawInput = Union[str, "os.PathLike[str]", bytes, bytearray, memoryview, Readable]
Input = Union[RawInput, Message, Loaded]
Inputs = Union[Input, Iterable[Input]]


class Part(NamedTuple):
    """One input that can be read by itself."""

    input: Input
    name: str | None = None  # None if it is the only input
    is_in_directory: bool = False  # found by a search, so it may be any kind of file

    @property
    def can_reopen(self) -> bool:
        """False for a stream or a pipe, which can be read only once."""
        if isinstance(self.input, PATHS):
            return os.path.isfile(self.input)
        return isinstance(self.input, (*BUFFERS, Message, Loaded))


class Skipped(NamedTuple):
    """A file in a directory that was not read."""

    name: str
    reason: str
    importance: Importance = Importance.DETAIL


def list_parts(inputs: Inputs, skipped: list[Skipped]) -> tuple[list[Part], str | None]:
    """Return the parts, and "directory", "several" or None for how they were named."""
    given = _as_list(inputs)
    if len(given) == 1:
        (only,) = given
        if isinstance(only, PATHS) and os.path.isdir(only):
            return _without_side_files(
                _files_below(os.fspath(only), "", skipped), skipped
            ), "directory"
        return [Part(only)], None
    parts: list[Part] = []
    for number, item in enumerate(given, 1):
        if not isinstance(item, PATHS):
            name = getattr(item, "name", None) if hasattr(item, "read") else None
            parts.append(Part(item, name if isinstance(name, str) else f"input {number}"))
        elif os.path.isdir(path := os.fspath(item)):
            parts += _files_below(path, path, skipped)
        else:
            os.stat(path)  # report a mistyped name before reading the other files
            parts.append(Part(path, path))
    return _without_side_files(parts, skipped), "several"


def repeated_file_notes(parts: list[Part]) -> list[Note]:
    names: dict[str, list[str]] = {}
    for path in (part.input for part in parts if isinstance(part.input, str)):
        names.setdefault(os.path.realpath(path), []).append(path)
    repeated = [first for first, *others in names.values() if others]
    if not repeated:
        return []
    return [Note(f"Named more than once, and counted each time: {listed(repeated, 'and')}.")]


def _without_side_files(parts: Iterable[Part], skipped: list[Skipped]) -> list[Part]:
    """Pass over the files that only repeat a profile, such as its Chrome trace."""
    paths = [(p, *os.path.split(p.input if isinstance(p.input, str) else "")) for p in parts]
    profiles = {
        (folder, found[1]) for _, folder, name in paths if (found := _PROFILE.fullmatch(name))
    }
    profiles |= {(folder, None) for folder, _ in profiles}  # for a file that names no host
    kept = []
    for part, folder, name in paths:
        as_json = _PROFILE_AS_JSON.fullmatch(name)
        if _SIDE_FILE.fullmatch(name) or (as_json and (folder, as_json[1]) in profiles):
            reason = "the profiler makes it from an .xplane.pb file"
            skipped.append(Skipped(str(part.name), reason, Importance.EXPECTED))
        else:
            kept.append(part)
    return kept


def _as_list(inputs: Inputs) -> list[Input]:
    if isinstance(inputs, (*PATHS, *BUFFERS, Message, Loaded)) or hasattr(inputs, "read"):
        return [inputs]  # type: ignore[list-item]
    if not isinstance(inputs, Iterable):
        raise TypeError(f"expected a path, bytes, a binary file or several, got {inputs!r}")
    given = list(inputs)
    if not given:
        raise Error("the list of inputs is empty")
    return given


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
    return (Part(path, name(path), is_in_directory=True) for path in sorted(paths))
