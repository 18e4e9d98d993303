"""A step's graph, and the events of each of its nodes.

The edges come from the cost graph, or else from the partition graphs, or else from the labels in
the step stats. None of these has an edge between two devices. Those edges are added by pairing each
node that sends a tensor with the node that receives it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .._notes import Note, detail
from ..readers._record import Entry
from .fields import has_field, items
from .model import PS_PER_US, Graph, Node, NodeRole, Trace
from .ops import HOST_KINDS, Kind, types_by_name
from .vocabulary.ops import BOOKKEEPING
from .vocabulary.step_stats import (
    EDGE_TENSOR,
    LOOP_EXITS,
    NEXT_ITERATIONS,
    RECEIVES,
    SENDS,
    SOURCE,
    inputs_in_label,
    is_named_next_iteration,
    split_input,
    split_transfer,
    task_of,
    type_in_label,
    unit_of,
    without_memory_notes,
)

_EDGE_FIELDS = (
    "name",
    "device",
    "id",
    "input_info.preceding_node",
    "control_input",
    "compute_cost",
)
_DEFINITION_FIELDS = ("name", "op", "device", "input", "attr.s")
_ROLES = {
    **dict.fromkeys(NEXT_ITERATIONS, NodeRole.NEXT_ITERATION),
    **dict.fromkeys(LOOP_EXITS, NodeRole.LEAVES_LOOP),
}

_DANGLING = detail("Left out {} from nodes that are not in the graph.", "edge")
_JOINED_BY_NAME = detail(
    "Joined {} between devices by name, as there are no partition graphs.", "edge"
)
_FROM_LABELS = detail("The edges are from timeline labels; a cost graph has them more surely.")
_REPEATED = Note(
    "Without a loop, {} ran more than once; an op in a function may have the same name.", "op"
)
_NOT_IN_GRAPH = Note(
    "The graph has no place for {}, so the path leaves out their time.", "execution"
)


def cost_nodes(entry: Entry, only: Sequence[str] | None = None) -> list[Any]:
    path = {"RunMetadata": "cost_graph.node", "CostGraphDef": "node"}.get(entry.cls.__qualname__)
    return list(items(entry, path, only)) if path else []


def partition_nodes(entry: Entry, only: Sequence[str]) -> Iterator[Any]:
    if entry.cls.__qualname__ == "RunMetadata" and has_field(entry, "partition_graphs"):
        yield from items(entry, "partition_graphs.node", only)


def id_tables(nodes: Sequence[Any]) -> list[dict[int, int]]:
    """For each cost node, a table from ids to indexes. Ids are unique only within a partition."""
    table = {node.id: index for index, node in enumerate(nodes)}
    if len(table) == len(nodes):
        return [table] * len(nodes)
    tables: list[dict[int, int]] = []
    table = {}
    for index, node in enumerate(nodes):
        if node.name == SOURCE or node.id in table:
            table = {}
        table[node.id] = index
        tables.append(table)
    return tables


def cost_graph(entry: Entry, _: Trace) -> Graph | None:
    """The graph of a trace without step stats. Its nodes have costs in place of events."""
    builder = _GraphBuilder(entry)
    return builder.finish() if builder.add_cost_graph() else None


def measured_graph(
    entry: Entry, labelled: Iterable[tuple[str, Any]], trace: Trace, transferred: dict[int, str]
) -> Graph | None:
    """The graph of a step, with each node's events.

    `labelled` has (device, `NodeExecStats`), and is read only if the entry holds no graph.
    `transferred` names the tensor of each event that is a transfer between workers.
    """
    builder = _GraphBuilder(entry)
    if not (builder.add_cost_graph() or builder.add_partitions() or builder.add_labels(labelled)):
        return None
    types = types_by_name(trace.ops)
    for node in builder.nodes:
        node.type = node.type or types.get(node.name)
    graph = builder.finish()
    _place_events(graph, builder.receiver_of, trace, transferred)
    return graph


class _GraphBuilder:
    """Each public `add_` method tries one source of edges, and returns whether it is there."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.nodes: list[Node] = []
        self.notes: Counter[Note] = Counter()
        self.receiver_of: dict[str, Node] = {}  # by the name of the tensor sent
        self.definitions = list(partition_nodes(entry, _DEFINITION_FIELDS))

    def add_cost_graph(self) -> bool:
        records = cost_nodes(self.entry, _EDGE_FIELDS)
        types = {definition.name: definition.op for definition in self.definitions}
        for record, index_of in zip(records, id_tables(records)):
            cost = max(record.compute_cost, 0) * PS_PER_US
            node = Node(record.name, types.get(record.name), record.device, cost)
            producers = [edge.preceding_node for edge in record.input_info]
            for number in (*producers, *record.control_input):
                if number in index_of:
                    node.inputs.append(index_of[number])
                else:
                    self.notes[_DANGLING] += 1
            self.nodes.append(node)
        if not self.definitions:
            self._join_by_name(records)
        return bool(records)

    def add_partitions(self) -> bool:
        self._add_named([(d.name, d.device, d.op, d.input) for d in self.definitions])
        return bool(self.nodes)

    def add_labels(self, labelled: Iterable[tuple[str, Any]]) -> bool:
        labels = {
            (node.node_name, device, without_memory_notes(node.node_name, node.timeline_label))
            for device, node in labelled
        }
        ops = {
            (name, device): (name, device, type_in_label(name, label), inputs)
            for name, device, label in sorted(labels)
            if (inputs := inputs_in_label(name, label)) is not None
        }
        names = {name for name, _ in ops}
        receivers = {}  # these nodes have no records, and appear only as the inputs of others
        for _, device, _, inputs in ops.values():
            for producer, _ in map(split_input, inputs):
                transfer = None if producer in names else split_transfer(producer)
                if transfer and transfer[0] in names:
                    receivers[producer] = (producer, device, RECEIVES[0], [transfer[0]])
        self._add_named([*ops.values(), *receivers.values()])
        for node in self.nodes[len(ops) :]:
            node.role = NodeRole.RECEIVES
        self.notes[_FROM_LABELS] = 1
        return any(node.inputs for node in self.nodes)

    def finish(self) -> Graph:
        if self.definitions:
            self._join_by_tensor_name()
        for node in self.nodes:
            if node.name in BOOKKEEPING:
                node.role = NodeRole.BOOKKEEPING
            elif node.type:
                node.role = _ROLES.get(node.type, node.role)
            elif is_named_next_iteration(node.name) and not node.role:
                node.role = NodeRole.NEXT_ITERATION  # a cost graph records no types
        return Graph(self.nodes, self.notes)

    def _add_named(self, ops: Sequence[tuple[str, str, str | None, Sequence[str]]]) -> None:
        """Add (name, device, type, inputs). An input prefers a node on the same device."""
        anywhere = {name: index for index, (name, *_) in enumerate(ops)}
        on_device = {(name, device): index for index, (name, device, *_) in enumerate(ops)}
        for name, device, op_type, inputs in ops:
            node = Node(name, op_type, device)
            for producer, _ in map(split_input, inputs):
                if producer in anywhere:
                    node.inputs.append(on_device.get((producer, device), anywhere[producer]))
                else:
                    self.notes[_DANGLING] += 1
            self.nodes.append(node)

    def _join_by_tensor_name(self) -> None:
        """In partition graphs, a sending node and its receiver have the same `tensor_name`."""
        index_of = {node.name: index for index, node in enumerate(self.nodes)}
        senders, receivers = {}, []
        for definition in self.definitions:
            tensor = definition.attr.get("tensor_name")
            if tensor and tensor.s and definition.name in index_of:
                name, index = tensor.s.decode(errors="replace"), index_of[definition.name]
                if definition.op in SENDS:
                    senders[name] = index
                elif definition.op in RECEIVES:
                    receivers.append((name, self.nodes[index]))
        for name, receiver in receivers:
            self.receiver_of[name] = receiver
            if name in senders:  # otherwise the session's caller feeds it
                _join(senders[name], receiver)

    def _join_by_name(self, records: Sequence[Any]) -> None:
        """Assume that `x/_12` sends to `x/_13` if only the first of them has a data input."""
        numbered = [(key, i) for i, r in enumerate(records) if (key := split_transfer(r.name))]
        senders = {key: index for key, index in numbered if records[index].input_info}
        for (producer, number), index in numbered:
            if not records[index].input_info and (producer, number - 1) in senders:
                _join(senders[producer, number - 1], self.nodes[index])
                self.notes[_JOINED_BY_NAME] += 1


def _join(sender: int, receiver: Node) -> None:
    receiver.inputs.insert(0, sender)
    receiver.role = NodeRole.RECEIVES


def _place_events(
    graph: Graph, receiver_of: Mapping[str, Node], trace: Trace, transferred: Mapping[int, str]
) -> None:
    """Fill in `Node.events`. A copy belongs to the node that receives it."""
    finder = _NodeFinder(graph.nodes, receiver_of)
    copy_ops = {index: op for index, op in enumerate(trace.ops) if op.kind is Kind.COPY}
    copies = {(op.name, op.device) for op in copy_ops.values()}
    copies |= {(name, trace.op_of(e).device) for e, name in transferred.items()}
    receivers = {copy: finder.receiver(*copy) for copy in sorted(copies)}
    owners = [finder.named(op.name, op.device) for op in trace.ops]
    for index, op in copy_ops.items():
        owners[index] = receivers[op.name, op.device] or owners[index]
    for event, op_index in enumerate(trace.events.ops):
        node = owners[op_index]
        if event in transferred:
            node = receivers[transferred[event], trace.ops[op_index].device]
        if node:
            node.events.append(event)
        else:
            graph.notes[_NOT_IN_GRAPH] += 1
    if NodeRole.NEXT_ITERATION not in {node.role for node in graph.nodes}:
        for node in graph.nodes:
            events = node.events
            if len(events) > 1 and sum(trace.op_of(e).kind in HOST_KINDS for e in events) > 1:
                graph.notes[_REPEATED] += 1


class _NodeFinder:
    """Finds the node of an op by its name, and the node of a copy by its tensor."""

    def __init__(self, nodes: list[Node], receiver_of: Mapping[str, Node]) -> None:
        self._receiver_of = receiver_of
        self._by_name = {node.name: node for node in reversed(nodes)}
        self._by_place: dict[tuple[str, str, str], Node] = {}
        # Receiving nodes, by (the op whose output they get, the device it arrives at or leaves).
        self._arriving: defaultdict[tuple[str, str], list[Node]] = defaultdict(list)
        self._leaving: defaultdict[tuple[str, str], list[Node]] = defaultdict(list)
        self._claimed: set[Node] = set(receiver_of.values())
        self._repeated = {node.name for node in nodes if self._by_name[node.name] is not node}
        for node in reversed(nodes):
            if node.name in self._repeated:
                for key in _places(node.name, node.device):
                    self._by_place[key] = node
            if node.role is NodeRole.RECEIVES and (transfer := split_transfer(node.name)):
                self._arriving[transfer[0], unit_of(node.device)].append(node)
                self._leaving[transfer[0], unit_of(nodes[node.inputs[0]].device)].append(node)

    def named(self, name: str, device: str) -> Node | None:
        """If several nodes have this name, the one on the same device is preferred."""
        if name in self._repeated:
            for key in _places(name, device):
                if key in self._by_place:
                    return self._by_place[key]
        return self._by_name.get(name)

    def receiver(self, tensor: str, device: str) -> Node | None:
        """Find the node that receives a tensor. A node found by a guess is given out only once."""
        if tensor in self._receiver_of:
            return self._receiver_of[tensor]
        edge = EDGE_TENSOR.match(tensor)
        if not edge:
            return None
        for by_end in (self._arriving, self._leaving):
            candidates = by_end[edge[1], unit_of(device)]
            while candidates:
                if (node := candidates.pop()) not in self._claimed:
                    self._claimed.add(node)
                    return node
        return None


def _places(name: str, device: str) -> Iterable[tuple[str, str, str]]:
    """Keys for a node with and without its task, as the names of GPU lanes often omit that."""
    return (name, task_of(device), unit_of(device)), (name, "", unit_of(device))
