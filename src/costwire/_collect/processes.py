"""Joining the profiles that the processes of one run recorded into one trace, on one clock."""

from __future__ import annotations

import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from .._notes import Note, detail
from .._trace.events import NO_PARENT, OUTSIDE_STEPS, UNCOUNTED
from .._trace.intervals import Interval, union
from .._trace.model import Process, Step, Trace

_MOST_PROCESSES_COMPARED = 8

_SKEWED = Note("Moved {} to the start, whose clock is too far ahead to overlap the others.", "host")


def belongs_to_run(trace: Trace, run: Sequence[Trace]) -> bool:
    """A run's processes overlap in time. If their hosts' clocks differ, they share a folder."""
    process = _process(trace)
    others = [_process(other) for other in run]
    if any((other.host, other.date_ns) == (process.host, process.date_ns) for other in others):
        return False  # a copy, or a part of the same profile
    if process.date_ns and any(_overlap(trace, other) for other in run[:_MOST_PROCESSES_COMPARED]):
        return True
    hosts = {other.host for other in others}
    is_new_host = process.host not in hosts and "" not in {*hosts, process.host}
    return is_new_host and _folders(trace) == _folders(run[0])


def _folders(trace: Trace) -> list[str]:
    return [os.path.dirname(file) for file in trace.files]


def _process(trace: Trace) -> Process:
    assert trace.process is not None
    return trace.process


def _overlap(first: Trace, second: Trace) -> bool:
    return -first.span < first.start_ps - second.start_ps < second.span


def join_processes(traces: Sequence[Trace]) -> Trace:
    """Each device and allocator gets its process's name in front."""
    whole = Trace(traces[0].content, traces[0].resolution)
    whole.process, whole.memory.peak_note = traces[0].process, traces[0].memory.peak_note
    whole.calls = traces[0].calls
    whole.lacks_cheap_ops = any(trace.lacks_cheap_ops for trace in traces)
    whole.events.self_times = array("q")
    whole.start_ps = min(trace.start_ps for trace in traces)
    whole.lacks_work = all(trace.lacks_work for trace in traces)
    whole.lacks_events = any(trace.lacks_events for trace in traces)
    shifts = [trace.start_ps - whole.start_ps for trace in traces]
    longest = max(trace.span for trace in traces)
    whole.notes[_SKEWED] = sum(shift > longest for shift in shifts)
    shifts = [0 if shift > longest else shift for shift in shifts]

    by_time = not all(_process(trace).has_step_numbers for trace in traces)
    how = "time" if by_time else "number"
    joined = f"The steps of {len(traces):,} processes are joined by {how}"
    whole.notes[detail(f"{joined}, and each lasts as long as on the slowest.")] = 1
    all_numbers = _numbers_by_time(traces, shifts) if by_time else _recorded_numbers(traces)
    parts: defaultdict[Hashable, list[Step]] = defaultdict(list)  # by number and repetition
    indexes: dict[Hashable, int] = {}
    names = _names(traces)
    for name, folder in zip(names, _telling_folders(traces)):
        if "#" in name:  # the host's name does not tell this process from the others
            whole.folders[name] = folder
    for trace, name, shift, numbers in zip(traces, names, shifts, all_numbers):
        repeats: Counter[int | None] = Counter()
        new_steps = []
        for step, number in zip(trace.steps, numbers):
            repeats[number] += 1
            key, windows = (number, repeats[number]), _shifted(step.windows, shift)
            by_device = {f"{name}{d}": _shifted(step.windows_of(d), shift) for d in trace.devices}
            parts[key].append(Step(number, step.wall, windows, by_device))
            new_steps.append(indexes.setdefault(key, len(indexes)))
        _add_process(whole, trace, name, shift, new_steps)
    absent: dict[str, Sequence[Interval]] = dict.fromkeys(whole.devices, ())
    whole.steps = [_joined_step(on_hosts, absent) for on_hosts in parts.values()]
    if all(_process(trace).date_ns for trace in traces) and not whole.notes[_SKEWED]:
        whole.steps[1:] = map(_after, whole.steps[1:], whole.steps)
    return whole


def _after(step: Step, previous: Step) -> Step:
    """Count a step from the end of the one before, as a process that is ahead starts it early."""
    since_previous = step.windows[-1][1] - previous.windows[-1][1]
    return step._replace(wall=since_previous) if 0 < since_previous < (step.wall or 0) else step


def _names(traces: Sequence[Trace]) -> list[str]:
    """A host's name, and a number if several processes share it."""
    hosts = [_process(trace).host for trace in traces]
    counts, seen = Counter(hosts), Counter[str]()
    names = []
    for host in hosts:
        seen[host] += 1
        names.append(host if host and counts[host] == 1 else f"{host}#{seen[host]}")
    return names


def _telling_folders(traces: Sequence[Trace]) -> Sequence[str]:
    """The first part of the files' paths that differs for each process, such as `rank_1`."""
    from pathlib import PurePath  # slow to import, and most inputs are of one process

    paths = [PurePath(trace.files[0] if trace.files else "").parts for trace in traces]
    return next((parts for parts in zip(*paths) if len(set(parts)) == len(traces)), ())


def _recorded_numbers(traces: Sequence[Trace]) -> list[list[int | None]]:
    return [[step.number for step in trace.steps] for trace in traces]


def _numbers_by_time(traces: Sequence[Trace], shifts: Sequence[int]) -> list[list[int | None]]:
    """Renumber each process's steps to match those of the process whose steps begin first.

    A process's first step is matched to the step that ends nearest to it.
    """
    all_ends = [
        {
            step.number: step.windows[-1][1] + shift
            for step in trace.steps
            if step.number is not None
        }
        for trace, shift in zip(traces, shifts)
    ]
    earliest = min(filter(None, all_ends), key=lambda ends: min(ends.values()), default={})
    renumbered = []
    for numbers, ends in zip(_recorded_numbers(traces), all_ends):
        first = min(ends, default=0)
        nearest = min(earliest, key=lambda n: abs(earliest[n] - ends[first])) if ends else 0
        renumbered.append([None if n is None else n + nearest - first for n in numbers])
    return renumbered


def _add_process(whole: Trace, trace: Trace, name: str, shift: int, new_steps: list[int]) -> None:
    events, added = whole.events, trace.events
    first_event, first_thread, first_op = len(events), len(whole.threads), len(whole.ops)
    whole.ops += (op._replace(device=f"{name}{op.device}", host=name) for op in trace.ops)
    events.ops.extend(first_op + op for op in added.ops)
    events.threads.extend(first_thread + thread for thread in added.threads)
    events.starts.extend(start + shift for start in added.starts)
    events.durations += added.durations
    events.self_times += added.self_times
    events.parents.extend(p if p == NO_PARENT else first_event + p for p in added.parents)
    step_of = {**dict(enumerate(new_steps)), UNCOUNTED: UNCOUNTED, OUTSIDE_STEPS: OUTSIDE_STEPS}
    events.steps.extend(map(step_of.__getitem__, added.steps))
    for event, inside in added.pauses.items():
        events.pauses[first_event + event] = [first_event + other for other in inside]
    whole.launches += [(first_event + call, first_event + event) for call, event in trace.launches]
    whole.chips.update((f"{name}{device}", chip) for device, chip in trace.chips.items())
    for start, end in trace.recordings.values():
        whole.recordings[name] = start + shift, end + shift
    whole.driving_threads.update(first_thread + thread for thread in trace.driving_threads)
    whole.call_trees += (tree.shifted(shift, name) for tree in trace.call_trees)
    whole.whole_call_trees += (tree.shifted(shift, name) for tree in trace.whole_call_trees)
    whole.read_parameters = whole.read_parameters or trace.read_parameters
    whole.main_functions |= trace.main_functions
    whole.libraries |= trace.libraries
    whole.shapes.update(trace.shapes)
    for thread in trace.threads:
        whole.add_thread(thread.name, f"{name}{thread.device}")
    whole.files += trace.files
    whole.other_steps += trace.other_steps
    whole.span = max(whole.span, shift + trace.span)
    whole.notes.update(trace.notes)

    memory, used = whole.memory, trace.memory
    memory.step_levels += (r._replace(allocator=f"{name}/{r.allocator}") for r in used.step_levels)
    for allocator in used.allocators:
        allocator.name = f"{name}/{allocator.name}"
        allocator.times = array("d", (time + shift for time in allocator.times))
        allocator.peak_at = None if allocator.peak_at is None else allocator.peak_at + shift
    memory.allocators += used.allocators
    memory.plans += used.plans
    memory.footprints.update({(op, f"{name}/{on}"): f for (op, on), f in used.footprints.items()})
    memory.notes.update(used.notes)


def _shifted(windows: Sequence[Interval], shift: int) -> list[Interval]:
    return [(start + shift, end + shift) for start, end in windows]


def _joined_step(parts: list[Step], absent: dict[str, Sequence[Interval]]) -> Step:
    return Step(
        parts[0].number,
        max(part.wall or 0 for part in parts),
        union(window for part in parts for window in part.windows),
        absent | {device: times for part in parts for device, times in part.device_windows.items()},
    )
