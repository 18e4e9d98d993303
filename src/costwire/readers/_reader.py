"""Reading files, streams and directories as one sequence of messages.

`load` and `iter_load` are for users. The analyses use the `Reader` behind them, whose entries are
not yet decoded.
"""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any, overload

from .. import protos
from .._errors import Error, quoted
from .._kept_limits import keeps_limits
from .._message import M, Message, class_schema
from .._notes import Importance, Note, listed
from ._detect.identify import FORMATS, StreamCheck, identify
from ._diagnose import (
    AdvisedError,
    WrongTypeError,
    damage_like,
    problem_and_advice,
    refusal_by_name,
)
from ._file_bytes import FileBytes, open_file
from ._inputs import (
    BUFFERS,
    PATHS,
    InputFile,
    Inputs,
    RawInput,
    Skipped,
    as_list,
    identify_foreign,
    is_foreign,
    reason_for,
    skipped_notes,
    unreadable_file,
)
from ._message_types import PROGRAM, PROGRAM_REFUSAL, memory_log_types, trace_types
from ._record import Entry, IdentifiedFile, Loaded, Meter, ReadOptions, Record, TypeFilter

_MOST_LABELS = 1000

ShouldRead = Callable[[IdentifiedFile], bool]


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
    """Read the messages in a file, a directory, a binary stream or bytes, in any format.

    `path` can also be a message object of Google's runtime, or a list of inputs. Give `type` or
    `format` if the content does not show them. `step` and `tag` select from an event file. With
    `salvage`, damage gives a note instead of an `Error`.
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
    """Like `load`, but yield one record at a time.

    Each note is passed to `on_note`, at the latest when the iteration ends. From a pipe, each
    record is yielded as soon as it has arrived and its type is known.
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


class ReadLog:
    """What a reader has learned besides the messages. Logs from other processes are merged."""

    def __init__(self) -> None:
        self.notes: list[Note] = []
        self.expected: list[Note] = []  # shown only in the error, if nothing is found
        self.format_notes: dict[Note, None] = {}  # said once, however many files they apply to
        self.skipped: list[Skipped] = []
        self.has_entries = False
        # The (step, tag) of each entry that was not asked for, to list them if nothing matches.
        self.other_labels: dict[tuple[int | None, str | None], None] = {}
        # These two are set before the first entry is yielded.
        self.is_stream = True  # false for a file that is exactly one message
        self.format: str | None = None  # as in `IdentifiedFile`, or "directory" or "several"

    def add(self, note: Note) -> None:
        if note.importance is Importance.EXPECTED:
            self.expected.append(note)
        else:
            self.notes.append(note)

    def merge(self, other: ReadLog) -> None:
        self.notes += other.notes
        self.expected += other.expected
        self.format_notes.update(other.format_notes)
        self.skipped += other.skipped
        self.has_entries |= other.has_entries
        room = _MOST_LABELS - len(self.other_labels)
        self.other_labels.update(islice(other.other_labels.items(), room))
        self.is_stream &= other.is_stream
        self.format = self.format or other.format


class Reader:
    """Reads inputs as a sequence of entries. A reader can be used only once.

    Either call `entries`, or call `input_files`, then `read` for each file, then `finish`. A file
    that `type_filter` rejects is skipped if it is in a directory, and is an error otherwise. `step`
    does not filter the types that `has_own_steps` accepts, because such a message holds several
    steps and the caller chooses among them.
    """

    def __init__(
        self,
        *,
        type: type[Message] | str | None = None,
        format: str | None = None,
        step: int | None = None,
        tag: str | None = None,
        salvage: bool = False,
        type_filter: TypeFilter | None = None,
        has_own_steps: Callable[[type[Message]], bool] = lambda cls: False,
        meter: Meter | None = None,
        is_converting: bool = False,
        is_live: bool = False,
    ) -> None:
        cls = protos.by_name(type) if isinstance(type, str) else type
        if cls is not None:
            class_schema(cls)
        if format is not None and format not in FORMATS:
            raise Error(f"no format is called {quoted(format)}; there are {listed(FORMATS, 'and')}")
        self.log = ReadLog()
        self.notes = self.log.notes  # complete after `finish`
        events = cls is not None and cls is protos.Event  # the first test avoids loading Event
        self._options = ReadOptions(
            self.notes, cls, format, salvage, events, is_converting, is_live
        )
        self._step, self._tag, self._meter = step, tag, meter
        self._type_filter, self._has_own_steps = type_filter, has_own_steps

    def entries(self, inputs: Inputs) -> Iterator[Entry]:
        for source in self.input_files(inputs):
            yield from self.read(source)
        self.finish()

    def input_files(self, inputs: Inputs) -> list[InputFile]:
        given = as_list(inputs)
        if len(given) == 1 and not (isinstance(given[0], PATHS) and os.path.isdir(given[0])):
            return [InputFile(given[0])]
        from ._directories import list_files  # imported here, so that one file starts quickly

        self.log.format = "directory" if len(given) == 1 else "several"
        return list_files(given, self.log.skipped, self.notes)

    def read(self, source: InputFile, should_read: ShouldRead | None = None) -> Iterator[Entry]:
        """Yield a file's entries. `should_read` can skip one of several files, once identified."""
        if source.name:
            entries = self._one_of_several(source, should_read)
        else:
            entries = self._only_input(source)
        if self._meter:
            entries = (entry._replace(meter=self._meter) for entry in self._meter.counting(entries))
        yield from filter(self._is_asked_for, entries)

    def _is_asked_for(self, entry: Entry) -> bool:
        """Tell whether the entry has the step and tag asked for, and record that in the log."""
        has_step = self._step in (None, entry.step) or self._has_own_steps(entry.cls)
        if has_step and self._tag in (None, entry.tag):
            self.log.has_entries = True
            return True
        if len(self.log.other_labels) < _MOST_LABELS:
            self.log.other_labels[entry.step, entry.tag] = None
        return False

    def finish(self) -> None:
        """Add notes on the skipped files, and raise if nothing was read."""
        self.notes += self.log.format_notes
        for note in skipped_notes(self.log.skipped):
            self.log.add(note)
        if not self.log.has_entries:
            reason = self._no_match() if self.log.other_labels else "found nothing to read"
            raise self.error_with_notes(reason)

    def error_with_notes(self, reason: str) -> Error:
        """Make an error that includes the notes, which often explain it (a skipped file, say)."""
        notes = " ".join([*self.log.expected, *self.notes])
        return Error(f"{reason}. {notes}" if notes else reason)

    def _no_match(self) -> str:
        asked = []
        if self._step is not None:
            asked.append(f"step {quoted(self._step)}")
        if self._tag is not None:
            asked.append(f"tag {quoted(self._tag)}")
        there = [
            f"{step}" if tag is None else f"{step} ({quoted(tag)})"
            for step, tag in self.log.other_labels
            if step is not None
        ]
        steps = f"the steps are {listed(there, 'and')}" if there else "only event files have those"
        return f"nothing has {' and '.join(asked)}; {steps}"

    def _only_input(self, source: InputFile) -> Iterator[Entry]:
        with ExitStack() as stack:
            file = _opened(stack, source, self._options, self._type_filter)
            self.log.is_stream, self.log.format = file.is_stream, file.format or None
            self.log.format_notes.update(dict.fromkeys(file.format_notes))
            yield from file.entries

    def _one_of_several(self, source: InputFile, should_read: ShouldRead | None) -> Iterator[Entry]:
        """Read one of several files, and put its name in its entries, notes and errors."""
        options, type_filter = self._options._replace(notes=[]), self._type_filter
        if source.directory:  # in a directory, --type selects files and is not forced on them
            options, type_filter = options._replace(cls=None), self._filter_for_directory()
        with ExitStack() as stack:
            if file := self._opened_or_skipped(stack, source, options, type_filter):
                yield from self._named_entries(source, file, options.notes, should_read)

    def _opened_or_skipped(
        self,
        stack: ExitStack,
        source: InputFile,
        options: ReadOptions,
        type_filter: TypeFilter | None,
    ) -> IdentifiedFile | None:
        """A file in a directory that cannot be identified is skipped. A named one is an error."""
        try:
            return _opened(stack, source, options, type_filter)
        except (Error, OSError) as error:
            if not source.directory:
                raise _naming_file(error, source) from None
            self.log.skipped.append(unreadable_file(str(source.name), str(source.input), error))
        return None

    def _named_entries(
        self,
        source: InputFile,
        file: IdentifiedFile,
        notes: list[Note],
        should_read: ShouldRead | None,
    ) -> Iterator[Entry]:
        if should_read and not should_read(file):
            return
        if source.note:
            self.log.format_notes[source.note] = None
        self.log.format_notes.update(dict.fromkeys(file.format_notes))
        yield from _with_file_name(file.entries, source)
        for note in notes:
            self.log.add(note.with_prefix(str(source.name), "One of the files"))

    def _filter_for_directory(self) -> TypeFilter:
        chosen, usual = self._options.cls, self._type_filter
        if chosen:
            is_usable = not usual or usual.accepts(chosen)
            return TypeFilter(chosen.__qualname__, lambda cls: cls is chosen and is_usable)
        return usual or TypeFilter(
            "performance data", lambda cls: cls in (*trace_types(), *memory_log_types())
        )


def _with_file_name(entries: Iterator[Entry], source: InputFile) -> Iterator[Entry]:
    try:
        for entry in entries:
            yield entry._replace(file=entry.file or source.name, dump=source.dump)
    except Error as error:
        raise _naming_file(error, source) from None


def _naming_file(error: Error | OSError, source: InputFile) -> Exception:
    if isinstance(error, OSError):  # its message already has the file's name
        return error
    problem, advice = problem_and_advice(error)
    return damage_like(error)(problem, advice, offset=getattr(error, "offset", 0), file=source.name)


def _opened(
    stack: ExitStack, source: InputFile, options: ReadOptions, type_filter: TypeFilter | None
) -> IdentifiedFile:
    file = _identified_or_postponed(source, options, stack)
    if not type_filter and any(cls.__qualname__ == PROGRAM for cls in file.types):
        raise WrongTypeError(*PROGRAM_REFUSAL)
    if type_filter and file.types:
        type_filter.check(file)
        file = file._replace(entries=type_filter.accepted(file.entries, options.notes))
    return file


def _identified_or_postponed(
    source: InputFile, options: ReadOptions, stack: ExitStack
) -> IdentifiedFile:
    try:
        return _identified(source.input, options, stack)
    except (Error, OSError) as error:
        if not source.is_newest_run:
            raise
        # Postpone the error until the entries are read, as some commands need no profile.
        return IdentifiedFile((protos.XSpace,), _unreadable_run(source, error), is_stream=False)


def _identified(input: Any, options: ReadOptions, stack: ExitStack) -> IdentifiedFile:
    if isinstance(input, (Message, Loaded)):
        return _already_decoded(input, options.notes)
    if isinstance(input, BUFFERS):
        return identify(FileBytes(io.BytesIO(input)), options)
    if is_foreign(input):
        return identify_foreign(input, options.cls)
    is_enough = StreamCheck(options) if options.is_live else None
    if isinstance(input, PATHS):
        if not options.cls and (refusal := refusal_by_name(os.fspath(input))):
            os.stat(input)  # if the file does not exist, report that first
            raise refusal
        return identify(stack.enter_context(open_file(input, is_enough)), options)
    return identify(FileBytes(input, 0, is_enough), options)


def _unreadable_run(source: InputFile, error: Error | OSError) -> Iterator[Entry]:
    reason = reason_for(error) if source.input else "its folder has no profile"
    raise AdvisedError(
        f"the newest run cannot be read: {reason}", "to read an older run, name its folder"
    )
    yield  # this makes it a generator, which raises only when it is read


def _already_decoded(input: Message | Loaded, notes: list[Note]) -> IdentifiedFile:
    loaded = input if isinstance(input, Loaded) else Loaded((Record(input),), ())
    notes += map(Note, loaded.notes)
    entries = [
        Entry(type(r.message), r.message, r.step, r.tag, r.time, r.file, is_whole=r.is_whole)
        for r in loaded.records
    ]
    return IdentifiedFile(tuple({entry.cls for entry in entries}), iter(entries), len(entries) != 1)
