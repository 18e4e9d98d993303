"""Opening a file without knowing what it is."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import overload

from .._kept_limits import keeps_limits
from .._message import M, Message
from ._inputs import RawInput
from ._reader import Reader
from ._record import Entry, Loaded, Record


@overload
def load(
    path: RawInput | Iterable[RawInput],
    type: type[M],
    *,
    format: str | None = ...,
    step: int | None = ...,
    tag: str | None = ...,
    salvage: bool = ...,
) -> Loaded[M]: ...
@overload
def load(
    path: RawInput | Iterable[RawInput],
    type: type[Message] | str | None = ...,
    *,
    format: str | None = ...,
    step: int | None = ...,
    tag: str | None = ...,
    salvage: bool = ...,
) -> Loaded[Message]: ...
def load(
    path: RawInput | Iterable[RawInput],
    type: type[Message] | str | None = None,
    *,
    format: str | None = None,
    step: int | None = None,
    tag: str | None = None,
    salvage: bool = False,
) -> Loaded:
    """Read a file, a directory, a binary stream, bytes, a message of Google's runtime, or a list
    of those, in any format.

    Give `type` or `format` if they cannot be told from the content. `step` and `tag` pick from
    an event file. With `salvage`, damage gives a note instead of an `Error`.
    """
    reader = Reader(type=type, format=format, step=step, tag=tag, salvage=salvage)
    records = tuple(map(Entry.record, reader.entries(path)))
    return Loaded(records, tuple(map(str, reader.notes)))


@overload
def iter_load(
    path: RawInput | Iterable[RawInput],
    type: type[M],
    *,
    format: str | None = ...,
    step: int | None = ...,
    tag: str | None = ...,
    salvage: bool = ...,
    on_note: Callable[[str], object] = ...,
) -> Iterator[Record[M]]: ...
@overload
def iter_load(
    path: RawInput | Iterable[RawInput],
    type: type[Message] | str | None = ...,
    *,
    format: str | None = ...,
    step: int | None = ...,
    tag: str | None = ...,
    salvage: bool = ...,
    on_note: Callable[[str], object] = ...,
) -> Iterator[Record[Message]]: ...
@keeps_limits
def iter_load(
    path: RawInput | Iterable[RawInput],
    type: type[Message] | str | None = None,
    *,
    format: str | None = None,
    step: int | None = None,
    tag: str | None = None,
    salvage: bool = False,
    on_note: Callable[[str], object] = warnings.warn,
) -> Iterator[Record]:
    """As `load`, one record at a time. Each note goes to `on_note`, by the end at the latest.

    From a pipe, each record is yielded as soon as it has come and its type can be told.
    """
    reader = Reader(type=type, format=format, step=step, tag=tag, salvage=salvage, is_live=True)
    told = 0
    for entry in reader.entries(path):
        for note in reader.notes[told:]:
            on_note(str(note))
        told = len(reader.notes)
        yield entry.record()
    for note in reader.notes[told:]:
        on_note(str(note))
