"""`path`: the chain of dependent executions that takes the longest, and each op's slack."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .._collect.collect import AnalysisInputs, collect
from .._errors import Error, quoted
from .._notes import Note, counted, with_counts
from .._trace.model import micros
from .._trace.requirements import GRAPH
from ._common.selection import pattern
from ._common.units import format_time
from ._schedule import PathNode, Schedule, TypicalStep
from ._tables import Result, Row, frozen

if TYPE_CHECKING:
    from concurrent.futures import Executor

_LEAST_FACTOR = 1e-6


@frozen
class OpSlack(Row):
    name: str
    type: str | None
    device: str
    path_count: int  # of its executions on the path
    path_us: float
    slack_us: float  # how much longer an execution could take before the path would grow


@frozen
class CriticalPath(Result):
    length_us: float
    wall_us: float | None  # None for a cost graph
    share: float | None  # of the wall time, from 0 to 1
    step: int | None
    nodes: tuple[PathNode, ...]  # in order
    ops: tuple[OpSlack, ...]  # by time on the path, then by slack
    notes: tuple[Note, ...]

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return OpSlack, self.ops


def path(
    source: AnalysisInputs,
    *,
    step: int | None = None,
    tag: str | None = None,
    executor: Executor | None = None,
    speed_up: Mapping[str, float] | None = None,
) -> CriticalPath:
    """Find the critical path and each op's slack. Of several steps, a typical one is used.

    `speed_up` maps regular expressions to factors. It gives the path as if the ops with a match in
    their name were that many times as fast. If several match, the last one applies.
    """
    factors = [(pattern(text), checked_factor(factor)) for text, factor in (speed_up or {}).items()]
    collected = collect(source, GRAPH, [TypicalStep], step, tag, executor)
    trace = collected[TypicalStep].trace()
    graph = trace.graph()
    if graph is None:
        raise Error(f"no graph found; {GRAPH.advice}")
    notes = [*collected.notes, *collected[TypicalStep].notes(), *with_counts(trace.notes)]
    schedule, wall = Schedule(graph, trace), trace.steps[0].wall
    if factors:
        notes += _speed_up(schedule, {node.name for node in graph.nodes}, factors)
    ops = [OpSlack(*row) for row in schedule.slack()]
    return CriticalPath(
        length_us=schedule.length_us,
        wall_us=None if wall is None else micros(wall),
        share=schedule.share,
        step=trace.steps[0].number,
        nodes=tuple(map(schedule.node, schedule.chain)),
        ops=tuple(sorted(ops, key=lambda row: (-row.path_us, row.slack_us, row.name, row.device))),
        notes=(*notes, *schedule.notes()),
    )


def checked_factor(factor: float) -> float:
    if not factor >= _LEAST_FACTOR:  # this form refuses NaN too
        raise Error(f"a speed-up must be a factor from {_LEAST_FACTOR:f} up, not {quoted(factor)}")
    return factor


def _speed_up(
    schedule: Schedule, names: set[str], factors: list[tuple[re.Pattern[str], float]]
) -> list[Note]:
    by_name: dict[str, float] = {}
    notes, before = [], schedule.length_us
    for expression, factor in factors:
        matches = dict.fromkeys(filter(expression.search, names), factor)
        by_name.update(matches)
        if not matches:
            notes.append(Note(f"No op's name matches {expression.pattern!r}."))
    schedule.speed_up(by_name)
    change = f"from {format_time(before)} to {format_time(schedule.length_us)}"
    text = f"Changing the speed of {counted(len(by_name), 'op')} takes the path {change}. "
    return [*notes, Note(f"{text}That is a bound: the step cannot be shorter than its path.")]
