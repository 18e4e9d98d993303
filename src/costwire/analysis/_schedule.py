"""The longest chain through a step's executions, and the choice of a typical step for it."""

from __future__ import annotations

from array import array
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from .._notes import Note, counted, with_counts
from .._trace.model import Graph, Node, NodeRole, Trace, micros
from .._trace.ops import HOST_KINDS, Kind
from ._tables import Row, frozen
from ._timelines.executions import UnrolledGraph

_OVERLAPS = Note(
    "Ops overlap those that they depend on, so the path counts only the time after those."
)
_FREE_ITERATIONS = Note(
    "The path lets any number of iterations overlap, whatever parallel_iterations is."
)
_ONE_ITERATION = Note("A cost graph has no iterations, so a loop counts once.")
_CYCLES = Note("Cut {} that closed a cycle other than a loop's.", "edge")

_MOST_CANDIDATES = 15


@frozen
class PathNode(Row):
    """One execution on the path."""

    name: str
    type: str | None
    device: str
    kind: str | None
    start_us: float | None  # after the start of the step
    duration_us: float


class Schedule:
    """The earliest time at which each execution could end, given enough devices and threads."""

    def __init__(self, graph: Graph, trace: Trace) -> None:
        self._graph, self._trace, self._wall = graph, trace, trace.steps[0].wall
        self._executions = executions = UnrolledGraph(graph, trace, self._wall is not None)
        self._notes: list[Note] = []
        self._times = [run.time for run in executions.runs]
        roles = {node.role for node in graph.nodes}
        if NodeRole.RECEIVES in roles:
            self._discount_overlap(
                execution
                for execution, node in enumerate(executions.nodes)
                if node.role is NodeRole.RECEIVES and executions.runs[execution].kind in HOST_KINDS
            )
        self._find_ends()
        has_loop = NodeRole.NEXT_ITERATION in roles
        if self._wall is None:
            if has_loop:
                self._notes.append(_ONE_ITERATION)
        elif has_loop and self._length < self._wall / 2:
            self._notes.append(_FREE_ITERATIONS)
        elif self._length > self._wall:
            # Clocks differ between devices, so start times are used only as a last resort.
            self._notes.append(_OVERLAPS)
            self._discount_overlap(executions.order)
            self._find_ends()

    def speed_up(self, factors: Mapping[str, float]) -> None:
        """Divide each execution's time by the factor for its op's name, if there is one."""
        self._times = [
            round(time / factors[node.name]) if node.name in factors else time
            for time, node in zip(self._times, self._executions.nodes)
        ]
        self._find_ends()

    @property
    def length_us(self) -> float:
        return micros(self._length)

    @property
    def share(self) -> float | None:
        return self._length / self._wall if self._wall else None

    def notes(self) -> list[Note]:
        counts = {**self._graph.notes, _CYCLES: self._executions.cut_edges}
        return [*with_counts(counts), *self._notes]

    @cached_property
    def chain(self) -> list[int]:
        """The executions on the path that took time or have a record, in order."""
        executions, chain = self._executions, []
        # On a tie take the last, so that the path continues through ops that took no time.
        last = self._latest(reversed(executions.order))
        while last is not None:
            if self._times[last] or self._is_shown(last):
                chain.append(last)
            last = self._latest(executions.waited_for(last))
        return chain[::-1]

    def events_on_path(self) -> set[int]:
        return {event for e in self.chain for event in self._executions.runs[e].events}

    def arrows(self) -> Iterator[tuple[int, int, str]]:
        """Yield (an event, an event that waited for it, the kind of arrow)."""
        runs, chain = self._executions.runs, self.chain
        critical = set(zip(chain, chain[1:]))
        # A node without events has no place to draw, so the latest of its inputs stands for it.
        last_recorded: list[int | None] = [None] * len(runs)
        for execution in self._executions.order:
            run = runs[execution]
            links = [last_recorded[link] for link in self._executions.waited_for(execution)]
            producers = [producer for producer in dict.fromkeys(links) if producer is not None]
            if not run.events:
                last_recorded[execution] = self._latest(producers)
                continue
            last_recorded[execution] = execution
            if run.launch is not None:
                yield run.launch, run.events[0], "launch"
            for producer in producers:
                kind = "critical path" if (producer, execution) in critical else "dependency"
                yield runs[producer].events[-1], run.events[0], kind

    def copies(self) -> dict[str, str]:
        """Map the name of each receiving node to the name of the copy that it stands for."""
        return {
            node.name: self._trace.op_of(run.events[0]).name
            for node, run in zip(self._executions.nodes, self._executions.runs)
            if run.kind is Kind.COPY
        }

    def longest(self, count: int) -> list[int]:
        return sorted(self.chain, key=lambda execution: -self._times[execution])[:count]

    def _latest(self, executions: Iterable[int]) -> int | None:
        return max(executions, key=lambda execution: self._ends[execution], default=None)

    def _find_ends(self) -> None:
        ends = self._ends = [0] * len(self._times)
        for execution in self._executions.order:
            ready = 0
            for link in self._executions.waited_for(execution):
                if ends[link] > ready:
                    ready = ends[link]
            ends[execution] = ready + self._times[execution]
        self._length = max(ends, default=0)

    def _discount_overlap(self, executions: Iterable[int]) -> None:
        """Count only the time after an execution's inputs ended, so no chain exceeds the wall."""
        runs, wall = self._executions.runs, self._wall or 0
        ends, after_inputs = [0] * len(runs), [0] * len(runs)
        for execution in self._executions.order:
            ready = max([ends[link] for link in self._executions.waited_for(execution)], default=0)
            ends[execution] = max(ready, min(runs[execution].end, wall))
            after_inputs[execution] = ends[execution] - ready
        for execution in executions:
            self._times[execution] = min(self._times[execution], after_inputs[execution])

    def _is_shown(self, execution: int) -> bool:
        if self._wall is None:
            return self._executions.nodes[execution].role is not NodeRole.BOOKKEEPING
        return self._executions.runs[execution].kind is not None

    def node(self, execution: int) -> PathNode:
        run = self._executions.runs[execution]
        kind = run.kind.value if run.kind else None
        start = micros(run.start) if run.kind else None
        return PathNode(*self._identity(execution), kind, start, micros(self._times[execution]))

    def _identity(self, execution: int) -> tuple[str, str | None, str]:
        node, run = self._executions.nodes[execution], self._executions.runs[execution]
        if not run.events:
            return node.name, node.type, node.device
        op = self._trace.op_of(run.events[0])
        return node.name, op.type if run.kind is Kind.COPY else node.type, node.device or op.device

    def slack(self) -> Iterator[tuple[str, str | None, str, int, float, float]]:
        """Yield each op's name, type and device, its count and time on the path, and its slack."""
        executions, times = self._executions, self._times
        after = [0] * len(times)  # the longest chain that follows
        for execution in reversed(executions.order):
            for link in self._executions.waited_for(execution):
                after[link] = max(after[link], after[execution] + times[execution])
        on_path = set(self.chain)
        firsts: dict[Node, int] = {}
        slacks: dict[Node, int] = {}
        path_times: dict[Node, list[int]] = {}
        for execution, node in enumerate(executions.nodes):
            if execution in on_path or self._is_shown(execution):
                slack = self._length - self._ends[execution] - after[execution]
                firsts.setdefault(node, execution)
                slacks[node] = min(slacks.get(node, slack), slack)
                if execution in on_path:
                    path_times.setdefault(node, []).append(times[execution])
        for node, first in firsts.items():
            on = path_times.get(node, ())
            yield *self._identity(first), len(on), micros(sum(on)), micros(slacks[node])


class TypicalStep:
    """A collector that finds the step whose wall time is nearest the median.

    It keeps only a few steps: most are near the median so far, and some are in case that moves.
    """

    def __init__(self) -> None:
        self._walls = array("d")
        self._candidates: list[Trace] = []
        self._has_several_files = False

    def add(self, trace: Trace) -> None:
        if trace.steps and trace.read_graph:
            insort(self._walls, _wall(trace))
            self._consider(trace)

    def merge(self, other: TypicalStep) -> None:
        for wall in other._walls:
            insort(self._walls, wall)
        for trace in other._candidates:
            self._consider(trace)
        self._has_several_files |= bool(other._walls) and len(self._walls) > len(other._walls)

    def __bool__(self) -> bool:
        return bool(self._candidates)

    def trace(self) -> Trace:
        # On a tie take the last, since a cost graph grows more complete with every run.
        return min(reversed(self._candidates), key=self._distance)

    def notes(self) -> list[Note]:
        if len(self._walls) < 2:
            return []
        trace, steps = self.trace(), counted(len(self._walls), "step")
        number = trace.steps[0].number
        which = "one step" if number is None else f"step {number}"
        where = f" in {trace.files[0]}" if self._has_several_files and trace.files else ""
        start, end = f"The path is of {which}", f", which is typical of the {steps}."
        return [Note(start + where + end, shareable=start + end)]

    def _consider(self, trace: Trace) -> None:
        self._candidates.append(trace)
        if len(self._candidates) > _MOST_CANDIDATES:
            self._candidates.remove(self._least_missed())

    def _least_missed(self) -> Trace:
        """Choose the candidate to drop: one that is close to others and far from the median."""
        ranked = sorted(self._candidates, key=_wall)
        ranks = [0, *(bisect_left(self._walls, _wall(trace)) for trace in ranked), len(self._walls)]
        middle = (len(self._walls) - 1) // 2
        losses = [
            (after - before) / (abs(rank - middle) + 0.1)
            for before, rank, after in zip(ranks, ranks[1:], ranks[2:])
        ]
        return ranked[losses.index(min(losses))]

    def _distance(self, trace: Trace) -> float:
        return abs(_wall(trace) - self._walls[(len(self._walls) - 1) // 2])


def _wall(trace: Trace) -> float:
    return float(trace.steps[0].wall or 0)
