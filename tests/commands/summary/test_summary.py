"""`costwire FILE`."""

import gzip
import shlex
import subprocess
import sys

import pytest

import costwire as cw
from costwire import analysis
from support.reference import DATA, EXAMPLE, corpus
from support.traces import event_file, run_of, tagged


def test_headlines_are_those_of_the_other_analyses():
    result, ops, path = analysis.summary(EXAMPLE), analysis.ops(EXAMPLE), analysis.path(EXAMPLE)
    assert (result.wall_us, result.time_us, result.devices, result.ops) == (
        ops.wall_us,
        ops.time_us,
        ops.devices,
        ops.ops[:5],
    )
    assert (result.path.length_us, result.path.executions) == (path.length_us, len(path.nodes))
    assert result.path.longest[0] == max(path.nodes, key=lambda node: node.duration_us)
    assert result.allocators[0].peak_bytes == analysis.memory(EXAMPLE).allocators[0].peak_bytes


RUN = run_of(10)


@pytest.mark.parametrize(
    ("content", "first_line"),
    [
        (RUN, "step stats (binary RunMetadata), 1 device, 1 step"),
        (
            gzip.compress(cw.text.dumps(RUN.step_stats).encode()),
            "step stats (StepStats as text), 1 device, 1 step",
        ),
        (cw.protojson.dumps(RUN).encode(), "step stats (RunMetadata as JSON), 1 device, 1 step"),
        (
            event_file(tagged(0, RUN), tagged(1, RUN)),
            "step stats (RunMetadata in an event file), 1 device, 2 steps",
        ),
        (
            (DATA / "jax_cpu.xplane.pb.gz").read_bytes(),
            "profile (binary XSpace), 1 device, 5 steps",
        ),
        (
            (DATA / "measured.opperf.pb.gz").read_bytes(),
            "op performance list (binary OpPerformanceList)",
        ),
        (cw.load(EXAMPLE).message.cost_graph, "cost graph (binary CostGraphDef)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_says_what_the_file_is(run, save, content, first_line):
    assert run(save(content))[1].splitlines()[0] == first_line


@pytest.mark.parametrize(
    "name",
    [
        "logdir",
        "mlp.memory.log",
        "mlp.opperf.pb",
        "runmeta_4gpu_p2p.json",
        "tpu_inference_2.xplane.pb",
    ],
)
def test_fits_a_screen_and_the_next_command_works(run, name):
    lines = run(corpus(name))[1].splitlines()
    assert len(lines) <= 40
    assert run(*shlex.split(lines[-1].removeprefix("next: costwire"), comments=True))[0] == 0


def test_next_command_reads_the_same(run, tmp_path):
    path = tmp_path / "a b; c"
    path.write_bytes(event_file(tagged(0, RUN), tagged(1, RUN)))
    last = run("--step", 1, path)[1].splitlines()[-1]
    assert shlex.split(last, comments=True) == ["next:", "costwire", "ops", str(path), "--step=1"]


def test_default_command(run):
    assert run(EXAMPLE) == run("summary", EXAMPLE)
    assert "invalid choice: 'opz'" in run("opz", EXAMPLE)[2]
    assert run("absent")[2] == "costwire: absent: No such file or directory\n"
    piped = subprocess.check_output(
        [sys.executable, "-m", "costwire", "-"], input=EXAMPLE.read_bytes()
    )
    assert piped.decode().splitlines()[:-1] == run(EXAMPLE)[1].splitlines()[:-1]


def test_file_without_performance_data(run):
    status, _, err = run(corpus("pytorch_add_graph.tfevents"))
    assert (status, "record step stats with" in err) == (2, True)
