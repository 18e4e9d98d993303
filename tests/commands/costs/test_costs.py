"""Cost graphs and op performance lists as one table."""

import pytest

import costwire as cw
from costwire.analysis import costs, ops
from costwire.protos import CostGraphDef, DataType, OpPerformance, OpPerformanceList, RunMetadata
from costwire.readers import write_delimited
from support.reference import DATA, corpus, expected
from support.traces import CPU, cost_graph, cost_node, noted, op, run_of, shape, step, written

MEASURED, ESTIMATED = DATA / "measured.opperf.pb.gz", DATA / "estimated.opperf.pb.gz"


@pytest.mark.parametrize("name", ["mlp.opperf.pb", "transformer.opperf.pb"])
def test_real_list(name):
    result, top = costs(corpus(name)), expected(name)["top3_ns"]
    assert [[row.name, row.cost_us * 1000] for row in result.ops[:3]] == top
    assert [[row.name, row.total_us * 1000] for row in ops(corpus(name)).ops[:3]] == top
    assert {(row.compute_us, row.ratio, row.bound) for row in result.ops} == {(None, None, None)}
    assert noted(result, "No analytical estimates")


def test_real_estimates_from_grappler():
    alone = costs(ESTIMATED)
    assert (alone.ops[0].name, alone.ops[0].bound, alone.ops[0].ratio) == ("mm", "compute", None)
    assert noted(alone, "none seems measured")
    joined = costs(MEASURED, estimates=ESTIMATED)
    rows = {
        row.name: (row.cost_us, row.compute_us, row.memory_us, row.ratio, row.bound)
        for row in joined.ops
    }
    assert rows["mm"] == (4098, 25850, 65, 4098 / 25915, "compute")
    assert rows["relu"] == (229, 25, 32, 229 / 57, "memory")
    assert noted(joined, "estimates for 5 of the 13 ops")


def test_units_are_common():
    graph = cost_graph(cost_node("a", 1, cost=30, compute_time=2, memory_time=8))
    record = OpPerformance(node="a", compute_cost=30_000, compute_time=2000, memory_time=8000)
    stream = cw.load(written(write_delimited, [record]), OpPerformance, format="delimited")
    for source in (graph, OpPerformanceList(op_performance=[record]), stream):
        (row,) = costs(source).ops
        assert (row.cost_us, row.compute_us, row.memory_us, row.ratio, row.bound) == (
            30,
            2,
            8,
            3,
            "memory",
        )
    assert (
        costs(OpPerformanceList(op_performance=[OpPerformance(compute_cost=1)])).ops[0].cost_us
        == 0.001
    )


def test_step_stats_give_the_measured_time_of_one_execution():
    graph = cost_graph(cost_node("a", 1, cost=9000, compute_time=5), cost_node("unrun", 2, cost=3))
    stats = step({CPU: [op("a", 0, 10, "Mul"), op("a", 10, 30, "Mul")]})
    a, unrun = costs(RunMetadata(step_stats=stats, cost_graph=graph)).ops
    assert (a.type, a.measured_us, a.cost_us, a.ratio, unrun.measured_us) == (
        "Mul",
        20,
        9000,
        4,
        None,
    )


def test_a_rare_op_is_measured_in_the_steps_that_ran_it():
    graph = cost_graph(cost_node("n1", 1, cost=9))
    runs = [cw.replace(run_of(7, nodes), cost_graph=graph) for nodes in (1, 1, 2)]
    assert costs(written(write_delimited, runs)).ops[0].measured_us == 7


def test_partitions_flags_and_unknown_sizes(run, save):
    def made(size, *sizes):
        return [
            CostGraphDef.Node.OutputInfo(size=size, shape=shape(*sizes), dtype=DataType.DT_HALF)
        ]

    graph = cost_graph(
        cost_node("_SOURCE", 0),
        cost_node("a", 2, cost=4, output_info=made(-1, -1, 3), inaccurate=True),
        cost_node("_SOURCE", 0),
        cost_node("b", 2, cost=3, output_info=made(8, 4), is_final=True),
        cost_node("c", 3, [2, 99], cost=2, device=""),
    )
    graph = cw.replace(graph, cost=[CostGraphDef.AggregatedCost(cost=float("nan"), dimension="x")])
    result = costs(graph)
    a, b, c = result.ops
    assert (a.output_bytes, a.outputs, b.output_bytes, c.inputs) == (
        None,
        ("float16[?,3]",),
        8,
        ("float16[4]", "?"),
    )
    assert (result.totals[0].cost, noted(result, "1 op are marked inaccurate")) == (None, True)
    lines = run("costs", save(graph))[1].splitlines()
    assert ("inaccurate" in lines[1], "final" in lines[2]) == (True, True)


def test_step_stats_without_shapes_have_times_and_no_flops():
    result = costs(run_of(5))
    assert {(row.measured_us, row.cost_us, row.flops) for row in result.ops} == {(5, None, None)}
    assert (result.per_step, noted(result, "No op has both a formula")) == (None, True)


def test_estimates_join_step_stats_without_a_cost_graph():
    stats = step({CPU: [op("a", 0, 10, "Mul"), op("a", 10, 30, "Mul"), op("b", 40, 1)]})
    result = costs(stats, estimates=cost_graph(cost_node("a", 1, compute_time=4, memory_time=1)))
    assert [(row.measured_us, row.cost_us, row.ratio, row.bound) for row in result.ops] == [
        (20, None, 4, "compute"),
        (1, None, None, None),
    ]
    assert noted(result, "estimates for 1 of the 2 ops")
