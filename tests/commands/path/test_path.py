"""The critical path: real traces, then one small graph for each rule."""

import pytest

import costwire as cw
from costwire.analysis import path, summary
from costwire.analysis._timelines import executions
from costwire.protos import AttrValue, GraphDef, NodeDef, RunMetadata
from costwire.readers import write_delimited
from support.reference import DATA, EXAMPLE, corpus, expected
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

CAPTURED = [
    f"{model}.runmeta.pb" for model in ("resnet50", "mlp", "mlp_wide", "lstm", "two_devices")
]
ON_GPUS = {"runmeta_matmul_1gpu.json": 17_804_624, "runmeta_4gpu_p2p.json": 1_581_106}


def names(result):
    return [node.name for node in result.nodes]


@pytest.mark.parametrize("name", CAPTURED)
def test_real_cpu_trace(name):
    result = path(corpus(name))
    assert result.length_us == expected(name)["critical_path_us"]
    assert result.length_us == sum(node.duration_us for node in result.nodes)


@pytest.mark.parametrize("name", [*CAPTURED, *ON_GPUS])
def test_real_cost_graph_alone(name):
    run = cw.load(corpus(name)).message
    for source in (run.cost_graph, cw.replace(run, step_stats=None)):
        result = path(source)
        assert (result.length_us, result.share) == (
            expected(name)["critical_path_cost_graph_us"],
            None,
        )
        assert noted(result, "warm-up included")


@pytest.mark.parametrize("name", ON_GPUS)
def test_real_gpu_trace(name):
    """The reference adds this step's copies to compute_cost, which is of other steps too."""
    run = cw.load(corpus(name)).message
    result = path(run)
    assert result.length_us == ON_GPUS[name]
    for source in (
        cw.replace(run, partition_graphs=()),
        cw.replace(run, cost_graph=None),
        run.step_stats,
    ):
        assert path(source).nodes == result.nodes

    # The reference is not the measured path: it adds the step's copies to `compute_cost`.
    copy_times = {
        node.node_name.partition(":")[0]: node.all_end_rel_micros
        for lane in run.step_stats.dev_stats
        for node in lane.node_stats
        if node.node_name.startswith("edge_")
    }
    received = {
        node.name: copy_times[node.attr["tensor_name"].s.decode()]
        for graph in run.partition_graphs
        for node in graph.node
        if node.op == "_Recv"
    }
    nodes = [
        cw.replace(n, compute_cost=n.compute_cost + received.get(n.name, 0))
        for n in run.cost_graph.node
    ]
    assert path(cost_graph(*nodes)).length_us == expected(name)["critical_path_us"]


@pytest.mark.parametrize(
    ("name", "counts"),
    [("nested_loops", {"MatMul": 8, "Tanh": 6}), ("loop_on_two_devices", {"MatMul": 5, "Tanh": 5})],
)
def test_real_loops_have_every_iteration_on_the_path(name, counts):
    run = cw.load(DATA / f"{name}.runmeta.pb.gz").message
    for source in (run, cw.replace(run, partition_graphs=()), run.step_stats):
        types = [node.type for node in path(source).nodes]
        assert {op_type: types.count(op_type) for op_type in counts} == counts


DIAMOND = step(
    {
        CPU: [
            op("a", 0, 10, inputs=""),
            op("b", 10, 30, inputs="a"),
            op("c", 12, 5, inputs="^a"),
            op("d", 50, 10, inputs="b:1, c"),
        ]
    }
)
DIAMOND_COSTS = cost_graph(
    cost_node("_SOURCE", 0),
    cost_node("a", 2, control_input=[0]),
    cost_node("b", 3, [2], cost=1),
    cost_node("c", 4, control_input=[2], cost=9000),
    cost_node("d", 5, [3, 4]),
)


def test_weights_are_the_steps_and_edges_the_graphs():
    result = path(RunMetadata(step_stats=DIAMOND, cost_graph=DIAMOND_COSTS))
    assert (names(result), result.length_us, result.share, result.notes) == (
        ["a", "b", "d"],
        50,
        50 / 60,
        (),
    )
    assert {row.name: row.slack_us for row in result.ops} == {"a": 0, "b": 0, "c": 25, "d": 0}
    assert [node.start_us for node in result.nodes] == [0, 10, 50]
    assert (names(path(DIAMOND_COSTS)), path(DIAMOND_COSTS).length_us) == (["a", "c", "d"], 9000)


def test_labels_serve_without_a_graph():
    assert (names(path(DIAMOND)), noted(path(DIAMOND), "timeline labels")) == (
        ["a", "b", "d"],
        True,
    )
    with pytest.raises(cw.Error, match=r"no graph found.*build_cost_model"):
        path(run_of(5))
    assert summary(run_of(5)).path is None


def definition(name, op_type, tensor):
    return NodeDef(name=name, op=op_type, attr={"tensor_name": AttrValue(s=tensor)})


def two_partitions(send, receive):
    return cost_graph(
        cost_node("_SOURCE", 0, device=""),
        cost_node("x", 2),
        cost_node(send, 3, [2]),
        cost_node("_SOURCE", 0, device=""),
        cost_node(receive, 3, device=GPU),
        cost_node("y", 2, [3], device=GPU),
    )


ACROSS = step(
    {
        CPU: [op("x", 0, 10)],
        GPU: [op("y", 31, 4, "MatMul")],
        "/device:GPU:0/stream:1": [event("edge_7_x:MEMCPYHtoD", 10, 20)],
        "/device:GPU:0/stream:2": [event("y:MatMul", 35, 60), event("y:MatMul", 100, 40)],
    }
)


def test_path_crosses_partitions_and_takes_the_copy():
    pair = [definition("out", "_Send", b"edge_7_x"), definition("in", "_Recv", b"edge_7_x")]
    graphs = [GraphDef(node=[node]) for node in pair]
    by_tensor = path(
        RunMetadata(
            step_stats=ACROSS, cost_graph=two_partitions("out", "in"), partition_graphs=graphs
        )
    )
    by_name = path(RunMetadata(step_stats=ACROSS, cost_graph=two_partitions("x/_4", "x/_5")))
    for result in (by_tensor, by_name):
        assert [(node.kind, node.duration_us) for node in result.nodes] == [
            ("cpu", 10),
            ("copy", 20),
            ("kernel", 100),
        ]
    assert noted(by_name, "Joined 1 edge")
    unjoined = path(RunMetadata(step_stats=ACROSS, cost_graph=two_partitions("x/_4", "x/_6")))
    assert names(unjoined) == ["y"]
    assert noted(unjoined, "no place for 1 execution")


def test_transfer_between_workers_and_a_recv_that_waits():
    graph = two_partitions("x/_4", "x/_5")
    transfer = event("RecvTensor", 10, 20, f"[4B] [1Mb/s] edge_7_x from {CPU} to {GPU}")
    for record in (transfer, op("x/_5", 0, 30, "_Recv")):
        lanes = {CPU: [op("x", 0, 10)], GPU: [record, op("y", 40, 4)]}
        result = path(RunMetadata(step_stats=step(lanes), cost_graph=graph))
        assert [node.duration_us for node in result.nodes] == [10, 20, 4]


def test_one_name_on_two_devices():
    graph = cost_graph(
        cost_node("a", 1), cost_node("b", 2, [1]), cost_node("a", 3, device="/cpu:1")
    )
    lanes = {CPU: [op("a", 0, 1), op("b", 50, 45)], "/cpu:1": [op("a", 0, 40)]}
    assert path(RunMetadata(step_stats=step(lanes), cost_graph=graph)).length_us == 46


def loop(iterations):
    nodes, time = [op("enter", 0, 1, "Enter", "")], 1
    for iteration in range(iterations + 1):
        nodes += [
            op("merge", time, 1, "Merge", "enter, next"),
            op("switch", time + 1, 1, "Switch", "merge"),
        ]
        if iteration < iterations:
            nodes += [
                op("body", time + 2, 10, "MatMul", "switch:1"),
                op("next", time + 12, 1, "NextIteration", "body"),
            ]
        time += 20
    return step({CPU: [*nodes, op("exit", time, 1, "Exit", "switch")]})


@pytest.mark.parametrize("iterations", [1, 2, 3000])
def test_loop_is_followed_through_its_iterations(iterations):
    result = path(loop(iterations))
    assert (result.length_us, names(result).count("body")) == (4 + 13 * iterations, iterations)
    assert (result.ops[0].name, result.ops[0].path_count) == ("body", iterations)


def test_cycles_in_a_cost_graph_count_once():
    def graph(back):
        return cost_graph(
            cost_node("after", 4, [1], 1),
            cost_node("in", 0, [], 1),
            cost_node("merge", 1, [0, 3], 1),
            cost_node("body", 2, [1], 10),
            cost_node(back, 3, [2], 1),
        )

    named, unnamed = path(graph("while/NextIteration_1")), path(graph("back"))
    assert (named.length_us, noted(named, "a loop counts once")) == (13, True)
    assert noted(unnamed, "Cut 1 edge")
    assert len(set(names(unnamed))) == len(names(unnamed))


def test_long_chain_and_dangling_ids():
    chain = [cost_node(f"n{id}", id, [id - 1], 1) for id in range(20_000, 0, -1)]
    result = path(cost_graph(*chain))
    assert (result.length_us, noted(result, "1 edge from nodes that are not in the graph")) == (
        20_000,
        True,
    )


def test_overlap_is_discounted_rather_than_exceed_the_wall():
    result = path(step({CPU: [op("a", 0, 100, inputs=""), op("b", 10, 100, inputs="a")]}))
    assert ([node.duration_us for node in result.nodes], result.share) == ([100, 10], 1)
    assert noted(result, "Ops overlap")


def test_device_on_another_clock_keeps_its_time():
    lanes = {
        CPU: [op("a", 0, 10, inputs=""), op("c", 90, 10, inputs="b")],
        "/cpu:1": [op("b", 5 - EPOCH, 30, inputs="a")],
    }
    assert path(step(lanes)).length_us == 50


def test_a_typical_step_is_chosen():
    def run(duration):
        return RunMetadata(
            step_stats=step({CPU: [op("a", 0, duration), op("b", duration, 0, inputs="a")]})
        )

    durations = [900, *(10 + 7 * n % 20 for n in range(20))]
    data = event_file(*(tagged(number, run(time)) for number, time in enumerate(durations)))
    result = path(data)
    assert (result.length_us, durations[result.step]) == (20, 20)
    assert noted(result, "typical of the 21 steps")
    assert path(data, step=0).length_us == 900


def test_a_typical_step_is_found_when_times_drift():
    def stats(duration):
        return step({CPU: [op("a", 0, duration), op("b", duration, 0, inputs="a")]})

    assert 450 < path(written(write_delimited, map(stats, range(1000)))).length_us < 550


def test_what_the_graph_cannot_tell_gets_a_note():
    twice = [op("a", 0, 1, inputs=""), op("b", 1, 1, inputs="a"), op("b", 5, 9, inputs="a")]
    assert noted(path(step({CPU: twice})), "1 op ran more than once")
    (lane,) = loop(2).dev_stats
    assert noted(path(step({CPU: [*lane.node_stats, op("late", 900, 1)]})), "parallel_iterations")


def test_too_many_edges(monkeypatch):
    monkeypatch.setattr(executions, "MOST_LINKS", 10)
    with pytest.raises(cw.Error, match="too many for a path"):
        path(loop(5))
    assert noted(summary(loop(5)), "No path")


@pytest.mark.parametrize(
    ("speed_up", "length", "expected_names"),
    [
        ({"b": 2}, 35, ["a", "b", "d"]),
        ({"b": 100}, 25, ["a", "c", "d"]),  # another chain becomes the longest
        ({"c": 5}, 50, ["a", "b", "d"]),
        ({"c": 0.1}, 70, ["a", "c", "d"]),
        ({".": 10, "b": 1}, 32, ["a", "b", "d"]),  # the last match applies
    ],
)
def test_speed_up(speed_up, length, expected_names):
    result = path(DIAMOND, speed_up=speed_up)
    assert (result.length_us, names(result)) == (length, expected_names)
    assert (result.wall_us, noted(result, "That is a bound")) == (60, True)


def test_speed_up_of_a_real_trace_and_of_its_cost_graph():
    run = cw.load(EXAMPLE).message
    for source in (run, run.cost_graph):
        assert path(source, speed_up={"": 4}).length_us == path(source).length_us / 4


def test_speed_up_on_the_command_line(run, save):
    _, out, _ = run("path", save(DIAMOND), "--speed-up", "^(?=b)=3", "--speed-up", "x=2")
    assert ("from 50 us to 30 us" in out, "No op's name matches 'x'" in out) == (True, True)
    for wrong in ("b", "b=0", "b=nan", "b=fast", "(=2"):
        status, _, err = run("path", save(DIAMOND), "--speed-up", wrong)
        assert (status, "--speed-up" in err) == (2, True)
