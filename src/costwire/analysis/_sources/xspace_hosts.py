"""The profiles that the hosts of one run write into one folder, as one trace."""

from __future__ import annotations

import os
from array import array
from collections import Counter, defaultdict

from ...readers._record import Entry
from .._intervals import union
from .._model import Content, Interval, Needs, Step, Trace
from .partial import items
from .xspace import profile_trace

_SKEWED = ("Moved {} to the start, whose clock is too far ahead to overlap the others.", "host")
_JOINED = (
    "The steps of {} are joined by number, and each lasts as long as on the slowest.",
    "host",
)


def host_profile(entry: Entry, needs: Needs, step: int | None) -> tuple[str, Trace]:
    """Return the name of the host, which may be empty, and its trace."""
    trace = profile_trace(entry, needs, step)
    trace.files = [entry.file] if entry.file else []
    return next(items(entry, "hostnames"), "") or _host_in_name(entry.file), trace


def _host_in_name(file: str | None) -> str:
    host, suffix, _ = os.path.basename(file or "").partition(".xplane.pb")
    return host if suffix else ""


def joined(run: dict[str, Trace]) -> Trace:
    if len(run) == 1:
        return next(iter(run.values()))
    whole = Trace(Content.PROFILE, tick_ps=1)
    whole.self_times = array("q")
    whole.origin_ps = min(trace.origin_ps for trace in run.values())
    whole.time_caveats[_JOINED] = len(run)
    steps: defaultdict[tuple[int | None, int], list[Step]] = defaultdict(list)
    outside: list[int] = []
    longest = max(trace.span for trace in run.values())
    for host, trace in run.items():
        shift = trace.origin_ps - whole.origin_ps
        if shift > longest:
            whole.time_caveats[_SKEWED] += 1
            shift = 0
        first_event = _add_host(whole, trace, host, shift)
        outside += (first_event + event for event in trace.events_outside_steps)
        repeats: Counter[int | None] = Counter()
        for step in trace.steps:
            repeats[step.number] += 1
            windows: dict[str | None, list[Interval]] = {}
            for device in (None, *trace.devices):
                own = step.windows.get(device) or step.windows[None]
                windows[device and f"{host}{device}"] = [(a + shift, b + shift) for a, b in own]
            events = array("I", (first_event + event for event in step.events))
            steps[step.number, repeats[step.number]].append(
                Step(step.number, step.wall, events, windows)
            )
    whole.steps, whole.events_outside_steps = list(map(_joined_step, steps.values())), outside
    return whole


def _add_host(whole: Trace, trace: Trace, host: str, shift: int) -> int:
    """Add all but the steps, and return the index that the trace's first event gets."""
    first_event, first_thread = len(whole.starts), len(whole.threads)
    _add_events(whole, trace, host, shift, first_thread)
    whole.self_times += trace.self_times
    if trace.context:
        whole.context = whole.context or Trace(Content.PROFILE, tick_ps=1)
        first_call = len(whole.context.starts)
        whole.launches += [
            (first_call + call, first_event + event) for call, event in trace.launches
        ]
        _add_events(whole.context, trace.context, host, shift, first_thread)
    for allocator in trace.allocators:
        allocator.name = f"{host}/{allocator.name}"
        allocator.times = array("d", (time + shift for time in allocator.times))
        allocator.peak_at = None if allocator.peak_at is None else allocator.peak_at + shift
    whole.allocators += trace.allocators
    whole.footprints.update(
        {(op, f"{host}/{on}"): used for (op, on), used in trace.footprints.items()}
    )
    whole.shapes.update(trace.shapes)
    whole.threads += trace.threads
    whole.files += trace.files
    whole.other_steps += trace.other_steps
    whole.span = max(whole.span, shift + trace.span)
    whole.time_caveats.update(trace.time_caveats)
    whole.memory_caveats.update(trace.memory_caveats)
    return first_event


def _add_events(whole: Trace, trace: Trace, host: str, shift: int, first_thread: int) -> None:
    indexes = [whole.index_of(op._replace(device=f"{host}{op.device}")) for op in trace.ops]
    for op, start, duration, thread in zip(
        trace.op_indexes, trace.starts, trace.durations, trace.thread_indexes
    ):
        whole.add(indexes[op], start + shift, duration, first_thread + thread)


def _joined_step(parts: list[Step]) -> Step:
    windows = {device: own for part in parts for device, own in part.windows.items()}
    windows[None] = union(window for part in parts for window in part.windows[None])
    events = array("I", (event for part in parts for event in part.events))
    return Step(parts[0].number, max(part.wall or 0 for part in parts), events, windows)
