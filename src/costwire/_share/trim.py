"""One step of a profile or a memory log, as a recording of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from .. import Error, protos
from .._notes import Note, counted, listed
from .._trace.sources import has_own_steps
from ..readers._record import Entry
from .trim_log import trimmed_log
from .trim_profile import trimmed_profile


def trimmed(
    entries: Iterable[Entry], step: int, step_function: str | None, notes: list[Note]
) -> Iterator[Entry]:
    """Entries that are each one step, as in an event file, must have been picked already."""
    other_steps: dict[int, None] = {}
    is_found, lacking = False, 0
    for _, in_file in groupby(entries, attrgetter("file")):
        for kept, others in _each_trimmed(in_file, step, step_function):
            other_steps.update(dict.fromkeys(others))
            is_found, lacking = is_found or bool(kept), lacking + (not kept)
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
            yield trimmed_log(entries, step)
        else:
            yield from (_trimmed_entry(entry, step, step_function) for entry in entries)


def _trimmed_entry(
    entry: Entry, step: int, step_function: str | None
) -> tuple[list[Entry], list[int]]:
    if entry.cls is not protos.XSpace:
        return [entry], []
    space, others = trimmed_profile(entry, step, step_function)
    return [entry._replace(content=space, is_whole=True)] if space else [], others
