"""What holds for every trace, however odd."""

import csv
import io
import json
import pickle
from dataclasses import FrozenInstanceError

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire import analysis, protos
from costwire.testing import messages
from support.odd_traces import busy_profiles, profiles, runs
from support.profiles import profile
from support.reference import DATA, EXAMPLE
from support.strategies import examples
from support.traces import CPU, step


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


@examples(100)
@given(runs() | profiles() | busy_profiles(), st.randoms(use_true_random=False))
@pytest.mark.slow
def test_record_order_does_not_matter(trace, random):
    other = shuffled(trace, random)
    is_run = isinstance(trace, protos.RunMetadata)
    for analyse in (
        analysis.ops,
        analysis.summary,
        analysis.why,
        *[analysis.memory, analysis.path, analysis.costs] * is_run,
    ):
        assert analyse(other) == analyse(trace)
    assert analysis.diff(other, trace) == analysis.diff(trace, trace)


@examples(60)
@given(runs() | profiles())
def test_groupings_sum_to_the_same_total(trace):
    for by in ("op", "type", "scope", "device"):
        result = analysis.ops(trace, by=by)
        total = sum(getattr(result.time_us, kind) for kind in result.ranked)
        assert sum(row.total_us for row in result.ops) == total
        assert all(0 <= device.busy_share <= 1 for device in result.devices)


@examples(200)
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


@examples(60)
@given(runs() | profiles())
def test_a_trace_equals_itself(trace):
    result = analysis.diff(trace, trace)
    changes = (result.wall, result.op_time, *result.allocators, *result.ops)
    assert {change.verdict for change in changes if change} == {"same"}
    assert not any(row.change_us or row.shapes_changed for row in result.ops)


COMMANDS = ["summary", "why", "calls", "ops", "memory", "path", "costs", "diff"]
SOURCES = [
    protos.RunMetadata,
    protos.StepStats,
    protos.CostGraphDef,
    protos.OpPerformanceList,
    protos.XSpace,
]


def is_timed(message):
    """Tell whether the message has an execution that surely counts, going by its fields alone."""
    if isinstance(message, protos.XSpace):
        names = {event.name for plane in message.planes for event in plane.event_metadata.values()}
        return "z:Z" in names  # as in every profile of `odd_traces`
    stats = getattr(message, "step_stats", None)
    return (
        any(lane.device == CPU and lane.node_stats for lane in stats.dev_stats) if stats else False
    )


def must_answer(command, message):
    if command == "calls":
        return is_timed(message) and isinstance(message, protos.XSpace)
    return is_timed(message) and (
        (command != "memory" and command != "path") or hasattr(message, "step_stats")
    )


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@examples(120)
@given(
    message=st.one_of(*map(messages, SOURCES), runs(), profiles(), busy_profiles()),
    format=st.sampled_from(["table", "json", "csv"]),
)
@pytest.mark.slow
def test_any_message_gets_an_answer_or_one_line(run, save, message, format):
    path = save(message)
    options = ["--type", type(message).__name__, "--from", "binary", "--format", format]
    for command in COMMANDS:
        status, out, err = run(command, *[path] * (1 + (command == "diff")), *options)
        if status:
            assert not must_answer(command, message), err
            assert (status, out, err.count("\n")) == (2, "", 1)
        elif format == "json":
            assert "notes" in json.loads(out, parse_constant=refuse)
        elif format == "csv":
            assert len({len(row) for row in csv.reader(io.StringIO(out))}) == 1
        else:
            assert all(line.isprintable() for line in out.split("\n"))
    for export in (["report"], ["convert", "--to", "trace"], ["convert", "--to", "pprof"]):
        status, _, err = run(*export, path, *options[:4], "-o", path.with_name("out"))
        assert status == 0 or (status == 2 and not is_timed(message)), err


@pytest.mark.parametrize("command", COMMANDS)
def test_results_are_frozen_and_agree_with_the_command(run, command):
    files = [DATA / "jax_cpu.xplane.pb.gz" if command == "calls" else EXAMPLE] * (
        1 + (command == "diff")
    )
    result = getattr(analysis, command)(*files)
    assert hash(pickle.loads(pickle.dumps(result))) == hash(result)
    with pytest.raises(FrozenInstanceError):
        result.notes = ()
    assert list(json.loads(run(command, *files, "--format", "json")[1])) == list(vars(result))
    header, *rows = csv.reader(io.StringIO(run(command, *files, "--format", "csv")[1]))
    assert (header, len(rows)) == (list(result.rows()[0]._fields), len(result.rows()))
