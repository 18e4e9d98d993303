"""The executions in `StepStats`, each counted once. docs/ops.md gives the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..._notes import Note, detail
from ..clock import IMPOSSIBLE_DURATION, LONGEST_US, WallClock
from ..model import PS_PER_US, Step, Trace
from ..nesting import nest_events, set_self_times
from ..ops import Kind, Op, types_by_name
from ..requirements import Requirements
from ..vocabulary.ops import (
    BOOKKEEPING,
    LEFT_OUT_BOOKKEEPING,
    copied_bytes,
    copy_type,
    gets_input,
    launch_of,
)
from ..vocabulary.step_stats import (
    CALL_TYPES,
    WORKER_TRANSFER,
    Lane,
    LaneType,
    kernel_name,
    split_event_name,
    tensor_in_transfer,
    type_in_label,
)

TIME_FIELDS = (
    "node_name",
    "timeline_label",
    "thread_id",
    "all_start_micros",
    "all_end_rel_micros",
    "all_start_nanos",
    "all_end_rel_nanos",
)

_LEFT_OUT_REPEATS = detail("Left out {} that stream:all or memcpy lanes repeat.", "record")
_LEFT_OUT_LANES = {
    LaneType.HOST_THREADS: detail(
        "Left out {} on /host:CPU, which repeats the host's time.", "record"
    ),
    LaneType.WAITS: detail("Left out {} on sync lanes, where the host waits for a GPU.", "record"),
}
_CALLS = Note("The time of {} may include that of the ops in the function called.", "call")

_Timed = Iterable[tuple[Any, int, int]]  # (NodeExecStats, start, duration)


class TimeBuilder:
    """Adds the events of one step to a trace. Give it the lanes in the order of `LaneType`."""

    def __init__(self, trace: Trace, requirements: Requirements) -> None:
        self.trace = trace
        self._wants_work = requirements.work
        self.records = 0  # all that were seen, including those left out
        self.transferred: dict[int, str] = {}  # the tensor of each event between workers
        self._clock = WallClock(trace)
        self._notes = trace.notes
        self._repeats: defaultdict[str, _Repeats] = defaultdict(_Repeats)  # by GPU
        self._has_executor_lanes = False
        self._host_threads: dict[int, list[int]] = {}
        self._threads: dict[int, int] = {}  # of the current lane, by id
        self._thread_names: Mapping[int, str] = {}
        self._stream = ""

    def add_lane(self, lane: Lane, header: Any, nodes: Iterable[Any]) -> None:
        """`header` is the lane's `DeviceStepStats`, whose nodes need not be decoded."""
        timed = self._timed(nodes)
        self._threads, self._thread_names, self._stream = {}, header.thread_names, ""
        if lane.type <= LaneType.LAUNCH:
            self._add_executor(lane, timed)
        elif lane.type <= LaneType.ALL_COPIES:
            self._stream = header.device.rpartition("/")[2]
            self._add_stream(lane, timed)
        elif lane.type is LaneType.HOST_THREADS and not self._has_executor_lanes:
            self._add_host_threads(lane, timed)
        else:
            self._notes[_LEFT_OUT_LANES[lane.type]] += sum(1 for _ in timed)

    def finish(self, number: int | None, graph_nodes: Iterable[Any]) -> int:
        """Return the step's start in microseconds. `graph_nodes` is read if a type is missing."""
        trace = self.trace
        self._fill_in_types(graph_nodes)
        trace.ops[:] = [
            op._replace(kind=Kind.WAIT) if op.kind is Kind.CPU and gets_input(op.type) else op
            for op in trace.ops
        ]
        origin = self._clock.settle(len(trace.events))
        trace.steps = [Step(number, trace.span, [(0, trace.span)])]
        if self._host_threads:
            nest_events(trace, self._host_threads.values())
            set_self_times(trace, range(len(trace.events)))
        return origin

    def _timed(self, nodes: Iterable[Any]) -> Iterator[tuple[Any, int, int]]:
        for node in nodes:
            self.records += 1
            start, duration = node.all_start_micros, node.all_end_rel_micros
            if not start and not duration:
                start, duration = node.all_start_nanos // 1000, node.all_end_rel_nanos // 1000
            if 0 <= duration <= LONGEST_US:
                self._clock.observe(start, duration)
                yield node, start, duration
            else:
                self._notes[IMPOSSIBLE_DURATION] += 1

    def _add_executor(self, lane: Lane, timed: _Timed) -> None:
        kind = Kind.LAUNCH if lane.type is LaneType.LAUNCH else Kind.CPU
        for node, start, duration in timed:
            self._has_executor_lanes = True
            name, label = node.node_name, node.timeline_label
            op = Op(name, type_in_label(name, label), lane.device, kind)
            if op.type in CALL_TYPES:
                self._notes[_CALLS] += 1
            elif name == WORKER_TRANSFER and op.type is None:  # between workers, and in no graph
                op = Op(name, name, lane.device, Kind.COPY)
                self.transferred[len(self.trace.events)] = tensor_in_transfer(label) or name
            self._add(op, node, start, duration)

    def _add_stream(self, lane: Lane, timed: _Timed) -> None:
        repeats = self._repeats[lane.device]
        repeats.begin_lane(may_repeat=lane.type is not LaneType.STREAM)
        for node, start, duration in timed:
            if repeats.is_repeat(node.node_name, start, duration):
                self._notes[_LEFT_OUT_REPEATS] += 1
            else:
                op = _stream_op(lane, node)
                if self._wants_work:
                    op = op._replace(launch=launch_of(op.kernel or "", node.timeline_label))
                self._add(op, node, start, duration)

    def _add_host_threads(self, lane: Lane, timed: _Timed) -> None:
        threads = self.trace.events.threads
        for node, start, duration in timed:
            event = len(threads)
            self._add(
                Op(*split_event_name(node.node_name), lane.device, Kind.CPU), node, start, duration
            )
            if len(threads) > event:
                self._host_threads.setdefault(threads[event], []).append(event)

    def _add(self, op: Op, node: Any, start: int, duration: int) -> None:
        if op.name in BOOKKEEPING:
            self._notes[LEFT_OUT_BOOKKEEPING] += 1
            return
        if self._wants_work and op.kind is Kind.COPY:
            op = op._replace(copied_bytes=_size_of_copy(node))
        trace, thread = self.trace, 0 if self._stream else node.thread_id
        if thread not in self._threads:
            unnamed = f"thread {thread}" if thread else ""
            name = self._stream or self._thread_names.get(thread, unnamed)
            self._threads[thread] = trace.add_thread(name, op.device).index
        trace.events.add(trace.add_op(op), start, duration * PS_PER_US, self._threads[thread])

    def _fill_in_types(self, graph_nodes: Iterable[Any]) -> None:
        ops = self.trace.ops
        missing = {op.name for op in ops if op.type is None}
        if not missing:
            return
        types = {node.name: node.op for node in graph_nodes if node.name in missing and node.op}
        types.update(types_by_name(ops))
        ops[:] = [op if op.type else op._replace(type=types.get(op.name)) for op in ops]


def _stream_op(lane: Lane, node: Any) -> Op:
    name, op_type = split_event_name(node.node_name)
    copy = copy_type(node.node_name, node.timeline_label)
    if copy or lane.type is LaneType.ALL_COPIES:
        return Op(name, copy or "Memcpy", lane.device, Kind.COPY, kernel=copy or "Memcpy")
    kernel = kernel_name(node.node_name, node.timeline_label)
    return Op(name, op_type, lane.device, Kind.KERNEL, kernel=kernel)


def _size_of_copy(node: Any) -> int | None:
    """A transfer between workers has its size in its output, as its label rounds it."""
    for output in node.output:
        if buffer := output.tensor_description and output.tensor_description.allocation_description:
            return int(buffer.requested_bytes)
    return copied_bytes(node.timeline_label)


class _Repeats:
    """Finds the kernels that one GPU's `stream:all` and `memcpy` lanes repeat from its streams.

    It counts each (name, start, duration), because two short kernels of one op can agree to the
    microsecond. To save memory, each key is packed into one integer and equal values are shared.
    """

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        # (times counted, the last repeating lane that had it, times seen in that lane)
        self._seen: dict[int, tuple[int, int, int]] = {}
        self._shared: dict[tuple[int, int, int], tuple[int, int, int]] = {}
        self._lane = 0
        self._may_repeat = False

    def begin_lane(self, may_repeat: bool) -> None:
        self._may_repeat = may_repeat
        if may_repeat:
            self._lane += 1

    def is_repeat(self, name: str, start: int, duration: int) -> bool:
        """Tell whether this kernel was counted on another lane. If not, count it."""
        key = ((start << 48) + duration << 32) + self._names.setdefault(name, len(self._names))
        counted, lane, in_lane = self._seen.get(key, (0, 0, 0))
        if self._may_repeat:
            in_lane = in_lane + 1 if lane == self._lane else 1
        is_repeat = self._may_repeat and in_lane <= counted
        seen = (counted if is_repeat else counted + 1, self._lane, in_lane)
        self._seen[key] = self._shared.setdefault(seen, seen)
        return is_repeat
