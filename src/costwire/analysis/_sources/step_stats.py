"""A trace for each step of any message that has step stats."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from ...protos import DeviceStepStats, NodeExecStats
from ...readers._record import Entry
from .._model import Content, Graph, Needs, Trace
from . import cost_models, graphs
from .naming import Holds, parse_lane
from .partial import groups, items
from .step_memory import MemoryBuilder, memory_fields
from .step_times import TIME_FIELDS, TimeBuilder

_LANES = {"RunMetadata": "step_stats.dev_stats", "StepStats": "dev_stats"}
_HEADER_FIELDS = ("device", "thread_names")

_REPEATED_LANE = (
    "A device is listed more than once; traces that were joined count as one step.",
    "",
)


def step_traces(entries: Iterable[Entry], needs: Needs) -> Iterator[Trace]:
    """The entries are of one type and file. Only one step is in memory at a time."""
    for step in _by_step(entries):
        trace = _build(step, needs)
        if not trace.steps and step[0].cls.__qualname__ == "RunMetadata":
            trace = cost_models.cost_graph_trace(step[0])
        yield trace


def _by_step(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Executions are all of one step. Lanes start a new one where a name comes again."""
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
    """Yield each lane, decoded without its executions, and those."""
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


def _build(step: Sequence[Entry], needs: Needs) -> Trace:
    trace, entry = Trace(Content.STEP_STATS), step[0]
    times, memory = TimeBuilder(trace), MemoryBuilder(trace, needs)
    lanes = [
        (parse_lane(h.device), h, nodes)
        for h, nodes in _lanes(step, TIME_FIELDS + memory_fields(needs))
    ]
    with_ops: list[str] = []  # transfers between workers have a second lane of the same name
    for lane, header, nodes in sorted(lanes, key=lambda item: item[0].holds):
        if needs and lane.holds <= Holds.LAUNCH:
            nodes = memory.watching(lane.device, nodes)
        ops_before = times.records - len(times.transferred)
        times.add_lane(lane, header, nodes)
        with_ops += [header.device] * (times.records - len(times.transferred) > ops_before)
    trace.time_caveats[_REPEATED_LANE] = len(with_ops) - len(set(with_ops))
    if not times.records:
        return trace
    memory.finish(times.finish(entry.step, graphs.partition_nodes(entry, ("name", "op"))))
    trace.read_graph = partial(_graph, step, times.transferred)
    if entry.cls.__qualname__ == "RunMetadata":
        trace.read_cost_model = partial(cost_models.cost_graph_model, entry)
        if Needs.TENSORS in needs and not trace.shapes:
            cost_models.add_tensors(trace, trace.read_cost_model())
    return trace


def _graph(step: Sequence[Entry], transferred: dict[int, str], trace: Trace) -> Graph | None:
    labelled = (
        (header.device, node)
        for header, nodes in _lanes(step, ("node_name", "timeline_label"))
        if parse_lane(header.device).holds <= Holds.LAUNCH
        for node in nodes
    )
    return graphs.measured_graph(step[0], labelled, trace, transferred)
