"""A TPU's events, which are named by the text of their instructions. Times are in microseconds."""

import pytest

import costwire as cw
from costwire.protos import _hlo
from support import hlo
from support.analysed import costs, ops, redacted
from support.profiles import plane, profile, span
from support.reference import shared


def tpu(*events, number=0, modules=()):
    return plane(f"/device:TPU:{number}", {"XLA Modules": modules, "XLA Ops": events})


@pytest.mark.parametrize(
    ("attributes", "size"),
    [
        ("replica_groups=mesh['a'=4,'b'=2] {'a','b'}", 8),
        ("replica_groups=mesh['a'=4,'b'=2] {'b'}, to_apply=%add, backend_config={}", 2),
        ("replica_groups=mesh['a'=8,'b'=3], device_ids=([3,8]T(1,0)) {'a':(2)4,'b'}", 12),
        ("replica_groups=mesh['a'=4] {'c'}", None),
        ("channel_id=1, replica_groups={{0}}", 4),
        ("channel_id=1, replica_groups={{0},{1}}", 2),
        ("channel_id=1, replica_groups={{0}}, use_global_device_ids=true", 1),
        ("replica_groups={{0},{1},{2},{3}}", 1),
        ("replica_groups={}", 4),
    ],
)
def test_groups_on_four_devices(attributes, size):
    event = span(f"%sum = f32[8] all-reduce(f32[8] %x), {attributes}", 0, 5)
    space = profile(*(tpu(event, number=number) for number in range(4)))
    for source in space, redacted(space):
        assert costs(source).collectives[0].group_size == size


def test_one_device_does_not_show_the_partitions():
    event = span("%sum = f32[8] all-reduce(f32[8] %x), channel_id=1, replica_groups={{0}}", 0, 5)
    assert costs(profile(tpu(event))).collectives[0].group_size is None


@pytest.mark.parametrize(
    ("opcode", "fields", "size"),
    [
        ("all-reduce", {"channel_id": 1}, 16),
        ("all-reduce", {"channel_id": 1, "use_global_device_ids": True}, 2),
        ("all-reduce", {}, 2),
        ("all-to-all", {"channel_id": 1}, 2),
    ],
)
def test_a_program_gives_the_partitions(opcode, fields, size):
    groups = [_hlo.ReplicaGroup(replica_ids=[0, 1])]
    only = hlo.instruction(1, "sum", opcode, "f32[8]", replica_groups=groups, **fields)
    devices = _hlo.DeviceAssignmentProto(replica_count=2, computation_count=8)
    program = hlo.program(hlo.computation(1, only), device_assignment=devices)
    assert costs(cw.encode(program)).collectives[0].group_size == size


@pytest.mark.parametrize(
    ("name", "size", "gibibytes"),
    [("tpu_mesh_groups", 8, 85.4), ("tpu_group_0", 4, 73.2), ("fused_all_reduce", 4, 73.2)],
)
def test_recorded_forms(name, size, gibibytes):
    (row,) = costs(shared(f"faults/xla/{name}.xplane.pb.gz")).collectives
    assert (row.type, row.group_size) == ("all-reduce", size)
    assert round(row.bytes_per_second / 2**30, 1) == gibibytes


START = span("%a = (f32[25], f32[25]) copy-start(f32[25] %x)", 0, 1, bytes_accessed=200)
DONE = span("%b = f32[25] copy-done((f32[25], f32[25]) %a)", 5, 1, bytes_accessed=100)


@pytest.mark.parametrize(("events", "total"), [([START, DONE], 200), ([START], 200), ([DONE], 100)])
def test_a_transfers_bytes_count_once(events, total):
    space = profile(tpu(*events))
    for source in space, redacted(space):
        assert costs(source).per_step.bytes_accessed == total


def fusion(size, start, layer, line):
    stats = {"tf_op": f"jit(f)/{layer}/mul:", "source": f"/home/model.py:{line}", "flops": size}
    return span(f"%fusion = f32[{size}] fusion(f32[{size}] %x)", start, 5, **stats)


@pytest.mark.parametrize(
    ("modules", "names"),
    [
        ([span("jit_f(1)", 0, 9), span("jit_g(2)", 10, 9)], ["jit_f/fusion", "jit_g/fusion"]),
        ([span("jit_f(1)", 0, 9), span("jit_f(2)", 10, 9)], ["jit_f(1)/fusion", "jit_f(2)/fusion"]),
        ([], ["fusion", "fusion#2"]),
    ],
)
def test_ops_of_one_name_keep_their_own_facts(modules, names):
    space = profile(tpu(fusion(8, 1, "embed", 3), fusion(64, 11, "head", 9), modules=modules))
    rows = sorted(costs(space).ops, key=lambda row: row.flops)
    assert [(row.name, row.outputs) for row in rows] == [
        (names[0], ("f32[8]",)),
        (names[1], ("f32[64]",)),
    ]
    assert sorted(row.name for row in ops(space).ops) == names
    assert sorted(row.name for row in ops(space, by="layer").ops) == ["embed", "head"]


def test_a_real_chrome_trace():
    result = costs(shared("faults/public/tpu_vllm_qwen_a.trace.json.gz"))
    rows = {row.name: row for row in result.ops}
    assert rows["jit_step_fun/fusion"].outputs == ("bf16[1024,5120]",)
    assert rows["jit_compute_logits_func/fusion"].outputs == ("bf16[8,76032]",)
    assert (rows["slice-start"].bytes_accessed, rows["slice-done"].bytes_accessed) == (0, 2**23)
