"""Building traces from cost graphs and op performance lists."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from .._notes import Note, loss
from ..readers._record import Entry
from . import graphs
from .clock import IMPOSSIBLE_DURATION, LONGEST_US
from .fields import items, tensor_of
from .memory import Footprint
from .model import PS_PER_NS, PS_PER_US, Content, Cost, CostModel, Step, Trace
from .ops import UNKNOWN_TENSOR, Kind, Op, Shapes, Tensor
from .requirements import Requirements
from .vocabulary.ops import BOOKKEEPING, LEFT_OUT_BOOKKEEPING
from .vocabulary.step_stats import is_accelerator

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
    trace.read_graph = partial(graphs.cost_graph, entry)
    return trace


def op_performance_traces(
    entries: Iterable[Entry], requirements: Requirements, step: int | None
) -> Iterator[Trace]:
    """Each `OpPerformanceList` is one trace, and all separate `OpPerformance`s are another."""
    singles, fields = [], _PERFORMANCE_FIELDS + (("op.attr",) if requirements.work else ())
    for entry in entries:
        if entry.cls.__qualname__ == "OpPerformance":
            singles.append(_performance(entry.message(fields), requirements.work))
        else:
            records = items(entry, "op_performance", fields)
            costs = [_performance(record, requirements.work) for record in records]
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
    for node, index_of, results in zip(nodes, graphs.id_tables(nodes), outputs):
        inputs: list[Tensor] = []
        for edge in node.input_info:
            index, port = index_of.get(edge.preceding_node), edge.preceding_port
            produced = () if index is None else outputs[index]
            inputs.append(produced[port] if 0 <= port < len(produced) else UNKNOWN_TENSOR)
        costs.append(_node_cost(node, types.get(node.name), Shapes(tuple(inputs), results)))
    path = "cost_graph.cost" if entry.cls.__qualname__ == "RunMetadata" else "cost"
    totals = {total.dimension: total.cost for total in items(entry, path)}
    return CostModel(costs, totals, _HIGHEST_OF_ALL_RUNS)


def add_tensors(trace: Trace, model: CostModel) -> None:
    """Give the trace each op's memory and shapes from a cost model."""
    for cost in model.costs:
        if not cost.is_bookkeeping:
            trace.memory.add_footprint(cost.op.name, cost.op.device, cost.footprint)
            trace.shapes.setdefault(cost.op.name, cost.shapes)


def _trace(content: Content, resolution: int, model: CostModel | None, step: int | None) -> Trace:
    trace = Trace(content, resolution)
    if not model or not model.costs:
        return trace
    trace.read_cost_model = partial(CostModel, *model)
    add_tensors(trace, model)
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
    from .work.tensorflow import attributes_of, work_of  # slow to import, and seldom needed

    work = work_of(cost.op.type, cost.shapes, attributes_of(attributes))
    return cost._replace(op=cost.op._replace(work=work))


def _node_cost(node: Any, op_type: str | None, shapes: Shapes) -> Cost:
    footprint = Footprint(
        node.temporary_memory_size,
        node.persistent_memory_size,
        _known_total([_allocated_size(output, node) for output in node.output_info]),
        node.host_temp_memory_size or None,
        node.device_temp_memory_size or None,
        node.device_persistent_memory_size or None,
    )
    op, times = _op(node.name, op_type, node.device), _times(node, PS_PER_US)
    is_bookkeeping = op.name in BOOKKEEPING
    return Cost(op, *times, node.inaccurate, node.is_final, footprint, shapes, is_bookkeeping)


def _allocated_size(output: Any, node: Any) -> int:
    """An output that shares the buffer of an input takes no memory."""
    return 0 if 0 <= output.alias_input_port < len(node.input_info) else int(output.size)


def _performance(record: Any, wants_work: bool) -> Cost:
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
        inputs, outputs = tuple(map(tensor_of, info.inputs)), tuple(map(tensor_of, info.outputs))
        shapes = Shapes(inputs or None, outputs or None)
    op, times = _op(record.node or op_type or "", op_type, device), _times(record, PS_PER_NS)
    cost = Cost(op, *times, None, None, footprint, shapes, op.name in BOOKKEEPING)
    return _with_work(cost, info.attr) if wants_work and info else cost


def _times(record: Any, unit: int) -> tuple[int, int, int]:
    return record.compute_cost * unit, record.compute_time * unit, record.memory_time * unit


def _op(name: str, op_type: str | None, device: str) -> Op:
    return Op(name, op_type or None, device, Kind.KERNEL if is_accelerator(device) else Kind.CPU)


def _known_total(sizes: Sequence[int]) -> int | None:
    """Add up the sizes, except for -1, which means unknown."""
    known = [size for size in sizes if size >= 0]
    return sum(known) if known else None
