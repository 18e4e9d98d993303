"""The steps of a profile: asynchronous work, and steps that are not marked."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from costwire import analysis
from costwire.analysis import diff
from support import analysed
from support.analysed import ops
from support.profiles import host, plane, profile, span
from support.reference import case, corpus, recording
from support.traces import noted


def by_step(inputs):
    return {row.name: row.total_us for row in ops(inputs, by="step").ops}


def walls(inputs, numbers):
    return [ops(inputs, step=number).wall_us for number in numbers]


def test_an_asynchronous_jax_loop_lasts_until_its_work_ends(run):
    fast, slow = recording("jax_async"), recording("jax_stall")
    assert ops(fast).wall_us == pytest.approx(176_550, rel=0.01)  # by the script's own timer
    assert [row.count for row in ops(fast, by="step").ops] == [12] * 10
    status, _, err = run("diff", fast, slow, "--fail-above", "20%")
    assert (status, "wall time" in err) == (1, True)


def test_links_lead_from_a_tpu_to_the_step():
    assert by_step(case("tpu_async")) == {"0": 990, "1": 990, "2": 990}
    assert walls(case("tpu_async"), range(3)) == [1010, 1000, 1000]


def test_a_tpu_step_of_two_programs_has_the_users_number():
    assert walls(case("tpu_two_modules"), (100, 101, 102)) == [990] * 3
    assert by_step(case("tpu_two_modules")) == {"100": 980, "101": 980, "102": 980}


def test_kernels_on_several_gpus_run_behind_the_host():
    assert walls(case("nccl_async_steps"), range(4)) == [1050, 1000, 1000, 1000]


def tpu(*modules):
    ops = [span("%a = f32[] add()", start, duration) for _, start, duration, _ in modules]
    return plane("/device:TPU:0", {"XLA Modules": modules, "XLA Ops": ops})


MARKS = [span("train", 10 * n, 9, step_num=n) for n in range(2)]


def test_a_chain_of_links_through_other_threads():
    main = [*MARKS, *(span("Execute", 10 * n + 1, 1, _pt=5, _p=-7 - n) for n in range(2))]
    worker = [span("Scheduled", 12 + 4 * n, 3, _ct=5, _c=-7 - n) for n in range(2)]
    worker += [span("Enqueue", 13 + 4 * n, 1, _pt=12, _p=-7 - n) for n in range(2)]
    modules = [span("f(1)", 20 + 100 * n, 90 + n, _ct=12, _c=-7 - n) for n in range(2)]
    assert by_step(profile(host(*main, worker=worker), tpu(*modules))) == {"0": 90, "1": 91}
    # The same for a GPU whose kernels are launched on the worker.
    worker += [span("cuLaunchKernel", 13 + 4 * n, 1, correlation_id=n + 1) for n in range(2)]
    kernels = [span("k", 20 + 100 * n, 90 + n, correlation_id=n + 1) for n in range(2)]
    on_gpu = profile(host(*main, worker=worker), plane("/device:GPU:0", {"Stream #1": kernels}))
    assert by_step(on_gpu) == {"0": 90, "1": 91}


def test_a_cycle_of_links_ends():
    cycle = [span("loop", 30, 5, _ct=1, _c=1, _pt=1, _p=1)]
    result = ops(profile(host(*MARKS, worker=cycle), tpu(span("f(1)", 40, 5, _ct=1, _c=1))))
    assert noted(result, "1 execution outside the steps")


def test_run_ids_lead_from_a_device_to_the_step():
    enqueued = [span("Enqueue", 10 * n + 1, 1, run_id=n + 4, device_ordinal=0) for n in range(2)]
    other_device = [span("Enqueue", 12, 1, run_id=4, device_ordinal=1)]
    modules = [span("f(1)", 20 + 100 * n, 90 + n, run_id=n + 4) for n in range(2)]
    both = profile(host(*MARKS, *enqueued, *other_device), tpu(*modules))
    assert by_step(both) == {"0": 90, "1": 91}


@given(st.lists(st.tuples(st.integers(2, 50), st.integers(1, 50), st.booleans()), min_size=2))
def test_the_steps_of_a_queue_add_up_to_the_time_that_passed(loop):
    """Each step prepares, dispatches its work, and perhaps waits for it."""
    main, worker, now, free_at = [], [], 0, 0
    for number, (preparation, work, waits) in enumerate(loop):
        start, now = now, now + preparation
        main.append(span("TfrtCpuExecutable::Execute", now - 1, 0.5))
        worker.append(span("dot", max(now, free_at), work, hlo_op="dot", run_id=number + 1))
        free_at = max(now, free_at) + work
        now = free_at if waits else now
        main.append(span("train", start, now - start, step_num=number))
    queued = profile(host(*main, worker=worker))
    assert ops(queued).wall_us == free_at
    assert by_step(queued) == {str(number): work for number, (_, work, _) in enumerate(loop)}


def test_runs_that_were_queued_before_the_profile_are_in_no_step():
    main = [*MARKS, *(span("TfrtCpuExecutable::Execute", 10 * n + 1, 1) for n in range(2))]
    worker = [span("dot", 30 + 100 * n, 90 + n, hlo_op="dot", run_id=n + 1) for n in range(3)]
    assert by_step(profile(host(*main, worker=worker))) == {
        "(outside the steps)": 90,
        "0": 91,
        "1": 92,
    }


def test_a_warm_up_that_nobody_waited_for_is_no_growth_in_work():
    def loop(earlier):
        """The first step returns at once, so the warm-up's run starts during the second."""
        marks = [(0, 2), (2, 198), (200, 100), (300, 100), (400, 100)]
        main = [span("train", start, time, step_num=n) for n, (start, time) in enumerate(marks)]
        main += [span("TfrtCpuExecutable::Execute", start + 0.5, 1) for start, _ in marks]
        runs = list(enumerate([5, 60, 120, 210, 310, 410], 1))[1 - earlier :]
        worker = [span("dot", start, 50, hlo_op="dot", run_id=id) for id, start in runs]
        return profile(host(*main, worker=worker))

    assert by_step(loop(1)) == {"0": 100, "1": 50, "2": 50, "3": 50, "4": 50}
    (executions,) = (row for row in diff(loop(0), loop(1)).work if row.name == "executions")
    assert (executions.before, executions.after) == (1, 1)


def test_roots_are_steps_whatever_their_number():
    assert walls(case("roots_tensor_step"), range(3)) == [900] * 3
    roots = [span("batch", 10 * n, 9, _r=1) for n in range(3)]
    inner = [span("FunctionRun", 1, 1, _r=1), span("a:Mul", 2, 1)]
    assert ops(profile(host(*roots, *inner))).steps == 3


@pytest.mark.parametrize(
    ("name", "steps"), [("keras_jit", 8), ("keras_input_unmarked", 12), ("jax_amd_te_attention", 5)]
)
def test_steps_are_inferred_from_calls(name, steps):
    result = ops(recording(name))
    assert (result.steps, noted(result, "inferred")) == (steps, True)


def test_steps_are_inferred_from_a_tpus_main_program():
    result = ops(corpus("tpu_inference_2.xplane.pb"), by="step")
    assert (result.steps, noted(result, "each run of 'jit_f'")) == (100, True)
    assert {row.count for row in result.ops[:100]} == {60}  # 15 ops on each of four cores
    assert result.wall_median_us == pytest.approx(784_137, abs=10)


def test_an_inferred_step_includes_the_wait_before_its_call():
    calls = [span("f", 100 * n + 70, 30, tf_function_call="notTraced") for n in range(4)]
    small = [span("g", 100 * n + 2 * k, 1, tf_function_call="x") for n in range(4) for k in (0, 1)]
    work = [span("a:Mul", 100 * n + t, 5) for n in range(4) for t in (0, 80)]
    assert walls(profile(host(*calls, *small, *work)), range(4)) == [100] * 4


def test_steps_are_inferred_from_requests_for_input():
    requests = [span("next:IteratorGetNext", 100 * n, 10) for n in range(4)]  # the last finds none
    result = ops(profile(host(*requests, *(span("a:Mul", 100 * n + 20, 50) for n in range(3)))))
    assert (result.steps, result.wall_us, noted(result, "IteratorGetNext")) == (3, 300, True)


def test_a_small_function_that_repeats_makes_no_steps():
    calls = [span("PjitFunction(add)", n, 0.5) for n in range(3)]
    result = ops(profile(host(*calls, span("PjitFunction(train)", 9, 900), span("a:Mul", 9, 800))))
    assert (result.steps, noted(result, "as one step")) == (1, True)


def test_a_profile_with_only_a_host_gets_an_answer():
    result = ops(case("tpu_planes_missing"))
    assert (result.steps, result.wall_median_us) == (3, 900_000)
    assert noted(result, "No device was traced")
    assert [(row.name, row.total_us) for row in result.ops] == [("TpuExecute", 900)]
    unmarked = profile(host(span("$train.py:3 main", 5, 100), span("load", 10, 30)))
    assert [(e.name, e.self_us) for e in analysis.events(unmarked).events] == [
        ("$train.py:3 main", 70),
        ("load", 30),
    ]
    assert analysed.summary(unmarked).wall_us == 100
    launches = profile(host(span("a:Mul", 0, 5), span("cuLaunchKernel", 1, 1)))
    assert noted(ops(launches), "No device was traced")
