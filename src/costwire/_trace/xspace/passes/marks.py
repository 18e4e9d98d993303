"""Step marks: which belong to one step, and which step each event is in. This has no pass."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...._notes import detail
from ...columns import equal_stretches
from ...events import NO_ID, NO_PARENT, Events, Role, Section
from ...intervals import NO_LABEL, Interval, Spans, TimeSet, Timetable
from ...model import Trace
from ...vocabulary.profiles import LAST_NUMBER
from .program_runs import Links, ProgramRuns

_NOT_STEPS = detail("Left out {} around other steps or without a number.", "step mark")


class StepMark(NamedTuple):
    """When a step ran on a host's thread or on a device."""

    start: int
    end: int
    number: int | None  # None if it is to be numbered by its position
    group: int | None = None  # the profiler's `group_id`
    device: str | None = None  # None for an inferred step
    thread: int | None = None  # None on a device
    name: str = ""

    @property
    def span(self) -> Interval:
        return self.start, self.end


MarkedSteps = list[list[StepMark]]  # the marks of each step. The first gives the step its number


def marked_steps(trace: Trace, runs: ProgramRuns) -> MarkedSteps:
    marks = dict(_recorded_marks(trace))
    on_host = {event: mark for event, mark in marks.items() if mark.thread is not None}
    on_devices = [mark for mark in marks.values() if mark.thread is None]
    kept = _marks_of_steps(trace.events, on_host)
    trace.notes[_NOT_STEPS] = len(on_host) - len(kept)
    host_steps = _host_steps(kept)
    if not on_devices:
        return host_steps
    groups = {step[0].group for step in host_steps} - {None}
    is_ungrouped = host_steps and not any(mark.group in groups for mark in on_devices)
    linked = _linked_steps(runs, host_steps, on_devices) if is_ungrouped else None
    return linked or _device_steps(on_devices, host_steps)


def _recorded_marks(trace: Trace) -> Iterator[tuple[int, StepMark]]:
    """Yield each mark with its event."""
    maybe_tracing = trace.sections_by_thread(Role.TRACING, Role.CALL)
    for thread, sections in trace.sections_by_thread(Role.MARK).items():
        tracing = _tracing_times(maybe_tracing[thread])
        for section in sections:
            numbers = zip(section.stat("step_num"), section.stat("group_id"))
            for event, (step_num, group_id) in zip(section.rows, numbers):
                mark, (start, end) = trace.events.types[event], trace.events.span(event)
                # A mark in a compiled function fires while that is traced, and not when it runs.
                if start - 1 in tracing and tracing.covers(start, end):
                    continue
                number = step_num if "step_num" in mark.stats else None
                group = group_id if "group_id" in mark.stats else None
                if number is None and (not thread.is_host or "step_name" in mark.stats):
                    named = LAST_NUMBER.search(mark.stats.get("step_name", mark.name))
                    number = int(named[0]) if named else group
                index = thread.index if thread.is_host else None
                yield event, StepMark(start, end, number, group, thread.device, index, mark.name)


def _tracing_times(sections: Sequence[Section]) -> TimeSet:
    """When a thread may be tracing. Only TensorFlow's calls say whether they traced."""
    spans = Spans()
    for section in sections:
        for event_type, (start, end) in zip(section.types, section.spans):
            if Role.TRACING in section.roles:
                spans.add(start, end)
            elif event_type.stats.get("tf_function_call", "traced").startswith("traced"):
                spans.add(start, end - 1)  # so that calls which follow each other stay apart
    return TimeSet.of(spans)


def _marks_of_steps(events: Events, marks: Mapping[int, StepMark]) -> list[StepMark]:
    """Choose the host's marks that are steps. `marks` has them all, by their events.

    If some have numbers, those are the steps, unless they contain another step as an epoch does.
    Otherwise the outermost marks are the steps.
    """
    numbered = {event: mark for event, mark in marks.items() if mark.number is not None}
    if not numbered:
        return _numbered_by_position(marks[event] for event in events.outermost(list(marks)))
    outer_of = dict(zip(numbered, events.nearest_around(numbered, numbered)))
    epochs = {NO_PARENT}
    for event, mark in numbered.items():
        outer = outer_of[event]
        if outer in epochs or numbered[outer].number == mark.number:
            continue
        while outer not in epochs and mark.start < numbered[outer].end:
            epochs.add(outer)
            outer = outer_of[outer]
    return [mark for event, mark in numbered.items() if event not in epochs]


def _numbered_by_position(marks: Iterable[StepMark]) -> list[StepMark]:
    in_order = enumerate(sorted(marks, key=lambda mark: mark.span))
    return [mark._replace(number=n) if mark.number is None else mark for n, mark in in_order]


def _host_steps(marks: Iterable[StepMark]) -> MarkedSteps:
    """Marks that have the same number and overlap are one step, on whatever threads."""
    steps: MarkedSteps = []
    latest: dict[int | None, list[StepMark]] = {}
    for mark in sorted(marks, key=lambda mark: (mark.start, -mark.end, mark.number)):
        if mark.number in latest and mark.start < latest[mark.number][0].end:
            latest[mark.number].append(mark)
        else:
            latest[mark.number] = [mark]
            steps.append(latest[mark.number])
    return steps


def _device_steps(marks: list[StepMark], host_steps: MarkedSteps) -> MarkedSteps:
    """Group the devices' marks into steps. A host's step with the same group or number joins."""
    by_device: defaultdict[str | None, list[StepMark]] = defaultdict(list)
    for mark in marks:
        by_device[mark.device].append(mark)
    numbered = [mark for found in by_device.values() for mark in _numbered_by_position(found)]
    # A number can come again. Then its n-th marks on all devices are one step.
    by_key: defaultdict[tuple[int | None, int | None, int], list[StepMark]] = defaultdict(list)
    repeats: Counter[tuple[str | None, int | None, int | None]] = Counter()
    for mark in sorted(numbered, key=lambda mark: (mark.span, mark.number)):
        repeats[mark.device, mark.group, mark.number] += 1
        by_key[mark.group, mark.number, repeats[mark.device, mark.group, mark.number]].append(mark)
    steps = list(by_key.values())
    by_group = {step[0].group: step for step in steps if step[0].group is not None}
    by_number = {step[0].number: step for step in reversed(steps)}
    for host_marks in host_steps:
        group, number = host_marks[0].group, host_marks[0].number
        if step := by_number.pop(number, None) if group is None else by_group.pop(group, None):
            step[:0] = host_marks
    return steps


def _linked_steps(
    runs: ProgramRuns, host_steps: MarkedSteps, on_devices: list[StepMark]
) -> MarkedSteps | None:
    """A TPU marks each program that it runs as a step. Join those that one host step ran."""
    host_marks = _Timetables(host_steps)
    step_of_run = runs.steps(host_marks.by_thread, host_marks.anywhere)
    by_device = _Timetables([[mark] for mark in on_devices]).by_device
    joined: dict[tuple[int, str], StepMark] = {}
    for device in runs.modules.keys() & by_device.keys():
        for run in runs.modules[device]:
            if run not in step_of_run or not runs.has_ops(run):
                continue
            index = by_device[device].at((runs.starts[run] + runs.ends[run]) // 2)
            if index is not None:
                mark = on_devices[index]
                known = joined.get((step_of_run[run], device), mark)
                start, end = min(known.start, mark.start), max(known.end, mark.end)
                joined[step_of_run[run], device] = mark._replace(start=start, end=end)
    steps = [marks.copy() for marks in host_steps]
    for step, device in sorted(joined):
        steps[step].append(joined[step, device])
    return steps if joined else None


class _Timetables:
    """Which step is going on at a time: by all marks, or by those of one thread or device."""

    def __init__(self, steps: MarkedSteps) -> None:
        spans: defaultdict[str | int | None, list[tuple[int, int, int]]] = defaultdict(list)
        for index, marks in enumerate(steps):
            for mark in marks:
                for place in {None, mark.device, mark.thread}:
                    spans[place].append((mark.start, mark.end, index))
        self.anywhere = Timetable(spans.pop(None, ()))
        self.by_thread = {key: Timetable(spans[key]) for key in spans if isinstance(key, int)}
        self.by_device = {key: Timetable(spans[key]) for key in spans if isinstance(key, str)}


class StepSorter:
    """Finds each event's step, by the first of these rules that gives one.

    1. The step with the event's group id.
    2. The step that asked for its program's run, or that launched it on a device without marks.
    3. The step in which it starts: by the marks of its thread, of its device, or else by any.

    `step_of_run` is empty, unless the steps were inferred from the programs' runs.
    """

    def __init__(
        self, trace: Trace, runs: ProgramRuns, steps: MarkedSteps, step_of_run: Mapping[int, int]
    ) -> None:
        self._runs, self._marks = runs, _Timetables(steps)
        self._by_group = {mark.group: index for index, marks in enumerate(steps) for mark in marks}
        self._by_group.pop(None, None)
        self._by_run, self._by_launch = step_of_run, Timetable(())
        if not step_of_run:
            self._by_run = runs.steps(self._marks.by_thread, self._marks.anywhere)
            self._by_launch = self._steps_by_correlation_id(trace)
        # When the last work of each step ends, among the runs and the sections sorted so far.
        self.work_ends = array("q", (marks[0].start for marks in steps))
        for run, step in self._by_run.items():
            self.work_ends[step] = max(self.work_ends[step], runs.ends[run])

    def steps_of(self, section: Section) -> list[int]:
        """The index of each event's step, or `NO_LABEL`."""
        thread, marks, starts = section.thread, self._marks, section.starts
        steps = [NO_LABEL] * len(section)
        if section in self._runs.of_ops and self._by_run:
            steps = list(map(self._by_run.get, self._runs.of_ops[section], steps))
        if "group_id" in section.stats:
            steps = list(map(self._by_group.get, section.stats["group_id"], steps))
        if (ids := section.stats.get("correlation_id")) and thread.device not in marks.by_device:
            steps = self._by_launch.fill_in(steps, ids)
            if Role.OP in section.roles:  # only a kernel or a copy can end after its step's mark
                for step, ends in _by_step(steps, ids, section.ends):
                    self.work_ends[step] = max(self.work_ends[step], max(ends))
        if thread.index in marks.by_thread:
            steps = marks.by_thread[thread.index].fill_in(steps, starts)
        return marks.by_device.get(thread.device, marks.anywhere).fill_in(steps, starts)

    def _steps_by_correlation_id(self, trace: Trace) -> Timetable:
        """Launches get their ids in order, so each step has a range of ids."""
        marks, launches = self._marks, trace.sections_with(Role.LAUNCH)
        links = Links(trace, marks.by_thread, marks.anywhere)
        linked = links.steps_by_time({section.thread.index for section in launches})
        ranges: dict[int, Interval] = {}
        for section in launches:
            thread, steps = section.thread.index, [NO_LABEL] * len(section)
            for timetable in (marks.by_thread.get(thread), linked.get(thread), marks.anywhere):
                if timetable:
                    steps = timetable.fill_in(steps, section.starts)
            ids = list(section.stat("correlation_id"))
            for step, its_ids in _by_step(steps, ids, ids):
                edges = *ranges.get(step, ()), *its_ids
                ranges[step] = min(edges), max(edges)
        return Timetable((first, last, step) for step, (first, last) in ranges.items())


def _by_step(
    steps: Sequence[int], ids: Sequence[int], values: Sequence[int]
) -> Iterator[tuple[int, Sequence[int]]]:
    """Yield the step and the values of each stretch of events that have both a step and an id."""
    if NO_ID in ids:
        steps = [NO_LABEL if id == NO_ID else step for id, step in zip(ids, steps)]
    for rows in equal_stretches(steps):
        if steps[rows.start] != NO_LABEL:
            yield steps[rows.start], values[rows]
