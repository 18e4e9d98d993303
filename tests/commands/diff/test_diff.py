"""Comparing two recordings. `test_gate.py` has more on thresholds."""

import os
import subprocess
import sys
from random import Random

import pytest

import costwire as cw
from costwire.analysis import diff
from costwire.readers import write_delimited
from support.profiles import host, profile, span
from support.reference import DATA, EXAMPLE, corpus
from support.traces import (
    CPU,
    cost_graph,
    cost_node,
    noted,
    op,
    outputs,
    run_of,
    step,
    tensor,
    used,
    written,
)


def steps(*durations, **others):
    """A stream of steps, in which op `a` takes the durations and the others theirs."""
    rest = [op(name, 0, time) for name, time in others.items()]
    return written(write_delimited, [step({CPU: [op("a", 0, time), *rest]}) for time in durations])


def test_real_pair_differs_in_an_input_shape():
    result = diff(corpus("mlp.runmeta.pb"), corpus("mlp_wide.runmeta.pb"))
    row = result.ops[0]
    assert (row.name, row.before_us, row.after_us) == (
        "gradients/layer2/MatMul_grad/MatMul",
        1286,
        5525,
    )
    assert row.before_outputs == row.after_outputs == ("float32[128,256]",)
    assert (row.shapes_changed, row.after_inputs) == (
        True,
        ("float32[128,4096]", "float32[256,4096]"),
    )
    assert [(peak.before, peak.after) for peak in result.allocators] == [(934916, 6553604)]


def test_real_equal_steps_are_within_noise():
    loaded = cw.load(corpus("tf1_train"))
    result = diff(*(cw.readers.Loaded(loaded.records[first::2], ()) for first in (0, 1)))
    assert result.wall.verdict == "noise"
    assert sum(row.verdict in ("slower", "faster") for row in result.ops) <= 2


def test_verdicts_and_order():
    result = diff(steps(10, gone=30, same=5, quick=50), steps(50, new=7, same=5, quick=15))
    assert [(row.name, row.before_us, row.after_us, row.verdict) for row in result.ops] == [
        ("a", 10, 50, "slower"),
        ("quick", 50, 15, "faster"),
        ("gone", 30, None, "removed"),
        ("new", None, 7, "added"),
        ("same", 5, 5, "same"),
    ]
    assert (result.op_time.before, result.op_time.after, result.wall.growth) == (95, 77, 0)
    assert noted(result, "cannot tell change from noise")


def test_shapes_types_and_bytes():
    def trace(width, op_type):
        source = op(
            "x", 0, 1, output=outputs(tensor(1), tensor(8, width)), memory=[used((0, width))]
        )
        return step(
            {CPU: [source, op("y", 1, width, op_type, "x:1, lost, ^x", output=outputs(tensor(8)))]}
        )

    result = diff(trace(2, "MatMul"), trace(5, "Fused"))
    y, x = result.ops
    assert (y.before_inputs, y.after_inputs) == (("float32[8,2]", "?"), ("float32[8,5]", "?"))
    assert (y.shapes_changed, y.before_type, y.after_type) == (True, "MatMul", "Fused")
    assert (x.verdict, x.before_output_bytes, x.after_output_bytes) == ("same", 68, 164)
    assert result.allocators[0].verdict == "bigger"
    assert (
        not diff(trace(2, "A"), step({CPU: [op("y", 0, 1, inputs="u, v")]})).ops[0].shapes_changed
    )


def test_change_or_noise():
    usual = steps(100, 140, 90, 120, 150, 110, 130)
    assert diff(usual, steps(150, 100, 135, 95, 125, 160, 130)).ops[0].verdict == "noise"
    (row,) = diff(usual, steps(300, 280, 320)).ops
    assert (row.before_us, row.after_us, row.verdict) == (120, 300, "slower")
    assert diff(usual, steps(900)).wall.verdict == "slower"
    assert diff(steps(*[1] * 9), steps(*[2] * 9)).wall.verdict == "noise"  # one tick of the clock


@pytest.mark.parametrize("count", [3, 10])
def test_noise_is_seldom_taken_for_change(count):
    random = Random(count)

    def side(factor):
        def one_step():
            return step(
                {
                    CPU: [
                        op(f"n{n}", 0, int(factor * random.lognormvariate(7, 0.2)))
                        for n in range(300)
                    ]
                }
            )

        return written(write_delimited, [one_step() for _ in range(count)])

    def flagged(result):
        return sum(row.verdict in ("slower", "faster") for row in result.ops) / 300

    assert flagged(diff(side(1), side(1))) < 0.03
    doubled = diff(side(1), side(2))
    assert flagged(doubled) > (0.9 if count == 10 else 0.25)
    assert noted(doubled, "The ops slowed alike")


@pytest.fixture
def compare(run, tmp_path):
    def compare_files(before, after, *options):
        for name, content in (("before", before), ("after", after)):
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else cw.encode(content)
            )
        return run("diff", tmp_path / "before", tmp_path / "after", *options)

    return compare_files


@pytest.mark.parametrize(("after", "status"), [(50, 0), (110, 0), (111, 1)])
@pytest.mark.parametrize("format", ["table", "json", "csv"])
def test_threshold(compare, after, status, format):
    result = compare(run_of(100), run_of(after), "--fail-above", "10%", "--format", format)
    assert (result[0], "wall time +11.0% is above 10%" in result[2]) == (status, bool(status))


def test_what_a_threshold_judges(compare):
    noisy = compare(steps(100, 200, 150), steps(240, 180, 120), "--fail-above", "10%")
    assert (noisy[0], "within noise" in noisy[2]) == (2, True)
    assert compare(steps(100, 200, 150), steps(120, 240, 180), "--fail-above", "10%")[0] == 1
    pair = steps(10, long=100), steps(20, long=100)
    assert compare(*pair, "--fail-above", "50%")[0] == 0
    assert compare(*pair, "--fail-above", "50%", "--name", "^a")[0] == 1
    graphs = [cost_graph(cost_node("a", 1, cost=cost), cost_node("b", 2, [1])) for cost in (10, 20)]
    assert compare(*graphs, "--fail-above", "50%", "--type", "CostGraphDef")[0] == 1
    traces = [step({CPU: [op("a", 0, 1, memory=[used((0, size))])]}) for size in (10, 12)]
    assert compare(*traces, "--fail-above", "10%")[0] == 0
    assert compare(*traces, "--fail-memory-above", "10%")[0] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--fail-above 0.1", "such as 10%"),
        ("--fail-above 1% --name nothing", "no time to judge"),
        ("--fail-memory-above 1%", "needs the peak"),
    ],
)
def test_threshold_that_cannot_be_judged_is_an_error(compare, options, cause):
    status, _, err = compare(run_of(1), run_of(2), *options.split())
    assert (status, cause in err) == (2, True)


def test_threshold_needs_both_sides(compare):
    status, _, err = compare(
        steps(1, old=5), steps(1, new=50), "--name", "old", "--fail-above", "1%"
    )
    assert (status, "no time to judge" in err) == (2, True)


def test_an_op_that_ran_once_is_not_slower_in_every_step():
    result = diff(
        steps(1, 1, 1) + steps(1, rare=8), steps(1, 1, 1) + steps(1, rare=80), name="rare"
    )
    (row,) = result.ops
    assert (row.before_us, row.after_us, row.verdict) == (2, 20, "noise")


def test_a_rare_op_has_its_time_spread_over_all_steps():
    def every_fourth(time):
        return (steps(1, 1, 1) + steps(1, rare=time)) * 5

    (row,) = diff(every_fourth(8), every_fourth(80), name="rare").ops
    assert (row.before_us, row.after_us, row.verdict) == (2, 20, "slower")


def test_an_error_names_its_file(compare, run, tmp_path):
    assert compare(run_of(1), b"")[2] == f"costwire: {tmp_path / 'after'}: the file is empty\n"
    assert compare(b"", run_of(1))[2] == f"costwire: {tmp_path / 'before'}: the file is empty\n"
    assert run("diff", EXAMPLE, "absent")[2] == "costwire: absent: No such file or directory\n"
    with pytest.raises(cw.Error, match="after: the file is empty"):
        diff(EXAMPLE, b"")


def test_closed_pipe_does_not_hide_a_failure(save):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as pipe:
        command = [
            sys.executable,
            "-m",
            "costwire",
            "diff",
            save(run_of(1)),
            EXAMPLE,
            "--fail-above",
            "1%",
        ]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)


def compiled(*programs):
    """A profile in which each (program, id, microseconds) runs an op called `fusion`."""
    events = [
        span("x", 100 * n, time, hlo_op="fusion", hlo_module=name, program_id=id)
        for n, (name, id, time) in enumerate(programs)
    ]
    return profile(host(*events))


@pytest.mark.parametrize(
    ("before", "after", "rows"),
    [
        ([("f", 1, 2)], [("f", 1, 3), ("f", 2, 4)], {"fusion": (2, 7)}),
        ([("f", 1, 2), ("f", 2, 3)], [("f", 3, 4), ("f", 4, 5)], {"fusion": (5, 9)}),
        ([("f", 1, 2)], [("f", 5, 3), ("g", 6, 4)], {"f/fusion": (2, 3), "g/fusion": (None, 4)}),
        ([("f", 1, 2)], [("renamed", 2, 3)], {"fusion": (2, 3)}),
        (
            [("f", 1, 2), ("f", 2, 3)],
            [("f", 1, 4), ("f", 2, 5)],
            {"f(1)/fusion": (2, 4), "f(2)/fusion": (3, 5)},
        ),
    ],
    ids=["recompiled", "new ids", "another program", "renamed program", "same names"],
)
def test_compiled_ops_match_whatever_else_was_compiled(before, after, rows):
    forward = diff(compiled(*before), compiled(*after)).ops
    assert {row.name: (row.before_us, row.after_us) for row in forward} == rows
    backward = diff(compiled(*after), compiled(*before)).ops
    assert {row.name: (row.after_us, row.before_us) for row in backward} == rows


def test_a_recorded_recompile_adds_and_removes_no_op():
    names = "jax_plain", "jax_stall_and_recompile"
    result = diff(*(DATA / f"causes/{name}.xplane.pb.gz" for name in names))
    assert len(result.ops) == 9
    assert all(row.before_us and row.after_us and row.after_outputs for row in result.ops)


def test_sizes_that_round_alike_are_given_in_bytes(run, tmp_path):
    for name, width in (("old", 2**18), ("new", 2**18 + 1)):
        trace = step({CPU: [op("x", 0, 1, output=outputs(tensor(width)))]})
        (tmp_path / name).write_bytes(cw.encode(trace))
    assert "1,048,576 B -> 1,048,580 B" in run("diff", tmp_path / "old", tmp_path / "new")[1]
