"""Searching a log directory, where files of every kind lie together."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack

from .. import protos
from .._errors import DecodeError, Error
from ._candidates import memory_log_types, trace_types
from ._input import open_input
from ._open import open_source
from ._record import DamageError, Entry, Options, Wanted
from ._wording import listed

_MOST_STRAY_NOTES = 10


def directory_entries(root: str, options: Options, wanted: Wanted | None) -> Iterator[Entry]:
    """A file that cannot be identified is a stray. Damage in one that can be is an error."""
    cls = options.cls
    if cls:
        wanted = Wanted(cls.__qualname__, [cls] if not wanted or cls in wanted.types else [])
    wanted = wanted or Wanted("performance data", [*trace_types(), *memory_log_types()])
    strays: list[tuple[str, str]] = []
    damaged: list[tuple[str, str]] = []  # perhaps traces, so their notes come first
    for path in _files_below(root, strays):
        name = os.path.relpath(path, root)
        # The type selects among the files, and is forced on none.
        file_options = options._replace(cls=None, notes=[], events=cls is protos.Event)
        with ExitStack() as stack:
            try:
                source = open_source(stack.enter_context(open_input(path)), file_options)
                wanted.check(source)
            except (Error, OSError) as error:
                # Without the advice, which is for a file given by itself.
                reason = getattr(error, "strerror", None) or str(error).partition("; ")[0]
                (damaged if isinstance(error, DecodeError) else strays).append((name, reason))
                continue
            try:
                for entry in wanted.among(source.entries, file_options.notes):
                    yield entry._replace(file=name)
            except Error as error:
                raise DamageError(f"{name}: {error}", getattr(error, "offset", 0)) from None
        options.notes.extend(f"{name}: {note}" for note in file_options.notes)
    skipped = damaged + strays
    options.notes.extend(f"Skipped {name}: {why}." for name, why in skipped[:_MOST_STRAY_NOTES])
    if others := [name for name, _ in skipped[_MOST_STRAY_NOTES:]]:
        options.notes.append(f"Also skipped {listed(others, 'and')}.")


def _files_below(root: str, strays: list[tuple[str, str]]) -> list[str]:
    def unreadable(error: OSError) -> None:
        strays.append((os.path.relpath(error.filename, root), str(error.strerror)))

    paths = []
    for folder, folders, names in os.walk(root, onerror=unreadable):
        for path in (os.path.join(folder, name) for name in (*folders, *names)):
            if os.path.isfile(path):
                paths.append(path)
            elif not os.path.isdir(path):  # reading a pipe could block for ever
                strays.append((os.path.relpath(path, root), "not a regular file"))
            elif os.path.islink(path):
                strays.append((os.path.relpath(path, root), "a link to a directory"))
    return sorted(paths)
