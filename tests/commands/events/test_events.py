"""`events`, and the groupings of `ops` that split the same executions by step and by kernel."""

import csv
import io
import json
from collections import Counter

import pytest
from hypothesis import given

import costwire as cw
from costwire import analysis
from support import analysed
from support.odd_traces import profiles, runs
from support.profiles import host, plane, profile, span
from support.reference import EXAMPLE, corpus
from support.traces import CPU, GPU, HOSTILE, event, event_file, noted, op, run_of, step, tagged

KERNEL = event("a:MatMul#id=1#::sgemm", 10, 100)
ON_GPU = step(
    {
        "/device:GPU:0/stream:all": [KERNEL],
        "/device:GPU:0/stream:7": [KERNEL],
        GPU: [op("a", 0, 4, "MatMul", thread_id=3)],
    }
)
PROFILE = profile(
    host(
        span("train", 0, 100, step_num=1),
        span("train", 100, 100, step_num=2),
        span("cuLaunchKernel", 3, 2),
        span("a:Mul", 2, 5),
    ),
    plane(
        "/device:GPU:0",
        {
            "Stream #1": [
                span("big", 10, 30, tf_op="a:Mul"),
                span("small", 40, 5.5, tf_op="a:Mul"),
                span("big", 110, 50, tf_op="b:Add"),
                span("small", 300, 1, tf_op="b:Add"),
            ],
            "TensorFlow Ops": [span("a:Mul", 10, 35.5)],
        },
    ),
)


def totals(result):
    return [(row.name, row.count, row.total_us) for row in result.ops]


def assert_agrees_with_ops(inputs):
    listed, ranked = analysis.events(inputs).events, analysed.ops(inputs)
    assert [row.start_us for row in listed] == sorted(row.start_us for row in listed)
    by_kind = Counter()
    for row in listed:
        by_kind[row.kind] += row.self_us
    recorded = {kind: time for kind, time in vars(ranked.time_us).items() if time is not None}
    assert dict(by_kind) == pytest.approx(recorded)
    count = sum(row.kind in ranked.ranked for row in listed)
    for by in ("op", "step", "kernel"):
        rows = analysed.ops(inputs, by=by).ops
        # An execution can have several kernels.
        is_exact = by == "kernel" or "kernel" not in ranked.ranked
        assert count * is_exact <= sum(row.count for row in rows) <= count
        expected = sum(by_kind[kind] for kind in ranked.ranked)
        assert sum(row.total_us for row in rows) == pytest.approx(expected)


@given(runs() | profiles())
def test_rows_add_up_to_the_times_of_ops(trace):
    assert_agrees_with_ops(trace)


@pytest.mark.parametrize(
    "name",
    [
        "logdir",
        "runmeta_4gpu_p2p.json",
        "tf2_gpu_multiworker.xplane.pb",
        "tpu_inference_2.xplane.pb",
    ],
)
def test_real_files(name):
    assert_agrees_with_ops(corpus(name))


def test_a_gpu_kernel_is_listed_once():
    result = analysis.events(ON_GPU)
    assert result.rows() == [
        ("a", "MatMul", GPU, "thread 3", "launch", None, 0, 4, 4, None, None),
        ("a", "MatMul", "/device:GPU:0", "stream:7", "kernel", None, 10, 100, 100, "sgemm", None),
    ]
    assert noted(result, "sum one kind at a time")


def test_filters():
    def listed(**filters):
        return [(e.name, e.step, e.start_us) for e in analysis.events(PROFILE, **filters).events]

    assert listed(kind="kernel", name="^B") == [("b", 2, 110), ("b", None, 300)]
    assert listed(device="host") == [("a", 1, 2)]
    assert listed(step=2) == [("b", 2, 110)]
    assert listed(kind="runtime") == [("cuLaunchKernel", 1, 3)]
    assert noted(analysis.events(PROFILE, kind="copy"), "No copy time")
    assert noted(analysis.events(PROFILE, name="z"), "No op's name matches")
    with pytest.raises(cw.Error, match="not step stats or a profile"):
        analysis.events(cw.load(EXAMPLE).message.cost_graph)


def test_runtime_time_can_be_ranked_and_keeps_no_device_busy():
    result = analysed.ops(PROFILE, kind="runtime")
    assert totals(result) == [("cuLaunchKernel", 1, 2)]
    assert (result.devices, result.time_us) == (
        analysed.ops(PROFILE).devices,
        analysed.ops(PROFILE).time_us,
    )


def test_steps_share_one_clock():
    first, second = (
        cw.protos.RunMetadata(step_stats=step({CPU: [op("a", t, 1)]})) for t in (5, 900)
    )
    listed = analysis.events(event_file(tagged(2, second), tagged(1, first))).events
    assert [(row.step, row.start_us) for row in listed] == [(1, 0), (2, 895)]


def test_the_three_formats(run, save):
    path, expected = save(PROFILE), analysis.events(PROFILE)
    document = json.loads(run("events", path, "--format=json")[1])
    assert document == {"events": list(map(vars, expected.events)), "notes": list(expected.notes)}
    assert json.loads(run("events", path, "--format=json", "--name=z")[1])["events"] == []
    _, out, err = run("events", path, "--format=csv", "--top=3")
    header, *rows = csv.reader(io.StringIO(out))
    assert (header, len(rows), "note: " in err) == (list(document["events"][0]), 3, True)
    assert rows[2] == "a,Mul,/device:GPU:0,Stream #1,kernel,1,40,5.5,5.5,small,".split(",")  # noqa: SIM905
    assert "(3 more" in run("events", path, "--top=2")[1]


def test_names_stay_text(run, save):
    path = save(step({CPU: [event(name, n, 1) for n, name in enumerate(HOSTILE)]}))
    rows = list(csv.reader(io.StringIO(run("events", path, "--format=csv")[1])))[1:]
    assert len(rows) == len(HOSTILE)
    assert all(row[0].isprintable() and row[0].lstrip()[0] not in "=+-@" for row in rows)
    assert all(line.isprintable() for line in run("events", path)[1].splitlines())


def test_by_step():
    assert totals(analysed.ops(PROFILE, by="step")) == [
        ("2", 1, 50),
        ("1", 1, 35.5),
        ("(outside the steps)", 1, 1),
    ]
    assert totals(analysed.ops(PROFILE, by="step", name="a")) == [("1", 1, 35.5), ("2", 0, 0)]
    assert totals(analysed.ops([run_of(1), run_of(2)], by="step")) == [("#2", 3, 6), ("#1", 3, 3)]
    with pytest.raises(cw.Error, match="cannot group by 'step'"):
        analysis.diff(PROFILE, PROFILE, by="step")


def test_by_step_has_every_step_of_a_long_run():
    marks = [span("train", 10 * n, 9, step_num=n) for n in range(1500)]
    long = profile(host(*marks, *(span("a:Mul", 10 * n, 1) for n in range(1500))))
    assert len(analysed.ops(long, by="step").ops) == 1500


def test_by_kernel():
    assert totals(analysed.ops(PROFILE, by="kernel")) == [("big", 2, 80), ("small", 2, 6.5)]
    assert [row.name for row in analysis.diff(PROFILE, PROFILE, by="kernel").ops] == [
        "big",
        "small",
    ]
    on_cpu = analysed.ops(run_of(2, nodes=1), by="kernel")
    assert (totals(on_cpu), noted(on_cpu, "No kernel name is recorded")) == ([("n0", 1, 2)], True)


@pytest.mark.parametrize(
    ("name", "label", "kernel"),
    [
        ("a:Mul::ns::k<int>()", "", "ns::k<int>()"),
        ("a:Mul#id=1#@@k", "", "k"),
        ("a:Mul", "void k(int) regs:16 shm:0 grid:4,1,1", "void k(int)"),
        ("void ns::k()", "", "void ns::k()"),
        ("a:Mul", "", None),
        ("edge_1_a:MEMCPYHtoD", "", "MEMCPYHtoD"),
    ],
)
def test_kernel_names_in_step_stats(name, label, kernel):
    stream = step({"/device:GPU:0/stream:1": [event(name, 0, 1, label)]})
    assert analysis.events(stream).events[0].kernel == kernel
