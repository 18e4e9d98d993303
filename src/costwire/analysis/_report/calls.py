"""The report's trees of calls, and the frames that each finding and phase leads to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from typing import Any

from ..._notes import Note, counted, listed
from ..._trace.call_tree import FrameKind
from ..._trace.model import Trace
from .._call_folding import Branch, fold
from .._calls import CallFrame, Calls, CallTotals, busy_time, calls_result, waiting_time
from .._causes.findings import Finding, names_in
from .._causes.frames import with_place
from .._causes.phases import OUTSIDE
from .._why import Phase

# A thread with more bytes of events, about a million calls, is drawn without its shortest calls.
ALL_FRAMES_UP_TO = 16 << 20
MOST_BRANCHES = 10_000  # in each view

_Place = tuple[int, int]  # the indexes of a thread, and of one of its frames


class ProfileCalls(CallTotals):
    """The totals of `calls`, of the traces that are profiles."""

    names_folders = False

    def add(self, trace: Trace) -> None:
        if trace.process and trace.steps:
            super().add(trace)


def calls_data(
    totals: CallTotals, findings: Sequence[Finding], phases: Sequence[Phase]
) -> dict[str, Any] | None:
    """Each thread has two views of its calls: folded as in the command's table, and whole.

    A row of a view lists the *topics* that it belongs to. The findings are the first topics, and
    the phases follow.
    """
    calls = calls_result(totals)
    if not calls.threads:
        return None
    frames = _Frames(calls)
    of_topics = [*map(frames.of_finding, findings), *map(frames.of_phase, phases)]
    folded, whole = (_View(calls, of_topics, shows_all) for shows_all in (False, True))
    threads = [
        {
            "name": thread.name,
            "is_whole": totals.threads[thread.name].has_all_frames,
            "busy_us": busy_time(thread),
            "waiting_us": waiting_time(thread),
            "folded": folded.rows(index),
            "whole": whole.rows(index),
        }
        for index, thread in enumerate(calls.threads)
    ]
    notes = [*calls.notes, *_notes_on_limits(threads, max(folded.left_out, whole.left_out))]
    return {
        "recording_us": calls.recording_us,
        "idle_us": calls.idle_us,
        "threads": threads,
        "has_frames": list(map(bool, of_topics)),
        "notes": notes,
    }


def _notes_on_limits(threads: Sequence[dict[str, Any]], left_out: int) -> Iterator[Note]:
    if names := [thread["name"] for thread in threads if not thread["is_whole"]]:
        yield Note(
            f"There are too many calls on {listed(names, 'and', most=3)} to draw them all. Calls "
            "under 50 µs count as their caller's own time there; costwire calls has them."
        )
    if left_out:
        yield Note(f"Left out the {counted(left_out, 'shortest frame')}; costwire calls has them.")


class _Frames:
    """Finds the frames that a finding or a phase is about."""

    def __init__(self, calls: Calls) -> None:
        self._threads = calls.threads
        self._by_name: defaultdict[str, dict[_Place, CallFrame]] = defaultdict(dict)
        for number, thread in enumerate(calls.threads):
            for index, frame in enumerate(thread.frames):
                self._by_name[frame.name][number, index] = frame

    def of_phase(self, phase: Phase) -> list[_Place]:
        """A phase is a part of the loop. A library's function counts only if no other fits."""
        named = self._by_name[phase.name.removesuffix(OUTSIDE)]
        in_loop = [place for place in named if self._threads[place[0]].runs_the_loop]
        return [place for place in in_loop if not _is_in_library(named[place])] or in_loop

    def of_finding(self, finding: Finding) -> list[_Place]:
        """The functions that it names. If it is about ops, the call that its path ends in."""
        path = finding.path.split(" > ")
        named = {
            place: frame
            for name in names_in(finding)
            for place, frame in self._by_name[name].items()
        }
        if not finding.path:
            return list(named)
        on_path = [place for place, frame in named.items() if _is_on(path, frame)]
        return on_path or self._ends_of(path)

    def _ends_of(self, path: Sequence[str]) -> list[_Place]:
        """The frames whose chain of callers has the most of the path, which has gaps."""
        position = {step: index for index, step in enumerate(path)}
        by_length: defaultdict[int, list[_Place]] = defaultdict(list)
        for number, thread in enumerate(self._threads):
            matched = [(0, -1)]  # for each depth: the number of steps met, and the last of them
            for index, frame in enumerate(thread.frames):
                del matched[frame.depth + 1 :]
                length, last = matched[-1]
                if (step := position.get(with_place(frame.name, frame.source_line), -1)) > last:
                    length, last = length + 1, step
                    by_length[length].append((number, index))
                matched.append((length, last))
        return by_length[max(by_length, default=0)]


def _is_in_library(frame: CallFrame) -> bool:
    return frame.kind in (FrameKind.LIBRARY, FrameKind.WRAPPER)


def _is_on(path: Sequence[str], frame: CallFrame) -> bool:
    """The path tells a function from its namesakes."""
    place = with_place(frame.name, frame.source_line)
    return any(step == place or step.endswith(f": {place}") for step in path)


class _View:
    """The longest branches of all threads. A caller is never shorter than its callees."""

    def __init__(self, calls: Calls, of_topics: Sequence[list[_Place]], shows_all: bool) -> None:
        trees = [fold(thread, calls.recording_us, shows_all) for thread in calls.threads]
        self._tops = [top for top, _ in trees]
        self._knows_idle = calls.idle_us is not None
        self._topics: defaultdict[Branch, set[int]] = defaultdict(set)
        for topic, places in enumerate(of_topics):
            for thread, frame in places:
                self._topics[trees[thread][1][frame]].add(topic)
        branches = [branch for top in self._tops for branch in top.walk() if branch.caller]
        self._kept = set(nlargest(MOST_BRANCHES, branches, key=lambda branch: branch.total))
        self.left_out = len(branches) - len(self._kept)

    def rows(self, thread: int) -> list[list[Any]]:
        """Each branch comes before its callees."""
        return [
            [
                *(branch.depth, branch.label, branch.kind, branch.calls),
                *(round(time, 3) for time in (branch.total, branch.own_time)),
                round(branch.idle, 3) if self._knows_idle else None,
                sorted(self._topics.get(branch, ())),
            ]
            for branch in self._tops[thread].walk()
            if branch in self._kept
        ]
