"""The memory plans of compiled programs, in profiles and on their own."""

import gzip
import json

import pytest

import costwire as cw
from costwire.analysis import diff
from costwire.protos import _hlo
from support import hlo
from support.analysed import costs, memory, summary, why
from support.profiles import host, span
from support.reference import DATA, corpus, recording, shared
from support.traces import noted

PLANS = DATA / "plans"
TRUTH = json.loads((PLANS / "truth.json").read_text())


def plan(name):
    (program,) = memory(PLANS / f"{name}.hlo.pb.gz").programs
    return program


def ran(*names, id=1, start=0):
    return [span(n, start + at, 1, hlo_op=n, program_id=id) for at, n in enumerate(names)]


@pytest.mark.parametrize("name", TRUTH)
def test_the_sizes_are_those_of_xprof_and_jax(name):
    own, truth = plan(name), TRUTH[name]
    assert own.peak_bytes == truth["xprof"]
    assert (own.argument_bytes, own.donated_bytes) == (truth["argument"], truth["alias"])
    assert own.output_bytes + own.donated_bytes == truth["output"]
    assert 0 <= truth["temp"] - own.temp_bytes < 512  # JAX counts the gaps between buffers too
    for rows in (own.live, own.layers, own.passes):
        assert sum(row.bytes for row in rows) == own.peak_bytes


@pytest.mark.parametrize(
    ("path", "name", "peak"),
    [
        ("faults/recorded/jax_memory.xplane.pb.gz", "jit_attention_loss", 51_920_928),
        ("faults/recorded/xla_dump", "jit_attention_loss", 825_447_415_840),
        ("faults/public/tpuvm_matmul.hlo_proto.pb", "jit_matmul", 1_572_864),
        ("profiles/public/jax_amd_te_attention.xplane.pb", "jit_loss_fn", 520_618_120),
        ("profiles/public/jax_mi300_conv_legacy.xplane.pb", "jit_forward_3d_conv", 1_158_144_000),
        ("corpus/public/tpu_inference_2.xplane.pb", "jit_f", 21_474_836_512),
    ],
)
def test_xprofs_peaks_of_other_programs(path, name, peak):
    highest = memory(shared(path)).programs[0]
    assert (highest.name, highest.peak_bytes) == (name, peak)


def test_what_is_live_and_where_it_comes_from():
    (own,) = memory(cw.encode(hlo.training())).programs
    assert [(r.op, r.purpose, r.layer, r.made_in, r.source_line) for r in own.live] == [
        ("brief", "temp", "net/dense", "forward", "model.py:4"),
        ("grad", "output", "net/dense", "backward", "model.py:3"),
        ("kept", "temp", "net/dense", "forward", "model.py:3"),
        ("w.1", "argument", "(argument params)", "other", None),
    ]
    assert {(row.dtype, row.shape, row.bytes) for row in own.live} == {("f32", (100,), 400)}
    assert (own.peak_op, own.peak_layer, own.peak_pass) == ("brief", "net/dense", "forward")
    assert [row.op for row in own.live if row.is_kept_for_backward] == ["kept"]


def test_activations_stand_out_unless_they_are_recomputed():
    kept, recomputed = plan("scan"), plan("scan_remat")
    assert kept.kept_for_backward_bytes > 0.8 * kept.peak_bytes
    assert recomputed.kept_for_backward_bytes == 6 * 512 * 64 * 4  # only each block's input
    assert "recompute" in {row.name for row in recomputed.passes}


def test_what_a_scan_stacks_belongs_to_the_layer_that_made_it():
    first, second, *_ = plan("scan").live
    assert {(row.shape, row.layer) for row in (first, second)} == {((6, 512, 512), "attention")}


def test_a_profile_has_the_plan_of_its_dump():
    result = memory(PLANS / "scan_remat.xplane.pb.gz")
    assert (result.programs, result.allocators) == ((plan("scan_remat"),), ())
    assert noted(result, "leaves out other live arrays")
    assert summary(PLANS / "scan_remat.xplane.pb.gz").programs[0].name == "jit_step"


def test_only_the_programs_that_ran_in_the_chosen_steps_count():
    programs = {f"jit_{n}({n})": hlo.training(100 * n) for n in (1, 2, 3)}
    marks = [span("train", 10 * n, 10, step_num=n) for n in (1, 2)]
    space = hlo.profile_with(
        programs, host(*marks, *ran("kept", start=11), *ran("kept", id=2, start=21))
    )
    assert [row.peak_bytes for row in memory(space).programs] == [3200, 1600]
    assert [row.peak_bytes for row in memory(space, step=1).programs] == [1600]
    nothing_ran = memory(hlo.profile_with(programs, host(*marks)))
    assert [row.name for row in nothing_ran.programs] == ["jit_3", "jit_2", "jit_1"]
    assert noted(nothing_ran, "No program is seen to run")


def test_other_memory_spaces_have_their_own_rows():
    result = memory(corpus("tpu_inference_2.xplane.pb"))
    rows = {row.name: (row.memory_space, row.peak_bytes) for row in result.programs}
    assert rows["jit_f (host memory)"] == (5, 15 * 2**30)
    assert len(result.allocators) == 4


def test_several_heaps_add_up_and_thread_local_memory_does_not():
    training = hlo.training()
    buffers = training.buffer_assignment
    more = cw.replace(
        buffers,
        logical_buffers=[*buffers.logical_buffers, hlo.value(50, 7), hlo.value(51, 9)],
        buffer_allocations=[
            *buffers.buffer_allocations,
            hlo.allocation(64, 50),
            hlo.allocation(9, 51, is_thread_local=True),
        ],
        heap_simulator_traces=[*buffers.heap_simulator_traces, hlo.heap((_hlo.ALLOC, 50, "x"))],
    )
    data = cw.encode(cw.replace(training, buffer_assignment=more))
    assert memory(data).programs[0].temp_bytes == 800 + 7


def test_each_op_has_its_output_and_its_scratch_space():
    space = hlo.profile_with({"f(1)": hlo.library_calls()}, host(*ran("gemm", "loop")))
    rows = [(row.name, row.output_bytes, row.temp_bytes) for row in memory(space).ops]
    assert rows == [("gemm", 256, 1000)]
    assert memory(recording("jax_healthy")).ops[0].output_bytes > 0


def test_buffers_are_decoded_only_for_memory():
    data = cw.encode(cw.replace(hlo.training(), buffer_assignment=None)) + b"\x1a\x01\xff"
    space = hlo.profile_with({"f(1)": data}, host(*ran("kept")))
    assert not any(noted(analyse(space), "corrupt") for analyse in (costs, why))
    result = summary(space)
    assert noted(result, "memory plan of 1 program is corrupt")
    assert result.ops[0].type == "tanh"
    with pytest.raises(cw.Error, match="memory plan of 1 program is corrupt"):
        memory(space)


def test_the_work_of_a_program_that_never_ran():
    result = costs(cw.encode(hlo.library_calls()))
    gemm = result.ops[0]
    assert (gemm.name, gemm.count, gemm.flops, gemm.total_us) == ("gemm", 5, 1024, None)
    assert result.per_step.flops == 5 * 1024 + 6  # the condition is tested once more
    assert [(row.name, row.bytes, row.count) for row in result.collectives] == [("gather", 1024, 1)]
    unknown = costs(cw.encode(hlo.library_calls(trip_count=b"")))
    assert unknown.ops[0].count == 1
    assert noted(unknown, "The ops in 1 loop count once")


def test_a_dump_has_the_work_that_its_profile_shows():
    planned, measured = (costs(PLANS / f"scan_remat.{end}.pb.gz") for end in ("hlo", "xplane"))
    assert planned.per_step.flops == pytest.approx(measured.per_step.flops, rel=1e-6)


@pytest.fixture
def dump(tmp_path):
    def write(folder, *programs):
        (tmp_path / folder).mkdir()
        for number, own in enumerate(programs):
            start = f"{tmp_path / folder}/module_{number:04}.{own.hlo_module.name}"
            unoptimized = cw.replace(own, buffer_assignment=None)
            for end, data in {
                "before_optimizations.hlo.pb": cw.encode(unoptimized),
                "cpu_after_optimizations.hlo.pb": cw.encode(own),
                "cpu_after_optimizations-memory-usage-report.pb": b"\n\x02\x08\x01",
                "cpu_after_optimizations.txt": b"HloModule jit_f",
            }.items():
                with open(f"{start}.{end}", "wb") as file:
                    file.write(data)
        return tmp_path / folder

    return write


def test_a_dump_counts_each_program_once(dump, run):
    folder = dump("a", hlo.training(), hlo.training(10, "jit_g"))
    assert [row.name for row in memory(folder).programs] == ["jit_f", "jit_g"]
    assert costs(folder).per_step.flops == 4 * 110
    status, out, _ = run("memory", folder)
    assert (status, "Skipped" in out, "model.py:3" in out) == (0, False, True)
    status, _, error = run("ops", folder)
    assert (status, error.count("`costwire memory`")) == (2, 1)


@pytest.mark.parametrize(
    ("after", "status", "text"),
    [
        ([hlo.training(), hlo.training(1, "jit_g")], 0, ""),
        ([hlo.training(105), hlo.training(1, "jit_g")], 0, ""),
        ([hlo.training(106), hlo.training(1, "jit_g")], 1, "planned peak of jit_f +6.0%"),
        ([hlo.training(), hlo.training(5, "jit_g")], 0, ""),  # too small to run out of memory
        ([hlo.training(), hlo.training(50, "jit_g")], 1, "planned peak of jit_g"),
        ([hlo.training(200, "jit_renamed")], 1, "jit_f -> jit_renamed +100.0%"),
        ([hlo.training(100, "jit_renamed")], 0, ""),
    ],
)
def test_the_gate_on_planned_peaks(dump, run, after, status, text):
    sides = dump("a", hlo.training(), hlo.training(1, "jit_g")), dump("b", *after)
    found, _, error = run("diff", *sides, "--fail-memory-above", "5%")
    assert (found, text in error, bool(error)) == (status, True, bool(text))


def test_the_gate_on_work_needs_no_run_either(run):
    plain, longer = (PLANS / f"{name}.hlo.pb.gz" for name in ("plain", "longer"))
    assert run("diff", plain, plain, "--fail-work-above", "0%")[0] == 0
    status, _, error = run("diff", plain, longer, "--fail-work-above", "0%", "--by", "layer")
    assert (status, "/attention +" in error) == (1, True)
    assert run("diff", plain, longer, "--fail-above", "0%")[0] == 2
    assert diff(plain, longer).programs[0].after == TRUTH["longer"]["xprof"]


def test_files_that_xprof_extracts(tmp_path):
    (tmp_path / "jit_f(1).hlo_proto.pb").write_bytes(cw.encode(hlo.training()))
    assert [row.name for row in memory(tmp_path).programs] == ["jit_f"]
    data = gzip.decompress((PLANS / "exchange.xplane.pb.gz").read_bytes())
    (tmp_path / "host.xplane.pb").write_bytes(data)
    result = memory(tmp_path)
    assert [row.name for row in result.programs] == ["jit_exchange"]
    assert not noted(result, "Left out")


@pytest.mark.parametrize(
    ("name", "data", "text"),
    [
        ("a", cw.encode(hlo.training())[:-9], "the HloProto is cut off"),
        ("a", cw.encode(cw.replace(hlo.training(), buffer_assignment=None)), "not optimized yet"),
        ("a", cw.encode(hlo.training().hlo_module), "this is an HloModuleProto"),
        ("a", b"HloModule jit_f, is_scheduled=true\n", "--xla_dump_hlo_as_proto"),
        ("module_0001.jit_f.ir-with-opt.ll", b"; ModuleID", "files of an XLA dump"),
        ("module_0001.f.after_optimizations-memory-usage-report.pb", b"\n\0", "of an XLA dump"),
        ("host.overview_page.pb", b"\x12\x03\n\x01a", "the profiler makes from"),
        ("host.memory_profile.json.gz", gzip.compress(b"{}"), "the profiler makes from"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(run, tmp_path, name, data, text):
    (tmp_path / name).write_bytes(data)
    status, _, error = run("memory", tmp_path / name)
    assert (status, text in error, "corrupt" in error) == (2, True, False)


def test_a_program_is_not_loaded_as_a_part_of_itself():
    with pytest.raises(cw.Error, match="`costwire memory`, `costs` and `diff` read it"):
        cw.load(cw.encode(hlo.training()))
