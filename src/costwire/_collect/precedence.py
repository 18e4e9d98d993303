"""Handing traces to collectors, and keeping only the highest-ranking kind of content.

Step stats, profiles and cost models measure different things, so they are never mixed. The
order of `Content` ranks them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any, TypeVar

from .._notes import Note, counted, detail, listed
from .._trace.model import Content, Trace
from .._trace.requirements import Requirements
from ..readers._record import Entry
from .processes import belongs_to_run, join_processes
from .sources import Source, source_of

_RANK = {content: rank for rank, content in enumerate(Content)}
_MOST_STEPS_LISTED = 1000

_MOST_WAITING_RUNS, _MOST_WAITING_EVENTS = 8, 200_000

T = TypeVar("T")
Makers = Sequence[Callable[[], Any]]  # each makes a collector


class Collected:
    """Collectors that have seen all the traces of one kind of content, and those traces' files.

    A collector has `add(trace)`, which takes what it needs from a trace. To work on each input
    separately, in another process, it must also pickle and have `merge(other)`.
    """

    def __init__(self, makers: Makers, content: Content, message: str) -> None:
        self._collectors = [make() for make in makers]
        self.content = content
        self.message = message  # the name of its type
        self.format: str | None = None
        self.files: dict[str, None] = {}
        self.notes: list[Note] = []

    def __getitem__(self, cls: type[T]) -> T:
        return next(collector for collector in self._collectors if isinstance(collector, cls))

    def add(self, trace: Trace) -> None:
        for collector in self._collectors:
            collector.add(trace)
        self.files.update(dict.fromkeys(trace.files))

    def merge(self, other: Collected) -> None:
        """Take over what was collected from a later input."""
        for collector, theirs in zip(self._collectors, other._collectors):
            collector.merge(theirs)
        self.files.update(other.files)


class TraceRouter:
    """Builds traces from entries, and hands those of the highest-ranking content to `best`."""

    def __init__(self, requirements: Requirements, step: int | None, makers: Makers) -> None:
        self._requirements, self._step, self._makers = requirements, step, makers
        self.best: Collected | None = None
        self._left_out: dict[Content, dict[str | None, None]] = {}
        self._other_steps: dict[int, None] = {}
        self._empty_traces = 0
        # Profiles wait here for the other processes of their run. The text is the message's type.
        self._runs: list[tuple[list[Trace], str]] = []

    def read(self, entries: Iterable[Entry]) -> None:
        for (file, source, message), group in groupby(entries, key=_file_source_and_message):
            if self.outranks(source.content):
                self.leave_out(source.content, [file])
                continue
            for trace in source.build(group, self._requirements, self._step):
                trace.files = [file] if file else []
                if trace.process is None:
                    self._add(trace, message)
                else:
                    self._add_to_run(trace, message)

    def merge(self, other: TraceRouter) -> None:
        """Take over what was read from a later input."""
        for content, files in other._left_out.items():
            self.leave_out(content, files)
        self._other_steps.update(other._other_steps)
        self._empty_traces += other._empty_traces
        if theirs := other.best:
            if self.outranks(theirs.content):
                self.leave_out(theirs.content, theirs.files)
            elif self.best and self.best.content is theirs.content:
                self.best.merge(theirs)
            else:
                self._replace_best(theirs)
        for run, message in other._runs:
            for trace in run:
                self._add_to_run(trace, message)

    def end_runs(self, keep: int = 0) -> None:
        """Hand each run but the latest `keep` to the collectors, as one trace."""
        while len(self._runs) > keep:
            run, message = self._runs.pop(0)
            if self.outranks(run[0].content):
                self.leave_out(run[0].content, (file for trace in run for file in trace.files))
            else:
                self._add(join_processes(run) if len(run) > 1 else run[0], message)

    def outranks(self, content: Content) -> bool:
        return self.best is not None and _RANK[self.best.content] < _RANK[content]

    def leave_out(self, content: Content, files: Iterable[str | None]) -> None:
        self._left_out.setdefault(content, {}).update(dict.fromkeys(files))

    def notes(self) -> list[Note]:
        notes = [_left_out_note(c, self._left_out[c]) for c in Content if c in self._left_out]
        if self._empty_traces:
            traces = counted(self._empty_traces, "trace")
            notes.append(detail(f"Left out {traces} without {self._requirements.data_name}."))
        if self.best and self.best.files:
            text, files = "The figures are from {}.", list(self.best.files)
            count = text.format(counted(len(files), "file")) if len(files) > 1 else ""
            notes.append(detail(text.format(listed(files, "and")), shareable=count))
        return notes

    def why_nothing_was_found(self) -> str:
        problem = f"no {self._requirements.data_name} found"
        if self._step is None:
            return f"{problem}; {self._requirements.advice}"
        if not self._other_steps:
            return f"{problem} in step {self._step}; {self._requirements.advice}"
        steps = listed([str(number) for number in self._other_steps], "and")
        return f"{problem} in step {self._step}; the other steps are {steps}"

    def _add_to_run(self, trace: Trace, message: str) -> None:
        """Even a lone profile waits, so that its file's bytes are freed before it is analysed."""
        for run, _ in reversed(self._runs):
            if belongs_to_run(trace, run):
                run.append(trace)
                return
        waiting = sum(len(other.events) for run, _ in self._runs for other in run)
        self.end_runs(keep=_MOST_WAITING_RUNS if waiting <= _MOST_WAITING_EVENTS else 0)
        self._runs.append(([trace], message))

    def _add(self, trace: Trace, message: str) -> None:
        if self.outranks(trace.content):  # as for run metadata that has only a cost graph
            self._empty_traces += 1
        elif self._requirements.are_met_by(trace):
            if not self.best or self.best.content is not trace.content:
                self._replace_best(Collected(self._makers, trace.content, message))
            assert self.best is not None
            self.best.add(trace)
        else:
            self._empty_traces += 1
            numbers = [number for number in trace.other_steps if number is not None]
            self._other_steps.update(dict.fromkeys(numbers[:_MOST_STEPS_LISTED]))

    def _replace_best(self, collected: Collected) -> None:
        if self.best:
            self.leave_out(self.best.content, self.best.files)
        self.best = collected


def _file_source_and_message(entry: Entry) -> tuple[str | None, Source, str]:
    source = source_of(entry.cls)
    assert source is not None  # the reader lets no other type through
    return entry.file, source, source.shared_name or entry.cls.__qualname__


def _left_out_note(content: Content, files: Iterable[str | None]) -> Note:
    if names := [file for file in files if file]:
        what = f"Left out the {content.value} in"
        text = f"{what} {listed(names, 'and')}; name that file to read it."
        return Note(text, shareable=f"{what} {counted(len(names), 'other file')}.")
    text = f"Left out a {content.value}, which measures something else; --type picks a message."
    return Note(text)
