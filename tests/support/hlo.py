"""Small constructed XLA programs."""

import costwire as cw
from costwire.protos import _hlo as hlo
from support.profiles import plane, profile, span

_TYPES = {name: number for number, name in hlo.PRIMITIVE_TYPES.items()}
FOR_A_GPU = hlo.FrontendAttributes(map=[hlo.FrontendAttribute(key=hlo.GPU_ATTRIBUTE)])


def shape(text):
    """Such as "f32[2,3]". A list gives a tuple."""
    if isinstance(text, list):
        return hlo.ShapeProto(element_type=_TYPES["tuple"], tuple_shapes=list(map(shape, text)))
    dtype, _, sizes = text.rstrip("]").partition("[")
    dimensions = [int(size) for size in sizes.split(",") if size]
    return hlo.ShapeProto(element_type=_TYPES[dtype], dimensions=dimensions)


def instruction(id, name, opcode, result, *operands, scope="", line=0, calls=(), **fields):
    source = {"source_file": "/home/model.py", "source_line": line} if line else {}
    return hlo.HloInstructionProto(
        id=id,
        name=name,
        opcode=opcode,
        shape=shape(result),
        operand_ids=operands,
        called_computation_ids=calls,
        metadata=hlo.OpMetadata(op_name=scope, **source),
        **fields,
    )


def computation(id, *instructions):
    return hlo.HloComputationProto(id=id, instructions=instructions, root_id=instructions[-1].id)


def value(id, size, *index, of=None):
    """A logical buffer. By default it has the id of the instruction that makes it."""
    place = hlo.Location(instruction_id=id if of is None else of, shape_index=index)
    return hlo.LogicalBufferProto(id=id, size=size, defined_at=place)


def allocation(size, *ids, **fields):
    assigned = [hlo.Assigned(logical_buffer_id=id) for id in ids]
    return hlo.BufferAllocationProto(size=size, assigned=assigned, **fields)


def heap(*events):
    """Each event is (kind, id, instruction), with a fourth item for the value that it shares."""
    fields = ("kind", "buffer_id", "instruction_name", "share_with_canonical_id")
    return hlo.HeapSimulatorTrace(events=[hlo.HeapEvent(**dict(zip(fields, e))) for e in events])


def program(*computations, values=(), allocations=(), heaps=(), name="jit_f", **fields):
    """The last computation is the entry."""
    module = hlo.HloModuleProto(
        name=name, computations=computations, entry_computation_id=computations[-1].id, **fields
    )
    buffers = hlo.BufferAssignmentProto(
        logical_buffers=values, buffer_allocations=allocations, heap_simulator_traces=heaps
    )
    return hlo.HloProto(hlo_module=module, buffer_assignment=buffers)


def training(width=100, name="jit_f", **fields):
    """With `width` 100: 400 bytes each for an argument, an output and two temporaries."""
    size, result = 4 * width, f"f32[{width}]"
    forward, backward = "jit(f)/jvp(net)/dense", "jit(f)/transpose(jvp(net))/dense"
    entry = computation(
        9,
        instruction(1, "w.1", "parameter", result, scope="params['w']"),
        instruction(2, "kept", "tanh", result, 1, scope=f"{forward}/tanh", line=3),
        instruction(3, "brief", "exponential", result, 2, scope=f"{forward}/exp", line=4),
        instruction(4, "reuses", "negate", result, 3, scope=f"{forward}/neg", line=5),
        instruction(5, "view", "bitcast", result, 2),
        instruction(6, "grad", "add", result, 5, 1, scope=f"{backward}/add", line=3),
    )
    events = [(hlo.ALLOC, 2, "kept"), (hlo.ALLOC, 3, "brief"), (hlo.FREE, 3, "brief")]
    events += [(hlo.SHARE_WITH, 4, "reuses", 3), (hlo.FREE, 4, "reuses"), (hlo.FREE, 2, "kept")]
    return program(
        entry,
        values=[value(id, size) for id in (1, 2, 3, 4, 6)],
        allocations=[
            allocation(size, 1, is_entry_computation_parameter=True),
            allocation(size, 6, maybe_live_out=True),
            allocation(2 * size + 64, 2, 3, 4),
        ],
        heaps=[heap(*events)],
        name=name,
        **fields,
    )


def library_calls(trip_count=b'{"known_trip_count":{"n":"5"}}'):
    """A loop around a product with scratch space, and then an asynchronous collective."""
    gemm = {
        "custom_call_target": "__cublas$gemm",
        "backend_config": b'{"lhs_contracting_dimensions":["1"]}',
    }
    groups = {"replica_groups": [hlo.ReplicaGroup(replica_ids=[0, 1, 2, 3])]}
    body = computation(
        1,
        instruction(1, "state", "parameter", "f32[8,8]"),
        instruction(2, "gemm", "custom-call", ["f32[8,8]", "s8[1000]"], 1, 1, **gemm),
    )
    condition = computation(2, instruction(3, "less", "compare", "pred[]"))
    entry = computation(
        3,
        instruction(4, "x", "parameter", "f32[8,8]"),
        instruction(5, "loop", "while", "f32[8,8]", 4, calls=[1, 2], backend_config=trip_count),
        instruction(6, "gather", "all-gather-start", ["f32[8,8]", "f32[32,8]"], 5, **groups),
        instruction(7, "gathered", "all-gather-done", "f32[32,8]", 6),
    )
    return program(
        body,
        condition,
        entry,
        values=[
            value(4, 256),
            value(20, 16, of=2),
            value(21, 256, 0, of=2),
            value(22, 1000, 1, of=2),
        ],
        allocations=[allocation(256, 4, is_entry_computation_parameter=True)],
    )


def profile_with(programs, *planes):
    """`programs` has each `HloProto`, or its bytes, by the name of its module, such as "f(1)"."""
    stats = {
        name: {"Hlo Proto": own if isinstance(own, bytes) else cw.encode(own)}
        for name, own in programs.items()
    }
    names = {"": [span(name, 0, 0) for name in programs]}
    modules = cw.replace(plane("/host:metadata", names, metadata=stats), lines=())
    return profile(modules, *planes)
