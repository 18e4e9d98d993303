"""Handing each trace to an analysis. What is found in several parts of the input merges."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, Generic, Protocol, TypeVar

from ..readers._record import Entry
from ..readers._wording import counted, listed
from ._goal import CONTENT_OF, Goal
from ._model import Content, Needs, Trace

_RANK = {content: rank for rank, content in enumerate(Content)}
_MOST_STEPS_LISTED = 1000


class Collector(Protocol):
    def add(self, trace: Trace) -> bool:
        """Take what is needed from a trace, and return whether it had any."""


C = TypeVar("C", bound=Collector)


class Gathered(Generic[C]):
    """What a collector has taken from the traces of one kind of content."""

    def __init__(self, collector: C, content: Content) -> None:
        self.collector, self.content = collector, content
        self.format: str | None = None
        self.message = ""  # the name of its type
        self.files: dict[str, None] = {}
        self.notes: list[str] = []


class Findings(Generic[C]):
    """Contents measure different things, so only the first kind in `Content` is kept."""

    def __init__(self, goal: Goal, step: int | None, make: Callable[[], C]) -> None:
        self._goal, self._step, self._make = goal, step, make
        self.best: Gathered[C] | None = None
        self._left_out: dict[Content, dict[str | None, None]] = {}
        self._other_steps: dict[int | None, None] = {}
        self._empty = 0
        # The profiles of one run, by host. More hosts may follow, in other parts.
        self._run: dict[str, Trace] = {}

    def read(self, entries: Iterable[Entry]) -> None:
        for (file, content, message), alike in groupby(entries, key=_kind_of):
            if self._outranks(content):
                self._leave_out(content, [file])
            elif content is Content.PROFILE:
                from ._sources.xspace_hosts import host_profile

                for entry in alike:
                    self._add_host(*host_profile(entry, self._goal.needs, self._step))
            else:
                for trace in _traces(content, alike, self._goal.needs, self._step):
                    trace.files = [file] if file else []
                    self._add(trace, message)

    def merge(self, other: Findings[Any]) -> None:
        """Take over what was found in a later part. The collectors need a `merge` for this."""
        for content, files in other._left_out.items():
            self._leave_out(content, files)
        self._other_steps.update(other._other_steps)
        self._empty += other._empty
        if found := other.best:
            if self._outranks(found.content):
                self._leave_out(found.content, found.files)
            elif self.best and self.best.content is found.content:
                collector: Any = self.best.collector
                collector.merge(found.collector)
                self.best.files.update(found.files)
            else:
                self._prefer(found)
        for host, trace in other._run.items():
            self._add_host(host, trace)

    def end_run(self) -> None:
        run, self._run = self._run, {}
        if run and self._outranks(Content.PROFILE):
            self._leave_out(Content.PROFILE, (f for trace in run.values() for f in trace.files))
        elif run:
            from ._sources.xspace_hosts import joined

            self._add(joined(run), "XSpace")

    def notes(self) -> list[str]:
        notes = [_left_out(*item) for item in self._left_out.items()]
        if self._empty:
            notes.append(f"Left out {counted(self._empty, 'trace')} without {self._goal.data}.")
        if self.best and self.best.files:
            notes.append(f"The figures are from {listed(list(self.best.files), 'and')}.")
        return notes

    def why_none(self) -> str:
        data, step = self._goal.data, self._step
        if step is not None and self._other_steps:
            steps = listed([str(number) for number in self._other_steps], "and")
            return f"no {data} found in step {step}; the other steps are {steps}"
        return f"no {data} found{'' if step is None else f' in step {step}'}; {self._goal.advice}"

    def _add_host(self, host: str, trace: Trace) -> None:
        """The hosts of a run share a folder. One that comes again starts another run."""
        earlier = next(iter(self._run.values()), trace)
        if not host or host in self._run or _folder(earlier) != _folder(trace):
            self.end_run()
        self._run[host] = trace
        if not host:
            self.end_run()

    def _add(self, trace: Trace, message: str) -> None:
        if self._outranks(trace.content):  # run metadata with nothing but a cost graph
            self._empty += 1
            return
        found = self.best
        if not found or found.content is not trace.content:
            found = Gathered(self._make(), trace.content)
        if not found.collector.add(trace):
            self._empty += 1
            self._other_steps.update(dict.fromkeys(trace.other_steps[:_MOST_STEPS_LISTED]))
            return
        found.message = found.message or message
        found.files.update(dict.fromkeys(trace.files))
        self._prefer(found)

    def _outranks(self, content: Content) -> bool:
        return self.best is not None and _RANK[self.best.content] < _RANK[content]

    def _prefer(self, found: Gathered[C]) -> None:
        if self.best and self.best is not found:
            self._leave_out(self.best.content, self.best.files)
        self.best = found

    def _leave_out(self, content: Content, files: Iterable[str | None]) -> None:
        self._left_out.setdefault(content, {}).update(dict.fromkeys(files))


def _folder(trace: Trace) -> list[str]:
    return [os.path.dirname(file) for file in trace.files]


def _kind_of(entry: Entry) -> tuple[str | None, Content, str]:
    name = entry.cls.__qualname__
    content = CONTENT_OF[name]
    return entry.file, content, "MemoryLog" if content is Content.MEMORY_LOG else name


def _traces(
    content: Content, entries: Iterable[Entry], needs: Needs, step: int | None
) -> Iterator[Trace]:
    # Imported here, as a run needs only one, and start-up is much of a short run.
    if content is Content.STEP_STATS:
        from ._sources.step_stats import step_traces

        yield from step_traces(entries, needs)
    elif content is Content.MEMORY_LOG:
        from ._sources.memory_log import log_trace

        yield log_trace(entries, step)
    else:
        from ._sources.cost_models import cost_graph_trace, op_performance_traces

        is_graph = content is Content.COST_GRAPH
        yield from map(cost_graph_trace, entries) if is_graph else op_performance_traces(entries)


def _left_out(content: Content, files: Iterable[str | None]) -> str:
    names = [file for file in files if file]
    if names:
        return f"Left out the {content.value} in {listed(names, 'and')}; name that file to read it."
    return f"Left out a {content.value}, which measures something else; --type picks a message."
