"""`StepStats` to the trace model. docs/ops.md gives the rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from sys import intern

from ..protos import NodeDef, NodeExecStats
from ._clock import DAY_US, WallClock
from ._model import Kind, Op, Trace
from ._naming import Lane, Role, copy_type, parse_lane, split_event_name, type_in_label

NEEDED_FIELDS = (
    "node_name",
    "timeline_label",
    "all_start_micros",
    "all_end_rel_micros",
    "all_start_nanos",
    "all_end_rel_nanos",
)
_BOOKKEEPING = ("_SOURCE", "_SINK")
_LONGEST_US = 30 * DAY_US  # an unset start time makes the duration a date

_LEFT_OUT_BOOKKEEPING = "Left out {} of _SOURCE and _SINK, which are bookkeeping."
_LEFT_OUT_REPEATS = "Left out {} that stream:all or memcpy lanes repeat."
_LEFT_OUT_IMPOSSIBLE = "Left out {} with a negative duration or one over 30 days."
_LEFT_OUT_LANES = {
    Role.HOST_THREADS: "Left out {} on /host:CPU, which repeats the host's time.",
    Role.WAITS: "Left out {} on sync lanes, where the host waits for a GPU.",
}
_OTHER_CLOCK = "The wall time leaves out {} on another clock, over a day from the rest."
_REPEATED_LANE = "A device is listed more than once; traces that were joined count as one step."
_NESTED_HOST_TIME = "CPU time is from /host:CPU, where a record includes those inside it."


def build_trace(
    lanes: Iterable[tuple[str, Iterable[NodeExecStats]]], graph_nodes: Iterable[NodeDef]
) -> Trace:
    """Build the model from named lanes. `graph_nodes` is read only if a type is missing."""
    builder = _Builder()
    named = list(lanes)
    builder.caveats[_REPEATED_LANE] = len(named) - len({name for name, _ in named})
    parsed = [(parse_lane(name), executions) for name, executions in named]
    for lane, executions in sorted(parsed, key=lambda pair: pair[0].role):
        builder.add_lane(lane, executions)
    return builder.finish(graph_nodes)


class _Builder:
    def __init__(self) -> None:
        self.trace = Trace()
        self.clock = WallClock()
        self.caveats = self.trace.caveats
        # For each GPU, how often each (name, start, duration) has been counted.
        self.counted: dict[str, Counter[tuple[str, int, int]]] = {}
        self.has_executor_lanes = False

    def add_lane(self, lane: Lane, nodes: Iterable[NodeExecStats]) -> None:
        timed = self._timed(nodes)
        if lane.role <= Role.LAUNCH:
            for node, start, duration in timed:
                self.has_executor_lanes = True
                self._add(_executor_op(lane, node), start, duration)
        elif lane.role <= Role.ALL_COPIES:
            self._add_stream(lane, timed)
        elif lane.role is Role.HOST_THREADS and not self.has_executor_lanes:
            for node, start, duration in timed:
                self.caveats[_NESTED_HOST_TIME] += 1
                name, op_type = split_event_name(node.node_name)
                self._add(Op(name, op_type, lane.device, Kind.CPU), start, duration)
        else:
            self.caveats[_LEFT_OUT_LANES[lane.role]] += sum(1 for _ in timed)

    def finish(self, graph_nodes: Iterable[NodeDef]) -> Trace:
        trace = self.trace
        self._fill_in_types(graph_nodes)
        trace.wall_us, self.caveats[_OTHER_CLOCK] = self.clock.measure()
        return trace

    def _timed(self, nodes: Iterable[NodeExecStats]) -> Iterator[tuple[NodeExecStats, int, int]]:
        for node in nodes:
            self.trace.records += 1
            start, duration = node.all_start_micros, node.all_end_rel_micros
            if not start and not duration:
                start, duration = node.all_start_nanos // 1000, node.all_end_rel_nanos // 1000
            if 0 <= duration <= _LONGEST_US:
                self.clock.observe(start, duration)
                yield node, start, duration
            else:
                self.caveats[_LEFT_OUT_IMPOSSIBLE] += 1

    def _add_stream(self, lane: Lane, timed: Iterable[tuple[NodeExecStats, int, int]]) -> None:
        counted = self.counted.setdefault(lane.device, Counter())
        # Counts, not a set: two short kernels of one op can agree to the microsecond.
        in_this_view: Counter[tuple[str, int, int]] = Counter()
        for node, start, duration in timed:
            key = (intern(node.node_name), start, duration)
            if lane.role is not Role.STREAM:
                in_this_view[key] += 1
                if in_this_view[key] <= counted[key]:
                    self.caveats[_LEFT_OUT_REPEATS] += 1
                    continue
            counted[key] += 1
            self._add(_stream_op(lane, node), start, duration)

    def _add(self, op: Op, start: int, duration: int) -> None:
        if op.name in _BOOKKEEPING:
            self.caveats[_LEFT_OUT_BOOKKEEPING] += 1
        else:
            self.trace.add(op, start, duration)

    def _fill_in_types(self, graph_nodes: Iterable[NodeDef]) -> None:
        ops = self.trace.ops
        missing = {op.name for op in ops if op.type is None}
        if not missing:
            return
        types = {node.name: node.op for node in graph_nodes if node.name in missing and node.op}
        types.update(
            sorted((op.name, op.type) for op in ops if op.type and op.kind is not Kind.COPY)
        )
        ops[:] = [op if op.type else op._replace(type=types.get(op.name)) for op in ops]


def _executor_op(lane: Lane, node: NodeExecStats) -> Op:
    name, op_type = node.node_name, type_in_label(node.node_name, node.timeline_label)
    if name == "RecvTensor" and op_type is None:  # a transfer between workers, not a graph node
        return Op(name, name, lane.device, Kind.COPY)
    return Op(name, op_type, lane.device, Kind.LAUNCH if lane.role is Role.LAUNCH else Kind.CPU)


def _stream_op(lane: Lane, node: NodeExecStats) -> Op:
    name, op_type = split_event_name(node.node_name)
    copy = copy_type(node.node_name, node.timeline_label)
    if copy or lane.role is Role.ALL_COPIES:
        return Op(name, copy or "Memcpy", lane.device, Kind.COPY)
    return Op(name, op_type, lane.device, Kind.KERNEL)
