"""Building traces from cost graphs and op performance lists."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from .._notes import Note, detail, loss
from ..readers._record import Entry
from . import graphs
from .clock import IMPOSSIBLE_DURATION, LONGEST_US
from .fields import items, tensor_of
from .memory import Footprint
from .model import PS_PER_NS, PS_PER_US, Content, Cost, CostModel, Graph, Step, Trace
from .ops import UNKNOWN_TENSOR, Kind, Op, Shapes
from .requirements import Requirements
from .vocabulary.ops import BOOKKEEPING, LEFT_OUT_BOOKKEEPING

_PERFORMANCE_FIELDS = (
    "node",
    "compute_cost",
    "compute_time",
    "memory_time",
    "temporary_memory_size",
    "op_memory",
    "op.op",
    "op.device.type",
    *(f"op.{side}.{part}" for side in ("inputs", "outputs") for part in ("dtype", "shape")),
)

_TIMES_FROM_COSTS = Note(
    "There are no step stats, so times are the cost graph's compute_cost: the highest of all "
    "runs so far, warm-up included."
)
_HIGHEST_OF_ALL_RUNS = Note(
    "A cost graph's cost is the highest of all runs so far, warm-up included."
)
_NEGATIVE = loss("Left out {} with a negative cost.", "op")
_TENSORS_FROM_COSTS = detail("The memory of each op is from the cost graph.")


def cost_graph_traces(
    entries: Iterable[Entry], requirements: Requirements, step: int | None
) -> Iterator[Trace]:
    return (cost_graph_trace(entry, requirements) for entry in entries)


def cost_graph_trace(entry: Entry, requirements: Requirements) -> Trace:
    model = cost_graph_model(entry)
    if model and requirements.work:
        model = model._replace(costs=[_with_work(cost, {}) for cost in model.costs])
    trace = _trace(Content.COST_GRAPH, PS_PER_US, model, entry.step)
    trace.notes[_TIMES_FROM_COSTS] = 1
    trace.read_graph = partial(_graph, entry)
    return trace


def _graph(entry: Entry, _: Trace) -> Graph | None:
    return graphs.cost_graph(entry)


def op_performance_traces(
    entries: Iterable[Entry], requirements: Requirements, step: int | None
) -> Iterator[Trace]:
    """Each list is a trace, and so is a whole stream of single ops."""
    singles, fields = [], _PERFORMANCE_FIELDS + (("op.attr",) if requirements.work else ())

    def cost_of(record: Any) -> Cost:
        cost = _performance(record)
        return _with_work(cost, record.op.attr) if requirements.work and record.op else cost

    for entry in entries:
        if entry.cls.__qualname__ == "OpPerformance":
            singles.append(cost_of(entry.message(fields)))
        else:
            costs = list(map(cost_of, items(entry, "op_performance", fields)))
            yield _trace(Content.OP_PERFORMANCE, PS_PER_NS, CostModel(costs, {}), entry.step)
    if singles:
        yield _trace(Content.OP_PERFORMANCE, PS_PER_NS, CostModel(singles, {}), None)


def cost_graph_model(entry: Entry) -> CostModel | None:
    nodes = graphs.cost_nodes(entry)
    if not nodes:
        return None
    types = {node.name: node.op for node in graphs.partition_nodes(entry, ("name", "op"))}
    outputs = [tuple(map(tensor_of, node.output_info)) for node in nodes]
    costs = []
    for node, index_of, own in zip(nodes, graphs.id_tables(nodes), outputs):
        producers = (
            (index_of.get(edge.preceding_node), edge.preceding_port) for edge in node.input_info
        )
        inputs = tuple(
            outputs[index][port]
            if index is not None and 0 <= port < len(outputs[index])
            else UNKNOWN_TENSOR
            for index, port in producers
        )
        costs.append(_node_cost(node, types.get(node.name), Shapes(inputs, own)))
    path = "cost_graph.cost" if entry.cls.__qualname__ == "RunMetadata" else "cost"
    totals = {total.dimension: total.cost for total in items(entry, path)}
    return CostModel(costs, totals, _HIGHEST_OF_ALL_RUNS)


def add_tensors(trace: Trace, model: CostModel | None) -> None:
    """Take the ops' memory and shapes from the cost graph, where step stats have none."""
    if model:
        trace.memory.notes[_TENSORS_FROM_COSTS] = 1
        _add_tensors(trace, model)


def _add_tensors(trace: Trace, model: CostModel) -> None:
    for cost in model.costs:
        if not cost.is_bookkeeping:
            trace.memory.add_footprint(cost.op.name, cost.op.device, cost.footprint)
            trace.shapes.setdefault(cost.op.name, cost.shapes)


def _trace(content: Content, resolution: int, model: CostModel | None, step: int | None) -> Trace:
    trace = Trace(content, resolution)
    if not model or not model.costs:
        return trace
    trace.read_cost_model = partial(CostModel, *model)
    _add_tensors(trace, model)
    if any(cost.cost for cost in model.costs):  # all zeros means that no cost is recorded
        for cost in model.costs:
            if cost.is_bookkeeping:
                trace.notes[LEFT_OUT_BOOKKEEPING] += 1
            elif cost.cost < 0:
                trace.notes[_NEGATIVE] += 1
            elif cost.cost > LONGEST_US * PS_PER_US:
                trace.notes[IMPOSSIBLE_DURATION] += 1
            else:
                trace.events.add(trace.add_op(cost.op), 0, cost.cost)
        trace.steps = [Step(step, None)]
    return trace


def _with_work(cost: Cost, attributes: Mapping[str, Any]) -> Cost:
    from .work.tensorflow import attributes_of, work_of  # seldom needed

    work = work_of(cost.op.type, cost.shapes, attributes_of(attributes))
    return cost._replace(op=cost.op._replace(work=work))


def _node_cost(node: Any, op_type: str | None, shapes: Shapes) -> Cost:
    footprint = Footprint(
        node.temporary_memory_size,
        node.persistent_memory_size,
        _known_total([_own_size(output, node) for output in node.output_info]),
        node.host_temp_memory_size or None,
        node.device_temp_memory_size or None,
        node.device_persistent_memory_size or None,
    )
    times = (time * PS_PER_US for time in (node.compute_cost, node.compute_time, node.memory_time))
    cost, compute, memory = times
    op = _op(node.name, op_type, node.device)
    flags = node.inaccurate, node.is_final
    return Cost(op, cost, compute, memory, *flags, footprint, shapes, op.name in BOOKKEEPING)


def _own_size(output: Any, node: Any) -> int:
    """An output that shares the buffer of an input takes no memory."""
    return 0 if 0 <= output.alias_input_port < len(node.input_info) else int(output.size)


def _performance(record: Any) -> Cost:
    info, used = record.op, record.op_memory
    footprint = Footprint(record.temporary_memory_size or None)
    if used:
        footprint = Footprint(
            used.temp_memory or record.temporary_memory_size,
            used.persistent_memory,
            _known_total(used.output_memory),
            device_temp=used.device_temp_memory or None,
            device_persistent=used.device_persistent_memory or None,
        )
    op_type, device, shapes = None, "", Shapes()
    if info:
        op_type, device = info.op, info.device.type if info.device else ""
        shapes = Shapes(
            *(tuple(map(tensor_of, side)) or None for side in (info.inputs, info.outputs))
        )
    cost, compute, memory = (
        time * PS_PER_NS for time in (record.compute_cost, record.compute_time, record.memory_time)
    )
    op = _op(record.node or op_type or "", op_type, device)
    return Cost(op, cost, compute, memory, None, None, footprint, shapes, op.name in BOOKKEEPING)


def _op(name: str, op_type: str | None, device: str) -> Op:
    is_accelerator = any(unit in device.rpartition("/")[2].upper() for unit in ("GPU", "TPU"))
    return Op(name, op_type or None, device, Kind.KERNEL if is_accelerator else Kind.CPU)


def _known_total(sizes: Sequence[int]) -> int | None:
    """A size of -1 is unknown."""
    known = [size for size in sizes if size >= 0]
    return sum(known) if known else None
