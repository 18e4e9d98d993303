"""Collectives in `costs` and `why`. Times are in microseconds."""

import pytest

import costwire as cw
from costwire.protos import _hlo
from support import hlo
from support.analysed import costs, why
from support.profiles import host, plane, profile, span
from support.reference import DATA, corpus, shared

MIB = 2**20
REDUCE = "%sum = f32[250000] all-reduce(f32[250000] %x), replica_groups=[1,{}]<=[2]"
WORK = "%dot = f32[8] dot(f32[8] %x, f32[8] %x)"


def sizes(result):
    return {row.name: (row.type, row.bytes, row.group_size) for row in result.collectives}


def test_recorded_sizes_and_groups():
    assert sizes(costs(DATA / "plans/exchange.xplane.pb.gz")) == {
        "psum_invariant.7": ("all-reduce", 128 * 64 * 4, 2),
        "all_gather.3": ("all-gather", 256 * 64 * 4, 2),
        "reduce_scatter.7": ("reduce-scatter", 64 * 64 * 4, 4),
    }
    # Here XLA chose the collectives, and gives their groups as axes of the mesh.
    assert {row.group_size for row in costs(DATA / "plans/sharded.hlo.pb.gz").collectives} == {4}


def test_other_recordings():
    found = sizes(costs(shared("faults/recorded/shard_map.xplane.pb.gz")))
    assert (found["psum.7"][1:], found["reduce_scatter.7"][1:]) == ((4 * MIB, 2), (2 * MIB, 4))
    on_tpus = costs(corpus("tpu_inference_2.xplane.pb"))
    assert sizes(on_tpus) == {"all-reduce": ("all-reduce", 5 * 2**30, 2)}


_IOTA = _hlo.IotaReplicaGroupListProto(num_devices_per_group=4)
_GROUP = [_hlo.ReplicaGroup(replica_ids=[0, 2, 4, 6])]
_MESH = _hlo.MeshProto(axes=[_hlo.MeshAxis(size=2), _hlo.MeshAxis(size=8)])
_AXES = [
    _hlo.AxisRefProto(),
    _hlo.AxisRefProto(mesh_axis_index=1, sub_axis_info=_hlo.SubAxis(size=2)),
]


@pytest.mark.parametrize(
    "groups",
    [
        {"replica_groups": _GROUP},
        {"collective_device_list": _hlo.CollectiveDeviceListProto(replica_groups=_GROUP)},
        {"collective_device_list": _hlo.CollectiveDeviceListProto(iota_replica_group_list=_IOTA)},
        {"iota_collective_device_list": _IOTA},
        {
            "mesh_axes_replica_group_list": _hlo.MeshAxesReplicaGroupListProto(
                mesh=_MESH, axes=_AXES
            )
        },
        {},
    ],
)
def test_each_way_to_write_the_groups(groups):
    own = hlo.instruction(1, "sum", "all-reduce", ["f32[10]", "bf16[10]"], **groups)
    devices = _hlo.DeviceAssignmentProto(replica_count=1, computation_count=16 if groups else 4)
    program = hlo.program(hlo.computation(1, own), device_assignment=devices)
    assert sizes(costs(cw.encode(program))) == {"sum": ("all-reduce", 60, 4)}


@pytest.mark.parametrize(
    ("opcode", "sent"),
    [
        ("all-reduce", 1500),
        ("all-gather", 750),
        ("all-to-all", 750),
        ("reduce-scatter", 3000),
        ("collective-permute", 1000),
    ],
)
def test_the_bytes_that_a_device_sends(opcode, sent):
    name = f"%c = f32[250] {opcode}(f32[250] %x), replica_groups={{{{0,1,2,3}},{{4,5,6,7}}}}"
    (row,) = costs(profile(plane("/device:TPU:0", {"XLA Ops": [span(name, 0, 10)]}))).collectives
    assert (row.bytes, row.bytes_per_second) == (1000, sent * 10**5)


def test_compute_hides_a_part_of_a_kernel():
    lines = {
        "Stream #1": [span("ncclKernel", 0, 100, hlo_op="gather", program_id=1)],
        "Stream #2": [span("k", 10, 30, hlo_op="gemm", program_id=1)],
    }
    space = hlo.profile_with({"f(1)": hlo.library_calls()}, plane("/device:GPU:0", lines))
    (row,) = costs(space).collectives
    assert (row.type, row.bytes, row.total_us, row.exposed_us) == ("all-gather", 1024, 100, 70)
    assert (row.bytes_per_second, row.waiting_us) == (768 / 100e-6, None)


def test_an_asynchronous_collective_lasts_from_its_start_to_its_end():
    start = "%a = (f32[250], f32[500]) all-gather-start(f32[250] %x), replica_groups=[1,2]<=[2]"
    done = "%b = f32[500] all-gather-done((f32[250], f32[500]) %a)"
    events = [span(start, 0, 1), span(WORK, 1, 80), span(done, 81, 19)]
    events = [(*event[:3], {"program_id": 1}) for event in events]
    (row,) = costs(profile(plane("/device:TPU:0", {"XLA Ops": events}))).collectives
    assert (row.name, row.count, row.bytes, row.total_us, row.exposed_us) == ("a", 1, 2000, 20, 20)
    assert row.bytes_per_second == 1000 / 100e-6


def test_tensorflows_collectives():
    kernel = span("ncclAllReduce", 0, 10, tf_op="sum:NcclAllReduce", shape="(float[250])")
    (row,) = costs(profile(host(), plane("/device:GPU:0", {"Stream #1": [kernel]}))).collectives
    assert (row.bytes, row.group_size, row.bytes_per_second) == (1000, None, 10**8)


def devices(arrivals, group_size=2):
    """In each step of 100, a device computes until it arrives. All leave at the step's end."""
    planes = []
    for number, own in enumerate(zip(*arrivals)):
        ops = []
        for step, time in enumerate(own):
            ops += [span(WORK, 100 * step, time)]
            ops += [span(REDUCE.format(group_size), 100 * step + time, 100 - time)]
        steps = [span(str(step), 100 * step, 100, group_id=step) for step in range(len(own))]
        planes.append(plane(f"/device:TPU:{number}", {"Steps": steps, "XLA Ops": ops}))
    return profile(*planes)


@pytest.mark.parametrize(
    ("space", "waiting", "text"),
    [
        (devices([(20, 20)] * 4), 0, "sends 11.6 GiB/s or more; most of its time comes after"),
        (devices([(20, 90)] * 4), 280, "The others wait for /device:TPU:1"),
        (devices([(20, 90), (90, 20)] * 2), 280, "78% of its time is waiting for a late device"),
        (devices([(20, 20)] * 4, 8), 0, "may be waiting for a late peer"),
        (devices([(20,)] * 4), None, "may be waiting for a late peer"),
    ],
    ids=["slow link", "late device", "late in turns", "devices missing", "one device"],
)
def test_a_slow_link_is_told_from_a_late_device(space, waiting, text):
    (finding,) = (own for own in why(space).findings if own.cause == "collective")
    assert text in finding.evidence
    assert costs(space).collectives[0].waiting_us == waiting
