"""`why` on real recordings whose causes are known."""

import json

import pytest

from costwire.analysis import diff
from support.analysed import ops, summary, why
from support.reference import DATA, ROOT, case, corpus, recording, shared
from support.traces import noted

OWN = json.loads((DATA / "causes/truth.json").read_text())  # tests/record writes these
PLANTED = [
    *("tf_input", "tf_healthy", "tf_retrace", "tf_eager", "tf_leak", "tf_no_leak"),
    *("jax_healthy", "jax_async", "jax_stall", "jax_recompile", "jax_sync"),
    *("keras_jit", "keras_input", "keras_input_fixed", "keras_input_unmarked"),
]


def own(name):
    return DATA / f"causes/{name}.xplane.pb.gz"


def alarms(result):
    return {row.cause: row for row in result.findings if row.cause != "compute"}


@pytest.mark.parametrize("name", PLANTED)
def test_planted_causes(name):
    truth = json.loads(shared("profiles/planted/truth.json").read_text())[f"{name}.xplane.pb.gz"]
    result = why(recording(name))
    cause, first = truth.get("cause"), result.findings[0]
    assert (result.steps, result.steps_verdict) == (truth["steps"], f"{cause or 'compute'}-bound")
    if name in ("keras_jit", "keras_input_fixed"):  # these also have Keras's work around the steps
        assert result.wall_us < 0.9 * result.recording_us
        return
    assert result.verdict == result.steps_verdict
    assert set(alarms(result)) == {cause, "leak" if name == "tf_leak" else None} - {None}
    assert first.subject == truth.get("stage", truth.get("function", first.subject))
    assert first.count == truth.get("times", first.count)
    for cause, time in vars(result.breakdown).items():
        if f"{cause}_share" in truth:
            assert time / result.wall_us == pytest.approx(truth[f"{cause}_share"], abs=0.1)


@pytest.mark.parametrize("name", OWN)
def test_own_recordings(name):
    truth, found = OWN[name], alarms(why(own(name)))
    assert {cause: row.subject for cause, row in found.items()} == truth["causes"]
    for cause in found.keys() & truth["shares"].keys():
        assert found[cause].share == pytest.approx(truth["shares"][cause], abs=0.05)
    if "compiled_in" in truth:
        steps = [row.step for row in why(own(name)).by_step if row.compile_us]
        assert (steps, found["compile"].count) == (truth["compiled_in"], len(steps))


def test_warm_up_is_not_called_a_recompile():
    assert alarms(why(own("jax_warm_up")))["compile"].evidence.startswith("Warm-up")
    assert "2 times in steps 3 and 6" in alarms(why(own("tf_xla_recompile")))["compile"].evidence


def test_one_step_of_a_recompile_is_not_called_warm_up():
    assert "again in step 3" in why(own("tf_xla_recompile"), step=3).findings[0].evidence
    assert why(own("tf_xla_recompile"), step=4).verdict == "compute-bound"


def test_the_python_function_has_its_place_and_what_it_waits_in():
    evidence = why(own("jax_stall_and_recompile")).findings[0].evidence
    assert "8 calls of load_batch (with_jax.py:" in evidence
    assert "mostly in time.sleep" in evidence
    assert "reads results back" not in evidence


def test_results_read_back_in_every_step():
    assert "Every step also reads results back" in why(own("jax_read_back")).findings[0].evidence


def test_without_the_python_tracer_it_says_what_to_record():
    first = why(recording("jax_stall")).findings[0]
    assert first.subject == "untraced code"
    assert "jax.profiler.TraceAnnotation" in first.advice


def test_a_leak_and_the_op_that_allocates_it():
    leak = alarms(why(recording("tf_leak")))["leak"]
    assert (leak.subject, leak.count) == ("history/matmul", 10)
    assert "4.0 MiB a step over 10 steps" in leak.evidence


def test_the_stages_are_a_tree_with_own_times():
    result = why(recording("tf_input"))
    names = ["Root", "Prefetch", "Shuffle", "Map", "ForeverRepeat", "FromTensor"]
    assert [(row.name, row.depth) for row in result.stages] == list(zip(names, range(6)))
    assert sum(row.own_us for row in result.stages) == pytest.approx(result.stages[0].total_us)
    assert result.stages[0].total_us == pytest.approx(result.breakdown.input, rel=0.01)


def test_input_before_the_mark_is_found_between_the_steps():
    result = why(own("tf_input_before_the_mark"))
    assert result.breakdown.input == 0
    assert result.between_steps.input > 2 * result.wall_us
    assert (result.verdict, result.steps_verdict) == ("input-bound", "compute-bound")


@pytest.mark.parametrize("suffix", ["xplane.pb", "trace.json.gz"])
def test_a_gpu_that_waits_a_minute_for_input(suffix):
    result = why(shared(f"profiles/public/keras_gpu_input_bound.{suffix}"))
    assert result.breakdown.input > 0.99 * result.wall_us
    assert result.verdict == "input-bound"


def test_compute_on_a_gpu_is_as_in_xprof():
    result = why(corpus("public/tf2_gpu_multiworker.xplane.pb"))
    assert (result.breakdown.compute, result.wall_us) == pytest.approx((14_900, 21_300), abs=100)


def test_ops_that_tensorflow_does_not_record_are_no_dispatch():
    result = why(shared("profiles/public/keras_cpu_tfdata.xplane.pb"))
    assert (result.verdict, alarms(result)) == ("compute-bound", {})


def test_a_device_that_was_not_traced_gets_no_verdict():
    result = why(case("tpu_planes_missing"))
    assert (result.verdict, result.findings) == ("unclear", ())
    assert noted(result, "device_tracer_level=1")


@pytest.mark.parametrize("name", ["tf_input_and_retrace", "tf_large_eager_ops", "jax_read_back"])
def test_the_summary_agrees_with_why_and_ops(name):
    whole, causes, times = summary(own(name)), why(own(name)), ops(own(name))
    assert (whole.verdict, whole.findings) == (causes.verdict, causes.findings)
    assert (whole.ops, whole.devices) == (times.ops[:5], times.devices)
    assert causes.wall_us == times.wall_us


def test_the_summary_leads_with_the_verdict(run):
    _, out, _ = run(ROOT / "examples/two_causes.xplane.pb.gz")
    _, verdict, advice, *_, last = out.splitlines()
    assert verdict.startswith("input-bound: The program waited")
    assert advice.startswith("Try: Pass num_parallel_calls")
    assert last.startswith("next: costwire why ")


def test_a_failed_build_names_the_cause(run):
    sides = recording("jax_healthy"), recording("jax_recompile")
    status, _, err = run("diff", *sides, "--fail-above", "20%")
    assert status == 1
    assert err.endswith("is above 20%: compile (update) +953.22 ms in 10 steps\n")


def test_recompiles_in_a_few_steps_are_slower_and_warm_up_is_not():
    recompiles = diff(own("tf_prefetch_keeps_up"), own("tf_xla_recompile"))
    assert (recompiles.wall.verdict, recompiles.breakdown[0].cause) == ("slower", "compile")
    assert recompiles.wall.growth > 3
    warm_up = diff(own("jax_plain"), own("jax_warm_up"))
    assert warm_up.wall.verdict == "noise"
    assert [row.after_us for row in warm_up.breakdown if row.cause == "compile"] == [0]
