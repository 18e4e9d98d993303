"""A file, a stream or a whole directory as one run of entries."""

from __future__ import annotations

import io
import os
from collections.abc import Collection, Iterator
from typing import Union

from .. import protos
from .._errors import Error
from .._message import Message, class_schema
from ._directory import directory_entries
from ._identify import FORMATS
from ._input import Input, open_input
from ._meter import Meter
from ._open import open_source
from ._record import Entry, Loaded, Options, Record, Source, Wanted
from ._streams import Readable
from ._wording import listed

Origin = Union[str, "os.PathLike[str]", bytes, bytearray, memoryview, Readable]

_MOST_LABELS = 1000


class Reader:
    """Iterate once for the entries; `notes` is complete after the last.

    A file without the `wanted` types is passed over in a directory, and refused elsewhere.
    """

    def __init__(
        self,
        origin: Origin | Message | Loaded,
        *,
        type: type[Message] | str | None = None,
        format: str | None = None,
        step: int | None = None,
        tag: str | None = None,
        salvage: bool = False,
        wanted: Wanted | None = None,
        meter: Meter | None = None,
    ) -> None:
        cls = protos.by_name(type) if isinstance(type, str) else type
        if cls is not None:
            class_schema(cls)
        if format is not None and format not in FORMATS:
            raise Error(f"no format is called {format!r}; there are {listed(FORMATS, 'and')}")
        self.notes: list[str] = []
        self.is_stream = True  # false for a file that is one message; known by the first entry
        self.format: str | None = None  # as in `Source`, or "directory"; known by then too
        self._origin = origin
        events = cls is not None and cls is protos.Event  # without loading Event for nothing
        self._options = Options(cls, format, salvage, self.notes, events)
        self._step, self._tag, self._wanted, self._meter = step, tag, wanted, meter

    def __iter__(self) -> Iterator[Entry]:
        found = False
        labels: dict[tuple[int | None, str | None], None] = {}  # of the entries passed over
        with_own_steps = self._wanted.with_own_steps if self._wanted else ()
        entries = self._all_entries()
        for entry in self._meter.counting(entries) if self._meter else entries:
            has_step = self._step in (None, entry.step) or entry.cls in with_own_steps
            if has_step and self._tag in (None, entry.tag):
                found = True
                yield entry._replace(meter=self._meter) if self._meter else entry
            elif len(labels) < _MOST_LABELS:
                labels[entry.step, entry.tag] = None
        if not found:
            raise self.failure(self._no_match(labels) if labels else "found nothing to read")

    def failure(self, reason: str) -> Error:
        """An error with the notes, which may hold its cause."""
        return Error(f"{reason}. {' '.join(self.notes)}" if self.notes else reason)

    def _no_match(self, labels: Collection[tuple[int | None, str | None]]) -> str:
        asked = [f"step {self._step}"] * (self._step is not None)
        asked += [f"tag {self._tag!r}"] * (self._tag is not None)
        there = [
            f"{step}" if tag is None else f"{step} ({tag!r})"
            for step, tag in labels
            if step is not None
        ]
        steps = f"the steps are {listed(there, 'and')}" if there else "only event files have those"
        return f"nothing has {' and '.join(asked)}; {steps}"

    def _all_entries(self) -> Iterator[Entry]:
        origin = self._origin
        if isinstance(origin, (Message, Loaded)):
            yield from self._decoded(origin)
        elif isinstance(origin, (bytes, bytearray, memoryview)):
            yield from self._one_file(Input(io.BytesIO(origin)))
        elif not isinstance(origin, (str, os.PathLike)):
            if isinstance(origin, io.TextIOBase) or not hasattr(origin, "read"):
                raise TypeError(f"expected a path, bytes or a binary file, got {origin!r}")
            yield from self._one_file(Input(origin))
        elif os.path.isdir(origin):
            self.format = "directory"
            yield from directory_entries(os.fspath(origin), self._options, self._wanted)
        else:
            with open_input(origin) as data:
                yield from self._one_file(data)

    def _decoded(self, origin: Message | Loaded) -> Iterator[Entry]:
        loaded = origin if isinstance(origin, Loaded) else Loaded((Record(origin),), ())
        self.notes += loaded.notes
        entries = [
            Entry(type(r.message), r.message, r.step, r.tag, r.time, r.file) for r in loaded.records
        ]
        types = tuple({entry.cls for entry in entries})
        return (
            self._wanted_in(Source(types, iter(entries), len(entries) != 1)) if types else iter(())
        )

    def _one_file(self, data: Input) -> Iterator[Entry]:
        return self._wanted_in(open_source(data, self._options))

    def _wanted_in(self, source: Source) -> Iterator[Entry]:
        self.is_stream, self.format = source.is_stream, source.format or None
        if self._wanted is None:
            return source.entries
        self._wanted.check(source)
        return self._wanted.among(source.entries, self.notes)
