"""The steps of a profile: which events belong to each, and how long it lasts."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from operator import add

from ..._notes import Note, detail
from ..events import OUTSIDE_STEPS, UNCOUNTED
from ..intervals import NO_LABEL, Interval, Timetable, union
from ..model import Calls, Step, Trace
from ..requirements import Requirements
from .batches import NO_ID
from .call_counts import count_calls
from .event_types import Role
from .inferred_steps import Inferred, chosen_steps, infer_steps
from .links import Links
from .marks import Mark, device_steps, host_steps, step_marks
from .profile import Profile, Recorded, Thread
from .program_runs import ProgramRuns
from .recording import find_lost_events

_APART = detail(
    "Devices run {} at different times. The wall time is the longest of those, and an unmarked "
    "device's busy share is of them all.",
    "step",
)
_NOT_STEPS = detail("Left out {} around other steps or without a number.", "step mark")
_UNMARKED = Note("The profile marks no steps and repeats nothing, so its ops count as one step.")
_LATE = detail("The work of {} ends after the host's mark, and the wall time includes it.", "step")


class _Timetables:
    """The steps by time: going by all marks, or by those of one thread or device."""

    def __init__(self, steps: list[list[Mark]]) -> None:
        spans: defaultdict[str | int | None, list[tuple[int, int, int]]] = defaultdict(list)
        for index, marks in enumerate(steps):
            for mark in marks:
                span = mark.start, mark.end, index
                for place in {None, mark.device, mark.thread}:
                    spans[place].append(span)
        self.anywhere = Timetable(spans.pop(None, ()))
        self.by_thread = {k: Timetable(own) for k, own in spans.items() if isinstance(k, int)}
        self.by_device = {k: Timetable(own) for k, own in spans.items() if isinstance(k, str)}


def assign_steps(profile: Profile, requirements: Requirements) -> None:
    """Set the trace's steps, and the step of each event that counts."""
    trace, found = profile.trace, 0
    if not profile.marks or not profile.marks.steps:
        _find_steps(profile, requirements)
        found = len(trace.steps)
        find_lost_events(profile)
    if profile.marks:
        from .parts import drop_lost_steps, set_kept_steps  # few profiles are parts

        if profile.marks.steps:
            set_kept_steps(profile, profile.marks)
        drop_lost_steps(profile, profile.marks)
    if len(trace.steps) != found:  # the calls are of more than the steps that are left
        trace.calls = Calls()


def choose_steps(profile: Profile, number: int | None) -> None:
    """Count only the steps with this number, if there is one."""
    trace = profile.trace
    if number is not None:
        trace.calls = Calls()
        trace.other_steps += [s.number for s in trace.steps if s.number not in (None, number)]
        trace.keep_steps([step.number == number for step in trace.steps], UNCOUNTED, UNCOUNTED)


def _find_steps(profile: Profile, requirements: Requirements) -> None:
    trace, runs = profile.trace, ProgramRuns(profile)
    step_of_run: dict[int, int] = {}
    steps: list[list[Mark]] = []
    inferred: Inferred | None
    if requirements.step_function:
        inferred = chosen_steps(profile, runs, requirements.step_function)
    else:
        steps, preferred = _marked_steps(profile, runs), requirements.preferred_function
        inferred = None if steps else infer_steps(profile, runs, preferred)
        if requirements.comparison:  # which says for itself how it counts steps
            trace.calls = count_calls(profile, runs, steps, inferred, preferred)
        elif inferred:
            trace.notes[inferred.note] = 1
    if not steps and trace.process:
        trace.process = trace.process._replace(has_step_numbers=False)
    if inferred:
        steps = [[Mark(start, end, number)] for number, (start, end) in enumerate(inferred.windows)]
        step_of_run = inferred.step_of_run
    if not steps:
        if OUTSIDE_STEPS in trace.events.steps:
            trace.notes[_UNMARKED] = 1
            trace.keep_steps([], UNCOUNTED, outside=0)
            first, last = _span_of_one_step(profile)
            trace.steps = [Step(None, last - first, [(first, last)])]
        return
    work_ends = sort_into_steps(profile, runs, steps, step_of_run)
    trace.steps = list(_timed_steps(steps, work_ends, trace.notes))


def sort_into_steps(
    profile: Profile, runs: ProgramRuns, steps: list[list[Mark]], step_of_run: Mapping[int, int]
) -> Iterable[int]:
    """Fill in the column of steps, and return when the work of each step ends."""
    trace, sorter = profile.trace, _Sorter(profile.trace, steps)
    if not step_of_run:
        step_of_run = runs.steps(sorter.marks.by_thread, sorter.marks.anywhere)
        sorter.by_launch = _steps_by_launch(profile, sorter.marks)
    sorter.by_run = step_of_run
    for thread, ops in profile.having(Role.OP):
        sorter.add(thread, ops, runs.of_ops.get(thread))
    for thread, runtime in profile.having(Role.RUNTIME):
        if trace.events.steps[runtime.rows[0]] != UNCOUNTED:
            sorter.add(thread, runtime, None)
    for run, step in step_of_run.items():
        sorter.stretch(step, runs.ends[run])
    return sorter.work_ends


def _span_of_one_step(profile: Profile) -> Interval:
    """Without ops the runtime's events count, but not those of the profiler itself."""
    span, (first, last) = profile.trace.span, profile.program_span()
    first, last = max(first or 0, 0), span if last is None else min(last, span)
    return (first, last) if first < last and not profile.having(Role.OP) else (0, span)


def _marked_steps(profile: Profile, runs: ProgramRuns) -> list[list[Mark]]:
    """The marks of each step. The first gives it its number."""
    on_host, profile.trace.notes[_NOT_STEPS] = host_steps(list(step_marks(profile, on_host=True)))
    on_devices = list(step_marks(profile, on_host=False))
    if not on_devices:
        return on_host
    groups = {marks[0].group for marks in on_host} - {None}
    is_ungrouped = on_host and not any(mark.group in groups for mark in on_devices)
    linked = _linked_steps(runs, on_host, on_devices) if is_ungrouped else None
    return linked or device_steps(on_devices, on_host)


def _linked_steps(
    runs: ProgramRuns, on_host: list[list[Mark]], on_devices: list[Mark]
) -> list[list[Mark]] | None:
    """A TPU marks each program that it runs as a step. Join those that one host step ran."""
    host_marks = _Timetables(on_host)
    step_of_run = runs.steps(host_marks.by_thread, host_marks.anywhere)
    by_device = _Timetables([[mark] for mark in on_devices]).by_device
    joined: dict[tuple[int, str], Mark] = {}
    for device in runs.modules.keys() & by_device.keys():
        for run in filter(step_of_run.__contains__, runs.modules[device]):
            index = by_device[device].at((runs.starts[run] + runs.ends[run]) // 2)
            if index is not None and runs.has_ops(run):
                mark = on_devices[index]
                known = joined.get((step_of_run[run], device), mark)
                start, end = min(known.start, mark.start), max(known.end, mark.end)
                joined[step_of_run[run], device] = mark._replace(start=start, end=end)
    steps = [marks.copy() for marks in on_host]
    for step, device in sorted(joined):
        steps[step].append(joined[step, device])
    return steps if joined else None


def _steps_by_launch(profile: Profile, marks: _Timetables) -> Timetable:
    """The step of each correlation id. They count up, so each step has a range of them."""
    ranges: dict[int, Interval] = {}
    launches = {thread.index: own for thread, own in profile.having(Role.LAUNCH)}
    linked = Links(profile).steps_by_time(launches, marks.by_thread, marks.anywhere)
    for thread, own in launches.items():
        steps = [NO_LABEL] * len(own)
        for timetable in (marks.by_thread.get(thread), linked.get(thread), marks.anywhere):
            if timetable:
                steps = timetable.fill_in(steps, own.starts)
        for step, id in zip(steps, own.stat("correlation_id")):
            if step != NO_LABEL and id != NO_ID:
                first, last = ranges.get(step, (id, id))
                ranges[step] = min(first, id), max(last, id)
    return Timetable((first, last, step) for step, (first, last) in ranges.items())


class _Sorter:
    """Puts each event into a step, by the first of these rules that gives one.

    1. The step with the event's group id.
    2. The step that asked for its program's run, or that launched it on a device without marks.
    3. The step in which it starts: by the marks of its thread, its device, or else any.
    """

    def __init__(self, trace: Trace, steps: list[list[Mark]]) -> None:
        self._trace, self.marks = trace, _Timetables(steps)
        self._by_group = {m.group: i for i, marks in enumerate(steps) for m in marks}
        self._by_group.pop(None, None)
        self.by_run: Mapping[int, int] = {}
        self.by_launch = Timetable(())
        self.work_ends = array("q", (marks[0].start for marks in steps))

    def add(self, thread: Thread, own: Recorded, runs: Iterable[int] | None) -> None:
        events, marks = self._trace.events, self.marks
        starts = events.starts[own.slice]
        steps = [NO_LABEL] * len(own)
        if runs and self.by_run:
            steps = list(map(self.by_run.get, runs, steps))
        if "group_id" in own.stats:
            steps = list(map(self._by_group.get, own.stats["group_id"], steps))
        if (ids := own.stats.get("correlation_id")) and thread.device not in marks.by_device:
            steps = self.by_launch.fill_in(steps, ids)
            # Only a kernel or a copy can end after its step's mark.
            ends = map(add, starts, events.durations[own.slice])
            for id, step, end in zip(ids, steps, ends) if own is thread.events.get(Role.OP) else ():
                if id != NO_ID and step != NO_LABEL:
                    self.stretch(step, end)
        if thread.index in marks.by_thread:
            steps = marks.by_thread[thread.index].fill_in(steps, starts)
        steps = marks.by_device.get(thread.device, marks.anywhere).fill_in(steps, starts)
        events.steps[own.slice] = array("i", steps)  # `NO_LABEL` is `OUTSIDE_STEPS`

    def stretch(self, step: int, end: int) -> None:
        if end > self.work_ends[step]:
            self.work_ends[step] = end


def _timed_steps(
    steps: list[list[Mark]],
    work_ends: Iterable[int],
    notes: Counter[Note],
) -> Iterator[Step]:
    """A step lasts until its work ends, and starts when the work of the one before has ended."""
    busy_until: dict[int | None, int] = {}  # by the thread that marks the steps
    for marks, work_end in zip(steps, work_ends):
        on_host = [mark for mark in marks if mark.thread is not None or mark.device is None]
        on_devices = marks[len(on_host) :]
        longest = max([mark.end - mark.start for mark in on_devices], default=0)
        window = None
        if on_host:
            start, thread = marks[0].start, marks[0].thread
            mark_end = max([mark.end for mark in on_host])
            end = max([work_end, *[mark.end for mark in marks]])
            if mark_end - start >= longest:
                earlier_end = busy_until.get(thread, start)
                window = (earlier_end if start < earlier_end < end else start), end
            if end > mark_end:
                busy_until[thread] = end
                notes[_LATE] += 1
        if window:
            yield Step(marks[0].number, window[1] - window[0], (window,))
            continue
        # The host only dispatched, or has no mark. The step is as long as on its slowest device.
        own: defaultdict[str, list[Interval]] = defaultdict(list)
        for mark in marks:
            own[mark.device or ""].append(mark.span)
        windows = union(mark.span for mark in on_devices)
        if len(windows) > 1:
            notes[_APART] += 1
        yield Step(marks[0].number, longest, windows, {k: union(w) for k, w in own.items()})
