"""Passes for a profile's steps: which events belong to each, and how long each lasts."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ...._notes import Note, detail
from ...clock import LONGEST_PS
from ...events import OUTSIDE_STEPS, UNCOUNTED, Role
from ...intervals import Interval, union
from ...model import CallCounts, Step, Trace
from ...requirements import Requirements
from ..load.plane import KEPT_STEP
from .inferred_steps import InferredSteps, chosen_steps, count_calls, infer_steps
from .marks import MarkedSteps, StepMark, StepSorter, marked_steps
from .program_runs import ProgramRuns
from .recording import drop_steps_after_damage, drop_steps_after_full_buffer, profiler_span
from .table import counted_sections

if TYPE_CHECKING:
    from ....readers._provenance import KeptStep, Provenance

_APART = detail(
    "Devices run {} at different times. The wall time is the longest of those, and an unmarked "
    "device's busy share is of them all.",
    "step",
)
_UNMARKED = Note("The profile marks no steps and repeats nothing, so its ops count as one step.")
_LATE = detail("The work of {} ends after the host's mark, and the wall time includes it.", "step")
_TRIMMED = detail("This is one step that was cut out of a longer recording.")


def assign_steps(trace: Trace, runs: ProgramRuns, requirements: Requirements) -> None:
    """Find the steps, leave out those that lost events, and put each counted event into one.

    Reads: times, `parents`, marks, calls and links. Writes: the column `steps`, `Trace.steps`,
    `Trace.calls`, `facts.whole_until`.
    """
    provenance, found = trace.facts.provenance, 0
    if provenance and trace.facts.is_trimmed:
        _set_kept_steps(trace, provenance)
    else:
        _find_steps(trace, runs, requirements)
        found = len(trace.steps)
        drop_steps_after_full_buffer(trace)
    if provenance and provenance.whole_until_ns is not None:
        drop_steps_after_damage(trace, provenance.whole_until_ns)
    if len(trace.steps) != found:  # the counts would include calls in the dropped steps
        trace.calls = CallCounts()


def choose_steps(trace: Trace, number: int) -> None:
    """Count only the steps with this number.

    Writes: the column `steps`, `Trace.steps`, `Trace.other_steps`, `Trace.calls`.
    """
    trace.calls = CallCounts()
    trace.other_steps += [step.number for step in trace.steps if step.number not in (None, number)]
    trace.keep_steps([step.number == number for step in trace.steps], UNCOUNTED, UNCOUNTED)


def _find_steps(trace: Trace, runs: ProgramRuns, requirements: Requirements) -> None:
    steps: MarkedSteps = []
    inferred: InferredSteps | None
    if requirements.step_function:
        inferred = chosen_steps(trace, runs, requirements.step_function)
    else:
        steps, preferred = marked_steps(trace, runs), requirements.preferred_function
        inferred = None if steps else infer_steps(trace, runs, preferred)
        if requirements.comparison:  # it has its own notes on how it counts steps
            trace.calls = count_calls(trace, runs, steps, inferred, preferred)
        elif inferred:
            trace.notes[inferred.note] = 1
    if not steps and trace.process:
        trace.process = trace.process._replace(has_step_numbers=False)
    if inferred:
        steps = [[StepMark(*window, number)] for number, window in enumerate(inferred.windows)]
    if not steps:
        _make_one_step(trace)
        return
    sorter = StepSorter(trace, runs, steps, inferred.step_of_run if inferred else {})
    for section in counted_sections(trace):
        # `NO_LABEL` is `OUTSIDE_STEPS`.
        trace.events.steps[section.slice] = array("i", sorter.steps_of(section))
    trace.steps = list(_timed_steps(steps, sorter.work_ends, trace.notes))


def _make_one_step(trace: Trace) -> None:
    if not counted_sections(trace):
        return
    trace.notes[_UNMARKED] = 1
    trace.keep_steps([], UNCOUNTED, outside=0)
    # Without ops, the runtime's events make the step, less the profiler's start and stop.
    started, stopping = profiler_span(trace)
    first, last = (
        max(started or 0, 0),
        trace.span if stopping is None else min(stopping, trace.span),
    )
    if first >= last or trace.sections_with(Role.OP):
        first, last = 0, trace.span
    trace.steps = [Step(None, last - first, [(first, last)])]


def _timed_steps(
    steps: MarkedSteps, work_ends: Iterable[int], notes: Counter[Note]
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
        windows = union(mark.span for mark in on_devices)
        if len(windows) > 1:
            notes[_APART] += 1
        by_device = _union_by_device((mark.device or "", mark.span) for mark in marks)
        yield Step(marks[0].number, longest, windows, by_device)


def _union_by_device(spans: Iterable[tuple[str, Interval]]) -> dict[str, list[Interval]]:
    by_device: defaultdict[str, list[Interval]] = defaultdict(list)
    for device, span in spans:
        by_device[device].append(span)
    return {device: union(windows) for device, windows in by_device.items()}


def _set_kept_steps(trace: Trace, provenance: Provenance) -> None:
    """A trimmed profile lists its steps, as finding them again would need the other steps."""
    for section in counted_sections(trace):
        indexes = section.stat(KEPT_STEP, 0)
        kept = (index if 0 <= index < len(provenance.steps) else UNCOUNTED for index in indexes)
        trace.events.steps[section.slice] = array("i", kept)
    trace.steps = [_kept_step(kept, trace.facts.origin) for kept in provenance.steps]
    trace.keep_steps([bool(step.windows) for step in trace.steps], UNCOUNTED, OUTSIDE_STEPS)
    trace.other_steps = [None] if provenance.had_other_steps else []
    trace.notes[_TRIMMED] = 1


def _kept_step(kept: KeptStep, origin: int) -> Step:
    windows = _union_by_device(
        (window.device, (window.start_ps - origin, window.end_ps - origin))
        for window in kept.windows
        if -LONGEST_PS <= window.start_ps <= window.end_ps <= LONGEST_PS
    )
    wall = min(max(kept.wall_ps, 0), LONGEST_PS)
    return Step(kept.number, wall, windows.pop("", ()), windows)
