"""The steps of a profile, and the step that each event belongs to."""

from __future__ import annotations

import re
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from math import inf
from typing import NamedTuple

from .._intervals import union
from .._model import Interval, Step, Trace
from .xplane import Stats

_LAST_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,18}\Z")
_NONE = -1

_OUTSIDE = (
    "The totals include {} outside the steps, which medians and busy shares do not.",
    "execution",
)
_APART = (
    "Devices run {} at different times. The wall time is the longest of those, and an unmarked "
    "device's busy share is of them all.",
    "step",
)
_EPOCHS = ("Left out {} around other steps of the same thread, as an epoch is.", "step mark")
_UNMARKED = ("The profile marks no steps, so all of it counts as one.", "")


class Mark(NamedTuple):
    start: int
    end: int
    device: str
    number: int
    group: int | None
    thread: int | None = None  # on a host


class Timetable:
    """Finds the step whose interval holds a point; of several, the one that began last."""

    def __init__(self, intervals: Iterable[tuple[int, int, int]]) -> None:
        self._changes: list[float] = []
        self._steps: list[int | None] = []
        self._open: list[tuple[int, int]] = []  # (end, step)
        for start, end, step in sorted(intervals):
            self._close_before(start)
            self._open.append((end, step))
            self._changes.append(start)
            self._steps.append(step)
        self._close_before(inf)

    def step_at(self, point: int) -> int | None:
        latest = bisect_right(self._changes, point) - 1
        return self._steps[latest] if latest >= 0 else None

    def _close_before(self, time: float) -> None:
        while self._open and (end := self._open[-1][0]) < time:
            while self._open and self._open[-1][0] <= end:
                self._open.pop()
            self._changes.append(end + 1)
            self._steps.append(self._open[-1][1] if self._open else None)


class _Ids:
    """An id, or none, for each event. A column without any takes no room."""

    def __init__(self) -> None:
        self._ids = array("i")
        self._first = 0  # the event of the first id

    def __getitem__(self, event: int) -> int:
        return self._ids[event - self._first] if event >= self._first else _NONE

    def __iter__(self) -> Iterator[int]:
        return chain(repeat(_NONE, self._first), self._ids)

    def append(self, number: int) -> None:
        if number == _NONE and not self._ids:
            self._first += 1
            return
        try:
            self._ids.append(number)
        except OverflowError:
            self._ids = array("q", self._ids)
            self._ids.append(number)


class StepFinder:
    """Collects marks and hints while the events are read, and then sorts those into steps."""

    def __init__(self) -> None:
        self._host_marks: list[Mark] = []
        self._device_marks: list[Mark] = []
        # For each event of the trace: the profiler's group, and the id of a kernel's launch.
        self._groups, self.correlations = _Ids(), _Ids()
        self._launch_times, self._launch_ids = array("q"), array("q")

    def see_host_event(
        self, device: str, thread: int, start: int, duration: int, stats: Stats
    ) -> bool:
        """Return whether the event marks a step."""
        if "correlation_id" in stats:
            self._launch_times.append(start)
            self._launch_ids.append(_id(stats, "correlation_id"))
        if "step_num" not in stats:
            return False
        mark = Mark(
            start, start + duration, device, stats["step_num"], stats.get("group_id"), thread
        )
        self._host_marks.append(mark)
        return True

    def see_device_mark(
        self, device: str, start: int, duration: int, name: str, stats: Stats
    ) -> None:
        named = _LAST_NUMBER.search(stats.get("step_name", name))
        group = stats.get("group_id")
        fallback = len(self._device_marks) if group is None else group
        number = stats["step_num"] if "step_num" in stats else int(named[0]) if named else fallback
        self._device_marks.append(Mark(start, start + duration, device, number, group))

    def see_op(self, stats: Stats) -> None:
        self._groups.append(_id(stats, "group_id"))
        self.correlations.append(_id(stats, "correlation_id"))

    def fill_in(self, trace: Trace, origin: int, wall: int) -> None:
        """Set the trace's steps. Its starts count from `origin`, and those of the marks do not."""
        steps = [
            [mark._replace(start=mark.start - origin, end=mark.end - origin) for mark in marks]
            for marks in self._marks_by_step(trace)
        ]
        if not steps:
            trace.time_caveats[_UNMARKED] = 1
            trace.steps = [Step(None, wall, range(len(trace.starts)), {None: [(0, wall)]})]
            return
        members = self._members(trace, steps, origin)
        trace.events_outside_steps = members.pop()
        trace.time_caveats[_OUTSIDE] = len(trace.events_outside_steps)
        trace.steps = [self._step(trace, marks, events) for marks, events in zip(steps, members)]
        trace.time_caveats[_APART] = sum(len(union(map(_span, marks))) > 1 for marks in steps)

    def _marks_by_step(self, trace: Trace) -> list[list[Mark]]:
        """Devices define the steps where they mark any. The first mark gives the number."""
        innermost = _innermost(self._host_marks)
        trace.time_caveats[_EPOCHS] = len(self._host_marks) - len(innermost)
        on_host = _overlapping(innermost)
        if not self._device_marks:
            return on_host
        by_key: defaultdict[tuple[int | None, int, int], list[Mark]] = defaultdict(list)
        repeats: defaultdict[tuple[str, int | None, int], int] = defaultdict(int)
        for mark in sorted(self._device_marks, key=_span):
            repeats[mark.device, mark.group, mark.number] += 1
            by_key[mark.group, mark.number, repeats[mark.device, mark.group, mark.number]].append(
                mark
            )
        steps = list(by_key.values())
        by_group = {marks[0].group: marks for marks in steps if marks[0].group is not None}
        by_number = {marks[0].number: marks for marks in reversed(steps)}
        for marks in on_host:
            group, number = marks[0].group, marks[0].number
            step = by_group.pop(group, None) if group is not None else by_number.pop(number, None)
            if step:
                step[:0] = marks
        return steps

    def _members(self, trace: Trace, steps: list[list[Mark]], origin: int) -> list[array[int]]:
        """The events of each step, and last those of none."""
        marks = [(mark, index) for index, step in enumerate(steps) for mark in step]
        by_group = {mark.group: index for mark, index in marks if mark.group is not None}
        anywhere = Timetable((mark.start, mark.end, index) for mark, index in marks)
        own: defaultdict[str | int, list[tuple[int, int, int]]] = defaultdict(list)
        for mark, index in marks:
            for place in (mark.device, mark.thread):
                if place is not None:
                    own[place].append((mark.start, mark.end, index))
        timetables = {place: Timetable(intervals) for place, intervals in own.items()}
        launches = self._launches(anywhere, origin)
        members = [array("I") for _ in range(len(steps) + 1)]
        for event, (start, group, launch) in enumerate(
            zip(trace.starts, self._groups, self.correlations)
        ):
            device = trace.ops[trace.op_indexes[event]].device
            step = by_group.get(group)
            if step is None and device not in timetables and launch != _NONE:
                step = launches.step_at(launch)
            if step is None and trace.thread_indexes[event] in timetables:
                step = timetables[trace.thread_indexes[event]].step_at(start)
            if step is None:
                step = timetables.get(device, anywhere).step_at(start)
            members[-1 if step is None else step].append(event)
        return members

    def _launches(self, timetable: Timetable, origin: int) -> Timetable:
        """A GPU runs behind its host, so a kernel is of the step that launched it."""
        ids: dict[int, Interval] = {}  # they count up, so each step has a range
        for time, launch in zip(self._launch_times, self._launch_ids):
            step = timetable.step_at(time - origin)
            if step is not None:
                first, last = ids.get(step, (launch, launch))
                ids[step] = (min(first, launch), max(last, launch))
        return Timetable((first, last, step) for step, (first, last) in ids.items())

    def _step(self, trace: Trace, marks: list[Mark], events: Sequence[int]) -> Step:
        windows: defaultdict[str | None, list[Interval]] = defaultdict(list)
        for mark in marks:
            windows[mark.device].append(_span(mark))
        windows[None] = list(map(_span, marks))
        wall = max(mark.end - mark.start for mark in marks)
        # An unmarked GPU is in the step for at least as long as the step's kernels run.
        kernels: dict[str, Interval] = {}
        for event in events:
            device = trace.ops[trace.op_indexes[event]].device
            if device not in windows and self.correlations[event] != _NONE:
                start, end = trace.starts[event], trace.starts[event] + trace.durations[event]
                first, last = kernels.get(device, (start, end))
                kernels[device] = (min(first, start), max(last, end))
        wall = max([wall, *(last - first for first, last in kernels.values())])
        for device, (first, _) in kernels.items():
            windows[device] = [(first, first + wall)]
        return Step(
            marks[0].number, wall, events, {key: union(spans) for key, spans in windows.items()}
        )


def keep_only(trace: Trace, number: int) -> None:
    """Drop every event that is not in a step with this number."""
    trace.other_steps = [s.number for s in trace.steps if s.number not in (None, number)]
    trace.steps = [step for step in trace.steps if step.number == number]
    trace.events_outside_steps = ()
    trace.time_caveats[_OUTSIDE] = 0


def _innermost(marks: Iterable[Mark]) -> list[Mark]:
    kept: list[Mark] = []
    for mark in sorted(marks, key=lambda mark: (mark.thread, mark.start, -mark.end, mark.number)):
        while kept and mark.number != kept[-1].number and _is_inside(mark, kept[-1]):
            kept.pop()
        kept.append(mark)
    return kept


def _overlapping(marks: Iterable[Mark]) -> list[list[Mark]]:
    """Marks of one number that overlap are one step, on whatever threads."""
    steps: list[list[Mark]] = []
    latest: dict[int, list[Mark]] = {}
    for mark in sorted(marks, key=lambda mark: (mark.start, -mark.end, mark.number)):
        if mark.number in latest and mark.start < latest[mark.number][0].end:
            latest[mark.number].append(mark)
        else:
            latest[mark.number] = [mark]
            steps.append(latest[mark.number])
    return steps


def _is_inside(inner: Mark, outer: Mark) -> bool:
    return inner.thread == outer.thread and inner.start < outer.end and inner.end <= outer.end


def _span(mark: Mark) -> Interval:
    return mark.start, mark.end


def _id(stats: Stats, name: str) -> int:
    value: int = stats.get(name, _NONE)
    return value if 0 <= value < 2**63 else _NONE
