"""Passes for what a profile covers: when the program ran, and what is missing from that time."""

from __future__ import annotations

from ...._notes import Note, warning
from ...columns import added, flags_of, kept_where
from ...events import NO_ID, OUTSIDE_STEPS, Role
from ...intervals import Interval, Spans
from ...model import DAY_PS, PS_PER_NS, PS_PER_US, Trace
from ...ops import HOST_KINDS, OP_KINDS, Kind, Shapes
from ...vocabulary.activities import COMPILING, INPUT_PIPELINE, Activity
from ...vocabulary.profiles import KERNEL_LAUNCHES, TPU_HOST
from ..load.classifier import SHORTEST_FRAME
from .table import op_events

# A launch this soon after the last kernel can lack its kernel just because the profiler stopped.
_LONGEST_LAUNCH = 1000 * PS_PER_US
_TIME_TO_TRACE_A_CALL = PS_PER_US // 2  # roughly what the Python tracer adds to each call
_MOST_TRACING = 0.2  # the share of the recording that the tracer may take without a note
_SIGNS_OF_THE_PROGRAM = (
    Activity.CALL,
    Activity.DEVICE_WAIT,
    Activity.READ_BACK,
    Activity.HOST_COPY,
)

_NO_DEVICE = warning("No device was traced, so this shows only the host's side of the work.")
_NO_OPS = Note("No ops are recorded, so this shows the events of the runtime.")
_ON_CPU = warning(
    "The program ran on JAX's CPU backend, although the machine has an accelerator. "
    "Check what jax.devices() returns there."
)
_FULL_BUFFER = warning(
    "The profiler lost the device's later events, so only the time before the loss is judged. "
    "Record fewer steps.",
    is_loss=True,
)
_LOST_STEPS = warning(
    "Events are lost from some time on, so {} at the end cannot be judged.", "step", is_loss=True
)
_SLOWED_BY_TRACER = Note(
    "The Python tracer recorded {}, so Python code took longer here than it usually does.", "call"
)


def note_untraced_devices(trace: Trace) -> None:
    """Tell whether the device that does the work is missing from the profile.

    Reads: `facts`. Writes: `Trace.lacks_work`.
    """
    facts, has_ops = trace.facts, bool(op_events(trace))
    is_on_cpu = facts.runs_xla_on_cpu and not facts.has_device_events
    shows_work = has_ops or is_on_cpu
    is_untraced = not facts.has_device_events and (facts.calls_an_accelerator or not shows_work)
    is_tpu_host = trace.process and TPU_HOST.fullmatch(trace.process.host)
    has_accelerator = bool(facts.has_accelerator_planes or is_tpu_host)
    trace.notes[_NO_OPS], trace.notes[_NO_DEVICE] = not has_ops, is_untraced
    trace.notes[_ON_CPU] = is_on_cpu and has_accelerator and not is_untraced
    trace.lacks_work = is_untraced or not shows_work


def note_cheap_ops(trace: Trace) -> None:
    """TensorFlow records quick ops only at the tracer level that also records shapes.

    Reads: `Trace.shapes`. Writes: `Trace.lacks_cheap_ops`.
    """
    if "tensorflow" in trace.libraries:
        names = (op.name for op in trace.ops if op.kind in HOST_KINDS and not op.program_and_name)
        trace.lacks_cheap_ops = not any(trace.shapes.get(name, Shapes()).inputs for name in names)


def profiler_span(trace: Trace) -> tuple[int | None, int | None]:
    """When the profiler had started, and when it began to stop. None if that is not recorded."""
    started, stopping = [], []
    for section in trace.sections_with(Role.PROFILER):
        for edge, (start, end) in zip(section.types, section.spans):
            if edge.function == "start":
                started.append(end)
            else:
                stopping.append(start)
    return min(started, default=None), max(stopping, default=None)


def drop_steps_after_full_buffer(trace: Trace) -> None:
    """A device stops recording when its buffer is full. The steps after that no longer count."""
    if (time := _time_of_loss(trace)) is None:
        return
    events = trace.events
    kernels = events.with_ops([op.kind is Kind.KERNEL for op in trace.ops])
    last = max((events.steps[e] for e in kernels if events.starts[e] < time), default=-1)
    is_whole = [i <= last and step.windows[-1][1] <= time for i, step in enumerate(trace.steps)]
    if last == 0 and trace.steps[0].number is None:  # the whole profile counts as one step
        start, end = trace.steps[0].windows[0]
        end = min(end, time)
        trace.steps[0] = trace.steps[0]._replace(wall=end - start, windows=[(start, end)])
    elif any(is_whole):
        trace.keep_steps(is_whole, OUTSIDE_STEPS)
    else:
        trace.note_lost_events()
        return
    trace.facts.whole_until, trace.notes[_FULL_BUFFER] = time, 1


def _time_of_loss(trace: Trace) -> int | None:
    if losses := trace.sections_with(Role.LOSS):
        return min(min(section.starts) for section in losses)
    on_devices = [ops for ops in trace.sections_with(Role.OP) if not ops.thread.is_host]
    if not on_devices:
        return None
    highest_id = max(max(ops.stats.get("correlation_id", [NO_ID])) for ops in on_devices)
    unanswered = [] if highest_id == NO_ID else _launches_after(trace, highest_id)
    if not trace.facts.reports_a_loss and not unanswered:
        return None
    # The step that ends with the last kernel may have had more, so it must not count as whole.
    time = max(max(ops.ends) for ops in on_devices) - 1
    if trace.facts.reports_a_loss or max(unanswered) > time + _LONGEST_LAUNCH:
        return max(time, min(unanswered, default=time))
    return None


def _launches_after(trace: Trace, correlation_id: int) -> list[int]:
    """The starts of the kernel launches that have a higher id."""
    return [
        start
        for section in trace.sections_with(Role.LAUNCH)
        for launch, start, id in zip(section.types, section.starts, section.stat("correlation_id"))
        if id > correlation_id and any(sign in launch.name for sign in KERNEL_LAUNCHES)
    ]


def drop_steps_after_damage(trace: Trace, whole_until_ns: int) -> None:
    """In a salvaged profile, the steps that may have lost events no longer count.

    Work can end after its step's mark, so a step is whole only if a later one's work has begun.
    `whole_until_ns` is 0 if any step may have lost events.
    """
    events, steps, facts = trace.events, trace.steps, trace.facts
    time = (whole_until_ns - facts.start_ns) * PS_PER_NS - facts.origin
    last_begun = 0
    if whole_until_ns:
        ops = events.with_ops([op.kind in OP_KINDS for op in trace.ops])
        last_begun = max([0, *{events.steps[e] for e in ops if events.starts[e] <= time}])
    whole = next((i for i in range(last_begun) if steps[i].windows[-1][1] > time), last_begun)
    if not whole:
        trace.note_lost_events()
        return
    trace.notes[_LOST_STEPS] = len(steps) - whole
    trace.keep_steps([index < whole for index in range(len(steps))], OUTSIDE_STEPS)
    facts.whole_until = steps[whole - 1].windows[-1][1]


def set_recording(trace: Trace) -> None:
    """Find the time that `why` explains: from the profiler's start to its stop.

    If those are not recorded, it is from the program's first event to its last.

    Reads: `Trace.steps`, activities, `PROFILER` events. Writes: `Trace.recordings`.
    """
    events, whole_until = trace.events, trace.facts.whole_until
    spans = [window for step in trace.steps for window in step.windows] + _span_of_model_ops(trace)
    first, last = profiler_span(trace)
    if first is None or last is None:
        # Only some analyses load the short frames, and all must get the same times.
        frames = trace.events_doing(Activity.FRAME, Activity.INPUT_WAIT)
        signs = [event for event in frames if events.durations[event] >= SHORTEST_FRAME]
        signs += trace.events_doing(*_SIGNS_OF_THE_PROGRAM)
        seen = [event for event in signs if events.threads[event] in trace.driving_threads]
        seen += trace.events_doing(*COMPILING)
        # A program in another language shows only the runtime's side of its calls.
        if not trace.driving_threads:
            seen += trace.events_doing(Activity.DISPATCH)
        # Python's first calls can be too short to have been kept.
        firsts = (t.first_start - trace.facts.origin for t in trace.threads if t.runs_python)
        instants = [(start, start) for start in firsts if start > -DAY_PS]
        starts, ends = zip(*spans, *instants, *_hull(events.spans(seen)))
        first, last = min(starts) if first is None else first, max(ends) if last is None else last
    first = max(min(first, *(start for start, _ in spans)), -DAY_PS)
    last = min(max(last, *(end for _, end in spans)), trace.span + DAY_PS)
    trace.recordings[""] = first, last if whole_until is None else whole_until

    driving = (trace.threads[index] for index in trace.driving_threads)
    python_calls = sum(thread.size for thread in driving if thread.runs_python)
    if python_calls * _TIME_TO_TRACE_A_CALL >= _MOST_TRACING * (last - first):
        trace.notes[_SLOWED_BY_TRACER] = python_calls


def _span_of_model_ops(trace: Trace) -> list[Interval]:
    """An input pipeline's ops are left out, as it goes on working when the program is done."""
    events, ops = trace.events, op_events(trace)
    if not ops:
        return []
    if not any(op.activity in INPUT_PIPELINE for op in trace.ops):
        return [(0, trace.span)]
    flags = [op.kind in OP_KINDS and op.activity not in INPUT_PIPELINE for op in trace.ops]
    is_model_op = flags_of(events.ops[: len(ops)], flags)
    starts = kept_where(events.starts, is_model_op)
    return _hull(Spans(starts, added(starts, kept_where(events.durations, is_model_op))))


def _hull(spans: Spans) -> list[Interval]:
    """One interval around them all, unless there are none."""
    return [(min(spans.starts), max(spans.ends))] if spans.starts else []
