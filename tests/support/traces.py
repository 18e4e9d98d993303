"""Small constructed traces."""

import io
import math

import costwire as cw
from costwire._collect.collect import collect
from costwire._trace.requirements import OP_TIMES
from costwire.protos import (
    AllocationDescription,
    AllocationRecord,
    AllocatorMemoryUsed,
    CostGraphDef,
    DataType,
    DeviceStepStats,
    Event,
    NodeExecStats,
    NodeOutput,
    RunMetadata,
    StepStats,
    TaggedRunMetadata,
    TensorDescription,
    TensorShapeProto,
)
from costwire.readers import write_tfrecords

EPOCH = 1_700_000_000 * 10**6
CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
GPU = "/job:localhost/replica:0/task:0/device:GPU:0"
HOSTILE = [
    "=cmd()",
    "+1",
    "-1",
    " @x",
    "\t=1",
    "a\nb",
    "\x1b[2J",
    "\x9b2J",
    "\u202eabc",
    '",x',
    "</script><script>alert(1)</script>",
    "<!--<img src=x onerror=alert(1)>",
    "$data ${x}",
]


def event(name, start, duration, label="", **fields):
    return NodeExecStats(
        node_name=name,
        all_start_micros=EPOCH + start,
        all_end_rel_micros=duration,
        timeline_label=label,
        **fields,
    )


def op(name, start, duration, op_type="Op", inputs="x, ^y", **fields):
    label = f"[cpu 1.0MB 1.0MB] {name} = {op_type}({inputs})"
    return event(name, start, duration, label, **fields)


def shape(*sizes):
    return TensorShapeProto(dim=[TensorShapeProto.Dim(size=size) for size in sizes])


def tensor(*sizes, allocator="cpu", id=0, allocated=None):
    """A tensor of floats."""
    requested = 4 * math.prod(sizes)
    buffer = AllocationDescription(
        requested_bytes=requested,
        allocated_bytes=requested if allocated is None else allocated,
        allocator_name=allocator,
        allocation_id=id,
    )
    return TensorDescription(
        dtype=DataType.DT_FLOAT, shape=shape(*sizes), allocation_description=buffer
    )


def outputs(*tensors):
    return [NodeOutput(slot=slot, tensor_description=t) for slot, t in enumerate(tensors)]


def used(*records, allocator="cpu", in_use=0):
    """An op's use of an allocator. A record is (time, bytes)."""
    return AllocatorMemoryUsed(
        allocator_name=allocator,
        allocator_bytes_in_use=in_use,
        allocation_records=[
            AllocationRecord(alloc_micros=EPOCH + time, alloc_bytes=size) for time, size in records
        ],
    )


def cost_node(name, id, inputs=(), cost=0, device=CPU, **fields):
    edges = [CostGraphDef.Node.InputInfo(preceding_node=source) for source in inputs]
    return CostGraphDef.Node(
        name=name, id=id, device=device, input_info=edges, compute_cost=cost, **fields
    )


def cost_graph(*nodes):
    return CostGraphDef(node=nodes)


def noted(result, text):
    return any(text in note for note in result.notes)


def step(lanes):
    return StepStats(
        dev_stats=[DeviceStepStats(device=name, node_stats=nodes) for name, nodes in lanes.items()]
    )


def run_of(duration, nodes=3):
    """A `RunMetadata` whose ops each take `duration`."""
    ops = [op(f"n{index}", index * duration, duration) for index in range(nodes)]
    return RunMetadata(step_stats=step({CPU: ops}))


def written(write, items):
    stream = io.BytesIO()
    write(stream, items)
    return stream.getvalue()


def event_file(*events):
    """As TensorFlow writes it, with the version first."""
    return written(
        write_tfrecords, map(cw.encode, [Event(wall_time=1, file_version="brain.Event:2"), *events])
    )


def tagged(number, run, tag=None):
    trace = TaggedRunMetadata(tag=tag or f"step{number}", run_metadata=cw.encode(run))
    return Event(wall_time=100 + number, step=number, tagged_run_metadata=trace)


class _Traces(list):
    def add(self, trace):
        self.append(trace)

    def merge(self, other):
        self.extend(other)


def trace_of(inputs, **parts):
    (trace,) = collect(inputs, OP_TIMES._replace(**parts), [_Traces])[_Traces]
    return trace
