"""`convert --to pprof`, read back with our codec and with Go's pprof."""

import gzip
import re
import subprocess

import pytest

import costwire as cw
from costwire import analysis
from costwire.export._pprof import PprofProfile
from support.reference import EXAMPLE, program
from support.traces import CPU, GPU, HOSTILE, event, op, outputs, step, tensor


@pytest.fixture
def convert(run, save, tmp_path):
    def to_pprof(content, name="out.pprof"):
        assert run("convert", save(content), "--to", "pprof", "-o", tmp_path / name)[0] == 0
        return tmp_path / name

    return to_pprof


def values(path):
    """The sum of each sample type for each stack."""
    profile = cw.decode(PprofProfile, gzip.decompress(path.read_bytes()))
    text, found = profile.string_table, {}
    names = {function.id: text[function.name] for function in profile.function}
    for sample in profile.sample:
        row = found.setdefault(tuple(names[id] for id in sample.location_id), {})
        row.update(
            {
                text[kind.type]: value
                for kind, value in zip(profile.sample_type, sample.value)
                if value
            }
        )
    return found


@pytest.mark.parametrize("name", ["out.pprof", "out.pb.gz"])
def test_stacks_are_scopes_and_kinds_stay_apart(convert, name):
    lanes = {
        GPU: [op("a/b/x", 0, 2, output=outputs(tensor(8)))],
        "/gpu:0/stream:1": [event("a/b/x:Op", 5, 30), event("a/b/x:Op", 40, 10)],
        CPU: [op("y", 0, 3)],
    }
    assert values(convert(step(lanes), name)) == {
        ("a/b/x", "a/b/", "a/"): {
            "time": 40_000,
            "executions": 1,
            "kernel": 40_000,
            "launch": 2000,
            "output": 32,
        },
        ("y",): {"cpu": 3000},
    }


def test_names_cannot_reach_the_terminal(convert):
    stacks = values(convert(step({CPU: [op(name, 0, 1) for name in HOSTILE]})))
    assert len(stacks) == len(HOSTILE)
    assert all(frame.isprintable() for stack in stacks for frame in stack)


def test_go_reads_it(convert):
    path = convert(EXAMPLE.read_bytes())

    def cumulative(*options):
        command = [program("go"), "tool", "pprof", "-top", "-nodefraction=0", *options, path]
        out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return {
            name: int(value)
            for value, name in re.findall(r"(\d+)[a-zA-Z]* +\S+%  (\S+)$", out, re.M)
        }

    times = cumulative("-unit=us")
    scopes = [row for row in analysis.ops(EXAMPLE, by="scope").ops if row.name != "(no scope)"]
    assert len(scopes) > 3
    assert [times[f"{row.name}/"] for row in scopes] == [row.total_us for row in scopes]
    assert times["gradients/layer2/MatMul_grad/MatMul"] == 1286
    assert cumulative("-sample_index=output", "-unit=B")["layer2/Relu"] == 131072
    assert cumulative("-unit=us", "-tagfocus=type=^ApplyAdam$")["Adam/"] == 761
