"""Strategies for plausible recordings: made-up steps, written down as TensorFlow would."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from .. import Message, decode, encode, protos
from .._message import M
from ._messages import UNKNOWN_FIELD

_SCOPES = ("", "dense/", "dense_1/", "encoder/attention/", "gradients/dense/")
_TYPES = ("MatMul", "Conv2D", "BiasAdd", "Relu", "Softmax", "AddN", "ApplyAdam")
_THREADS = 2
_MOSTLY = st.sampled_from([True, True, True, False])
_ADDED_FIELDS = _MOSTLY.flatmap(lambda is_plain: st.just(b"") if is_plain else UNKNOWN_FIELD)

_TASK = "/job:localhost/replica:0/task:0"
_DATES_US = st.integers(1_500_000_000 * 10**6, 1_900_000_000 * 10**6)
_PS_PER_US = 10**6
_STEP_NUMBER = 1  # the id of that stat
_MOST_STEPS = 3


class SampleOp(NamedTuple):
    """One op with one float32 output. Times are microseconds from the start of the step."""

    name: str
    type: str
    inputs: tuple[int, ...]  # indexes of earlier executions
    shape: tuple[int, ...]
    is_on_gpu: bool
    thread: int
    start: int
    launched: int  # when the host had done its part, and a kernel starts
    end: int
    freed: int  # when the last op that reads the output ended, or else the step
    has_buffer: bool = True  # whether step stats say where the output is allocated
    unknown: bytes = b""  # what a newer TensorFlow adds to its record

    @property
    def size(self) -> int:
        return 4 * prod(self.shape)


@st.composite
def steps(draw: st.DrawFn, max_ops: int, may_use_gpu: bool) -> list[SampleOp]:
    """Each op starts after its inputs have ended. A thread, or the GPU, runs one at a time."""
    has_gpu = may_use_gpu and draw(st.booleans())
    step: list[SampleOp] = []
    idle_from = [0] * (_THREADS + 1)  # the last is the GPU
    for index in range(draw(st.integers(1, max_ops))):
        op_type = draw(st.sampled_from(_TYPES))
        name = f"{draw(st.sampled_from(_SCOPES))}{op_type}_{index}"
        inputs = tuple(draw(st.lists(st.integers(0, index - 1), max_size=3))) if index else ()
        shape = tuple(draw(st.lists(st.integers(1, 512), max_size=3)))
        is_on_gpu, thread = has_gpu and draw(st.booleans()), draw(st.integers(0, _THREADS - 1))
        ready = max([idle_from[thread], *(step[i].end for i in inputs)])
        if is_on_gpu:
            ready = max(ready, idle_from[-1])
        start, duration = ready + draw(st.integers(0, 50)), draw(st.integers(1, 5000))
        launched = idle_from[thread] = start + (draw(st.integers(1, 20)) if is_on_gpu else duration)
        end = launched
        if is_on_gpu:
            end = idle_from[-1] = launched + duration
        op = SampleOp(name, op_type, inputs, shape, is_on_gpu, thread, start, launched, end, 0)
        step.append(op._replace(has_buffer=draw(_MOSTLY), unknown=draw(_ADDED_FIELDS)))
    last_read: dict[int, int] = {}
    for op in step:
        last_read.update({i: max(op.end, last_read.get(i, 0)) for i in op.inputs})
    return [op._replace(freed=last_read.get(i, length(step))) for i, op in enumerate(step)]


def length(step: list[SampleOp]) -> int:
    return max(op.end for op in step)


def runs(*, max_ops: int = 12) -> SearchStrategy[protos.RunMetadata]:
    """One step on a CPU, or a CPU and a GPU: step stats with memory, and a cost graph."""
    return st.builds(_run, steps(max_ops, may_use_gpu=True), _DATES_US)


def profiles(*, max_ops: int = 12) -> SearchStrategy[protos.XSpace]:
    """A profile of up to three marked steps on a CPU, or a CPU and a GPU."""
    several = st.lists(steps(max_ops, may_use_gpu=True), min_size=1, max_size=_MOST_STEPS)
    return st.builds(_profile, several, _DATES_US)


def memory_logs(*, max_ops: int = 12) -> SearchStrategy[str]:
    """The text of a log of up to three steps, in which every tensor is freed."""
    several = st.lists(steps(max_ops, may_use_gpu=False), min_size=1, max_size=_MOST_STEPS)
    return st.builds(_log, several, _DATES_US)


def _run(step: list[SampleOp], date: int) -> protos.RunMetadata:
    lanes: dict[str, list[protos.NodeExecStats]] = {}
    for number, op in enumerate(step, 1):
        lanes.setdefault(_device(op), []).append(_on_host(op, number, step, date))
        if op.is_on_gpu:
            kernel = protos.NodeExecStats(
                node_name=f"{op.name}:{op.type}",
                all_start_micros=date + op.launched,
                op_end_rel_micros=op.end - op.launched,
                all_end_rel_micros=op.end - op.launched,
            )
            for stream in ("7", "all"):
                lanes.setdefault(f"/device:GPU:0/stream:{stream}", []).append(kernel)
    stats = [protos.DeviceStepStats(device=k, node_stats=tuple(v)) for k, v in lanes.items()]
    return protos.RunMetadata(
        step_stats=protos.StepStats(dev_stats=tuple(stats)),
        cost_graph=protos.CostGraphDef(node=tuple(map(_cost_node, step, range(len(step))))),
    )


def _on_host(op: SampleOp, number: int, step: list[SampleOp], date: int) -> protos.NodeExecStats:
    records = (
        protos.AllocationRecord(alloc_micros=date + op.start, alloc_bytes=op.size),
        protos.AllocationRecord(alloc_micros=date + op.freed, alloc_bytes=-op.size),
    )
    used = protos.AllocatorMemoryUsed(
        allocator_name=_allocator(op),
        total_bytes=op.size,
        peak_bytes=op.size,
        allocation_records=records,
    )
    node = protos.NodeExecStats(
        node_name=op.name,
        timeline_label=f"{op.name} = {op.type}({', '.join(step[i].name for i in op.inputs)})",
        thread_id=op.thread + 1,
        all_start_micros=date + op.start,
        op_end_rel_micros=op.launched - op.start,
        all_end_rel_micros=op.launched - op.start,
        memory=(used,),
        memory_stats=protos.MemoryStats(),
        output=(protos.NodeOutput(tensor_description=_tensor(op, number, op.has_buffer)),),
    )
    return _with_unknown(node, op)


def _with_unknown(message: M, op: SampleOp) -> M:
    return decode(type(message), encode(message) + op.unknown) if op.unknown else message


def _cost_node(op: SampleOp, number: int) -> protos.CostGraphDef.Node:
    node = protos.CostGraphDef.Node
    return node(
        name=op.name,
        device=_device(op),
        id=number,
        input_info=tuple(node.InputInfo(preceding_node=source) for source in op.inputs),
        output_info=(
            node.OutputInfo(size=op.size, dtype=protos.DataType.DT_FLOAT, shape=_shape(op)),
        ),
        compute_cost=op.end - (op.launched if op.is_on_gpu else op.start),
    )


def _profile(several: list[list[SampleOp]], date: int) -> protos.XSpace:
    ids: dict[str, int] = {}
    host: dict[str, list[protos.XEvent]] = {"python": []}
    kernels: list[protos.XEvent] = []

    def event(name: str, start: int, end: int, *stats: protos.XStat) -> protos.XEvent:
        return protos.XEvent(
            metadata_id=ids.setdefault(name, len(ids) + 1),
            offset_ps=start * _PS_PER_US,
            duration_ps=(end - start) * _PS_PER_US,
            stats=stats,
        )

    def plane(name: str, lines: dict[str, list[protos.XEvent]]) -> protos.XPlane:
        return protos.XPlane(
            name=name,
            lines=tuple(
                protos.XLine(id=number, name=line, timestamp_ns=date * 1000, events=tuple(events))
                for number, (line, events) in enumerate(lines.items())
            ),
            event_metadata={i: protos.XEventMetadata(id=i, name=n) for n, i in ids.items()},
            stat_metadata={_STEP_NUMBER: protos.XStatMetadata(id=_STEP_NUMBER, name="step_num")},
        )

    for number, now, step in _in_turn(several):
        mark = protos.XStat(metadata_id=_STEP_NUMBER, int64_value=number)
        host["python"].append(event("train", now, now + length(step), mark))
        for op in step:
            name = f"{op.name}:{op.type}"
            events = host.setdefault(f"tf_Compute/{op.thread}", [])
            events.append(_with_unknown(event(name, now + op.start, now + op.launched), op))
            if op.is_on_gpu:
                kernels.append(event(op.name, now + op.launched, now + op.end))
    gpu = [plane("/device:GPU:0", {"Stream #7(Compute)": kernels})] if kernels else []
    return protos.XSpace(planes=(plane("/host:CPU", host), *gpu))


def _log(several: list[list[SampleOp]], date: int) -> str:
    from ..text import dumps  # a vendored copy may lack it

    records: list[tuple[int, Message]] = []
    for number, now, step in _in_turn(several):
        records.append((now, protos.MemoryLogStep(step_id=number, handle="->loss")))
        for op in step:
            key = len(records)
            made = protos.MemoryLogTensorAllocation(
                step_id=number, kernel_name=op.name, tensor=_tensor(op, key)
            )
            freed = protos.MemoryLogTensorDeallocation(
                allocation_id=key, allocator_name=_allocator(op)
            )
            records += [(now + op.start, made), (now + op.freed, freed)]
    lines = []
    for time, record in sorted(records, key=lambda pair: pair[0]):
        seconds, micros = divmod(date + time, 10**6)
        body = f"{type(record).__name__} {{ {' '.join(dumps(record).split())} }}"
        lines.append(
            f"I0000 00:00:{seconds}.{micros:06} 1 log_memory.cc:35] __LOG_MEMORY__ {body}\n"
        )
    return "".join(lines)


def _in_turn(several: list[list[SampleOp]]) -> Iterator[tuple[int, int, list[SampleOp]]]:
    """Yield each step after its number and its start."""
    now = 0
    for number, step in enumerate(several, 1):
        yield number, now, step
        now += length(step) + 100


def _tensor(op: SampleOp, allocation_id: int, has_buffer: bool = True) -> protos.TensorDescription:
    buffer = protos.AllocationDescription(
        requested_bytes=op.size,
        allocated_bytes=op.size,
        allocator_name=_allocator(op),
        allocation_id=allocation_id,
    )
    return protos.TensorDescription(
        dtype=protos.DataType.DT_FLOAT,
        shape=_shape(op),
        allocation_description=buffer if has_buffer else None,
    )


def _shape(op: SampleOp) -> protos.TensorShapeProto:
    return protos.TensorShapeProto(dim=tuple(protos.TensorShapeProto.Dim(size=n) for n in op.shape))


def _device(op: SampleOp) -> str:
    return f"{_TASK}/device:{'GPU' if op.is_on_gpu else 'CPU'}:0"


def _allocator(op: SampleOp) -> str:
    return "GPU_0_bfc" if op.is_on_gpu else "cpu"
