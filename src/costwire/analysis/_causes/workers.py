"""Giving every instant to one cause, as one accelerator or one CPU host saw it.

The causes are tried in a fixed order, and each takes the time that the ones before it left. So
whatever runs beside compute costs nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from ..._trace.intervals import TimeSet
from ..._trace.model import PS_PER_US, Activity, Kind, Op, Spans, Trace
from ..._trace.op_activities import activity_of

MOST_WORKERS = 256

_LEAST_WORK = 0.01  # of the busiest accelerator's. One that does less is not counted
_LONGEST_GAP_BETWEEN_OPS_US = 50
_LONGEST_GAP_BETWEEN_CALLS_US = 500
_SHORTEST_HOST_OP_US = 100  # beside an accelerator, shorter ops only prepare its launches
_LONGEST_PAUSE_IN_EXECUTOR_US = 100

WORK = (Activity.COMPUTE, Activity.EAGER_OP, Activity.CONTAINER)


class Cause(str, Enum):
    COMPUTE = "compute"
    INPUT = "input"
    COMPILE = "compile"
    TRANSFER = "transfer"
    COLLECTIVE = "collective"
    DISPATCH = "dispatch"
    HOST = "host"


class Layer(NamedTuple):
    cause: Cause
    activities: tuple[Activity, ...]  # where to look for its subjects
    times: TimeSet


class Place:
    """The events of one accelerator or one host, by activity and subject."""

    def __init__(self) -> None:
        self.parts: defaultdict[Activity, list[tuple[str, Spans]]] = defaultdict(list)
        self.ops: dict[int, Activity] = {}  # by their index in the trace
        self._of_ops: dict[tuple[Activity, str], Spans] = {}
        self._times: dict[tuple[Activity, ...], TimeSet] = {}

    def spans_for_ops(self, activity: Activity, subject: str) -> Spans:
        spans = self._of_ops.get((activity, subject))
        if spans is None:
            spans = self._of_ops[activity, subject] = Spans()
            self.parts[activity].append((subject, spans))
        return spans

    def of(self, *activities: Activity) -> list[tuple[str, Spans]]:
        return [part for activity in activities for part in self.parts.get(activity, ())]

    def times(self, *activities: Activity) -> TimeSet:
        """When any of these activities goes on."""
        if activities not in self._times:
            self._times[activities] = TimeSet.of(*(spans for _, spans in self.of(*activities)))
        return self._times[activities]


class Host(Place):
    def __init__(self, name: str, trace: Trace, step_edges: Sequence[int]) -> None:
        super().__init__()
        self.name, self.step_edges = name, step_edges
        self.ticks_per_us = PS_PER_US // trace.tick_ps
        self.frames: defaultdict[int, list[tuple[str, str, Spans]]] = defaultdict(list)  # by thread

    @cached_property
    def dispatching(self) -> TimeSet:
        """A call only waits while its op or function runs, so that part is left out."""
        in_calls = self.times(Activity.CALL, Activity.DISPATCH) - self.times(Activity.KERNEL_RUN)
        return in_calls | self.times(Activity.LAUNCH)

    @cached_property
    def in_or_between_calls(self) -> TimeSet:
        calls = self.times(Activity.CALL, Activity.DISPATCH)
        return calls | self.short_gaps(calls, _LONGEST_GAP_BETWEEN_CALLS_US)

    @cached_property
    def call_overhead(self) -> TimeSet:
        """The part of dispatch that comes with each call, however many ops the call runs."""
        return self.in_or_between_calls - self.times(Activity.KERNEL_RUN, Activity.LAUNCH)

    @cached_property
    def long_ops(self) -> TimeSet:
        shortest = _SHORTEST_HOST_OP_US * self.ticks_per_us
        ops = (spans for _, spans in self.of(Activity.COMPUTE))
        return TimeSet.of(*(op.where([b - a >= shortest for a, b in op]) for op in ops))

    @cached_property
    def untraced_ops(self) -> TimeSet:
        """Long pauses while a function runs on the CPU.

        TensorFlow does not record the ops that it expects to be cheap, and XLA records only the
        start of an op that it spreads over its threads.
        """
        running = self.times(Activity.KERNEL_RUN, Activity.LAUNCH)
        pauses = running - self.times(Activity.COMPUTE) - self.times(Activity.RECEIVE)
        return pauses - pauses.no_longer_than(_LONGEST_PAUSE_IN_EXECUTOR_US * self.ticks_per_us)

    def short_gaps(self, times: TimeSet, longest_us: int) -> TimeSet:
        """The gaps in `times` that are this short, and in which no step starts or ends."""
        gaps = times.gaps().no_longer_than(longest_us * self.ticks_per_us)
        return gaps.not_touching(self.step_edges)


class Worker(NamedTuple):
    """An accelerator, or a host if no accelerator works."""

    name: str
    device: str  # whose step windows apply
    own: Place
    host: Host

    @property
    def is_accelerator(self) -> bool:
        return self.own is not self.host

    def of(self, *activities: Activity) -> list[tuple[str, Spans]]:
        on_host = self.host.of(*activities)
        return [*self.own.of(*activities), *on_host] if self.is_accelerator else on_host

    def split(self, times: TimeSet, lacks_work: bool) -> Iterator[Layer]:
        """Divide `times` into layers that do not overlap. The last has what nothing explains."""
        host = self.host
        for layer in self._layers(lacks_work):
            if taken := times & layer.times:
                yield layer._replace(times=taken)
                times -= layer.times
        # A short pause between calls or ops is the cost of making them one by one.
        pauses = times.no_longer_than(_LONGEST_GAP_BETWEEN_CALLS_US * host.ticks_per_us)
        if pauses and not lacks_work:
            ops = self.own.times(Activity.COMPUTE)
            between_ops = pauses & host.short_gaps(ops, _LONGEST_GAP_BETWEEN_OPS_US)
            pauses = between_ops | pauses & host.in_or_between_calls
            yield Layer(Cause.DISPATCH, (), pauses)
            times -= pauses
        receiving = times & host.times(Activity.RECEIVE)
        yield Layer(Cause.TRANSFER, (Activity.RECEIVE,), receiving)
        yield Layer(Cause.HOST, (Activity.READ_BACK, Activity.FRAME), times - receiving)

    def _layers(self, lacks_work: bool) -> Iterator[Layer]:
        own, host = self.own, self.host

        def layers(cause: Cause, *activities: Activity) -> Iterator[Layer]:
            yield Layer(cause, activities, own.times(*activities))
            if self.is_accelerator:
                yield Layer(cause, activities, host.times(*activities))

        yield Layer(Cause.COMPUTE, (), own.times(Activity.COMPUTE))
        if eager := own.times(Activity.EAGER_OP):
            yield Layer(Cause.COMPUTE, (), eager & (host.times(Activity.KERNEL_RUN) or eager))
        yield from layers(Cause.COLLECTIVE, Activity.COLLECTIVE)
        yield from layers(Cause.TRANSFER, Activity.COPY)
        yield from layers(Cause.INPUT, Activity.INPUT_WAIT)
        yield from layers(Cause.COMPILE, Activity.COMPILE, Activity.RECOMPILE)
        yield Layer(Cause.COMPUTE, (), own.times(Activity.CONTAINER))
        yield from layers(Cause.TRANSFER, Activity.HOST_COPY)
        if self.is_accelerator:
            yield Layer(Cause.HOST, (Activity.COMPUTE,), host.long_ops)
            yield Layer(Cause.DISPATCH, (), host.times(Activity.COMPUTE))
        elif not lacks_work:
            yield Layer(Cause.COMPUTE, (), host.untraced_ops)
        # If the device is not traced, a call may as well be waiting for it.
        dispatching = host.times(Activity.LAUNCH) if lacks_work else host.dispatching
        yield Layer(Cause.DISPATCH, (), dispatching)


def find_workers(trace: Trace, in_steps: TimeSet) -> list[Worker]:
    """The accelerators that work during the steps, the busiest first, or else the hosts."""
    step_edges = sorted(edge for step in trace.steps for window in step.windows for edge in window)
    hosts: dict[str, Host] = {}

    def host(name: str) -> Host:
        return hosts.get(name) or hosts.setdefault(name, Host(name, trace, step_edges))

    accelerators = {
        device: Worker(device, device, Place(), host(name))
        for device, name in {(op.device, op.host) for op in trace.ops if op.kind is Kind.KERNEL}
    }
    places = [
        accelerators[op.device].own
        if op.device in accelerators and op.kind in (Kind.KERNEL, Kind.COPY)
        else host(op.host)
        for op in trace.ops
    ]
    _add_ops(trace, places, bool(accelerators))
    for track, spans in trace.tracks.items():
        host(track.host).parts[track.activity].append((track.subject, spans))
        if track.activity in (Activity.FRAME, Activity.CALL):
            host(track.host).frames[track.thread].append((track.subject, track.source_line, spans))
    if not accelerators:
        devices = {op.host: op.device for op in trace.ops} or {"": ""}
        return [Worker(name, devices[name], host(name), host(name)) for name in sorted(devices)]
    work = {
        name: (worker.own.times(Activity.COMPUTE) & in_steps).length
        + (worker.own.times(Activity.COLLECTIVE) & in_steps).length
        + (worker.own.times(Activity.CONTAINER) & in_steps).length
        for name, worker in accelerators.items()
    }
    busiest = sorted(work, key=lambda name: (-work[name], name))
    return [accelerators[name] for name in busiest if work[name] >= _LEAST_WORK * work[busiest[0]]]


def _add_ops(trace: Trace, places: list[Place], has_accelerators: bool) -> None:
    targets, unwanted, input_work = [], Spans(), Activity.INPUT_WORK
    for index, (op, place) in enumerate(zip(trace.ops, places)):
        activity = activity_of(op)
        if activity is None or activity is input_work:
            targets.append(unwanted)
            continue
        place.ops[index] = activity
        # No finding names one of the many ops that compute, unless an accelerator waits for it.
        is_unnamed = activity in WORK and not (has_accelerators and isinstance(place, Host))
        targets.append(place.spans_for_ops(activity, "" if is_unnamed else _subject(op, activity)))
    for index, start, duration in zip(trace.op_indexes, trace.starts, trace.durations):
        spans = targets[index]
        spans.starts.append(start)
        spans.ends.append(start + duration)


def _subject(op: Op, activity: Activity) -> str:
    if activity is Activity.LAUNCH:
        return ""
    is_known_by_type = op.kind is Kind.COPY or activity is Activity.INPUT_WAIT
    return op.type if op.type and is_known_by_type else op.name
