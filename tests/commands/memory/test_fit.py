"""Whether a plan fits its device, and how the plans of real models and dumps are shown."""

import lzma

import pytest

import costwire as cw
from costwire.analysis import costs, diff
from support import hlo
from support.analysed import memory, redacted
from support.profiles import plane, span
from support.reference import DATA, shared

NEEDED = 1664  # by `hlo.training()`: its peak of 1,600 bytes, and a gap


def on_a_gpu(programs, **stats):
    kernel = span("k", 0, 10, hlo_op="kept", hlo_module="f", program_id=1, kernel_details="regs:32")
    return hlo.profile_with(programs, plane("/device:GPU:0", {"Stream #1": [kernel]}, **stats))


@pytest.mark.parametrize(("size", "fits"), [(NEEDED, True), (NEEDED - 1, False), (0, None)])
def test_the_gaps_count_against_the_devices_size(size, fits):
    space = on_a_gpu({"f(1)": hlo.training()}, memory_size=size)
    for source in space, redacted(space):
        (plan,) = memory(source).programs
        assert (plan.peak_bytes, plan.gap_bytes) == (1600, 64)
        assert (plan.capacity_bytes, plan.fits) == (size or None, fits)


def test_the_allocators_limit_comes_before_the_chips_size():
    result = memory(DATA / "gpu/mlp_bfloat16.xplane.pb.gz")
    (plan,), (allocator,) = result.programs, result.allocators
    assert (plan.capacity_bytes, plan.fits) == (allocator.capacity_bytes, True)


def compiled(name):
    return lzma.decompress((DATA / f"xla/{name}.hlo.pb.xz").read_bytes())


def test_a_program_that_ran_out_of_memory_is_shown_beside_those_that_ran():
    others = {"big(2)": "transformer.h100", "small(3)": "top_k.h100", "cpu(4)": "transformer.cpu"}
    programs = {"f(1)": hlo.training(), **{key: compiled(name) for key, name in others.items()}}
    plans = memory(on_a_gpu(programs, memory_size=2**20)).programs
    assert [(plan.name, plan.fits) for plan in plans] == [("big", False), ("f", True)]


def gpu_dump(folder, *names, ending=""):
    for number, name in enumerate(names, 9999):
        start = f"module_{number}.jit_step"
        before = cw.replace(hlo.training(), buffer_assignment=None)
        files = {
            "sm_9.0a_gpu_after_optimizations.hlo.pb": compiled(name),
            "before_optimizations.hlo.pb": cw.encode(before),
            "thunk_metadata.pb": b"\x0a\x00",
            "gpu_target_config.pbtxt": b"gpu_device_info { device_memory_size: 12000000 }",
        }
        for kind, content in files.items():
            packed = lzma.compress(content) if ending else content
            (folder / f"{start}.{kind}{ending}").write_bytes(packed)
    return folder


@pytest.mark.parametrize("ending", ["", ".xz"])
def test_a_gpus_dump_gives_the_size(run, tmp_path, ending):
    folder = gpu_dump(tmp_path, "transformer.h100", "transformer_fsdp.h100", ending=ending)
    assert [plan.fits for plan in memory(folder).programs] == [False, True]
    _, out, err = run("memory", folder)
    assert "jit_step does not fit" in out
    assert "warning" not in err
    assert "Skipped" not in err
    assert diff(folder, folder, fail_memory_above="1%", fail_work_above="1%").gate == "passed"


def test_programs_of_one_name_in_a_dump_keep_their_own_ops(tmp_path):
    names = "transformer.h100", "transformer_fsdp.h100"
    rows = {row.name: row for row in costs(gpu_dump(tmp_path, *names)).ops}
    for name, prefix in zip(names, ("jit_step/", "jit_step#2/")):
        for alone in costs(compiled(name)).ops:
            row = rows[prefix + alone.name]
            assert (row.flops, row.inputs, row.count) == (alone.flops, alone.inputs, alone.count)


def test_a_real_model_is_readable(run):
    path = shared("faults/public/maxtext_h100_train_step.hlo.pb.xz")
    (plan,) = memory(path).programs
    assert round(plan.peak_bytes / 2**20, 2) == 5548.38
    assert not any("=" in (row.scope or "") for row in plan.live)
    shown = run("memory", path, "--top", "200")[1]
    assert max(len(line) for line in shown.splitlines() if not line.startswith("note")) <= 160
    assert shown.count("Transformer/decoder") == 1
    assert "~/layers/mlp/wi_1/dot_general" in shown
    assert "AttentionOp_0/AttentionOp_0" not in shown
