"""The gate answers only what the recordings show: about steps, uncounted work and memory."""

import json
import pickle

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import costwire as cw
from costwire import analysis
from costwire.analysis import diff
from support.hlo import computation, instruction, program, training
from support.profiles import host, plane, profile, span
from support.reference import shared

STATUS = {"passed": 0, "failed": 1, "undecided": 2}
WORK, TIME, MEMORY = "--fail-work-above 2%", "--fail-above 10%", "--fail-memory-above 5%"
KERAS = "../public/keras_gpu_window_500_520", "../public/keras_gpu_window_cut_to_6"


def fault(name):
    path = shared("faults") / "bounds" / name
    return path if path.is_dir() else f"{path}.xplane.pb.gz"


@pytest.mark.parametrize(
    ("before", "after", "options", "gate", "reason"),
    [
        ("scan_1x", "scan_4x", WORK, "failed", "FLOPs +300.0%"),
        ("while_a", "while_b", WORK, "undecided", "xla_cpu_small_while_loop_byte_threshold"),
        ("eigh_a", "eigh_b", WORK, "undecided", "FLOPs of eigh.0 in AFTER"),
        ("tf_pool_a", "tf_pool_b", WORK, "undecided", "FLOPs of AvgPool2D in AFTER"),
        ("tf_eager_a", "tf_eager_b", WORK, "undecided", "FLOPs of MatMul in AFTER"),
        ("dump_tol_a", "dump_tol_b", WORK, "undecided", "jit_solve/while"),
        *((name, name, WORK, "passed", "") for name in ("while_a", "eigh_b", "tf_pool_b")),
        *((name, name, WORK, "passed", "") for name in ("tf_eager_b", "dump_tol_b")),
        ("gan3_a", "gan1", WORK, "passed", ""),
        ("gan3_b", "gan1", WORK, "passed", ""),
        ("gan1", "gan3_b", WORK, "failed", "FLOPs +77.0%"),
        ("accumulate4", "accumulate8", WORK, "failed", "FLOPs +100.0%"),
        ("accumulate4", "accumulate2", WORK, "passed", ""),
        ("twice_a", "twice_b", WORK, "undecided", "+0.0% to +100.0%"),
        ("twice_a", "twice_b", f"{WORK} --step-function train", "passed", ""),
        (*KERAS, f"{WORK} {TIME}", "passed", ""),
        ("varied_a", "varied_b", TIME, "failed", "+50.0%"),
        ("runs_a", "runs_b", TIME, "undecided", "-0.1% to +200.0%"),
        ("renamed_a", "renamed_b", MEMORY, "failed", "jit_evaluate -> jit_eval_step +522.2%"),
        ("leak_a", "leak_b", MEMORY, "passed", "Only planned peaks were judged"),
        ("ev_main", "ev_branch", WORK, "failed", "FLOPs +281.5%"),
        ("dump_reused", "dump_400", MEMORY, "undecided", "several dumps"),
        ("dump_base", "dump_unfinished", WORK, "undecided", "jit_evaluate"),
    ],
)
def test_recorded_pairs(run, before, after, options, gate, reason):
    status, out, err = run("diff", fault(before), fault(after), "--format=json", *options.split())
    result = json.loads(out)
    assert (status, result["gate"], bool(err)) == (STATUS[gate], gate, gate != "passed")
    assert any(reason in text for text in result["reasons"]), result["reasons"]


# Steps


def loop(steps, marks=False, first=(), last=()):
    """Each step is a list of the functions that it calls. A function's FLOPs are its length."""
    main, pool = [], []

    def call(function):
        start, flops = 100 * len(pool), len(function)
        main.append(span(f"PjitFunction({function})", start, 99))
        stats = {"hlo_op": function, "hlo_module": f"jit_{function}", "bytes_accessed": flops}
        pool.append(span(function, start, 99, flops=flops, **stats))

    list(map(call, first))
    for number, functions in enumerate(steps):
        start = 100 * len(pool)
        list(map(call, functions))
        main += [span("train", start, 100 * len(pool) - start - 1, step_num=number)] * marks
    list(map(call, last))
    return profile(host(*main, pool=pool))


def every(period, steps, phase=0, burst=1):
    return [["step"] + ["review"] * burst * (n % period == phase % period) for n in range(steps)]


def work_gate(before, after, **options):
    return diff(before, after, fail_work_above="2%", **options).gate


@given(
    st.integers(4, 24), st.integers(4, 24), st.integers(1, 7), st.integers(0, 6), st.integers(1, 4)
)
@example(5, 19, 3, 0, 1)  # the first inferred step is short, and really so
@example(5, 7, 2, 0, 1)
@pytest.mark.parametrize("marks", [True, False])
def test_another_length_never_fails(marks, steps, other_steps, period, phase, burst):
    before, after = (loop(every(period, n, phase, burst), marks) for n in (steps, other_steps))
    result = diff(before, after, fail_work_above="2%", fail_above="2%")
    is_plain = steps == other_steps or (marks and period == 1)
    assert result.gate in (["passed"] if is_plain else ["passed", "undecided"]), result.reasons


@given(st.integers(4, 12), st.integers(1, 4), st.integers(1, 4), st.booleans(), st.booleans())
def test_a_function_that_recurs_equally_often_is_the_unit(steps, calls, other_calls, marks, swap):
    def side(count):
        step = ["forward"] * count + ["apply"]
        return loop([step[::-1] if swap else step] * steps, marks)

    result = diff(side(calls), side(other_calls), fail_work_above="2%")
    assert result.gate == ("failed" if other_calls > calls else "passed")
    assert result.work[0].growth == pytest.approx((7 * other_calls + 5) / (7 * calls + 5) - 1)
    assert result.work[0].least == result.work[0].most == result.work[0].after


def test_a_function_that_only_closes_the_recording_is_no_unit():
    before, after = (loop([["step"]] * n, last=["evaluate"] * 9) for n in (6, 12))
    assert work_gate(before, after) == "undecided"
    assert work_gate(before, after, step_function="step") == "passed"


def test_readings_that_agree_decide():
    short, long = loop([["a_large_step"]] * 4), loop([["tiny"]] * 8)
    assert (work_gate(loop([["step"]] * 8), loop([["step"]] * 4))) == "passed"
    assert diff(short, long, fail_work_above="150%").gate == "passed"
    assert work_gate(loop([["step"]] * 4), loop([["step", "more"]] * 8)) == "failed"


def test_rare_work_decides_if_both_lengths_hold_it_evenly():
    before = loop(every(5, 10), marks=True)
    assert work_gate(before, loop(every(5, 20), marks=True)) == "passed"
    assert work_gate(before, loop(every(2, 21), marks=True)) == "failed"


# Work that cannot be counted


def with_loop(turns, width=8, inner_events=False, loop_time=50):
    vector = f"f32[{width}]"
    config = b'{"known_trip_count":{"n":"%d"}}' % turns if turns else b""
    module = program(
        computation(
            1, instruction(1, "x", "parameter", vector), instruction(2, "sin", "sine", vector, 1)
        ),
        computation(2, instruction(3, "go", "constant", "pred[]")),
        computation(
            3,
            instruction(4, "y", "parameter", vector),
            instruction(5, "loop", "while", vector, 4, calls=(1, 2), backend_config=config),
        ),
        computation(
            4,
            instruction(6, "z", "parameter", vector),
            instruction(7, "tanh", "tanh", vector, 6),
            instruction(8, "call", "call", vector, 7, calls=(3,)),
        ),
    )
    return ran(module, tanh=1000, call=loop_time, **({"sin": 5} if inner_events else {}))


def ran(module, **times):
    """Each op runs on a thread of its own, as the ops in a loop can."""
    stats = {"hlo_module": "jit_f", "program_id": 1}
    lines = {name: [span(name, 0, time, hlo_op=name, **stats)] for name, time in times.items()}
    stored = {"jit_f(1)": {"Hlo Proto": cw.encode(module)}}
    return profile(
        host(**lines), plane("/host:metadata", {"": [span("jit_f(1)", 0, 0)]}, 0, stored)
    )


def test_a_loop_that_is_one_op_has_the_work_of_its_turns():
    rows = {row.name: (row.flops, row.bytes_accessed) for row in analysis.costs(with_loop(10)).ops}
    assert rows["call"] == (80, 640)
    assert [work_gate(with_loop(10), with_loop(n)) for n in (9, 10, 11)] == ["passed"] * 2 + [
        "failed"
    ]


def test_a_loop_whose_ops_have_events_counts_once():
    rows = {row.name: row.flops for row in analysis.costs(with_loop(10, inner_events=True)).ops}
    assert rows == {"tanh": 8, "call": None, "sin": 8}
    assert work_gate(*[with_loop(None, inner_events=True)] * 2) == "passed"


@pytest.mark.parametrize(("time", "gate"), [(9, "passed"), (11, "undecided")])
def test_a_loop_of_unknown_length_matters_from_a_real_share_of_the_time(time, gate):
    result = diff(*[with_loop(None, loop_time=time)] * 2, fail_work_above="2%")
    assert (result.gate, result.work[0].most) == (gate, 8 if gate == "passed" else None)


def with_solver(width=8, config=b"lower", counted=8, time=500):
    entry = computation(
        1,
        instruction(1, "x", "parameter", f"f32[{width}]"),
        instruction(2, "y", "parameter", f"f32[{counted}]"),
        instruction(3, "tanh", "tanh", f"f32[{counted}]", 2),
        instruction(4, "solve", "custom-call", f"f32[{width}]", 1, backend_config=config),
    )
    return ran(program(entry), tanh=1000, **({"solve": time} if time else {}))


@pytest.mark.parametrize(
    ("change", "gate"),
    [
        ({"time": 5000}, "passed"),
        ({"time": 0}, "passed"),
        ({"width": 9}, "undecided"),
        ({"config": b"upper"}, "undecided"),
        ({"counted": 9}, "failed"),
        ({"counted": 9, "width": 9}, "failed"),
        ({"counted": 9, "time": 0}, "undecided"),  # the solver's work may have moved
    ],
)
def test_an_op_without_a_formula_cancels_out_only_against_the_same(change, gate):
    assert work_gate(with_solver(), with_solver(**change)) == gate


def pooling(pool_times, machine=1):
    events = []
    for step, time in enumerate(pool_times):
        start = 100_000 * step
        events += [
            span("train", start, 99_999, step_num=step),
            span("a:Tanh", start, 1000 * machine, shape="(float[9])"),
            span("b:AvgPool", start + 50_000, time * machine, shape="(float[1,8,8,1])"),
        ]
    return profile(host(*events))


@pytest.mark.parametrize(
    ("after", "gate"),
    [
        (pooling([120] * 8), "passed"),
        (pooling([130] * 8), "undecided"),
        (pooling([100] * 8, machine=3), "passed"),
        (pooling([100, 900] * 4), "passed"),
    ],
)
def test_without_attributes_only_a_clear_slowdown_shows_a_change(after, gate):
    assert work_gate(pooling([100] * 8), after) == gate


def test_copies_to_a_gpu_count_by_their_size():
    def copying(*sizes):
        events = [span("gemm", 0, 9, kernel_details="regs:1", flops=5)]
        events += (span("MemcpyH2D", 10, 1, memcpy_details=f"size:{size}") for size in sizes)
        return profile(plane("/device:GPU:0", {"Stream #1": events}))

    result = diff(copying(1000), copying(1000, 3000), fail_work_above="2%")
    assert result.reasons[0].startswith("bytes copied to devices +300.0%")
    assert work_gate(copying(), copying(4)) == "passed"


def test_copies_on_a_host_count_as_executions():
    def copying(count):
        events = [span("PjitFunction(f)", 0, 900), span("train", 0, 999, step_num=0)]
        events += (span("DevicePut", 10 * n, 5) for n in range(count))
        return profile(host(*events, pool=[span("a", 100, 9, hlo_op="a", flops=5)]))

    assert diff(copying(1), copying(4)).work[2].growth == 1.5


# Memory


def dump(folder, **programs):
    folder.mkdir()
    for number, (name, width) in enumerate(programs.items()):
        name = f"jit_{name.rstrip('_')}"
        path = folder / f"module_{number:04}.{name}.cpu_after_optimizations.hlo.pb"
        path.write_bytes(cw.encode(training(width, name)))
    return folder


@pytest.mark.parametrize(
    ("after", "gate", "reason"),
    [
        ({"main": 100, "g": 20}, "passed", "jit_f -> jit_g"),
        ({"main": 100, "g": 90}, "failed", "jit_f -> jit_g +350.0%"),
        ({"main": 100, "main_": 90}, "failed", "jit_f -> jit_main +350.0%"),
        ({"main": 100, "f": 20, "g": 90}, "passed", "Not judged: the planned peak of jit_g"),
        ({"main": 100, "f": 20, "g": 200}, "failed", "jit_main -> jit_g +100.0%"),
        ({"main": 100, "f": 9}, "passed", "Only planned peaks"),
    ],
)
def test_renamed_and_new_programs(tmp_path, after, gate, reason):
    sides = dump(tmp_path / "a", main=100, f=20), dump(tmp_path / "b", **after)
    result = diff(*sides, fail_memory_above="5%")
    assert (result.gate, reason in " ".join(result.reasons)) == (gate, True), result.reasons


def test_programs_of_one_name_are_each_judged(tmp_path):
    sides = dump(tmp_path / "a", f=100, f_=20), dump(tmp_path / "b", f=100, f_=90)
    assert diff(*sides, fail_memory_above="5%").reasons == (
        "planned peak of jit_f +350.0% is above 5%",
    )


def test_a_program_from_an_older_dump_cannot_hide_growth(tmp_path):
    assert (
        work_gate(dump(tmp_path / "a", f=900, f_=100), dump(tmp_path / "b", f=200)) == "undecided"
    )


# The answer


@pytest.mark.parametrize(("steps", "gate"), [(4, "passed"), (8, "undecided")])
def test_every_format_gives_the_outcome_and_its_reasons(run, tmp_path, steps, gate):
    for name, count in (("a", 4), ("b", steps)):
        (tmp_path / name).write_bytes(cw.encode(loop([["step"]] * count)))
    result = diff(tmp_path / "a", tmp_path / "b", fail_work_above="2%")
    assert (result.gate, pickle.loads(pickle.dumps(result))) == (gate, result)
    for format in ("table", "json", "markdown"):
        status, out, _ = run(
            "diff", tmp_path / "a", tmp_path / "b", *WORK.split(), "--format", format
        )
        assert (status, gate in out) == (STATUS[gate], True)
        assert all(reason in out.replace("\\", "") for reason in result.reasons)


def test_without_a_threshold_there_is_no_gate():
    result = diff(*[loop([["step"]] * 4)] * 2)
    assert (result.gate, result.reasons) == (None, ())


@pytest.mark.parametrize("limit", [0.1, 10, "10", "-1%"])
def test_a_threshold_is_a_percentage(limit):
    with pytest.raises(cw.Error, match="such as 10%"):
        diff(b"", b"", fail_above=limit)


def test_a_failure_outranks_what_is_undecided():
    sides = loop([["step"]] * 4), loop([["step", "more"]] * 4)
    result = diff(*sides, fail_work_above="2%", fail_memory_above="2%")
    assert (result.gate, "needs the peak" in result.reasons[-1]) == ("failed", True)
