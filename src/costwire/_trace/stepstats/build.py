"""Building one trace for each step, from any message that holds step stats.

Step stats have a *lane* for each device, stream or view of one. Several lanes can record the same
execution, and it must count only once. docs/method/ops.md gives the rules.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ..._notes import Note, detail
from ...protos import DeviceStepStats, NodeExecStats
from ...readers._record import PROVENANCE_NAME, Entry
from .. import cost_models, graphs
from ..clock import IMPOSSIBLE_DURATION, LONGEST_US, WallClock
from ..fields import groups, items
from ..model import PS_PER_US, Content, Graph, Step, Trace
from ..nesting import nest_events, set_self_times
from ..ops import Kind, Op, Signature, types_by_name
from ..requirements import Requirements
from ..vocabulary.ops import (
    BOOKKEEPING,
    LEFT_OUT_BOOKKEEPING,
    copied_bytes,
    copy_type,
    gets_input,
    launch_of,
    with_activity,
)
from ..vocabulary.step_stats import (
    CALL_TYPES,
    WORKER_TRANSFER,
    Lane,
    LaneType,
    kernel_name,
    parse_lane,
    split_event_name,
    tensor_in_transfer,
    type_in_label,
)
from .memory import MemoryBuilder, memory_fields

_LANES = {"RunMetadata": "step_stats.dev_stats", "StepStats": "dev_stats"}
_HEADER_FIELDS = ("device", "thread_names")
_TIME_FIELDS = (
    "node_name",
    "timeline_label",
    "thread_id",
    "all_start_micros",
    "all_end_rel_micros",
    "all_start_nanos",
    "all_end_rel_nanos",
)

_REPEATED_LANE = Note(
    "A device is listed more than once; traces that were joined count as one step."
)
_LEFT_OUT_REPEATS = detail("Left out {} that stream:all or memcpy lanes repeat.", "record")
_LEFT_OUT_LANES = {
    LaneType.HOST_THREADS: detail(
        "Left out {} on /host:CPU, which repeats the host's time.", "record"
    ),
    LaneType.WAITS: detail("Left out {} on sync lanes, where the host waits for a GPU.", "record"),
}
_CALLS = Note("The time of {} may include that of the ops in the function called.", "call")
_TENSORS_FROM_COSTS = detail("The memory of each op is from the cost graph.")

_Timed = Iterable[tuple[Any, int, int]]  # (NodeExecStats, start, duration)


def step_traces(
    entries: Iterable[Entry], requirements: Requirements, only_step: int | None
) -> Iterator[Trace]:
    """The entries are of one type and from one file. Only one step is in memory at a time."""
    for step in _by_step(entries):
        trace = _build(step, requirements)
        if not trace.steps and step[0].cls.__qualname__ == "RunMetadata":
            trace = cost_models.cost_graph_trace(step[0], requirements)
        yield trace


def _by_step(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Group entries into steps.

    A `RunMetadata` or `StepStats` is one step. In a stream of `DeviceStepStats`, a new step
    starts when a device comes again. A stream of `NodeExecStats` is one step.
    """
    step: list[Entry] = []
    devices: set[str] = set()
    for entry in entries:
        if entry.cls.__qualname__ in _LANES:
            yield [entry]
            continue
        if entry.cls is DeviceStepStats:
            (device,) = items(entry, "device")
            if device in devices:
                yield step
                step, devices = [], set()
            devices.add(device)
        step.append(entry)
    if step:
        yield step


def _lanes(step: Sequence[Entry], only: Sequence[str]) -> Iterator[tuple[Any, Iterable[Any]]]:
    """Yield (lane header, its `NodeExecStats`)."""
    if step[0].cls is NodeExecStats:
        yield DeviceStepStats(), map(Entry.message, step)
    elif step[0].cls is DeviceStepStats:
        for entry in step:
            yield entry.message(_HEADER_FIELDS), items(entry, "node_stats", only)
    else:
        entry, path = step[0], _LANES[step[0].cls.__qualname__]
        yield from zip(
            items(entry, path, _HEADER_FIELDS), groups(entry, f"{path}.node_stats", only)
        )


def _build(step: Sequence[Entry], requirements: Requirements) -> Trace:
    trace, entry = Trace(Content.STEP_STATS), step[0]
    trace.libraries.add("tensorflow")
    times, memory = _EventBuilder(trace, requirements), MemoryBuilder(trace, requirements)
    lanes = [
        (parse_lane(header.device), header, nodes)
        for header, nodes in _lanes(step, _TIME_FIELDS + memory_fields(requirements))
    ]
    with_ops: list[str] = []  # the names of lanes, to notice when traces were joined
    for lane, header, nodes in sorted(lanes, key=lambda item: item[0].type):
        if requirements.memory_records and lane.type <= LaneType.LAUNCH:
            nodes = memory.watching(lane.device, nodes)
        ops_before = times.records - len(times.transferred)
        times.add_lane(lane, header, nodes)
        # A name also comes again for a lane of transfers between workers, and for each wait.
        if times.records - len(times.transferred) > ops_before and lane.type is not LaneType.WAITS:
            with_ops.append(header.device)
    trace.notes[_REPEATED_LANE] = len(with_ops) - len(set(with_ops))
    if not times.records:
        return trace
    if not entry.is_whole or any(header.device == PROVENANCE_NAME for _, header, _ in lanes):
        trace.note_lost_events()
    origin = times.finish(entry.step, graphs.partition_nodes(entry, ("name", "op")))
    memory.finish(entry.step, origin)
    trace.read_graph = partial(_graph, step, times.transferred)
    if entry.cls.__qualname__ == "RunMetadata":
        trace.read_cost_model = partial(cost_models.cost_graph_model, entry)
        if requirements.tensors and not trace.shapes and (model := trace.cost_model()):
            trace.memory.notes[_TENSORS_FROM_COSTS] = 1
            cost_models.add_tensors(trace, model)
    if requirements.work and not requirements.only_shapes and trace.shapes:
        _add_work(trace, entry, memory, requirements)
    if requirements.causes:
        trace.ops[:] = map(with_activity, trace.ops)
    return trace


def _add_work(
    trace: Trace, entry: Entry, memory: MemoryBuilder, requirements: Requirements
) -> None:
    """Give each op its work. An op whose work cannot be counted gets a signature instead."""
    from ..work.tensorflow import ATTRIBUTE_FIELDS, attributes_of, work_of  # seldom needed

    nodes = graphs.partition_nodes(entry, ("name", *ATTRIBUTE_FIELDS))
    attributes = {node.name: attributes_of(node.attr) for node in nodes}
    for index, op in enumerate(trace.ops):
        shapes, settings = trace.shapes.get(op.name), attributes.get(op.name, {})
        if op.kind is Kind.COPY or not shapes or not memory.has_fixed_shapes(op.name):
            continue
        if work := work_of(op.type, shapes, settings):
            trace.ops[index] = op._replace(work=work)
        elif requirements.comparison:
            text = f"{shapes} {sorted(settings.items())}"
            trace.ops[index] = op._replace(signature=Signature(text, op.name in attributes))


def _graph(step: Sequence[Entry], transferred: dict[int, str], trace: Trace) -> Graph | None:
    labelled = (
        (header.device, node)
        for header, nodes in _lanes(step, ("node_name", "timeline_label"))
        if parse_lane(header.device).type <= LaneType.LAUNCH
        for node in nodes
    )
    return graphs.measured_graph(step[0], labelled, trace, transferred)


class _EventBuilder:
    """Adds the events of one step to a trace. Give it the lanes in the order of `LaneType`."""

    def __init__(self, trace: Trace, requirements: Requirements) -> None:
        self.trace = trace
        self._wants_work = requirements.work
        self.records = 0  # the number that were read, including those left out
        self.transferred: dict[int, str] = {}  # the tensor of each transfer between workers
        self._clock = WallClock(trace)
        self._notes = trace.notes
        self._repeats: defaultdict[str, _RepeatFinder] = defaultdict(_RepeatFinder)  # by GPU
        self._has_executor_lanes = False
        self._host_threads: dict[int, list[int]] = {}  # the events of each thread of /host:CPU
        # These are for the current lane.
        self._threads: dict[int, int] = {}  # indexes into `Trace.threads`, by id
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
        trace, ops = self.trace, self.trace.ops
        if missing := {op.name for op in ops if op.type is None}:
            types = {node.name: node.op for node in graph_nodes if node.name in missing and node.op}
            types.update(types_by_name(ops))
            ops[:] = [op if op.type else op._replace(type=types.get(op.name)) for op in ops]
        for index, op in enumerate(ops):
            if op.kind is Kind.CPU and gets_input(op.type):
                ops[index] = op._replace(kind=Kind.WAIT)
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
            elif name == WORKER_TRANSFER and op.type is None:  # no graph has a node for it
                op = Op(name, name, lane.device, Kind.COPY)
                self.transferred[len(self.trace.events)] = tensor_in_transfer(label) or name
            self._add(op, node, start, duration)

    def _add_stream(self, lane: Lane, timed: _Timed) -> None:
        repeats, may_repeat = self._repeats[lane.device], lane.type is not LaneType.STREAM
        repeats.lane += 1
        for node, start, duration in timed:
            if repeats.is_repeat(node.node_name, start, duration, may_repeat):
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
            op = Op(*split_event_name(node.node_name), lane.device, Kind.CPU)
            self._add(op, node, start, duration)
            if len(threads) > event:  # it was not left out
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


def _stream_op(lane: Lane, node: Any) -> Op:
    name, op_type = split_event_name(node.node_name)
    copy = copy_type(node.node_name, node.timeline_label)
    if copy or lane.type is LaneType.ALL_COPIES:
        return Op(name, copy or "Memcpy", lane.device, Kind.COPY, kernel=copy or "Memcpy")
    kernel = kernel_name(node.node_name, node.timeline_label)
    return Op(name, op_type, lane.device, Kind.KERNEL, kernel=kernel)


def _size_of_copy(node: Any) -> int | None:
    """The output's size is preferred, as the label of a transfer between workers rounds it."""
    for output in node.output:
        if buffer := output.tensor_description and output.tensor_description.allocation_description:
            return int(buffer.requested_bytes)
    return copied_bytes(node.timeline_label)


class _RepeatFinder:
    """Finds the kernels that one GPU's `stream:all` and `memcpy` lanes repeat from its streams.

    Two short kernels of one op can have the same start and duration, so it counts how often each
    (name, start, duration) occurs. To save memory, each such key is packed into one integer, and
    equal values are shared.
    """

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        # (times counted, the last lane that had it, times seen in that lane)
        self._seen: dict[int, tuple[int, int, int]] = {}
        self._shared: dict[tuple[int, int, int], tuple[int, int, int]] = {}
        self.lane = 0  # the number of the current lane

    def is_repeat(self, name: str, start: int, duration: int, may_repeat: bool) -> bool:
        """Tell whether this kernel was counted on another lane. If not, count it."""
        key = ((start << 48) + duration << 32) + self._names.setdefault(name, len(self._names))
        counted, lane, in_lane = self._seen.get(key, (0, 0, 0))
        in_lane = in_lane + 1 if lane == self.lane else 1
        is_repeat = may_repeat and in_lane <= counted
        seen = (counted if is_repeat else counted + 1, self.lane, in_lane)
        self._seen[key] = self._shared.setdefault(seen, seen)
        return is_repeat
