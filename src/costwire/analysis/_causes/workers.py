"""Giving every instant to one cause, as one device or one host saw it.

The causes are tried in a fixed order, and each takes the time that the ones before it left. So
whatever runs beside compute costs nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from ..._trace.call_tree import CallTree
from ..._trace.intervals import ALL_TIME, NO_TIME, Spans, TimeSet
from ..._trace.model import PS_PER_US, Trace
from ..._trace.ops import Kind, Op
from ..._trace.vocabulary.activities import COMPILING, WORK, Activity

MOST_WORKERS = 256

_MOST_THREADS = 128
_LEAST_WORK = 0.01  # an accelerator counts if it does this share of the busiest one's work
_LONGEST_GAP_BETWEEN_OPS = 50 * PS_PER_US
_LONGEST_GAP_BETWEEN_CALLS = 500 * PS_PER_US
_SHORTEST_HOST_OP = 100 * PS_PER_US  # beside an accelerator, shorter ops only prepare its launches
_LONGEST_PAUSE_IN_EXECUTOR = 100 * PS_PER_US


class Cause(str, Enum):
    COMPUTE = "compute"
    INPUT = "input"
    COMPILE = "compile"
    TRANSFER = "transfer"
    COLLECTIVE = "collective"
    DISPATCH = "dispatch"
    HOST = "host"


# What an idle device does next shows what it was waiting for.
_WAITED_FOR = {
    Activity.COMPUTE: Cause.DISPATCH,
    Activity.COLLECTIVE: Cause.COLLECTIVE,
    Activity.COPY: Cause.TRANSFER,
}


class CauseIntervals(NamedTuple):
    """Times that one rule gives to a cause."""

    cause: Cause
    activities: tuple[Activity, ...]  # of the events in which to look for the subjects
    times: TimeSet


class ActivityTimes:
    """When one device or one host did what, by activity and subject."""

    def __init__(self) -> None:
        self.spans: defaultdict[Activity, defaultdict[str, Spans]] = defaultdict(
            lambda: defaultdict(Spans)
        )
        self._times: dict[tuple[Activity, ...], TimeSet] = {}

    def by_subject(self, *activities: Activity) -> list[tuple[str, Spans]]:
        return [part for activity in activities for part in self.spans[activity].items()]

    def times(self, *activities: Activity) -> TimeSet:
        """When any of these activities goes on."""
        if activities not in self._times:
            parts = (spans for _, spans in self.by_subject(*activities))
            self._times[activities] = TimeSet.of(*parts)
        return self._times[activities]


class Host(ActivityTimes):
    def __init__(self, name: str, trace: Trace, step_edges: Sequence[int]) -> None:
        super().__init__()
        self.name, self.trace, self.step_edges = name, trace, step_edges
        self.devices: list[ActivityTimes] = []
        self._between_ops: dict[ActivityTimes, TimeSet] = {}

    @cached_property
    def trees(self) -> list[CallTree]:
        """The trees of its busiest threads. Those that drive the program come first."""
        trees = [tree for tree in self.trace.call_trees if tree.host == self.name]
        if len(trees) > 1:
            trees.sort(key=lambda tree: (not tree.is_driving, -tree.working.length))
        return trees[:_MOST_THREADS]

    @cached_property
    def main_calls(self) -> list[tuple[str, Spans]]:
        """The calls of each of the main functions."""
        calls = self.by_subject(Activity.CALL)
        return [(name, spans) for name, spans in calls if name in self.trace.main_functions]

    @property
    def serves_requests(self) -> bool:
        """Tell whether several threads call the main functions, each at its own time."""
        calls = sum(len(spans.starts) for _, spans in self.main_calls)
        return sum(tree.is_driving for tree in self.trees) > 1 and calls == len(self.trace.steps)

    @cached_property
    def warm_up(self) -> TimeSet:
        """The time until the second step calls its function.

        The first step's end is a worse limit, as it depends on how far the host runs ahead.
        """
        steps = self.trace.steps
        if self.trace.other_steps:
            return NO_TIME
        if len(steps) == 1:  # then a compile is a warm-up unless its function was called before
            return ALL_TIME - self.times(Activity.RECOMPILE)
        first, last = self.step_edges[0], self.step_edges[-1]
        in_second_step = []
        for _, spans in self.main_calls:
            starts = sorted(start for start in spans.starts if first <= start <= last)
            if calls_per_step := len(starts) // len(steps):
                in_second_step.append(starts[calls_per_step])
        end = min(in_second_step, default=min(step.windows[-1][1] for step in steps))
        return TimeSet.of_intervals([(ALL_TIME.hull()[0], end)])

    @cached_property
    def any_device_works(self) -> TimeSet:
        return TimeSet.of(*(device.times(Activity.COMPUTE).spans() for device in self.devices))

    @property
    def end_of_work(self) -> int:
        working = (device.times(Activity.COMPUTE) for device in self.devices or [self])
        return max((times.hull()[1] for times in working if times), default=0)

    @cached_property
    def dispatching(self) -> TimeSet:
        """The time in calls and launches, except while the program only waits for a result."""
        in_calls = self.times(Activity.CALL, Activity.DISPATCH) - self.times(Activity.KERNEL_RUN)
        return in_calls | (self.times(Activity.LAUNCH) - self.times(Activity.READ_BACK))

    @cached_property
    def in_or_between_calls(self) -> TimeSet:
        calls = self.times(Activity.CALL, Activity.DISPATCH)
        return calls | self._short_gaps(calls, _LONGEST_GAP_BETWEEN_CALLS)

    @cached_property
    def call_overhead(self) -> TimeSet:
        """The part of dispatch that comes with each call, however many ops the call runs."""
        return self.in_or_between_calls - self.times(Activity.KERNEL_RUN, Activity.LAUNCH)

    @cached_property
    def long_ops(self) -> TimeSet:
        ops = chain.from_iterable(spans for _, spans in self.by_subject(Activity.COMPUTE))
        return TimeSet.of_intervals(op for op in ops if op[1] - op[0] >= _SHORTEST_HOST_OP)

    @cached_property
    def untraced_ops(self) -> TimeSet:
        """Long pauses while a function runs on the CPU, in which ops run without being recorded.

        TensorFlow omits ops that seem cheap. XLA omits only a run that began before the profile.
        """
        ops = self.times(Activity.COMPUTE)
        running = self.times(Activity.KERNEL_RUN, Activity.LAUNCH)
        if "tensorflow" not in self.trace.libraries and any(self.trace.main_functions.values()):
            running = TimeSet.of_intervals(run for run in running if not ops.length_within(*run))
        pauses = running - ops - self.times(Activity.RECEIVE)
        return pauses - pauses.no_longer_than(_LONGEST_PAUSE_IN_EXECUTOR)

    def between_ops(self, device: ActivityTimes) -> TimeSet:
        if device not in self._between_ops:
            ops = device.times(Activity.COMPUTE)
            self._between_ops[device] = self._short_gaps(ops, _LONGEST_GAP_BETWEEN_OPS)
        return self._between_ops[device]

    def _short_gaps(self, times: TimeSet, longest: int) -> TimeSet:
        """The gaps in `times` that are at most this long, and in which no step starts or ends."""
        return times.gaps().no_longer_than(longest).not_touching(self.step_edges)


class Worker(NamedTuple):
    """What runs the model's ops: a device, or a host if its ops are not told apart by device."""

    name: str
    device: str  # the one whose windows in each step apply
    activities: ActivityTimes  # the device's, or the host itself
    host: Host

    @property
    def is_a_device(self) -> bool:
        return self.activities is not self.host

    def by_subject(self, *activities: Activity) -> list[tuple[str, Spans]]:
        """The spans on the device and on its host."""
        on_host = self.host.by_subject(*activities)
        return [*self.activities.by_subject(*activities), *on_host] if self.is_a_device else on_host

    @property
    def working(self) -> TimeSet:
        """When any op, kernel or copy runs on it."""
        parts = self._claims(lacks_work=False)
        computing = (part.times.spans() for part in parts if part.cause is Cause.COMPUTE)
        others = self.activities.times(Activity.COLLECTIVE, Activity.COPY)
        return TimeSet.of(*computing, others.spans())

    def split(self, times: TimeSet, lacks_work: bool) -> Iterator[CauseIntervals]:
        """Divide `times` into parts that do not overlap. The last has what nothing explains."""
        host = self.host
        for claim in self._claims(lacks_work):
            if taken := times & claim.times:
                yield claim._replace(times=taken)
                times -= claim.times
        if not lacks_work:  # an untraced device may be working while it seems idle
            waits = host.times(Activity.DEVICE_WAIT, Activity.READ_BACK)
            if waiting := times & waits:
                *explained, rest = self._waits(waiting)
                yield from explained
                times -= waits - rest.times
            # A short pause between calls or ops is the cost of making them one by one.
            if pauses := times.no_longer_than(_LONGEST_GAP_BETWEEN_CALLS):
                between_ops = pauses & host.between_ops(self.activities)
                pauses = between_ops | (pauses & host.in_or_between_calls)
                yield CauseIntervals(Cause.DISPATCH, (), pauses)
                times -= pauses
        for cause, activity in (Cause.TRANSFER, Activity.RECEIVE), (Cause.HOST, Activity.READ_BACK):
            taken = times & host.times(activity)
            yield CauseIntervals(cause, (activity,), taken)
            times -= taken
        yield CauseIntervals(Cause.HOST, (Activity.FRAME,), times)

    def _claims(self, lacks_work: bool) -> Iterator[CauseIntervals]:
        """The times that recorded events explain. Where they overlap, the earlier claim wins."""
        device, host = self.activities, self.host

        def claims(cause: Cause, *activities: Activity) -> Iterator[CauseIntervals]:
            yield CauseIntervals(cause, activities, device.times(*activities))
            if self.is_a_device:
                yield CauseIntervals(cause, activities, host.times(*activities))

        if tuning := device.times(Activity.AUTOTUNE):  # its kernels do not count as compute
            yield CauseIntervals(Cause.COMPILE, COMPILING, tuning & host.times(*COMPILING))
            yield CauseIntervals(Cause.COMPILE, (Activity.AUTOTUNE,), tuning)
        yield CauseIntervals(Cause.COMPUTE, (), device.times(Activity.COMPUTE))
        if eager := device.times(Activity.EAGER_OP):
            running = host.times(Activity.KERNEL_RUN)
            yield CauseIntervals(Cause.COMPUTE, (), eager & (running or eager))
        yield from claims(Cause.COLLECTIVE, Activity.COLLECTIVE)
        yield from claims(Cause.TRANSFER, Activity.COPY)
        yield from claims(Cause.COMPILE, *COMPILING)
        yield CauseIntervals(Cause.HOST, (Activity.COLLECTION,), host.times(Activity.COLLECTION))
        yield from claims(Cause.INPUT, Activity.INPUT_WAIT)
        yield from claims(Cause.HOST, Activity.CALLBACK)
        yield CauseIntervals(Cause.COMPUTE, (), device.times(Activity.CONTAINER))
        yield from claims(Cause.TRANSFER, Activity.HOST_COPY)
        if self.is_a_device:
            yield CauseIntervals(Cause.HOST, (Activity.COMPUTE,), host.long_ops)
            yield CauseIntervals(Cause.DISPATCH, (), host.times(Activity.COMPUTE))
        elif not lacks_work:
            yield CauseIntervals(Cause.COMPUTE, (), host.untraced_ops)
        # If the device is not traced, a call may be waiting for it. Only launches are sure.
        dispatching = host.times(Activity.LAUNCH) if lacks_work else host.dispatching
        yield CauseIntervals(Cause.DISPATCH, (), dispatching)

    def _waits(self, waiting: TimeSet) -> Iterator[CauseIntervals]:
        """While the program waits for an idle device, the cause is what that device waits for.

        The last part has the time that this leaves unexplained.
        """
        host = self.host
        if len(host.devices) > 1:
            for_others = waiting & host.any_device_works
            yield CauseIntervals(Cause.COLLECTIVE, (), for_others)
            waiting -= for_others
        for activity, cause in _WAITED_FOR.items():
            times, waiting = waiting.split_by_ends(self.activities.times(activity))
            yield CauseIntervals(cause, (), times)
        # The rest is the runtime's delay in reporting that the work is done. A read-back is left
        # out, as it spends that time converting the result.
        yield CauseIntervals(Cause.DISPATCH, (), waiting - host.times(Activity.READ_BACK))
        yield CauseIntervals(Cause.HOST, (), waiting & host.times(Activity.READ_BACK))


def find_workers(trace: Trace, in_steps: TimeSet) -> list[Worker]:
    """The devices that work during the steps, the busiest first, or else the hosts."""
    step_edges = sorted(edge for step in trace.steps for window in step.windows for edge in window)
    hosts = {name: Host(name, trace, step_edges) for name in {op.host for op in trace.ops} or {""}}
    names = {(op.device, op.host) for op in trace.ops if op.kind is Kind.KERNEL}
    kinds: tuple[Kind, ...] = (Kind.KERNEL, Kind.COPY)
    on_cpus = {(op.device, op.host) for op in trace.ops if op.program_and_name}
    if not names and len(on_cpus) > len(hosts):  # a CPU is split into several devices
        names, kinds = on_cpus, (Kind.CPU,)
    devices = {name: Worker(name, name, ActivityTimes(), hosts[host]) for name, host in names}
    for worker in devices.values():
        worker.host.devices.append(worker.activities)
    owners = [
        devices[op.device].activities
        if op.device in devices and (op.kind in kinds or op.activity is Activity.AUTOTUNE)
        else hosts[op.host]
        for op in trace.ops
    ]
    _add_events(trace, owners, bool(devices))
    if not devices:
        device_of = {op.host: op.device for op in trace.ops if op.device in trace.devices}
        return [Worker(n, device_of.get(n, ""), hosts[n], hosts[n]) for n in sorted(hosts)]
    if len(devices) == 1:
        return list(devices.values())
    busy = (Activity.COMPUTE, Activity.COLLECTIVE, Activity.CONTAINER)
    work = {
        name: sum((worker.activities.times(activity) & in_steps).length for activity in busy)
        for name, worker in devices.items()
    }
    busiest = sorted(work, key=lambda name: (-work[name], name))
    return [devices[name] for name in busiest if work[name] >= _LEAST_WORK * work[busiest[0]]]


def _add_events(trace: Trace, owners: list[ActivityTimes], has_devices: bool) -> None:
    """`owners` has the device or the host of each op."""
    targets: list[Spans | None] = []
    for op, owner in zip(trace.ops, owners):
        if op.activity is None or op.activity in (Activity.INPUT_WORK, Activity.FRAME):
            targets.append(None)
        # The many ops that compute share one subject, except host ops that a device waits for.
        elif op.activity in WORK and not (has_devices and isinstance(owner, Host)):
            targets.append(owner.spans[op.activity][""])
        else:
            targets.append(owner.spans[op.activity][_subject(op)])
    trace.events.add_to(targets)


def _subject(op: Op) -> str:
    if op.activity is Activity.LAUNCH:
        return ""
    if op.subject or op.kind is Kind.RUNTIME:
        return op.subject
    is_known_by_type = op.kind is Kind.COPY or op.activity is Activity.INPUT_WAIT
    return op.type if op.type and is_known_by_type else op.name
