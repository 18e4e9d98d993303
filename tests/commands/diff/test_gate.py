"""The thresholds of `costwire diff`: time, work, and what they cannot judge."""

import json
import re
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire.analysis import diff
from costwire.readers import write_delimited
from support.profiles import host, plane, profile, span
from support.reference import DATA, corpus, recording, shared
from support.traces import event_file, noted, run_of, tagged, written

GATE = DATA / "gate"


def own(name):
    (path,) = DATA.glob(f"*/{name}.xplane.pb*")
    return path


def busy(name):
    return shared("faults") / f"gate/{name}.xplane.pb.gz"


def work_of(result):
    return {row.name: (row.before, row.after) for row in result.work}


def xla(name, start, duration, program="step", **stats):
    return span(name, start, duration, hlo_op=name, hlo_module=f"jit_{program}", **stats)


def program(times, *, gap=0, before=0, after=0, marks=True, compiles=(), flops=100, **functions):
    """A loop whose steps take these times. Other `functions` are (calls, time) after the loop."""
    main, pool, now = [span("$train.py:1 set_up", 0, before)] if before else [], [], before

    def call(function, time, compiling=0):
        nonlocal now
        main.append(span(f"PjitFunction({function})", now, compiling + time))
        main.extend([span("XlaCompile", now, compiling)] * bool(compiling))
        work = {"flops": flops, "bytes_accessed": 8}
        pool.append(xla(f"dot_{function}", now + compiling, time, function, **work))
        now += compiling + time

    for number, time in enumerate(times):
        if gap and number:
            main.append(span("$train.py:2 load", now, gap))
            now += gap
        start = now
        call("step", time, dict(compiles).get(number, 0))
        main += [span("train", start, now - start, step_num=number)] * marks
    for function, (calls, time) in functions.items():
        now += 1
        for _ in range(calls):
            call(function, time)
    main += [span("$train.py:3 save", now, after)] * bool(after)
    return profile(host(*main, pool=pool))


@pytest.fixture
def gate(run, tmp_path):
    """The status and standard error. A side is a path, a message, bytes, or a list of those."""

    def files(name, side):
        for number, item in enumerate(side if isinstance(side, list) else [side]):
            if isinstance(item, (bytes, cw.Message)):
                data = item if isinstance(item, bytes) else cw.encode(item)
                (item := tmp_path / f"{name}{number}").write_bytes(data)
            yield item

    def judge(before, after, options="--fail-above 10%"):
        sides = [*files("before", before), "--vs", *files("after", after)]
        return run("diff", *sides, *options.split())[::2]

    return judge


# Time


@pytest.mark.parametrize(
    ("before", "after", "growth", "cause"),
    [
        ("gap_fast", "gap_slow", 19.46, "host (load_batch) +2.40 s"),
        ("base", "stall_every_second", 24.44, "input (IteratorGetNext) +3.00 s"),
        ("base", "slow_jittery", 5.97, "compute (d/MatMul) +732.09 ms"),
    ],
)
def test_gaps_stalls_and_jitter_fail(gate, before, after, growth, cause):
    status, err = gate(own(before), own(after))
    assert (status, cause in err) == (1, True)
    assert diff(own(before), own(after)).wall.growth == pytest.approx(growth, abs=0.01)
    assert gate(own(after), own(before))[0] == gate(own(after), own(after))[0] == 0


def test_recorded_stalls_and_the_newest_run(gate):
    result = diff(busy("run1"), busy("stalls"))
    totals = [round(time * result.steps / 1000) for time in (result.wall.before, result.wall.after)]
    assert (totals, result.breakdown[0].subject) == ([591, 1069], "log_metrics")
    assert gate(busy("run1"), busy("stalls"))[0] == 1
    assert gate(*(shared("faults") / f"gate/logs_{side}" for side in ("before", "after")))[0] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"before": 5000}, "host (set_up) +5.00 ms in 8 steps, most of it before the steps"),
        ({"after": 5000}, "host (save) +5.00 ms in 8 steps, most of it after the steps"),
        ({"before": 4000, "after": 5000}, "host (save, set_up) +9.00 ms in 8 steps"),
        ({"gap": 1000}, "host (load) +7.00 ms in 8 steps\n"),
        ({"evaluate": (50, 900)}, "compute (evaluate) +45.00 ms in 8 steps, most of it after"),
        ({"compiles": {3: 5000}}, "compile (step) +5.00 ms in 8 steps\n"),
    ],
)
@pytest.mark.parametrize("marks", [True, False])
def test_a_failure_names_what_grew(gate, change, message, marks):
    before, after = (program([1000] * 8, marks=marks, **other) for other in ({}, change))
    status, err = gate(before, after)
    assert (status, message in err) == (1, True), err


@given(
    st.integers(2, 30), st.integers(2, 30), st.booleans(), st.lists(st.integers(0, 5), min_size=3)
)
def test_the_length_of_a_recording_changes_nothing(steps, other_steps, marks, pauses):
    gap, before, after = (1000 * pause for pause in pauses[:3])
    options = {"gap": gap, "before": before, "after": after, "marks": marks}
    result = diff(*(program([1000] * count, **options) for count in (steps, other_steps)))
    assert result.wall.after == pytest.approx(result.wall.before)
    assert result.op_time.after == pytest.approx(result.op_time.before)
    assert all(row.before == row.after for row in result.work)


@pytest.mark.parametrize("marks", [True, False])
def test_only_the_compiling_of_a_warm_up_is_left_out(marks):
    plain, warm_up = (program([1000] * 4, marks=marks, compiles=c) for c in ({}, {0: 9000}))
    assert diff(plain, warm_up).wall.verdict == "same"
    again = diff(plain, program([1000] * 4, marks=marks, compiles={0: 9000, 1: 8000}))
    assert (again.wall.after, work_of(again)["compiles"]) == (3000, (0, 1))


def test_a_slow_first_run_counts_and_is_explained(gate):
    status, err = gate(program([1000] * 4), program([5000, 1000, 1000], compiles={0: 9000}))
    assert (status, "+100.0%" in err, "Only AFTER has a warm-up" in err) == (1, True, True)


def test_a_regression_cannot_widen_its_own_noise():
    before = program([1000, 1020, 990, 1010, 980, 1005])
    afters = [1000] * 6, [1000, 9000] * 3, [300, 4000, 1500, 9000, 700, 2500]
    assert len({diff(before, program(times)).wall.noise for times in afters}) == 1


def test_regular_stalls_before_are_no_noise(gate):
    before, after = (program([1000, stall, 1010, stall + 20] * 3) for stall in (9000, 12000))
    assert gate(before, after)[0] == 1


def test_steps_are_counted_by_one_function(gate):
    before = program([1000] * 6, marks=False, evaluate=(2, 900))
    after = program([1000] * 12, marks=False, evaluate=(102, 900))
    assert cw.analysis.ops(after).steps == 102
    result = diff(before, after)
    assert (result.after_steps, result.wall.after - result.wall.before) == (12, 15000)
    assert gate(before, after)[0] == 2
    assert gate(before, after, "--fail-above 10% --step-function step")[0] == 1


def test_marks_of_an_evaluation_add_time_and_no_steps():
    def marked(*parts):
        events, now = [], 0
        for name, count, time in parts:
            for number in range(count):
                events += [span(name, now, time, step_num=number), xla(name, now, time)]
                now += time
        return profile(host(*events))

    before = marked(("train", 6, 1000))
    assert diff(before, marked(("train", 6, 1000), ("eval", 30, 100))).wall.growth == 0.5
    assert diff(before, marked(("renamed", 9, 1000))).wall.growth == 0


def test_marks_on_one_side_only():
    result = diff(program([1000] * 6), program([1000] * 9, marks=False))
    assert (result.wall.verdict, result.obstacles) == ("same", ())


def test_a_second_call_is_no_longer_recording(gate):
    assert gate(program([1000], marks=False), program([1000] * 2, marks=False))[0] == 1


def test_a_tpu_that_marks_every_program_has_no_more_steps_for_it(gate):
    def tpu(*programs):
        runs, now = [], 0
        for name, time in programs * 6:
            runs.append((name, now, time))
            now += time
        lines = {
            "Steps": [span(str(n), start, time) for n, (_, start, time) in enumerate(runs)],
            "XLA Modules": [span(*run) for run in runs],
            "XLA Ops": [span("%a = f32[] add()", start, time) for _, start, time in runs],
        }
        return profile(plane("/device:TPU:0", lines))

    before, after = tpu(("jit_f(1)", 1000)), tpu(("jit_f(2)", 1000), ("jit_g(3)", 300))
    assert (diff(before, after).wall.after, gate(before, after)[0]) == (1300, 1)


def test_a_renamed_function_counts_as_the_same_if_it_is_called_as_often(gate):
    before = program([1000] * 6, marks=False)
    assert gate(before, program([], marks=False, renamed=(6, 1000)))[0] == 0
    assert gate(before, program([], marks=False, renamed=(6, 2000)))[0] == 1
    status, err = gate(before, program([], marks=False, renamed=(12, 1000)))
    assert (status, "6 calls of 'step' and AFTER has 12 calls of 'renamed'" in err) == (2, True)


def runs_of(*times):
    return [program([time] * 6) for time in times]


def test_with_several_runs_the_fastest_counts(gate):
    assert gate(runs_of(1000, 2000, 1020), runs_of(1090, 1050, 2100))[0] == 0
    assert gate(runs_of(1000, 2000, 1020), runs_of(1300, 1350, 1290))[0] == 1
    result = diff(runs_of(*range(1120, 999, -10)), runs_of(1900, 1050))
    assert (result.wall.before, result.wall.after, result.op_time.after) == (1000, 1050, 1050)
    assert (result.before_runs, result.before_steps, result.steps) == (13, 78, 6)


def test_one_lucky_or_disturbed_run_decides_nothing(gate):
    status, err = gate(runs_of(1000, 1400, 1410), runs_of(1390, 1420, 1430))
    assert (status, "the middle runs by +1.4%" in err) == (2, True)
    assert gate(runs_of(1000, 1000, 1000), runs_of(1000, 3000, 3000, 3000, 3000))[0] == 2
    assert gate(runs_of(*[1000] * 3), runs_of(*[1000, 3000, 3000] * 11))[0] == 2
    assert gate(runs_of(1000, 3000), runs_of(1200, 1300))[0] == 1
    assert diff(runs_of(1000, 1400, 1410), runs_of(1100, 1200, 1430)).wall.verdict == "noise"


def test_files_of_step_stats_are_runs_unless_they_are_single_steps():
    streams = [written(write_delimited, [run_of(time)] * 3) for time in (10, 30)]
    assert diff(streams, [run_of(10), run_of(30)]).wall.growth == 1


def test_the_machine_is_named_only_if_the_work_is_the_same(gate):
    status, err = gate(busy("run1"), busy("run2"))
    assert (status, "the machine is the likely cause" in err) == (1, True)
    assert diff(busy("run1"), busy("run2")).machine_is_likely_cause
    for other in ("more_work", "stalls"):
        assert not diff(busy("run3"), busy(other)).machine_is_likely_cause


def test_one_slow_op_is_not_the_machine():
    def three_ops(*times):
        ops = [
            xla(f"op{index}", 10_000 * step + 3000 * index, time, flops=5)
            for step in range(4)
            for index, time in enumerate(times)
        ]
        marks = [span("train", 10_000 * step, 9000, step_num=step) for step in range(4)]
        return profile(host(*marks, pool=ops))

    before = three_ops(1000, 100, 100)
    assert not diff(before, three_ops(2000, 100, 100)).machine_is_likely_cause
    assert diff(before, three_ops(2000, 190, 210)).machine_is_likely_cause


# Work


def test_more_work_fails_on_a_faster_machine(gate, run):
    sides = own("run2"), own("more_work")
    status, err = gate(*sides, "--fail-work-above 5%")
    assert (status, "FLOPs +30.0% is above 5%: ynn_fusion +201 MFLOP" in err) == (1, True)
    assert (gate(*sides)[0], gate(*sides, "--fail-work-above 31%")[0]) == (0, 0)
    work = json.loads(run("diff", *sides, "--format", "json")[1])["work"]
    assert [row["name"] for row in work] == ["flops", "bytes_accessed", "executions", "compiles"]
    assert [round(work[0][side] / 1e6) for side in ("before", "after")] == [672, 874]


def test_work_is_the_same_on_a_busy_machine(gate):
    for other in ("run2", "run3", "stalls"):
        assert gate(busy("run1"), busy(other), "--fail-work-above 0%") == (0, "")
        assert gate(busy(other), busy("run1"), "--fail-work-above 0%") == (0, "")


@pytest.mark.parametrize(("flops", "status"), [(110, 0), (111, 1)])
def test_the_work_threshold_is_exact(gate, flops, status):
    before, after = program([1000] * 7), program([500] * 3, flops=flops)
    assert gate(before, after, "--fail-work-above 10%")[0] == status


def test_work_outside_the_steps_counts():
    result = diff(program([1000] * 8), program([1000] * 16, evaluate=(4, 1000)))
    assert work_of(result)["executions"] == (1, 1.5)
    assert [(row.name, row.change) for row in result.work[0].grown] == [("dot_evaluate", 50)]


def test_compiles_fail_and_name_the_function(gate):
    status, err = gate(own("jax_plain"), own("jax_stall_and_recompile"), "--fail-work-above 50%")
    assert status == 1
    assert re.fullmatch(r"costwire: compiles after warm-up grew from 0, .*: \w+ \+\d\n", err)
    assert gate(own("jax_plain"), own("jax_warm_up"), "--fail-work-above 0%") == (0, "")


def test_work_that_was_queued_when_the_profiler_started_or_stopped():
    def counts(*by_step):
        marks = [span("train", 100 * n, 99, step_num=n) for n in range(len(by_step))]
        ops = [xla("a", 100 * n + k, 1) for n, count in enumerate(by_step) for k in range(count)]
        return work_of(diff(*[profile(host(*marks, pool=ops))] * 2))["executions"][0]

    assert counts(3, 7, 4, 4, 4, 4, 4, 4, 4, 4, 1, 0) == 4
    assert counts(4, 4, 4, 12, 4, 4, 4, 12) == 6
    assert counts(4, 4, 4, 4, 4, 4, 4, 44) == 9


def test_an_input_pipeline_that_works_ahead_is_no_work():
    def with_elements(count):
        marks = [span("train", 100 * n, 99, step_num=n) for n in range(2)]
        stage = [span("Iterator::Root::Prefetch::Map", 10 * n, 5) for n in range(count)]
        return profile(host(*marks, pool=[xla("a", 0, 9), xla("a", 100, 9)], tf_data_x=stage))

    result = diff(with_elements(3), with_elements(12))
    assert (work_of(result)["executions"], result.ops[0].verdict) == ((1, 1), "more calls")


def test_kernels_that_are_tried_out_are_no_work():
    def on_gpu(*first):
        marks = [span("train", 1000 * n, 999, step_num=n) for n in range(2)]
        kernels = [span(name, 10 * n, 5, kernel_details="regs:1") for n, name in enumerate(first)]
        kernels += [span("gemm", 1000 * n + 500, 100, kernel_details="regs:1") for n in range(2)]
        return profile(host(*marks), plane("/device:GPU:0", {"Stream #1": kernels}))

    result = diff(on_gpu(), on_gpu("redzone_checker", "gemm", "other_gemm", "redzone_checker"))
    assert (work_of(result)["executions"], result.op_time.verdict) == ((1, 1), "same")


def test_work_that_is_not_recorded_does_not_pass(gate):
    for sides in (
        [own("tf_parallel_map")] * 2,  # TensorFlow's default leaves out shapes and quick ops
        [recording("jax_healthy"), recording("jax_healthy.trace.json.gz")],
        [own("base")] * 2,
    ):
        status, err = gate(*sides, "--fail-work-above 10%")
        assert (status, "needs the work of most ops" in err) == (2, True)


def test_more_work_in_an_op_without_a_formula_does_not_pass(gate):
    def attention(length):
        text = f"%flash = f32[{length}] custom-call(f32[{length}] %q)"
        ops = [span(text, 0, 5), span("%a = f32[] add()", 9, 5, flops=9, bytes_accessed=9000)]
        return profile(plane("/device:TPU:0", {"XLA Ops": ops}))

    assert gate(attention(1000), attention(1000), "--fail-work-above 10%") == (0, "")
    status, err = gate(attention(1000), attention(2000), "--fail-work-above 10%")
    assert (status, "cannot count the FLOPs of flash" in err) == (2, True)


# What cannot be judged

THRESHOLDS = ["--fail-above 999%", "--fail-work-above 999%", "--fail-memory-above 999%"]
EVENTS = event_file(*(tagged(number, run_of(5)) for number in range(4)))
LOG = b"] __LOG_MEMORY__ MemoryLogRawAllocation { allocation_id: 1 num_bytes: 8 }\n"


@pytest.mark.parametrize("threshold", THRESHOLDS)
@pytest.mark.parametrize(
    ("whole", "other", "reason"),
    [
        (EVENTS, EVENTS[:-20], "cut off"),
        (EVENTS, EVENTS[:-20] + b"x" + EVENTS[-19:], "bad CRC"),
        (LOG, LOG + LOG[:-20], "cut off"),
        (own("jax_plain"), DATA / "sharing/cut.trace.json.gz", "Lost the rest"),
        (own("mlp_float32"), own("gpu_trace_buffer_full"), "lost the device's later events"),
        (own("mlp_float32"), own("tpu_dropped"), "lost the device's later events"),
        (own("mlp_float32"), own("tpu_planes_missing"), "are not recorded"),
        (own("mlp_float32"), own("jax_plain"), "kernel time"),
        (own("jax_plain"), EVENTS, "measure in different ways"),
        (program([9] * 4), program([9], marks=False, flops=1), "the whole recording"),
        (program([9] * 4), [program([9] * 4), own("jax_plain")], "different programs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_no_pass_on_what_cannot_be_judged(gate, whole, other, reason, threshold):
    assert gate(whole, other, "--salvage")[0] == 0
    for sides in (whole, other), (other, whole):
        status, err = gate(*sides, f"{threshold} --salvage")
        assert (status, reason in err, err.count("\n")) == (2, True, 1), err


def test_no_pass_beside_a_damaged_file_or_on_a_part(gate, run, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "a.pb").write_bytes(cw.encode(run_of(5)))
    (folder / "notes.txt").write_text("Hello")
    assert gate(folder, folder)[0] == 0
    (folder / "b.pb").write_bytes(b"")
    assert gate(folder, folder)[0] == 2
    assert (
        run("convert", own("jax_plain"), "--step=3", "--to=binary", "-o", tmp_path / "part.pb")[0]
        == 0
    )
    status, err = gate(own("jax_plain"), tmp_path / "part.pb")
    assert (status, "Only a part of the recording is there after" in err) == (2, True)
    assert gate(own("jax_plain"), tmp_path / "part.pb", "--fail-above 0% --step 3")[0] == 0


def test_a_rare_peak_is_not_hidden():
    small, large = corpus("mlp.runmeta.pb"), corpus("mlp_wide.runmeta.pb")
    (peak,) = diff([small] * 3, [small, large, small]).allocators
    assert (peak.after, peak.verdict) == (6553604, "bigger")


# Rows


def test_fewer_calls_are_not_faster_calls():
    result = diff(recording("keras_input"), recording("keras_input_fixed"))
    row = result.ops[0]
    assert (row.name, row.verdict) == ("PyFunc", "fewer calls")
    assert (row.before_calls, row.after_calls) == (11, 3)
    assert row.after_call_us == pytest.approx(row.before_call_us, rel=0.05)
    assert result.breakdown[0].cause == "input"


@given(st.randoms(use_true_random=False), st.booleans())
def test_rows_add_up(random: Random, marks):
    def side():
        times = [random.randint(500, 2000) for _ in range(random.randint(2, 9))]
        pauses = {name: random.choice([0, 700, 3000]) for name in ("gap", "before", "after")}
        compiles = {random.randrange(4): 900}
        return program(times, marks=marks, compiles=compiles, f=(random.randrange(2), 90), **pauses)

    result = diff(side(), side())
    for rows, whole in (
        (result.ops, result.op_time),
        (result.breakdown, result.wall),
        (result.parts, result.wall),
    ):
        assert sum(row.before_us or 0 for row in rows) == pytest.approx(whole.before)
        assert sum(row.change_us for row in rows) == pytest.approx(
            whole.after - whole.before, abs=1e-4
        )
    for row in result.ops:
        parts = row.change_from_calls_us + row.change_from_speed_us
        assert parts == pytest.approx(row.change_us, abs=1e-4)
    sizes = [abs(row.change_us) for row in result.breakdown]
    assert sizes == sorted(sizes, reverse=True)
    assert not noted(result, "Mark the steps")
