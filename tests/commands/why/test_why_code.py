"""How `why` finds the user's code, phases and slow steps, on constructed profiles."""

import pytest

from costwire.analysis import why
from support.profiles import frames, host, plane, profile, span
from support.traces import noted, run_of

PERIOD = 10_000  # microseconds, as are all times here


def call(start, function="step", duration=1000, scope="jit(f)/add"):
    op = span(
        function, start + 50, duration, hlo_op=function, hlo_module=f"jit_{function}", name=scope
    )
    return [span(f"PjitFunction({function})", start, duration + 100), op]


def loop(*names, steps=4, around=(), **threads):
    """Each step spends 8 ms in these frames, and then calls a function."""
    main = frames(0, steps * PERIOD, *around)
    for start in range(100, steps * PERIOD, PERIOD):
        main += [*frames(start, 8000, *names), *call(start + 8500)]
    return profile(host(*main, **threads))


def first(trace):
    finding = why(trace).findings[0]
    return finding.cause, finding.subject


KERAS = ("traceback_utils.py:1 error_handler", "trainer.py:2 fit")
MAIN = ("train.py:1 main",)


@pytest.mark.parametrize(
    ("around", "names", "cause", "subject"),
    [
        ((), ["train.py:5 load", "time sleep"], "host", "load"),
        (MAIN, ["data.py:5 load", "data.py:9 decode"], "host", "decode"),
        (MAIN, ["train.py:5 load", "readers.py:9 read_csv"], "host", "load"),
        (MAIN, ["train.py:5 load", "train.py:6 <listcomp>"], "host", "load"),
        (MAIN, ["train.py:5 log", "tree_util.py:3 tree_map", "train.py:9 norm"], "host", "norm"),
        ((), ["profiler.py:5 wrapper", "data.py:5 load", "data.py:9 read"], "host", "read"),
        (MAIN, ["time sleep"], "host", "main"),
        ((), ["_npyio_impl.py:5 save", "zipfile.py:9 write"], "host", "save"),
        (KERAS, ["callback_list.py:3 on_end", "mine.py:8 on_batch"], "host", "on_batch"),
        (KERAS, ["callback_list.py:3 on_end", "python_utils.py:8 logs"], "host", "on_end"),
        (MAIN, ["builtins next", "data.py:5 batches"], "input", "batches"),
        (MAIN, ["data.py:5 __next__", "data.py:9 read"], "input", "read"),
        (MAIN, ["queue.py:5 get", "threading.py:9 wait", "<unknown> acquire"], "input", "get"),
        (MAIN, ["contextlib.py:3 __exit__", "builtins next", "train.py:9 timed"], "host", "timed"),
        (MAIN, ["api.py:3 block_until_ready", "api.py:9 try_to_block"], "dispatch", "step"),
    ],
)
def test_the_subject(around, names, cause, subject):
    assert first(loop(*names, around=around)) == (cause, subject)


def test_a_helper_that_two_functions_share_is_not_named():
    main = [
        *frames(0, 5000, "a.py:1 load", "a.py:9 burn"),
        *frames(5000, 4000, "a.py:2 log", "a.py:9 burn"),
    ]
    result = why(profile(host(*main, *call(9000, duration=100))))
    assert [row.subject for row in result.findings] == ["load", "log"]
    assert [phase.name for phase in result.phases][:2] == ["load", "log"]


def test_a_wait_for_a_future_is_input_only_if_most_steps_have_one():
    wait = "_base.py:1 result", "<unknown> acquire"
    worker = [event for n in range(4) for event in frames(n * PERIOD, 8100, "a.py:3 fetch")]
    assert first(loop(*wait, worker=worker)) == ("input", "fetch")
    calls = [event for n in range(4) for event in call(n * 1200)]
    once = profile(
        host(
            *calls,
            *frames(5000, 9000, "a.py:1 save", *wait),
            worker=frames(5000, 9000, "a.py:3 write"),
        )
    )
    assert first(once) == ("host", "save")
    assert "waiting for write (a.py:3) on another thread" in why(once).findings[0].evidence


def test_the_profilers_own_start_and_stop_do_not_count():
    start = frames(0, 5000, "contextlib.py:1 __enter__", "profiler.py:1 start_trace")
    stop = frames(9000, 50_000, "contextlib.py:2 __exit__", "profiler.py:2 stop_trace")
    assert why(profile(host(*start, *call(6000), *stop))).recording_us == 9001 - 4999


def test_steps_are_those_of_the_function_that_trains():
    training = [
        e for n in range(3) for e in call(n * 2000, "train", scope="jit(f)/transpose(jvp())/dot")
    ]
    evaluation = [e for n in range(9) for e in call(6000 + n * 2000, "evaluate")]
    result = why(profile(host(*training, *evaluation)))
    assert result.steps == 3
    assert [(phase.name, phase.calls) for phase in result.phases] == [("evaluate", 9), ("train", 3)]


def test_steps_are_not_those_of_a_heavier_function_that_runs_now_and_then():
    events = [e for n in range(12) for e in call(n * PERIOD)]
    events += [e for n in (3, 7, 11) for e in call(n * PERIOD + 2000, "sample", 7000)]
    assert why(profile(host(*events))).steps == 12


def test_a_long_compile_of_another_function_does_not_hide_the_steps():
    init = [span("PjitFunction(init)", 0, 900_000), span("backend_compile", 10, 899_000)]
    init.append(span("fill", 899_500, 100, hlo_op="fill", hlo_module="jit_init"))
    assert (
        why(profile(host(*init, *(e for n in range(5) for e in call(10**6 + n * 2000))))).steps == 5
    )


def test_a_function_that_is_compiled_ahead_of_time_has_its_own_name():
    events = [event for n in range(3) for event in call(n * 2000)]
    events = [(name.replace("(step)", "(jit(step))"), *rest) for name, *rest in events]
    assert [phase.name for phase in why(profile(host(*events))).phases] == ["step"]


def test_asynchronous_work_is_in_the_phase_of_its_own_function():
    calls = [span("PjitFunction(prefill)", 0, 50), span("PjitFunction(decode)", 50, 50)]
    work = [
        span("a", 100, 8000, hlo_op="a", hlo_module="jit_prefill"),
        span("b", 8100, 2000, hlo_op="b", hlo_module="jit_decode"),
    ]
    times = {phase.name: phase.wall_us for phase in why(profile(host(*calls, pool=work))).phases}
    assert times == {"prefill": 8050, "decode": 2050}


def test_a_long_pause_is_in_no_compiled_functions_phase():
    starts = 0, 1100, 2200, 100_000, 101_100
    (phase,) = why(profile(host(*(event for start in starts for event in call(start))))).phases
    assert phase.wall_us == pytest.approx(5500, abs=200)


def test_a_gap_before_a_marked_step_makes_it_slow():
    events = []
    for number, start in enumerate((0, 2000, 4000, 26_000, 28_000)):
        events += [span("train", start, 2000, step_num=number), *call(start + 100)]
    (slow,) = why(profile(host(*events, *frames(6000, 20_000, "a.py:1 save")))).slow_steps
    assert (slow.step, slow.wall_us, slow.cause, slow.subject) == (3, 22_000, "host", "save")


@pytest.mark.parametrize(
    ("milliseconds", "slow"),
    [((5, 5, 6, 40, 5), [40]), ((5, 5, 6, 9, 5), []), ((2, 9, 5, 14, 1), []), ((5, 40, 5), [])],
)
def test_slow_steps_in_step_stats(milliseconds, slow):
    result = why([run_of(1000 * time, nodes=1) for time in milliseconds])
    assert [row.wall_us / 1000 for row in result.slow_steps] == slow
    assert all(row.cause == "compute" and row.subject for row in result.slow_steps)


def kernel(start, duration, id, name="gemm"):
    return span(name, start, duration, kernel_details="regs:1", correlation_id=id)


def test_a_wait_for_the_device_goes_to_what_it_does_next():
    main = [span("train", 0, 10_000, step_num=0), *frames(0, 10_000, "api.py:1 block_until_ready")]
    stream = [span("MemcpyH2D", 3000, 1000, memcpy_details="size:8"), kernel(6000, 3000, 1)]
    result = why(profile(host(*main), plane("/device:GPU:0", {"Stream #1": stream})))
    times = {cause: time for cause, time in vars(result.breakdown).items() if time}
    assert times == {"transfer": 4000, "dispatch": 3000, "compute": 3000}


@pytest.mark.parametrize(("last_launch", "is_lost"), [(2100, False), (9000, True)])
def test_a_launch_just_before_the_profile_stops_is_no_loss(last_launch, is_lost):
    launches = [
        span("cuLaunchKernel", at, 5, correlation_id=n) for n, at in enumerate((0, last_launch), 1)
    ]
    device = plane("/device:GPU:0", {"Stream #1": [kernel(10, 2000, 1)]})
    assert noted(why(profile(host(*launches), device)), "lost") == is_lost


@pytest.mark.parametrize(
    ("op", "words", "advice"),
    [
        (span("x:Cast", 0, 600), "casts", "dtype"),
        (span("x:Transpose", 0, 600), "transposes", "order of axes"),
        (span("x:FlushSummaryWriter", 0, 600), "logging", "Log only"),
        (span("copy.1", 0, 600, hlo_op="copy.1"), "copies", "donate_argnums"),
        (
            span("dot", 0, 600, hlo_op="dot", name="f/rematted_computation/dot"),
            "recomputation",
            "checkpoint",
        ),
    ],
)
def test_time_that_is_not_the_models_arithmetic(op, words, advice):
    (finding,) = why(
        profile(host(span("PjitFunction(f)", 0, 1000), op, span("m:MatMul", 600, 400)))
    ).findings
    assert f"60% of the op time goes to {words}" in finding.evidence
    assert advice in finding.advice
