"""A graph unrolled into its executions, each linked to those that it waited for.

A trace does not say which iteration an execution belongs to. If an op and its input ran equally
often, we link their k-th runs. If not (at the edge of a loop, in nested loops or in branches),
we link a run to the latest run of the input that had ended by then.
"""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ... import Error
from ..._trace.intervals import length, union
from ..._trace.model import Graph, Node, NodeRole, Trace
from ..._trace.ops import HOST_KINDS, Kind

MOST_LINKS = 20_000_000
_SEVERAL = -1

_Record = tuple[int, int, Kind, int]  # start, end, kind, event


class TooManyLinksError(Error):
    """The unrolled graph would be too large, as some nodes run often and have many inputs."""


class NodeExecution(NamedTuple):
    """One execution, or *run*, of a node. On a GPU, the device works after the host's part."""

    issued: int  # when the host began it
    released: int  # when the host could go on to what follows
    start: int
    end: int
    time: int
    kind: Kind | None  # None for a node without records
    events: Sequence[int]
    launch: int | None = None  # the host's event, where the others are on a GPU


class UnrolledGraph:
    """An execution is an index into `runs` and `nodes`.

    In `order`, each execution comes after those that it waited for.
    """

    def __init__(self, graph: Graph, trace: Trace, is_measured: bool) -> None:
        self.runs: list[NodeExecution] = []
        self.nodes: list[Node] = []
        self._graph = graph
        self._of_node = [range(0)] * len(graph.nodes)
        self._by_release: dict[int, tuple[list[int], list[int]]] = {}
        self._links, self._link_starts = array("I"), array("I", [0])
        self._cut: dict[int, list[int]] = {}  # the links that remain, where some were cut

        self._is_loop_back = [node.role is NodeRole.NEXT_ITERATION for node in graph.nodes]
        node_order, self._inputs, self.cut_edges = _in_order(graph.nodes, self._is_loop_back)
        links = 0
        for index in node_order:
            node = graph.nodes[index]
            if is_measured:
                runs = _recorded_runs(node, trace) or self._unrecorded_runs(index)
            else:
                runs = [NodeExecution(0, 0, 0, 0, node.cost, None, ())]
            links += len(runs) * len(self._inputs[index])
            if links > MOST_LINKS:
                raise TooManyLinksError(
                    f"the executions have over {MOST_LINKS:,} edges, too many for a path"
                )
            first = len(self.runs)
            self.runs += runs
            self._of_node[index] = range(first, len(self.runs))
            self.nodes += [node] * len(runs)
        # Most nodes ran once, so every run of their consumers waited for that one run.
        only_runs = [
            runs[0] if len(runs) == 1 and not is_loop_back else _SEVERAL
            for runs, is_loop_back in zip(self._of_node, self._is_loop_back)
        ]
        self._link(node_order, only_runs)
        # Only the links within loops can point forward.
        self.order = self._execution_order() if self._by_release else list(range(len(self.runs)))

    def waited_for(self, execution: int) -> Sequence[int]:
        if execution in self._cut:
            return self._cut[execution]
        return self._links[self._link_starts[execution] : self._link_starts[execution + 1]]

    def _unrecorded_runs(self, index: int) -> list[NodeExecution]:
        """Make up runs for a node without events, such as a Send: one for each run of its input."""
        nodes = self._graph.nodes
        inputs = [self._of_node[i] for i in self._inputs[index] if self._of_node[i]]
        if not inputs or nodes[index].role is NodeRole.BOOKKEEPING:
            return [NodeExecution(0, 0, 0, 0, 0, None, ())]
        busiest = inputs[0] if len(inputs[0]) > 1 else max(inputs, key=len)
        ready = max([self.runs[runs[0]].released for runs in inputs if len(runs) == 1], default=0)
        times = sorted(max(self.runs[execution].released, ready) for execution in busiest)
        if nodes[index].role is NodeRole.LEAVES_LOOP:
            times = times[-1:]
        return [NodeExecution(time, time, time, time, 0, None, ()) for time in times]

    def _link(self, node_order: list[int], only_runs: list[int]) -> None:
        links, link_starts = self._links, self._link_starts
        for index in node_order:
            once, repeated = [], []
            for producer in self._inputs[index]:
                if only_runs[producer] == _SEVERAL:
                    repeated.append(producer)
                else:
                    once.append(only_runs[producer])
            executions = self._of_node[index]
            for execution in executions:
                links.fromlist(once)
                for producer in repeated:
                    links.fromlist(self._feeding_run(producer, index, execution - executions.start))
                link_starts.append(len(links))

    def _feeding_run(self, producer: int, index: int, position: int) -> list[int]:
        """List the run of `producer`, if any, that fed run number `position` of node `index`."""
        executions, nodes = self._of_node[index], self._graph.nodes
        lag = 1 if self._is_loop_back[producer] else 0  # a back edge feeds the next iteration
        if position < lag:
            return []
        by_release, releases = self._sorted_by_release(producer)
        surplus = len(by_release) - len(executions)
        # A loop's condition runs once more than its body, and that last run feeds the exit.
        if (surplus == 0 and not lag) or (
            surplus == 1 and nodes[index].role is not NodeRole.LEAVES_LOOP
        ):
            return [by_release[position - lag]]
        latest = bisect_right(releases, self.runs[executions[position]].issued) - 1
        return [by_release[min(latest, position + max(surplus, 0) - lag)]] if latest >= 0 else []

    def _sorted_by_release(self, index: int) -> tuple[list[int], list[int]]:
        if index not in self._by_release:
            executions = sorted(self._of_node[index], key=lambda e: self.runs[e].released)
            self._by_release[index] = executions, [self.runs[e].released for e in executions]
        return self._by_release[index]

    def _execution_order(self) -> list[int]:
        """Sort the executions depth first, without recursion. A link that closes a cycle is cut."""
        order: list[int] = []
        seen, done = bytearray(len(self.runs)), bytearray(len(self.runs))
        for root in range(len(self.runs)):
            stack = [] if seen[root] else [(root, iter(self.waited_for(root)))]
            seen[root] = True
            while stack:
                execution, rest = stack[-1]
                earlier = next((link for link in rest if not seen[link]), None)
                if earlier is not None:
                    seen[earlier] = True
                    stack.append((earlier, iter(self.waited_for(earlier))))
                    continue
                links = self.waited_for(execution)
                if not all(done[link] for link in links):
                    self._cut[execution] = [link for link in links if done[link]]
                done[execution] = True
                order.append(stack.pop()[0])
        return order


def _in_order(
    nodes: list[Node], is_loop_back: list[bool]
) -> tuple[list[int], list[list[int]], int]:
    """Sort each node after its inputs, ignoring the edges that go back in a loop.

    Any other cycle is cut. Return the order, each node's remaining inputs and the number of cuts.
    """
    inputs = [n.inputs if len(n.inputs) < 2 else list(dict.fromkeys(n.inputs)) for n in nodes]
    consumers: list[list[int]] = [[] for _ in nodes]
    pending = [0] * len(nodes)
    for index, producers in enumerate(inputs):
        for producer in producers:
            if not is_loop_back[producer]:
                consumers[producer].append(index)
                pending[index] += 1
    order: list[int] = []
    is_placed, cut_edges = bytearray(len(nodes)), 0
    ready = deque(index for index, count in enumerate(pending) if not count)
    cycles = _nodes_on_cycles(inputs, is_loop_back, is_placed)
    while len(order) < len(nodes):
        if not ready:
            index = next(cycles)
            kept = [i for i in inputs[index] if is_placed[i] or is_loop_back[i]]
            cut_edges += len(inputs[index]) - len(kept)
            inputs[index], pending[index] = kept, 0
            ready.append(index)
        index = ready.popleft()
        order.append(index)
        is_placed[index] = True
        for consumer in consumers[index]:
            pending[consumer] -= 1
            if not pending[consumer]:
                ready.append(consumer)
    return order, inputs, cut_edges


def _nodes_on_cycles(
    inputs: list[list[int]], is_loop_back: list[bool], is_placed: bytearray
) -> Iterator[int]:
    """Yield a node on a cycle whenever the caller finds that no unplaced node is ready."""
    for root in range(len(inputs)):
        trail = {root: iter(inputs[root])}  # each waits for the next
        while trail:
            last = next(reversed(trail))
            if is_placed[last]:
                trail.popitem()
                continue
            producer = next(s for s in trail[last] if not is_placed[s] and not is_loop_back[s])
            if producer in trail:
                yield last
            else:
                trail[producer] = iter(inputs[producer])


def _recorded_runs(node: Node, trace: Trace) -> list[NodeExecution]:
    """Group a node's events into runs, timed by their kernels and copies or else by the host."""
    starts, durations = trace.events.starts, trace.events.durations
    if len(node.events) == 1:
        (event,) = node.events
        start, end, kind = starts[event], starts[event] + durations[event], trace.op_of(event).kind
        return [NodeExecution(start, end, start, end, end - start, kind, node.events)]
    on_host: list[_Record] = []
    on_device: list[_Record] = []
    for event in node.events:
        kind = trace.op_of(event).kind
        record = (starts[event], starts[event] + durations[event], kind, event)
        (on_host if kind in HOST_KINDS else on_device).append(record)
    on_host.sort()
    if not on_device:
        return [
            NodeExecution(start, end, start, end, end - start, kind, (event,))
            for start, end, kind, event in on_host
        ]
    on_device.sort()
    count = len(on_host) or (len(on_device) if node.role is NodeRole.RECEIVES else 1)
    runs = []
    for position in range(count):
        # Kernels come in the order of their launches, and equally many for each.
        first, stop = position * len(on_device) // count, (position + 1) * len(on_device) // count
        share = on_device[first:stop]
        work = share or [on_host[position]]
        covered = union((start, end) for start, end, _, _ in work)
        start, end = covered[0][0], covered[-1][1]
        issued, released = on_host[position][:2] if on_host else (start, end)
        kind = Kind.KERNEL if any(record[2] is Kind.KERNEL for record in work) else work[0][2]
        launch = on_host[position][3] if on_host and share else None
        time, events = length(covered), [event for _, _, _, event in work]
        runs.append(NodeExecution(issued, released, start, end, time, kind, events, launch))
    return runs
