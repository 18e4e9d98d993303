"""Opening a file without knowing what it is."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator

from .._message import Message
from ._parts import Origin
from ._reader import Reader
from ._record import Entry, Loaded, Record


def load(
    path: Origin | Iterable[Origin],
    type: type[Message] | str | None = None,
    *,
    format: str | None = None,
    step: int | None = None,
    tag: str | None = None,
    salvage: bool = False,
) -> Loaded:
    """Read a file, a directory, a binary stream, bytes or a list of those, in any format.

    `type` and `format` settle what the content does not. `step` and `tag` pick from an event
    file. `salvage` reads past damage, with a note, where it would else raise `Error`.
    """
    reader = Reader(type=type, format=format, step=step, tag=tag, salvage=salvage)
    return Loaded(tuple(map(Entry.record, reader.entries(path))), tuple(reader.notes))


def iter_load(
    path: Origin | Iterable[Origin],
    type: type[Message] | str | None = None,
    *,
    format: str | None = None,
    step: int | None = None,
    tag: str | None = None,
    salvage: bool = False,
    on_note: Callable[[str], object] = warnings.warn,
) -> Iterator[Record]:
    """As `load`, one record at a time. Each note goes to `on_note`, by the end at the latest."""
    reader = Reader(type=type, format=format, step=step, tag=tag, salvage=salvage)
    told = 0
    for entry in reader.entries(path):
        for note in reader.notes[told:]:
            on_note(note)
        told = len(reader.notes)
        yield entry.record()
    for note in reader.notes[told:]:
        on_note(note)
