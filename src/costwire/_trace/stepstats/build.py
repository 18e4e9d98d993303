"""Building one trace for each step, from any message that holds step stats."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from ..._notes import Note
from ...protos import DeviceStepStats, NodeExecStats
from ...readers._record import PROVENANCE_NAME, Entry
from .. import cost_models, graphs
from ..fields import groups, items
from ..model import Content, Graph, Trace
from ..ops import Kind, Signature
from ..requirements import Requirements
from ..vocabulary.ops import with_activity
from ..vocabulary.step_stats import LaneType, parse_lane
from .memory import MemoryBuilder, memory_fields
from .times import TIME_FIELDS, TimeBuilder

_LANES = {"RunMetadata": "step_stats.dev_stats", "StepStats": "dev_stats"}
_HEADER_FIELDS = ("device", "thread_names")

_REPEATED_LANE = Note(
    "A device is listed more than once; traces that were joined count as one step."
)


def step_traces(
    entries: Iterable[Entry], requirements: Requirements, only_step: int | None
) -> Iterator[Trace]:
    """The entries have one type and are from one file. Only one step is in memory at a time."""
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
    times, memory = TimeBuilder(trace, requirements), MemoryBuilder(trace, requirements)
    lanes = [
        (parse_lane(h.device), h, nodes)
        for h, nodes in _lanes(step, TIME_FIELDS + memory_fields(requirements))
    ]
    with_ops: list[str] = []  # transfers between workers have a second lane of the same name
    for lane, header, nodes in sorted(lanes, key=lambda item: item[0].type):
        if requirements.memory_records and lane.type <= LaneType.LAUNCH:
            nodes = memory.watching(lane.device, nodes)
        ops_before = times.records - len(times.transferred)
        times.add_lane(lane, header, nodes)
        # TensorFlow opens a new sync lane for every wait.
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
        if requirements.tensors and not trace.shapes:
            cost_models.add_tensors(trace, cost_models.cost_graph_model(entry))
    if requirements.work and trace.shapes:
        _add_work(trace, entry, memory, requirements)
    if requirements.causes:
        trace.ops[:] = map(with_activity, trace.ops)
    return trace


def _add_work(
    trace: Trace, entry: Entry, memory: MemoryBuilder, requirements: Requirements
) -> None:
    from ..work.tensorflow import ATTRIBUTE_FIELDS, attributes_of, work_of  # seldom needed

    nodes = graphs.partition_nodes(entry, ("name", *ATTRIBUTE_FIELDS))
    attributes = {node.name: attributes_of(node.attr) for node in nodes}
    for index, op in enumerate(trace.ops):
        if (
            op.kind is not Kind.COPY
            and op.name in trace.shapes
            and memory.has_fixed_shapes(op.name)
        ):
            shapes, settings = trace.shapes[op.name], attributes.get(op.name, {})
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
