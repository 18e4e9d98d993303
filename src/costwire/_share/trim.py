"""Cutting one step out of a profile or a memory log, as a recording of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter
from typing import Any

from .. import Error, protos, replace
from .._collect.sources import has_own_steps
from .._notes import Note, counted, listed
from .._trace.memory_log import OUTSIDE_ANY_STEP, step_of
from ..readers._record import Entry
from .trim_profile import trimmed_profile

_Buffer = tuple[str, int]  # an allocator, and its id for an allocation


def trimmed(
    entries: Iterable[Entry], step: int, step_function: str | None, notes: list[Note]
) -> Iterator[Entry]:
    """Yield the entries, cut down to one step.

    Entries that each hold one step, as in an event file, pass through. The reader selects those.
    """
    other_steps: dict[int, None] = {}
    is_found, lacking = False, 0
    for _, in_file in groupby(entries, attrgetter("file")):
        for kept, others in _each_trimmed(in_file, step, step_function):
            other_steps.update(dict.fromkeys(others))
            if kept:
                is_found = True
            else:
                lacking += 1
            yield from kept
    if not is_found:
        numbers = list(map(str, other_steps))
        there = f"the steps are {listed(numbers, 'and')}" if numbers else "no steps are marked"
        raise Error(f"nothing has step {step}; {there}")
    if lacking:
        notes.append(Note(f"Left out {counted(lacking, 'recording')} without step {step}."))


def _is_in_a_log(entry: Entry) -> bool:
    return entry.cls is not protos.XSpace and has_own_steps(entry.cls)


def _each_trimmed(
    in_file: Iterable[Entry], step: int, step_function: str | None
) -> Iterator[tuple[list[Entry], list[int]]]:
    """Yield what is kept of each recording, and the numbers of its other steps."""
    for is_log, entries in groupby(in_file, _is_in_a_log):
        if is_log:
            yield _trimmed_log(entries, step)
        else:
            yield from (_trimmed_entry(entry, step, step_function) for entry in entries)


def _trimmed_entry(
    entry: Entry, step: int, step_function: str | None
) -> tuple[list[Entry], list[int]]:
    if entry.cls is not protos.XSpace:
        return [entry], []
    space, others = trimmed_profile(entry, step, step_function)
    return [entry._replace(content=space, is_whole=True)] if space else [], others


def _trimmed_log(entries: Iterable[Entry], wanted: int) -> tuple[list[Entry], list[int]]:
    """Return the entries to keep, and the numbers of the other steps."""
    copy = _TrimmedLog()
    steps: dict[int, None] = {}
    current = None
    for entry in entries:
        record: Any = entry.message()
        entry = entry._replace(content=record)
        if (step := step_of(record)) is not None:
            current, steps[step] = step, None
        copy.add(entry, is_in_step=current == wanted)
    others = [step for step in steps if step not in (wanted, OUTSIDE_ANY_STEP)]
    return copy.finish() if wanted in steps else [], others


class _TrimmedLog:
    """One step of a memory log, with just enough context to give the same answers as the whole.

    The context is the allocations of other steps that are live during this one, and the later frees
    of this step's allocations. It follows a mark, so that it is not taken for the step's records.
    """

    def __init__(self) -> None:
        self._kept: list[Entry] = []
        self._live: set[_Buffer] = set()  # of the allocations that are kept
        # The context since the step's last record.
        self._frees: list[Entry] = []
        self._allocations: dict[_Buffer, list[Entry]] = {}
        self._mark: Entry | None = None

    def add(self, entry: Entry, is_in_step: bool) -> None:
        record, buffer = entry.content, _buffer_of(entry.content)
        if is_in_step:
            self._live.update(self._allocations)
            self._end_context(list(chain(*self._allocations.values())))
            self._kept.append(entry)
            if buffer and _allocates(record):
                self._live.add(buffer)
            elif buffer and _frees(record):
                self._live.discard(buffer)
            return
        # The first mark has the time of the log's first record, from which times count.
        mark = protos.MemoryLogStep(step_id=OUTSIDE_ANY_STEP)
        self._mark = self._mark or entry._replace(cls=type(mark), content=mark)
        if not buffer:
            return
        if _allocates(record) or _frees(record):
            self._allocations.pop(buffer, None)
            if buffer in self._live:  # allocating a live id again frees it too
                self._live.remove(buffer)
                free = protos.MemoryLogTensorDeallocation(
                    allocator_name=buffer[0], allocation_id=buffer[1]
                )
                self._frees.append(entry._replace(cls=type(free), content=free))
        # A constant is allocated before it has a kernel, and its first output names it.
        is_first_output = hasattr(record, "index") and len(self._allocations.get(buffer, ())) == 1
        if _allocates(record) or is_first_output:
            outside = entry._replace(content=replace(record, step_id=OUTSIDE_ANY_STEP))
            self._allocations.setdefault(buffer, []).append(outside)

    def finish(self) -> list[Entry]:
        self._end_context([])
        return self._kept

    def _end_context(self, allocations: list[Entry]) -> None:
        if self._mark:
            self._kept += [self._mark, *self._frees, *allocations]
            self._mark, self._frees, self._allocations = None, [], {}


def _allocates(record: Any) -> bool:
    return type(record).__name__.endswith("Allocation")


def _frees(record: Any) -> bool:
    return type(record).__name__.endswith("Deallocation") and not getattr(record, "deferred", False)


def _buffer_of(record: Any) -> _Buffer | None:
    if hasattr(record, "tensor"):
        record = record.tensor and record.tensor.allocation_description
    id = getattr(record, "allocation_id", 0)
    return (record.allocator_name, id) if id else None
