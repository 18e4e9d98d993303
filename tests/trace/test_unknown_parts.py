"""An opcode, a dtype or a memory space that XLA adds later costs only its own part."""

import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire.analysis import costs, diff, memory
from costwire.protos import _hlo
from support import hlo
from support.analysed import redacted
from support.profiles import plane, span
from support.reference import DATA, shared
from support.strategies import examples
from support.traces import noted

GPU = _hlo.FrontendAttributes(map=[_hlo.FrontendAttribute(key=_hlo.GPU_ATTRIBUTE)])


def fused(*opcodes, size=100, dtype=None, turns=None):
    """A fusion of element-wise ops, perhaps in a loop. `dtype` is the number of its input's."""
    vector = f"f32[{size}]"
    first = hlo.instruction(1, "p", "parameter", vector)
    if dtype:
        first = cw.replace(first, shape=_hlo.ShapeProto(element_type=dtype, dimensions=[size]))
    ops = [hlo.instruction(n + 2, f"op{n}", code, vector, n + 1) for n, code in enumerate(opcodes)]
    fusion = hlo.instruction(50, "fusion", "fusion", vector, 1, calls=[1], fusion_kind="kLoop")
    computations = [hlo.computation(1, first, *ops), hlo.computation(2, first, fusion)]
    if turns:
        config = b'{"known_trip_count":{"n":"%d"}}' % turns
        loop = hlo.instruction(60, "loop", "while", vector, 1, calls=[2], backend_config=config)
        computations.append(hlo.computation(3, first, loop))
    return hlo.program(*computations)


def profiled(program, op="fusion"):
    event = span("k", 0, 10, hlo_op=op, program_id=1, kernel_details="regs:32")
    chip = {"peak_teraflops_per_second": 1.0, "peak_hbm_bw_gigabytes_per_second": 1.0}
    return hlo.profile_with(
        {"f(1)": program}, plane("/device:GPU:0", {"Stream #1": [event]}, **chip)
    )


@pytest.mark.parametrize("recorded", [cw.encode, profiled])
def test_an_opcode_costs_only_its_flops(recorded):
    result = costs(recorded(fused("tanh", "warp", "negate")))
    (row,) = result.ops
    assert (row.flops, row.bytes_accessed, row.unknown_parts) == (200, 800, ("warp",))
    assert (row.peak_share, row.lost_us, row.bound) == (None, None, None)
    assert result.per_step.is_lower_bound
    assert noted(result, "The work of 1 op is a lower bound: it lacks warp.")
    assert not costs(recorded(fused("tanh", "negate"))).per_step.is_lower_bound


def test_a_dtype_costs_only_its_bytes():
    result = costs(profiled(fused("convert", "tanh", dtype=90)))
    (row,) = result.ops
    assert (row.flops, row.bytes_accessed, row.unknown_parts) == (200, 400, ("dtype90",))
    assert (result.covered_share, result.per_step.is_lower_bound) == (1, True)
    assert costs(profiled(fused("convert", dtype=37))).ops[0].bytes_accessed == 500


def test_a_loop_that_is_one_op_repeats_the_known_part():
    (row,) = costs(profiled(fused("tanh", "warp", turns=7), "loop")).ops
    assert (row.flops, row.bytes_accessed, row.unknown_parts) == (700, 5600, ("warp",))


def test_a_call_around_a_loop_of_unknown_length_has_no_count():
    rows = costs(shared("faults/bounds/while_a.xplane.pb.gz")).ops
    assert [(row.flops, row.unknown_parts) for row in rows if row.type == "call"] == [
        (None, ("while",))
    ]


def test_the_table_says_what_is_missing(run, tmp_path):
    (path := tmp_path / "f.hlo.pb").write_bytes(cw.encode(fused("tanh", "warp")))
    lines = run("costs", path)[1].splitlines()
    assert lines[0].startswith("one run of each program: at least 100 FLOP")
    assert lines[3].split()[-4:] == ["warp", "loop", "fusion", "fusion"]


@pytest.mark.parametrize("recorded", [cw.encode, profiled])
@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        (fused("tanh", "warp"), fused("tanh", "warp"), "passed"),
        (fused("tanh", "warp"), fused("warp", "negate"), "passed"),  # the unknown parts cancel out
        (fused("tanh", "warp"), fused("tanh", "warp", "tanh"), "failed"),
        (fused("tanh", "warp"), fused("tanh", "warp", "warp"), "undecided"),
        (fused("tanh", "warp"), fused("tanh", "weft"), "undecided"),
        (fused("tanh"), fused("tanh", "warp"), "undecided"),
        (fused("tanh"), fused("tanh", "tanh", "warp"), "failed"),  # the lower bound is too much
        (fused("tanh", "warp"), fused("tanh", "tanh"), "undecided"),
        (fused("tanh", "warp"), fused("tanh"), "passed"),
        (fused("convert"), fused("convert", dtype=90), "undecided"),
        (fused("convert", dtype=90), fused("convert", dtype=90), "passed"),
    ],
    ids=range(11),
)
def test_the_gate_takes_partial_work_as_a_lower_bound(recorded, before, after, outcome):
    assert diff(recorded(before), recorded(after), fail_work_above="5%").gate == outcome


_REAL = ["transformer.h100", "transformer.cpu", "max_pool.h100", "scanned_layers.cpu", "adam.h100"]


@examples(25)
@given(st.sampled_from(_REAL), st.sampled_from(["multiply", "add", "subtract", "tanh", "select"]))
def test_renaming_an_opcode_of_a_real_program_loses_only_its_flops(name, opcode):
    data = lzma.decompress((DATA / f"xla/{name}.hlo.pb.xz").read_bytes())
    field = b"\x12" + bytes([len(opcode)])
    changed = data.replace(field + opcode.encode(), field + opcode.upper().encode())
    whole, partial = costs(data), costs(changed)
    assert partial.per_step.bytes_accessed == whole.per_step.bytes_accessed
    assert partial.per_step.is_lower_bound == (changed != data)
    for was, now in zip(*(sorted(each.ops, key=lambda row: row.name) for each in (whole, partial))):
        assert now.flops <= was.flops if now.unknown_parts else now.flops == was.flops
    assert (
        diff(data, changed, fail_work_above="0%").gate == ("passed", "undecided")[changed != data]
    )


def in_spaces(is_for_a_gpu=True, **sizes):
    """1,000 bytes of arguments, and temporaries in the spaces given as in `s7=500`."""
    spaces = {id: (int(name[1:]), size) for id, (name, size) in enumerate(sizes.items(), 2)}
    return hlo.program(
        hlo.computation(1, hlo.instruction(1, "x", "parameter", "f32[250]")),
        values=[hlo.value(1, 1000), *(hlo.value(id, size) for id, (_, size) in spaces.items())],
        allocations=[
            hlo.allocation(1000, 1, is_entry_computation_parameter=True),
            *(hlo.allocation(size, id, color=space) for id, (space, size) in spaces.items()),
        ],
        heaps=[hlo.heap((_hlo.ALLOC, id, "x")) for id in spaces],
        frontend_attributes=GPU if is_for_a_gpu else None,
    )


def peaks(source):
    return {plan.memory_space: plan.peak_bytes for plan in memory(source).programs}


def test_what_a_space_is_depends_on_the_device():
    sizes = {"s0": 1, "s1": 10, "s2": 20, "s5": 50, "s7": 70, "s9": 90}
    on_a_gpu = in_spaces(**sizes)
    assert peaks(cw.encode(on_a_gpu)) == peaks(redacted(on_a_gpu)) == {0: 1101, 5: 50, 9: 90}
    on_a_tpu = cw.encode(in_spaces(False, **sizes))
    assert peaks(on_a_tpu) == {0: 1071, 1: 10, 2: 20, 5: 50, 9: 90}
    assert noted(memory(on_a_tpu), "whether jit_f (memory space 9) is a part of")


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        ({"s0": 4000}, {"s7": 4000}, "passed"),
        ({"s0": 4000}, {"s7": 4500}, "failed"),
        ({"s0": 4000}, {"s9": 4000}, "passed"),
        ({"s0": 4000}, {"s9": 4500}, "undecided"),
        ({"s9": 4000}, {"s0": 4000}, "undecided"),
        ({"s9": 4000}, {"s9": 4500}, "failed"),
        ({"s0": 4000}, {"s0": 4500, "s9": 10}, "failed"),
        ({"s0": 4000}, {"s0": 1000, "s5": 9000}, "passed"),
    ],
)
def test_the_gate_judges_both_readings_of_an_unknown_space(before, after, outcome):
    result = diff(*(cw.encode(in_spaces(**s)) for s in (before, after)), fail_memory_above="5%")
    assert result.gate == outcome


def test_temporaries_that_move_to_the_collectives_space():
    one, four = (shared(f"faults/xla/{name}.hlo.pb.gz") for name in ("one_gpu", "four_gpus"))
    result = diff(one, four, fail_memory_above="5%")
    (row,) = result.programs
    assert (result.gate, round(row.after / 2**20, 1), round(row.growth, 3)) == (
        "failed",
        161,
        0.118,
    )
