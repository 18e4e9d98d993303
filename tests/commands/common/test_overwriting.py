"""`-o` does not replace a recording with something else."""

import gzip
import json

import pytest

import costwire as cw
from costwire import protojson, text
from support.page import TWO_CAUSES
from support.reference import DATA, EXAMPLE
from support.traces import event_file, run_of, tagged

RUN = run_of(5)
RECORDINGS = {
    "binary": cw.encode(RUN),
    "gzipped": gzip.compress(cw.encode(RUN)),
    "cut off": EXAMPLE.read_bytes()[:5000],
    "text": text.dumps(RUN).encode(),
    "json": protojson.dumps(RUN).encode(),
    "events": event_file(tagged(1, RUN)),
    "events without a trace": event_file(),
    "profile": TWO_CAUSES.read_bytes(),
    "log": (DATA / "cases/interleaved.log").read_bytes(),
    "timeline": (DATA / "small.timeline.json.gz").read_bytes(),
    "cut-off Chrome trace": (DATA / "sharing/cut.trace.json.gz").read_bytes(),
}
FORMATS = ("binary", "text", "json", "delimited", "events", "trace", "pprof")
COMMANDS = {"report": ["report"], **{to: ["convert", "--to", to] for to in FORMATS}}


@pytest.mark.parametrize("output", COMMANDS)
@pytest.mark.parametrize("recording", RECORDINGS)
def test_a_recording_is_kept(run, save, recording, output):
    path = save(RECORDINGS[recording])
    status, _, err = run(*COMMANDS[output], EXAMPLE, "-o", path)
    assert (status, "holds a recording" in err) == (2, True)
    assert path.read_bytes() == RECORDINGS[recording]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["out", "out.gz"])
@pytest.mark.parametrize("output", COMMANDS)
def test_the_same_command_works_again(run, tmp_path, output, name):
    command = [*COMMANDS[output], EXAMPLE, "-o", tmp_path / name]
    assert [run(*command)[0], run(*command)[0]] == [0, 0]


def test_an_export_without_events_is_no_recording(run, save, tmp_path):
    command = [*COMMANDS["trace"], save(run_of(-1, nodes=1)), "-o", tmp_path / "out"]
    assert [run(*command)[0], run(*command)[0]] == [0, 0]
    assert json.loads((tmp_path / "out").read_text())["traceEvents"] == []


@pytest.mark.parametrize("output", ["report", "trace", "pprof"])
def test_an_output_inside_the_log_directory_follows_a_new_recording(run, tmp_path, output):
    written = set()
    for duration in (5, 6):
        (tmp_path / "step.pb").write_bytes(cw.encode(run_of(duration)))
        assert run(*COMMANDS[output], tmp_path, "-o", tmp_path / "out")[0] == 0
        written.add((tmp_path / "out").read_bytes())
    assert len(written) == 2


def test_another_step_replaces_a_trimmed_copy(run, tmp_path):
    out = tmp_path / "step.pb"
    for step in (2, 3):
        assert run("convert", TWO_CAUSES, "--step", step, "--to=binary", "-o", out)[0] == 0
    assert [row.step for row in cw.analysis.why(out).by_step] == [3]


@pytest.mark.parametrize("content", [b"", b"to do: buy milk\n", b"a,b\n1,2\n", b'{"a": 1}'])
def test_any_other_file_is_replaced(run, save, content):
    path = save(content)
    assert run("report", EXAMPLE, "-o", path)[0] == 0
    assert path.read_bytes().startswith(b"<!DOCTYPE html>")
