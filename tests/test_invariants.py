"""What holds for every trace, however odd."""

import csv
import io
import json
import pickle
from dataclasses import FrozenInstanceError

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from profiles import host, plane, profile, span
from reference import EXAMPLE
from strategies import messages
from traces import CPU, EPOCH, GPU, cost_graph, cost_node, event, op, outputs, step, tensor, used

import costwire as cw
from costwire import analysis, protos

NAMES = ["a", "s/b", "s/t/c", "a/_0", "a/_1", "next", "exit"]
TYPES = {"next": "NextIteration", "exit": "Exit"}
names, sizes = st.sampled_from(NAMES), st.integers(0, 60)
starts = sizes | sizes | sizes | sizes.map(lambda start: start - EPOCH)


@st.composite
def runs(draw):
    """Any edges and any times, so cycles, overlaps and stray clocks too."""
    inputs = {name: draw(st.lists(names, max_size=3)) for name in NAMES}

    def execution(name, start, duration, size):
        memory = [used((start, size), (start + duration, -size))]
        made = outputs(tensor(size, allocated=size))
        return op(
            name,
            start,
            duration,
            TYPES.get(name, "Op"),
            ", ".join(inputs[name]),
            memory=memory,
            output=made,
        )

    executions = st.builds(execution, names, starts, sizes, sizes)
    on_gpu = st.sampled_from([*(f"{name}:Op" for name in NAMES), "edge_1_a:MEMCPYHtoD"])
    kernels = st.lists(st.builds(event, on_gpu, starts, sizes), max_size=4)
    lanes = {
        CPU: draw(st.lists(executions, min_size=1, max_size=12)),
        GPU: draw(st.lists(executions, max_size=4)),
        "/device:GPU:0/stream:1": draw(kernels),
        "/device:GPU:0/stream:all": draw(kernels),
    }
    nodes = [
        cost_node(name, id, map(NAMES.index, inputs[name]), draw(sizes))
        for id, name in enumerate(NAMES)
    ]
    return protos.RunMetadata(step_stats=step(lanes), cost_graph=cost_graph(*nodes))


@st.composite
def profiles(draw):
    def spans(choices, **stats):
        return draw(
            st.lists(st.builds(span, st.sampled_from(choices), sizes, sizes, **stats), max_size=6)
        )

    threads = {"other": spans(["train"], step_num=st.integers(0, 2))}
    tpu = {"XLA Ops": spans(["%a = f32[] add()", "b"]), "Steps": spans(["0", "1"])}
    return profile(
        host(span("z:Z", 0, 1), *spans(["a:A", "s/b:B", "other"]), **threads),
        plane("/device:TPU:0", tpu),
    )


def shuffled(trace, random):
    def mixed(items):
        return random.sample(list(items), len(items))

    if isinstance(trace, protos.XSpace):
        return profile(
            *mixed(
                [
                    cw.replace(
                        p,
                        lines=mixed(
                            [cw.replace(line, events=mixed(line.events)) for line in p.lines]
                        ),
                    )
                    for p in trace.planes
                ]
            )
        )
    lanes = mixed(trace.step_stats.dev_stats)
    return cw.replace(
        trace, step_stats=step({lane.device: mixed(lane.node_stats) for lane in lanes})
    )


@settings(max_examples=100)
@given(runs() | profiles(), st.randoms(use_true_random=False))
def test_record_order_does_not_matter(trace, random):
    other = shuffled(trace, random)
    is_run = isinstance(trace, protos.RunMetadata)
    for analyse in (
        analysis.ops,
        analysis.summary,
        *[analysis.memory, analysis.path, analysis.costs] * is_run,
    ):
        assert analyse(other) == analyse(trace)
    assert analysis.diff(other, trace) == analysis.diff(trace, trace)


@settings(max_examples=60)
@given(runs() | profiles())
def test_groupings_sum_to_the_same_total(trace):
    for by in ("op", "type", "scope", "device"):
        result = analysis.ops(trace, by=by)
        total = sum(getattr(result.time_us, kind) for kind in result.ranked)
        assert sum(row.total_us for row in result.ops) == total
        assert all(0 <= device.busy_share <= 1 for device in result.devices)


@settings(max_examples=200)
@given(runs())
def test_path_is_within_the_wall_time(run):
    result = analysis.path(run)
    assert sum(node.duration_us for node in result.nodes) == result.length_us <= result.wall_us
    assert all(
        0 <= row.slack_us <= (0 if row.path_count else result.length_us) for row in result.ops
    )


@given(runs())
def test_what_was_live_adds_up_to_the_peak(run):
    assert all(
        sum(row.bytes for row in peak.live) == peak.peak_bytes
        for peak in analysis.memory(run).allocators
    )


@settings(max_examples=60)
@given(runs() | profiles())
def test_a_trace_equals_itself(trace):
    result = analysis.diff(trace, trace)
    assume(result.ops)
    assert {
        change.verdict for change in (result.wall, result.op_time, *result.allocators, *result.ops)
    } == {"same"}
    assert not any(row.change_us or row.shapes_changed for row in result.ops)


COMMANDS = ["summary", "ops", "memory", "path", "costs", "diff"]
SOURCES = [
    protos.RunMetadata,
    protos.StepStats,
    protos.CostGraphDef,
    protos.OpPerformanceList,
    protos.XSpace,
]


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@settings(max_examples=120)
@given(
    message=st.one_of(*map(messages, SOURCES), runs(), profiles()),
    format=st.sampled_from(["table", "json", "csv"]),
)
def test_any_message_gets_an_answer_or_one_line(run, save, message, format):
    path = save(message)
    options = ["--type", type(message).__name__, "--from", "binary", "--format", format]
    for command in COMMANDS:
        status, out, err = run(command, *[path] * (1 + (command == "diff")), *options)
        if status:
            assert (status, out, err.count("\n")) == (2, "", 1)
        elif format == "json":
            assert "notes" in json.loads(out, parse_constant=refuse)
        elif format == "csv":
            assert len({len(row) for row in csv.reader(io.StringIO(out))}) == 1
        else:
            assert all(line.isprintable() for line in out.split("\n"))


@pytest.mark.parametrize("command", COMMANDS)
def test_results_are_frozen_and_agree_with_the_command(run, command):
    files = [EXAMPLE] * (1 + (command == "diff"))
    result = getattr(analysis, command)(*files)
    assert hash(pickle.loads(pickle.dumps(result))) == hash(result)
    with pytest.raises(FrozenInstanceError):
        result.notes = ()
    assert list(json.loads(run(command, *files, "--format", "json")[1])) == list(vars(result))
    header, *rows = csv.reader(io.StringIO(run(command, *files, "--format", "csv")[1]))
    assert (header, len(rows)) == (list(result.rows()[0]._fields), len(result.rows()))
