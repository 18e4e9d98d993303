"""The numbers of `costwire ops`: real traces, then one small trace for each rule."""

import json

import pytest

import costwire as cw
from costwire import analysis
from costwire.analysis._common import totals as _totals
from costwire.protos import GraphDef, NodeDef, NodeExecStats, RunMetadata
from costwire.readers import write_delimited
from support.reference import expected, google_class, shared
from support.traces import (
    CPU,
    EPOCH,
    GPU,
    cost_graph,
    cost_node,
    event,
    event_file,
    noted,
    op,
    run_of,
    step,
    tagged,
    written,
)

YEAR = 365 * 86_400 * 10**6


def totals(result):
    return [[row["name"], row["total_us"]] for row in result["ops"]]


def rows(result):
    return [(row["name"], row["type"], row["count"], row["total_us"]) for row in result["ops"]]


def has_note(result, text):
    return any(text in note for note in result["notes"])


@pytest.mark.parametrize("model", ["resnet50", "mlp", "mlp_wide", "lstm", "two_devices"])
def test_captured_trace(ops, model):
    answers = expected(f"{model}.runmeta.pb")
    data = shared(f"corpus/captured/{model}.runmeta.pb").read_bytes()
    result = ops(data)
    assert (result["wall_us"], result["steps"]) == (answers["step_wall_us"], 1)
    assert totals(result)[:3] == answers["top3_us"]
    assert totals(ops(data, "--by", "type", "--top", 3)) == answers["top_types_us"]
    assert (
        ops(google_class("tensorflow.RunMetadata").FromString(data).step_stats.SerializeToString())
        == result
    )
    for by in ("op", "type", "scope", "device"):
        assert sum(total for _, total in totals(ops(data, "--by", by))) == result["time_us"]["cpu"]


@pytest.mark.parametrize(
    "name",
    ["runmeta_matmul_1gpu.json", "runmeta_4gpu_p2p.json", "dynamic_stitch_gpu_profile.pbtxt"],
)
def test_public_gpu_trace(ops, name):
    answers, result = expected(name), ops(data := shared(f"corpus/public/{name}").read_bytes())
    assert ops(cw.load(data).message) == result
    assert result["wall_us"] == answers["step_wall_us"]
    assert totals(result)[:3] == [[name.split()[0], total] for name, total in answers["top3_us"]]
    assert result["time_us"]["kernel"] == answers.get("kernel_total_us")
    assert result["time_us"]["copy"] == answers["copy_total_us"]


def test_groupings(ops):
    trace = step(
        {
            CPU: [op("a/b/x", 0, 10, "Mul"), op("a/b/x", 10, 30, "Mul"), op("y", 40, 5, "Mul")],
            "/cpu:1": [op("a/c/z", 0, 35, "Add")],
        }
    )
    result = ops(trace)
    assert rows(result) == [("a/b/x", "Mul", 2, 40), ("a/c/z", "Add", 1, 35), ("y", "Mul", 1, 5)]
    assert (result["wall_us"], result["ops"][0]["share"], result["notes"]) == (45, 0.5, [])
    assert result["time_us"] == {"kernel": None, "copy": None, "launch": None, "cpu": 80}
    assert rows(ops(trace, "--by", "type")) == [("Mul", "Mul", 3, 45), ("Add", "Add", 1, 35)]
    assert totals(ops(trace, "--by", "device")) == [[CPU, 45], ["/cpu:1", 35]]
    assert totals(ops(trace, "--by", "scope")) == [["a", 75], ["(no scope)", 5]]
    assert totals(ops(trace, "--by", "scope", "--depth", 3))[:2] == [["a/b", 40], ["a/c", 35]]
    assert ops(trace, "--top", 1)["ops"] == result["ops"][:1]


def test_type_comes_from_the_label_then_the_graph(ops):
    graph = GraphDef(node=[NodeDef(name="Relu", op="Relu"), NodeDef(name="bare", op="Conv2D")])
    nodes = [op("Relu", 0, 4, "Fused"), event("bare", 0, 3), op("a = B(", 0, 2), event("c", 0, 1)]
    result = ops(RunMetadata(step_stats=step({CPU: nodes}), partition_graphs=[graph]))
    assert [row["type"] for row in result["ops"]] == ["Fused", "Conv2D", "Op", None]
    assert has_note(result, "type of 1 op is not recorded")


def test_bookkeeping_counts_for_the_wall_time_alone(ops):
    result = ops(step({CPU: [op("_SOURCE", 0, 90), op("a", 90, 0), op("_SINK", 95, 5)]}))
    assert (totals(result), result["wall_us"], result["ops"][0]["share"]) == ([["a", 0]], 100, 0)
    assert has_note(result, "2 records of _SOURCE")


def test_nanoseconds_serve_where_microseconds_are_missing(ops):
    node = NodeExecStats(node_name="a", all_start_nanos=EPOCH * 1000, all_end_rel_nanos=7000)
    assert totals(ops(step({CPU: [node]}))) == [["a", 7]]


KERNEL = event("a:MatMul#id=1,device=/job:x/device:GPU:0#::sgemm", 10, 100)
COPY = event("edge_1_a:MEMCPYDtoH", 110, 20)
HOST = {
    GPU: [op("a", 0, 5, "MatMul")],
    CPU: [op("b", 0, 3)],
    "/host:CPU": [event("a:MatMul", 0, 5)],
}


@pytest.mark.parametrize(
    "streams",
    [
        {"/gpu:0/stream:1": [KERNEL], "/gpu:0/stream:2": [COPY], "/gpu:0/memcpy": [COPY]},
        {"/device:GPU:0/stream:all": [KERNEL], "/device:GPU:0/memcpy": [COPY]},
        {"/device:GPU:0/memcpy": [COPY], "/device:GPU:0/stream:all": [KERNEL, COPY]},
        {
            "/device:GPU:0/stream:all": [KERNEL, COPY],
            "/gpu:0 (Tesla V100)/context#0/stream#1:Kernel": [KERNEL],
            "/device:GPU:0/sync": [event("cuStreamSynchronize", 10, 120)],
        },
    ],
)
def test_gpu_time_is_counted_once_and_kinds_stay_apart(ops, streams):
    trace = step({**streams, **HOST})
    result = ops(trace)
    assert result["time_us"] == {"kernel": 100, "copy": 20, "launch": 5, "cpu": 3}
    assert (rows(result), result["ranked"]) == ([("a", "MatMul", 1, 100)], ["kernel"])
    assert rows(ops(trace, "--kind", "copy")) == [("edge_1_a", "MEMCPYDtoH", 1, 20)]
    assert totals(ops(trace, "--by", "device")) == [["/device:GPU:0", 100]]


def test_equal_events_are_repeats_only_across_views_of_one_gpu(ops):
    lanes = {
        "/device:GPU:0/stream:all": [KERNEL] * 3,
        "/device:GPU:0/stream:1": [KERNEL] * 2,
        "/device:GPU:1/stream:all": [KERNEL],
        "/job:worker/task:1/device:GPU:0/stream:all": [KERNEL],
    }
    assert rows(ops(step(lanes))) == [("a", "MatMul", 5, 500)]


@pytest.mark.parametrize(
    ("name", "label", "kind", "row"),
    [
        ("a", "", "kernel", ("a", "MatMul")),
        ("x/y:Addons>Gelu", "", "kernel", ("x/y", "Addons>Gelu")),
        ("memcpy_test:Mul", "memcpy_kernel regs:8", "kernel", ("memcpy_test", "Mul")),
        ("void ns::f<int>()", "", "kernel", ("void ns::f<int>()", None)),
        ("ns::f", "", "kernel", ("ns::f", None)),
        ("edge_2::MemcpyHtoD", "8 bytes", "copy", ("edge_2", "MemcpyHtoD")),
        ("MemcpyH2D", "MemcpyH2D size:8", "copy", ("MemcpyH2D", "MemcpyH2D")),
        ("x:_Send", "MemcpyD2H size:8", "copy", ("x", "MemcpyD2H")),
    ],
)
def test_stream_event_names(ops, name, label, kind, row):
    trace = step({"/device:GPU:0/stream:7": [event(name, 0, 9, label)], **HOST})
    assert rows(ops(trace, "--kind", kind)) == [(*row, 1, 9)]


def test_gpu_trace_without_kernels_ranks_the_host(ops):
    trace = step({"/gpu:0/stream:2": [COPY], **HOST})
    result = ops(trace)
    assert totals(result) == [["a", 5], ["b", 3]]
    assert has_note(result, "No GPU kernels")
    assert has_note(ops(trace, "--kind", "kernel"), "No kernel time is recorded")


def test_host_threads_count_when_nothing_else_records_the_host(ops):
    assert rows(ops(step({"/host:CPU": HOST["/host:CPU"]}))) == [("a", "MatMul", 1, 5)]


def test_transfer_between_workers_is_a_copy(ops):
    result = ops(step({CPU: [op("a", 0, 1), event("RecvTensor", 0, 9, "[4B] x from a to b")]}))
    assert (result["time_us"]["cpu"], result["time_us"]["copy"]) == (1, 9)


@pytest.mark.parametrize(
    "strays",
    [
        [op("s", start - EPOCH, 7) for start in range(5)],
        [op("s", 300 * YEAR, 7)],
        [op("s", -YEAR, 7)],
        [op("s", 2**63 - 1 - EPOCH, 7), op("s", -(2**63) - EPOCH, 7)],
    ],
    ids=["relative clock", "centuries off", "a year off", "extremes"],
)
def test_other_clocks_do_not_stretch_the_wall_time(ops, strays):
    result = ops(step({CPU: [op("a", 0, 10), op("b", 30, 10)], "/cpu:1": strays}))
    assert result["wall_us"] == 40
    assert ["s", 7 * len(strays)] in totals(result)
    assert has_note(result, f"leaves out {len(strays)} record")


def test_step_across_midnight_or_wholly_on_a_relative_clock(ops):
    for origin in (-EPOCH, -EPOCH % (YEAR // 365) - 5):
        result = ops(step({CPU: [op("a", origin + 1, 2), op("b", origin + 11, 10)]}))
        assert (result["wall_us"], result["notes"]) == (20, [])


@pytest.mark.parametrize("duration", [-1, EPOCH])
def test_impossible_duration(ops, duration):
    result = ops(step({CPU: [op("a", 0, 10), op("b", 0, duration)]}))
    assert (totals(result), result["wall_us"]) == ([["a", 10]], 10)
    assert has_note(result, "1 record with a negative duration")


def test_steps_are_summed(ops, run, save):
    bookkeeping = RunMetadata(step_stats=step({CPU: [op("_SOURCE", 10**9, 1), op("n0", 10**9, 7)]}))
    steps = [run_of(10, 2), RunMetadata(), bookkeeping, bookkeeping]
    data = event_file(*(tagged(number, trace) for number, trace in enumerate(steps)))
    result = ops(data)
    assert (result["steps"], result["wall_us"]) == (3, 34)
    assert rows(result) == [("n0", "Op", 3, 24), ("n1", "Op", 1, 10)]
    assert has_note(result, "Left out 2 records of _SOURCE")
    assert has_note(result, "Left out 1 trace without op times")
    assert run("ops", save(data))[1].startswith("3 steps, wall 34 us")
    assert ops(data, "--step", 0) == ops(steps[0])
    assert ops(written(write_delimited, steps)) == result
    assert has_note(ops(data[:-1]), "cut off")


def test_every_source_of_step_stats(ops):
    stats = run_of(10).step_stats
    (lane,) = stats.dev_stats
    for message in (stats, lane):
        for data in (
            cw.encode(message),
            cw.text.dumps(message).encode(),
            cw.protojson.dumps(message).encode(),
        ):
            assert ops(data) == ops(run_of(10))
    nodes = written(write_delimited, lane.node_stats)
    assert ops(nodes, "--type", "NodeExecStats")["ops"] == ops(stats)["ops"]


def test_stream_of_lanes_counts_gpu_time_once(ops):
    kernels = [event("a:MatMul", 0, 5)]
    lanes = step({"/device:GPU:0/stream:all": kernels, "/device:GPU:0/stream:7": kernels}).dev_stats
    result = ops(written(write_delimited, lanes * 2))
    assert (result["steps"], rows(result)) == (2, [("a", "MatMul", 2, 10)])


def test_log_directory(run):
    logdir = shared("corpus/captured/logdir")
    result = json.loads(run("ops", logdir, "--format", "json")[1])
    (path,) = logdir.glob("tf1_train/*")
    runs = [record.message for record in cw.load(path).records]
    nodes = [node for run in runs for node in run.step_stats.dev_stats[0].node_stats]
    total = sum(node.all_end_rel_micros for node in nodes if node.node_name != "_SOURCE")
    assert (result["steps"], result["time_us"]["cpu"]) == (10, total)
    assert has_note(result, "Left out the profile in plugins")
    assert (result["wall_median_us"], result["wall_spread_us"]) == (2743, 777)
    assert json.loads(run("ops", logdir, "--type", "XSpace", "--format", "json")[1])["steps"] == 20


def test_a_second_lane_of_transfers_is_no_joined_trace():
    lanes = [
        step({CPU: [node]}).dev_stats[0] for node in (op("a", 0, 1), event("RecvTensor", 0, 9))
    ]
    assert not noted(analysis.ops(cw.protos.StepStats(dev_stats=lanes)), "more than once")


def test_joined_traces_get_a_note(ops):
    result = ops(cw.encode(run_of(10)) * 2)
    assert (result["steps"], result["time_us"]["cpu"]) == (1, 60)
    assert has_note(result, "traces that were joined count as one step")


def test_list_with_other_messages(ops):
    listing = "# proto-message: GraphDef\nversion: 1\n# proto-message: RunMetadata\n"
    result = ops((listing + cw.text.dumps(run_of(10))).encode())
    note = "Left out 1 message other than a trace, profile or cost model."
    assert result == {**ops(run_of(10)), "notes": [note]}


def test_self_time_on_host_threads():
    def on(thread, name, start, duration):
        return event(name, start, duration, thread_id=thread)

    nested = [
        on(1, "c:C", 20, 10),
        on(1, "a:A", 0, 100),
        on(1, "b:B", 10, 50),
        on(1, "d:D", 90, 20),
    ]
    result = analysis.ops(step({"/host:CPU": [*nested, on(2, "e:E", 0, 7)]}))
    assert {row.name: row.total_us for row in result.ops} == {
        "a": 50,
        "b": 40,
        "c": 10,
        "d": 20,
        "e": 7,
    }


def test_function_calls_get_a_note():
    assert noted(analysis.ops(step({CPU: [op("f", 0, 9, "StatefulPartitionedCall")]})), "1 call")


def test_filters(ops):
    trace = step({**HOST, "/gpu:0/stream:1": [KERNEL], "/cpu:1": [op("Dense/b", 0, 1)]})
    assert totals(ops(trace, "--name", "b$")) == [["b", 3], ["Dense/b", 1]]
    assert totals(ops(trace, "--name", "^dense/")) == [["Dense/b", 1]]
    on_cpu = ops(trace, "--device", "cpu:0")
    assert (totals(on_cpu), on_cpu["ops"][0]["share"]) == ([["b", 3]], 1)
    assert [device["name"] for device in on_cpu["devices"]] == [CPU]
    assert on_cpu["time_us"] == {"kernel": None, "copy": None, "launch": None, "cpu": 3}
    assert has_note(ops(trace, "--device", "tpu"), "No device matches; there are /cpu:1")
    assert has_note(ops(trace, "--name", "z"), "No op's name matches")
    assert not has_note(ops(trace, "--device", "task:0"), "No GPU kernels")


@pytest.mark.parametrize("options", [{"by": "x"}, {"kind": "x"}, {"depth": 0}, {"name": "("}])
def test_bad_options_are_refused_before_reading(options):
    with pytest.raises(cw.Error, match=r"there are|depth|regular expression"):
        analysis.ops("no such file", **options)


def test_busy_time_counts_overlap_once():
    lanes = {
        CPU: [op("b", 5, 10), op("a", 0, 10), op("c", 90, 10)],
        "/gpu:0/stream:1": [event("k:K", 10, 50)],
        "/gpu:0/stream:2": [event("x:MEMCPYHtoD", 40, 30)],
        "/cpu:1": [op("relative", 7 - EPOCH, 500)],
    }
    devices = {
        row.name: (row.busy_us, row.idle_us, row.busy_share)
        for row in analysis.ops(step(lanes)).devices
    }
    assert devices == {CPU: (25, 75, 0.25), "/device:GPU:0": (60, 40, 0.6), "/cpu:1": (100, 0, 1)}


def test_median_and_spread():
    steps = [run_of(duration, 1) for duration in (10, 1000, 20, 30)] + [run_of(40, 2)]
    data = event_file(*(tagged(number, run) for number, run in enumerate(steps)))
    result = analysis.ops(data)
    assert [(row.name, row.median_us, row.spread_us) for row in result.ops] == [
        ("n0", 30, 20),
        ("n1", 0, 0),
    ]
    assert (result.wall_median_us, result.wall_spread_us) == (30, 60)
    assert analysis.ops(data, by="type").ops[0].spread_us == 60
    assert analysis.ops(data, step=1).ops[0].spread_us is None


def test_many_steps_are_sampled_from_all(monkeypatch):
    monkeypatch.setattr(_totals, "MOST_SAMPLED", 200)
    result = analysis.ops(written(write_delimited, [run_of(n, 1) for n in range(1, 801)]))
    assert (result.steps, result.ops[0].total_us) == (800, 320_400)
    assert 325 < result.ops[0].median_us < 475  # three standard errors around 400


def test_cost_graph_is_used_only_without_step_stats():
    graph = cost_graph(
        cost_node("_SOURCE", 0, cost=5),
        cost_node("n0", 1, cost=900),
        cost_node("k", 2, cost=7, device=GPU),
    )
    for source in (graph, RunMetadata(cost_graph=graph)):
        result = analysis.ops(source)
        assert ([(row.name, row.total_us) for row in result.ops], result.wall_us) == (
            [("n0", 900), ("k", 7)],
            None,
        )
        assert noted(result, "warm-up included")
    assert analysis.ops(cw.replace(run_of(10), cost_graph=graph)) == analysis.ops(run_of(10))
