"""`convert --to trace`. test_trace_viewer.py gives it to a real viewer."""

import json
from collections import Counter, defaultdict
from decimal import Decimal

import pytest
from hypothesis import given

import costwire as cw
from costwire import analysis
from costwire.protos import DeviceStepStats, StepStats
from support.odd_traces import profiles, runs
from support.profiles import host, plane, profile, span
from support.reference import DATA, corpus
from support.traces import (
    CPU,
    EPOCH,
    GPU,
    HOSTILE,
    cost_graph,
    cost_node,
    event,
    event_file,
    op,
    run_of,
    step,
    tagged,
    used,
)


class Timeline:
    def __init__(self, text):
        self.events = json.loads(text, parse_float=Decimal)["traceEvents"]
        named = [e for e in self.of("M") if e["name"].endswith("_name")]
        self.names = {(e["pid"], e.get("tid")): e["args"]["name"] for e in named}
        self.slices = self.of("X")

    def of(self, phase):
        return [event for event in self.events if event["ph"] == phase]

    def place(self, event):
        return self.names[event["pid"], None], self.names[event["pid"], event["tid"]]

    def arrows(self):
        def around(end):
            inside = [
                s
                for s in self.slices
                if s["tid"] == end["tid"] and s["ts"] < end["ts"] < s["ts"] + s["dur"]
            ]
            return inside[-1]["name"]

        return sorted((around(s), around(f), s["cat"]) for s, f in zip(self.of("s"), self.of("f")))


@pytest.fixture
def convert(run, save):
    def to_trace(content, *options):
        status, out, err = run("convert", save(content), "--to", "trace", "-o", "-", *options)
        assert status == 0, err
        return Timeline(out)

    return to_trace


def test_agrees_with_tensorflows_timeline(convert):
    theirs = Timeline(corpus("runmeta_matmul_1gpu.tf_timeline.json").read_text(encoding="utf-8"))
    ours = convert(corpus("runmeta_matmul_1gpu.json").read_bytes())
    repeats = ("stream:all", "/memcpy")
    expected = Counter(
        (event["ts"], event["dur"])
        for event in theirs.slices
        if event["args"]["name"] != "_SOURCE"
        and not any(view in theirs.names[event["pid"], None] for view in repeats)
    )
    assert (len(theirs.slices), sum(expected.values())) == (164, 108)
    assert Counter((event["ts"], event["dur"]) for event in ours.slices) == expected


@pytest.mark.parametrize("name", ["tf2_gpu_multiworker.xplane.pb", "tpu_inference_2.xplane.pb"])
def test_real_profile_has_each_kernel_once(convert, name):
    kernels = [
        event for event in convert(corpus(name).read_bytes()).slices if event["cat"] == "kernel"
    ]
    total = float(sum(event["dur"] for event in kernels))
    half_a_nanosecond_each = len(kernels) * 0.0005
    assert abs(total - analysis.ops(corpus(name)).time_us.kernel) < half_a_nanosecond_each


def test_threads_are_named_and_overlaps_get_lanes(convert):
    nodes = [
        op("a", 0, 10, thread_id=7),
        op("b", 2, 3, thread_id=7),
        op("c", 10, 1, thread_id=7),
        op("d", 0, 1, thread_id=8),
    ]
    timeline = convert(
        StepStats(
            dev_stats=[DeviceStepStats(device=CPU, node_stats=nodes, thread_names={7: "worker"})]
        )
    )
    assert {event["name"]: timeline.place(event) for event in timeline.slices} == {
        "a": (CPU, "worker"),
        "b": (CPU, "worker (2)"),
        "c": (CPU, "worker"),
        "d": (CPU, "thread 8"),
    }


def test_arrows_and_counters(convert):
    kernel = event("y:MatMul", 40, 60)
    lanes = {
        CPU: [op("x", 0, 10, inputs="", memory=[used((1, 8), (9, -8))]), op("w", 10, 2, inputs="")],
        GPU: [op("y", 31, 4, "MatMul", "x/_1, w")],
        "/device:GPU:0/stream:1": [event("edge_7_x:MEMCPYHtoD", 10, 20), kernel],
        "/device:GPU:0/stream:all": [kernel],
    }
    timeline = convert(step(lanes))
    assert timeline.arrows() == [
        ("edge_7_x", "y", "critical path"),
        ("w", "y", "dependency"),
        ("x", "edge_7_x", "critical path"),
        ("y", "y", "launch"),
    ]
    assert [event["cat"] for event in timeline.slices].count("kernel") == 1
    assert [(e["name"], e["ts"] - EPOCH, e["args"]["bytes"]) for e in timeline.of("C")] == [
        ("cpu", 1, 8),
        ("cpu", 9, 0),
    ]


def test_profile_keeps_its_nesting_and_the_runtimes_events(convert):
    main = [
        span("Run", 5, 50),
        span("a:Mul", 10, 20.25),
        span("cuLaunch", 12, 2, correlation_id=3),
        span("late", 50, 20),
    ]
    gpu = plane("/device:GPU:0", {"Stream #1": [span("k", 40, 5, correlation_id=3)]})
    timeline = convert(profile(host(*main), gpu))
    assert [(e["name"], timeline.place(e)[1], e["ts"], e["dur"]) for e in timeline.slices] == [
        ("k", "Stream #1", 35, 5),
        ("Run", "main", 0, 50),
        ("a", "main", 5, 20.25),
        ("cuLaunch", "main", 7, 2),
        ("late", "main (2)", 45, 20),
    ]
    assert timeline.arrows() == [("cuLaunch", "k", "launch")]


def test_other_clocks_do_not_stretch_it(convert):
    strays = [
        op("relative", 5 - EPOCH, 500),
        op("centuries", 10**16, 7, memory=[used((10**16, 1))]),
    ]
    timeline = convert(step({CPU: [op("a", 0, 10), op("b", 30, 10)], "/cpu:1": strays}))
    assert len(timeline.slices) == 4
    assert all(
        EPOCH <= e["ts"] <= e["ts"] + e.get("dur", 0) <= EPOCH + 40
        for e in timeline.events
        if "ts" in e
    )


def test_steps_with_one_clock_time_follow_each_other(convert):
    data = event_file(*(tagged(number, run_of(10)) for number in range(2)))
    steps = [(e["name"], e["ts"] - EPOCH) for e in convert(data).slices if e["cat"] == "step"]
    assert steps == [("step 0", 0), ("step 1", 30)]
    assert len(convert(data, "--step", 1).slices) == 4


def test_a_directory_gives_what_the_other_commands_use(run, tmp_path):
    (tmp_path / "a.xplane.pb").write_bytes(
        cw.encode(profile(host(*(span(f"p{n}:P", n, 1) for n in range(99)))))
    )
    (tmp_path / "b.pb").write_bytes(cw.encode(run_of(1)))
    assert [
        e["name"] for e in Timeline(run("convert", tmp_path, "--to", "trace", "-o", "-")[1]).slices
    ] == ["n0", "n1", "n2"]


@given(runs() | profiles())
def test_slices_of_a_thread_never_overlap_in_part(convert, trace):
    timeline, by_thread = convert(trace, "--type", type(trace).__name__), defaultdict(list)
    for item in timeline.slices:
        by_thread[timeline.place(item)].append((item["ts"], item["ts"] + item["dur"]))
    for spans in by_thread.values():
        assert not any(a < c < b < d for a, b in spans for c, d in spans)
    kinds = [kind for kind, time in vars(analysis.ops(trace).time_us).items() if time is not None]
    # An execution can have several kernels, and each is a slice.
    rows = (row for kind in kinds for row in analysis.ops(trace, kind=kind, by="kernel").ops)
    assert sum(item["cat"] in kinds for item in timeline.slices) == sum(row.count for row in rows)


def test_names_stay_exact(convert):
    timeline = convert(step({name: [op(name, 0, 1)] for name in HOSTILE}))
    assert sorted(event["name"] for event in timeline.slices) == sorted(HOSTILE)


def test_no_start_times_leaves_no_file(run, save, tmp_path):
    graph = cost_graph(cost_node("a", 1, cost=5), cost_node("b", 2, [1], cost=5))
    status, _, err = run(
        "convert",
        save(cw.protos.RunMetadata(cost_graph=graph)),
        "--to",
        "trace",
        "-o",
        tmp_path / "out",
    )
    assert (status, "no start times found; record" in err, (tmp_path / "out").exists()) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize("file", ["subns", "tpu_inference_2"])
def test_slices_do_not_overlap_once_rounded_to_nanoseconds(convert, file):
    path = DATA / "cases/subns.xplane.pb" if file == "subns" else corpus(f"{file}.xplane.pb")
    by_thread = {}
    for found in convert(path.read_bytes()).slices:
        start = round(found["ts"] * 1000)  # as Perfetto does, separately for each
        by_thread.setdefault(found["tid"], []).append((start, start + round(found["dur"] * 1000)))
    assert by_thread
    for spans in by_thread.values():
        around = []
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            while around and around[-1] <= start:
                around.pop()
            assert not around or end <= around[-1]
            around.append(end)
