"""A trace for each step of any source that has step stats."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from .. import DecodeError, Message, iter_decode
from .._iterate import iter_groups
from ..protos import DeviceStepStats, NodeExecStats, RunMetadata, StepStats
from ..readers._record import Entry
from ._model import Trace
from ._step_stats import NEEDED_FIELDS, build_trace

# The messages that hold step stats, each with its path to the fields of a lane.
_LANE_PATHS: dict[type[Message], str] = {
    RunMetadata: "step_stats.dev_stats.",
    StepStats: "dev_stats.",
    DeviceStepStats: "",
}
STEP_STATS_TYPES = (*_LANE_PATHS, NodeExecStats)

_Lane = tuple[str, Iterable[NodeExecStats]]


def traces(entries: Iterable[Entry]) -> Iterator[tuple[str | None, Trace]]:
    """Yield each step's file and trace. Only one step is in memory at a time."""
    for (file, cls), run in groupby(entries, key=lambda entry: (entry.file, entry.cls)):
        if cls is NodeExecStats:
            nodes: Any = map(Entry.message, run)
            yield file, build_trace([("", nodes)], ())
        elif cls is DeviceStepStats:
            yield from ((file, build_trace(lanes, ())) for lanes in _steps_of_lanes(run))
        else:
            yield from ((file, build_trace(_lanes(entry), _graph_nodes(entry))) for entry in run)


def _steps_of_lanes(entries: Iterable[Entry]) -> Iterator[Iterable[_Lane]]:
    """In a stream of lanes, a step ends where a lane's name comes again."""
    step: dict[str, Iterable[NodeExecStats]] = {}
    for entry in entries:
        for name, nodes in _lanes(entry):
            if name in step:
                yield step.items()
                step = {}
            step[name] = nodes
    yield step.items()


def _lanes(entry: Entry) -> Iterator[_Lane]:
    cls, content = entry.cls, entry.content
    if isinstance(content, bytes):
        path = _LANE_PATHS[cls]
        names = iter_decode(cls, content, f"{path}device")
        groups = iter_groups(cls, content, f"{path}node_stats", only=NEEDED_FIELDS)
        for name, nodes in _explained(entry, zip(names, groups)):
            yield name, _explained(entry, nodes)
    else:
        stats: Any = (content.step_stats or StepStats()) if cls is RunMetadata else content
        for lane in (stats,) if cls is DeviceStepStats else stats.dev_stats:
            yield lane.device, lane.node_stats


def _graph_nodes(entry: Entry) -> Iterator[Any]:
    if entry.cls is not RunMetadata:
        return
    if isinstance(entry.content, bytes):
        nodes = iter_decode(entry.cls, entry.content, "partition_graphs.node", only=("name", "op"))
        yield from _explained(entry, nodes)
    else:
        for graph in entry.content.partition_graphs:
            yield from graph.node


def _explained(entry: Entry, items: Iterable[Any]) -> Iterator[Any]:
    try:
        yield from items
    except DecodeError as error:
        raise entry.corrupt(error) from None
