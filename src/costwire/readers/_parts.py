"""Inputs as a list of parts, each of which can be read by itself, in any process."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Union

from .._errors import Error
from .._message import Message
from ._record import Loaded
from ._streams import Readable
from ._tally import Skipped, Tally
from ._wording import listed

PATHS = (str, os.PathLike)
BUFFERS = (bytes, bytearray, memoryview)

Origin = Union[str, "os.PathLike[str]", bytes, bytearray, memoryview, Readable]
Origins = Union[Origin, Message, Loaded, Iterable[Union[Origin, Message, Loaded]]]


class Part(NamedTuple):
    origin: Origin | Message | Loaded
    name: str | None = None  # None for the only input
    is_found: bool = False  # in a directory, where files of every kind lie together


def parts_of(origins: Origins, tally: Tally) -> list[Part]:
    inputs = _as_list(origins)
    if len(inputs) == 1:
        (origin,) = inputs
        if not isinstance(origin, PATHS) or not os.path.isdir(origin):
            return [Part(origin)]
        tally.format = "directory"
        return list(_found_in(os.fspath(origin), "", tally))
    tally.format = "several"
    parts: list[Part] = []
    for number, origin in enumerate(inputs, 1):
        if not isinstance(origin, PATHS):
            name = getattr(origin, "name", None) if hasattr(origin, "read") else None
            parts.append(Part(origin, name if isinstance(name, str) else f"input {number}"))
        elif os.path.isdir(path := os.fspath(origin)):
            parts += _found_in(path, path, tally)
        else:
            os.stat(path)  # a mistyped name need not wait for the files before it
            parts.append(Part(path, path))
    _note_repeats(parts, tally)
    return parts


def _as_list(origins: Origins) -> list[Origin | Message | Loaded]:
    if isinstance(origins, (*PATHS, *BUFFERS, Message, Loaded)) or hasattr(origins, "read"):
        return [origins]  # type: ignore[list-item]
    if not isinstance(origins, Iterable):
        raise TypeError(f"expected a path, bytes, a binary file or several, got {origins!r}")
    inputs = list(origins)
    if not inputs:
        raise Error("the list of inputs is empty")
    return inputs


def _found_in(root: str, prefix: str, tally: Tally) -> Iterator[Part]:
    def name(path: str) -> str:
        return os.path.join(prefix, os.path.relpath(path, root))

    def skip(path: str, reason: str) -> None:
        tally.skipped.append(Skipped(name(path), reason))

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
    return (Part(path, name(path), is_found=True) for path in sorted(paths))


def _note_repeats(parts: list[Part], tally: Tally) -> None:
    names: dict[str, list[str]] = {}
    for path in (part.origin for part in parts if isinstance(part.origin, str)):
        names.setdefault(os.path.realpath(path), []).append(path)
    if repeated := [first for first, *others in names.values() if others]:
        tally.notes.append(
            f"Named more than once, and counted each time: {listed(repeated, 'and')}."
        )
