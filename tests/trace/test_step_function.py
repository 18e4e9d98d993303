"""`--step-function`, and compiled functions that share a name."""

import json

import pytest

import costwire as cw
from costwire import analysis
from support.profiles import host, plane, profile, span
from support.reference import EXAMPLE


def looping():
    """Two epochs, each with three batches, each with two calls of a compiled function."""
    main, pool = [span("$train.py:9 forward", 0, 1)], []
    for epoch in range(2):
        main.append(span(f"epoch_{epoch}", 3000 * epoch, 2999))
    for batch in range(6):
        main += [span("$train.py:5 batch", 1000 * batch, 900)]
        main += [span(f"$train.py:{line} <lambda>", 1000 * batch + line, 1) for line in (1, 3)]
    for call in range(12):
        main.append(span("PjitFunction(forward)", 500 * call + 10, 300))
        pool.append(span("dot", 500 * call + 20, 200, hlo_op="dot", hlo_module="jit_forward"))
    return profile(host(*main, span("train", 0, 6000, step_num=7), pool=pool))


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        (None, 1),
        ("train", 1),
        ("epoch", 2),
        ("batch", 6),
        ("train.py:3 <lambda>", 6),
        ("forward", 12),
    ],
)
def test_each_call_is_a_step(name, steps):
    for function in (analysis.ops, analysis.why, analysis.summary, analysis.costs):
        assert function(looping(), step_function=name).steps == steps
    assert analysis.diff(looping(), looping(), step_function=name).steps == steps
    assert analysis.ops(looping(), step_function=name).ops[0].count == 12


def test_a_step_can_be_chosen_and_cut_out(run, save, tmp_path):
    options = [save(looping()), "--step-function=batch", "--step=2"]
    assert len(json.loads(run("events", *options, "--format=json")[1])["events"]) == 2
    for to in ("binary", "trace", "pprof"):
        assert run("convert", *options, "--to", to, "-o", tmp_path / f"out.{to}")[0] == 0
    assert analysis.ops(tmp_path / "out.binary").ops[0].count == 2


@pytest.mark.parametrize("name", ["train", "batch", "forward"])
def test_a_redacted_report_goes_by_the_same_function(run, save, tmp_path, name):
    options = [f"--step-function={name}", "--step=0", "--redact", "-o", tmp_path / "page.html"]
    assert run("report", save(looping()), *options)[0] == 0


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (looping(), "nothing", "no call of 'nothing'; its compiled functions: 'forward'"),
        (looping(), "<lambda>", "name 'train.py:1 <lambda>' or 'train.py:3 <lambda>'"),
        (EXAMPLE, "step", "needs a profile"),
    ],
)
def test_a_name_that_does_not_settle_the_steps_is_an_error(source, name, message):
    with pytest.raises(cw.Error, match=message):
        analysis.ops(source, step_function=name)


def test_on_a_tpu_the_runs_of_the_functions_program_are_the_steps():
    runs = [("jit_g(2)" if n % 3 == 2 else "jit_f(1)", 100 * n, 90) for n in range(12)]
    ops = [span("%a = f32[] add()", start, time) for _, start, time in runs]
    tpu = profile(plane("/device:TPU:0", {"XLA Modules": [span(*r) for r in runs], "XLA Ops": ops}))
    assert [analysis.ops(tpu, step_function=name).steps for name in ("f", "g")] == [8, 4]


def lambdas(lines):
    """Two calls of program 9 and one of program 4, four times over. They come from these lines."""
    main, pool = [], []
    for call in range(12):
        id, line = (4, lines[1]) if call % 3 == 2 else (9, lines[0])
        main.append(span("PjitFunction(<lambda>)", 100 * call, 90))
        stats = {"name": "jit(<lambda>)/dot_general", "source": f"model.py:{line}"}
        stats |= {"hlo_op": "dot", "hlo_module": "jit__lambda", "program_id": id}
        pool.append(span("dot", 100 * call + 5, 80, **stats))
    return profile(host(*main, pool=pool))


def test_functions_of_one_name_are_told_apart():
    two = lambdas((1, 2))
    assert [analysis.ops(two, step_function=f"<lambda>#{n}").steps for n in (1, 2)] == [8, 4]
    phases = {phase.name: phase.calls for phase in analysis.why(two).phases}
    assert phases == {"<lambda>#1": 8, "<lambda>#2": 4}
    with pytest.raises(cw.Error, match="name '<lambda>#1' or '<lambda>#2'"):
        analysis.ops(two, step_function="<lambda>")


def test_a_function_that_is_compiled_twice_stays_one():
    assert analysis.ops(lambdas((1, 1)), step_function="<lambda>").steps == 12
