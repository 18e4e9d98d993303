"""Files, streams and directories as one run of entries."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .. import protos
from .._errors import DecodeError, Error
from .._message import Message, class_schema
from ._candidates import memory_log_types, trace_types
from ._identify import FORMATS
from ._input import Input, open_input
from ._meter import Meter
from ._open import open_source
from ._parts import BUFFERS, PATHS, Origins, Part, parts_of
from ._record import DamageError, Entry, Loaded, Options, Record, Source, Wanted
from ._tally import MOST_LABELS, Skipped, Tally
from ._wording import listed


class Reader:
    """Reads once: with `entries`, or part by part. `notes` is complete at the end.

    A file without the `wanted` types is passed over in a directory, and refused elsewhere.
    """

    def __init__(
        self,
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
        self.tally = Tally()
        self.notes = self.tally.notes
        events = cls is not None and cls is protos.Event  # without loading Event for nothing
        self._options = Options(cls, format, salvage, self.notes, events)
        self._step, self._tag, self._wanted, self._meter = step, tag, wanted, meter

    def entries(self, origins: Origins) -> Iterator[Entry]:
        for part in parts_of(origins, self.tally):
            yield from self.read(part)
        self.finish()

    def read(self, part: Part) -> Iterator[Entry]:
        with_own_steps = self._wanted.with_own_steps if self._wanted else ()
        entries = self._among_others(part) if part.name else self._alone(part)
        for entry in self._meter.counting(entries) if self._meter else entries:
            has_step = self._step in (None, entry.step) or entry.cls in with_own_steps
            if has_step and self._tag in (None, entry.tag):
                self.tally.has_entries = True
                yield entry._replace(meter=self._meter) if self._meter else entry
            elif len(self.tally.labels) < MOST_LABELS:
                self.tally.labels[entry.step, entry.tag] = None

    def finish(self) -> None:
        self.tally.note_skipped()
        if not self.tally.has_entries:
            raise self.failure(self._no_match() if self.tally.labels else "found nothing to read")

    def failure(self, reason: str) -> Error:
        """An error with the notes, which may hold its cause."""
        return Error(f"{reason}. {' '.join(self.notes)}" if self.notes else reason)

    def _no_match(self) -> str:
        asked = [f"step {self._step}"] * (self._step is not None)
        asked += [f"tag {self._tag!r}"] * (self._tag is not None)
        there = [
            f"{step}" if tag is None else f"{step} ({tag!r})"
            for step, tag in self.tally.labels
            if step is not None
        ]
        steps = f"the steps are {listed(there, 'and')}" if there else "only event files have those"
        return f"nothing has {' and '.join(asked)}; {steps}"

    def _alone(self, part: Part) -> Iterator[Entry]:
        with _opened(part.origin, self._options, self._wanted) as source:
            self.tally.is_stream, self.tally.format = source.is_stream, source.format or None
            yield from source.entries

    def _among_others(self, part: Part) -> Iterator[Entry]:
        """A found file that cannot be identified is a stray. Other trouble is an error."""
        options, wanted = self._options._replace(notes=[]), self._wanted
        if part.is_found:  # the type selects among the files, and is forced on none
            options, wanted = options._replace(cls=None), self._wanted_in_directory()
        is_stray = part.is_found
        try:
            with _opened(part.origin, options, wanted) as source:
                is_stray = False
                yield from (e._replace(file=e.file or part.name) for e in source.entries)
        except (Error, OSError) as error:
            if is_stray:
                # Without the advice, which is for a file given by itself.
                reason = getattr(error, "strerror", None) or str(error).partition("; ")[0]
                is_damaged = isinstance(error, DecodeError)
                self.tally.skipped.append(Skipped(str(part.name), reason, is_damaged))
                return
            if isinstance(error, OSError):
                raise
            raise DamageError(f"{part.name}: {error}", getattr(error, "offset", 0)) from None
        self.notes += (f"{part.name}: {note}" for note in options.notes)

    def _wanted_in_directory(self) -> Wanted:
        cls, wanted = self._options.cls, self._wanted
        if cls:
            return Wanted(cls.__qualname__, [cls] if not wanted or cls in wanted.types else [])
        return wanted or Wanted("performance data", [*trace_types(), *memory_log_types()])


@contextmanager
def _opened(origin: Any, options: Options, wanted: Wanted | None) -> Iterator[Source]:
    with ExitStack() as stack:
        if isinstance(origin, (Message, Loaded)):
            source = _decoded(origin, options.notes)
        elif isinstance(origin, BUFFERS):
            source = open_source(Input(io.BytesIO(origin)), options)
        elif isinstance(origin, PATHS):
            source = open_source(stack.enter_context(open_input(origin)), options)
        elif isinstance(origin, io.TextIOBase) or not hasattr(origin, "read"):
            raise TypeError(f"expected a path, bytes or a binary file, got {origin!r}")
        else:
            source = open_source(Input(origin), options)
        if wanted and source.types:
            wanted.check(source)
            source = source._replace(entries=wanted.among(source.entries, options.notes))
        yield source


def _decoded(origin: Message | Loaded, notes: list[str]) -> Source:
    loaded = origin if isinstance(origin, Loaded) else Loaded((Record(origin),), ())
    notes += loaded.notes
    entries = [
        Entry(type(r.message), r.message, r.step, r.tag, r.time, r.file) for r in loaded.records
    ]
    return Source(tuple({entry.cls for entry in entries}), iter(entries), len(entries) != 1)
