"""Building a trace from an `XSpace`: load its events, then run the passes. See docs/profiles.md."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter

from ..._notes import detail
from ...readers._record import Entry
from ..clock import WallClock
from ..events import OUTSIDE_STEPS, UNCOUNTED
from ..model import DAY_PS, PS_PER_NS, Trace
from ..requirements import Requirements
from ..self_time import set_self_times
from .activities import label_activities
from .batches import NO_ID
from .command_buffers import name_kernels_in_command_buffers
from .durations import end_kernels_in_turn, extend_asynchronous_ops, split_copies_from_sorts
from .event_types import Role
from .frames import label_frames
from .functions import tell_training_from_evaluation
from .load import load_profile
from .memory import replay_memory
from .namesakes import tell_namesakes_apart
from .naming import name_ops
from .op_work import drop_work_of_containers
from .plans import add_plans
from .profile import HOST_START, Profile
from .recording import add_autotuning, note_cheap_ops, note_untraced_devices, set_recording
from .steps import assign_steps, choose_steps

_LEFT_OUT_RUNTIME = detail(
    "Left out {} of the runtime without a duration, or over a day from the ops.", "event"
)


def profile_traces(
    entries: Iterable[Entry], requirements: Requirements, step: int | None
) -> Iterator[Trace]:
    """Each profile is one trace."""
    # Loading one ahead lets go of the last file's bytes before its passes run.
    previous = None
    for profile in map(lambda entry: load_profile(entry, requirements), entries):  # noqa: C417
        if previous:
            yield build_trace(previous, requirements, step)
        previous = profile
    if previous:
        yield build_trace(previous, requirements, step)


def build_trace(profile: Profile, requirements: Requirements, only_step: int | None) -> Trace:
    trace = profile.trace
    counts_runtime = requirements.runtime_events or not profile.having(Role.OP)
    is_trimmed = bool(profile.marks and profile.marks.steps)

    note_untraced_devices(profile)
    name_kernels_in_command_buffers(profile)
    name_ops(profile, requirements)
    end_kernels_in_turn(profile)
    _fill_table(profile, counts_runtime)
    split_copies_from_sorts(profile)
    set_self_times(trace, _nesting_events(profile, counts_runtime))
    extend_asynchronous_ops(profile)
    if not is_trimmed:  # its other calls have lost their ops
        tell_training_from_evaluation(profile)
        tell_namesakes_apart(profile)
    assign_steps(profile, requirements)
    if requirements.memory_records:
        replay_memory(profile, requirements, only_step)
    if requirements.causes:
        label_activities(profile)
        label_frames(profile)
        add_autotuning(profile)
        if trace.steps and only_step is None and not is_trimmed:
            set_recording(profile)
    if requirements.work:
        drop_work_of_containers(trace)
        note_cheap_ops(trace)
    if requirements.runtime_events:
        trace.launches = _launches(profile)
    choose_steps(profile, only_step)
    if requirements.peaks:
        add_plans(profile, requirements)
    return trace


def _fill_table(profile: Profile, counts_runtime: bool) -> None:
    """Move the ops and the runtime's events into `Trace.events`, and start every time from 0."""
    trace, clock = profile.trace, WallClock(profile.trace)
    runtime = profile.having(Role.RUNTIME)
    for _, own in runtime:
        if not all(own.durations):
            trace.notes[_LEFT_OUT_RUNTIME] += own.durations.count(0) * counts_runtime
            own.keep([duration > 0 for duration in own.durations])
    # The runtime's events do not stretch the wall time, unless they are all that there is.
    for _, own in [*(profile.having(Role.OP) or runtime), *profile.having(Role.MARK)]:
        if own:
            clock.observe_all(own.starts, own.durations)
    _move_to_table(profile, Role.OP, OUTSIDE_STEPS)
    profile.origin = origin = clock.settle()
    trace.start_ps += profile.start_ns * PS_PER_NS

    for own in (own for thread in profile.threads for own in thread.events.values()):
        for times in (own.starts, own.stats.get(HOST_START)) if origin else ():
            if times:
                times[:] = array("q", [time - origin for time in times])
    first, last = -DAY_PS, trace.span + DAY_PS
    for _, own in chain(*map(profile.having, (Role.RUNTIME, Role.CALL, Role.EAGER_CALL))):
        if min(own.starts) < first or max(own.ends()) > last:
            is_near = [first <= start and end <= last for start, end in zip(own.starts, own.ends())]
            trace.notes[_LEFT_OUT_RUNTIME] += is_near.count(False) * counts_runtime
            own.keep(is_near)
    _move_to_table(profile, Role.RUNTIME, OUTSIDE_STEPS if counts_runtime else UNCOUNTED)


def _move_to_table(profile: Profile, role: Role, step: int) -> None:
    for thread, own in profile.having(role):
        ops = map(attrgetter("op_index"), own.types)
        own.rows = profile.trace.events.extend(ops, thread.index, own.starts, own.durations, step)
        own.starts, own.durations = array("q"), array("q")


def _nesting_events(
    profile: Profile, counts_runtime: bool
) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
    """The ops and runtime events that may nest, for each thread. On a GPU's stream none do."""
    events = profile.trace.events
    for thread in profile.threads:
        ops, runtime = thread.rows()
        if counts_runtime and runtime:
            yield ops, runtime
        elif not thread.is_stream and not events.are_in_sequence(ops):
            yield ops, ()


def _launches(profile: Profile) -> list[tuple[int, int]]:
    """Pair each kernel or copy with the runtime event that has its correlation id."""

    def with_ids(role: Role) -> Iterator[tuple[int, int]]:
        for _, own in profile.having(role):
            pairs = zip(own.stats.get("correlation_id", ()), own.rows)
            yield from (pair for pair in pairs if pair[0] != NO_ID)

    calls = dict(with_ids(Role.RUNTIME))
    return [(calls[id], event) for id, event in with_ids(Role.OP) if id in calls]
