"""`costwire convert`."""

import gzip
import os
import re
import stat
import subprocess
import sys

import pytest

import costwire as cw
from costwire import protos, text
from costwire.readers import Record
from support.reference import ROOT
from support.traces import event_file, run_of, tagged

EXAMPLE = ROOT / "examples/mlp.runmeta.pb"
RUN = run_of(5)
EVENTS = event_file(tagged(3, RUN), tagged(4, run_of(6)))
LOG = (
    b'I0000 00:00:1700000000.5 1 log_memory.cc:34] __LOG_MEMORY__ MemoryLogStep { handle: "a" }\n'
    b"__LOG_MEMORY__ MemoryLogTensorDeallocation { }\n"
)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def convert(run, tmp_path):
    def convert_file(path, to, *options):
        out = tmp_path / f"out.{to}"
        status, _, err = run("convert", path, "--to", to, "-o", out, *options)
        assert status == 0, err
        return out

    return convert_file


def test_chain_through_every_format(convert):
    path = EXAMPLE
    for to in ("text", "json", "events", "delimited", "binary"):
        path = convert(path, to)
    assert path.read_bytes() == cw.encode(cw.decode(protos.RunMetadata, EXAMPLE.read_bytes()))


@pytest.mark.parametrize("data", [EVENTS, LOG], ids=["events", "log"])
def test_several_messages_become_a_list_that_is_read_back(convert, save, data):
    assert cw.load(convert(convert(save(data), "text"), "json")) == cw.load(data)


@pytest.mark.parametrize("name", ["list.pbtxt", "list.json"])
def test_stored_list_opens(name):
    assert cw.load(ROOT / "tests/data" / name).records == (
        Record(protos.RunMetadata(step_stats=protos.StepStats()), 3, "a", 1.5, "train/events"),
        Record(protos.MemoryLogStep(step_id=1)),
    )


def test_error_in_a_list_says_where():
    listing = (ROOT / "tests/data/list.pbtxt").read_bytes().replace(b"step_id: 1", b"step_id: x")
    with pytest.raises(cw.ParseError, match="at line 10, column 10"):
        cw.load(listing)
    listing = (ROOT / "tests/data/list.json").read_bytes().replace(b'"step": 3', b'"step": []')
    with pytest.raises(cw.ParseError, match=r"expected a step, found an array in \[0\]"):
        cw.load(listing)


def test_step_picks_one(convert, save):
    assert convert(save(EVENTS), "binary", "--step", 3).read_bytes() == cw.encode(RUN)
    assert convert(save(EVENTS), "text", "--tag", "step3").read_text() == text.dumps(RUN)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (
            EVENTS,
            ["binary"],
            "there are 2 messages, and a binary file holds one; pick one with --step 3 or 4",
        ),
        (event_file(tagged(0, RUN, "a"), tagged(0, RUN, "b")), ["binary"], "--tag 'a' or 'b'"),
        (LOG, ["binary"], "--to text, json or delimited keeps them all"),
        (LOG, ["delimited"], "pick one with --type"),
        (LOG, ["events"], "not MemoryLogStep"),
        (cw.encode(RUN), ["text", "--step", 1], "only event files have those"),
        (cw.encode(RUN)[:-1], ["text"], "cut off"),
        (event_file(*[tagged(0, RUN)] * 5)[:-1] + b"?", ["json"], "bad CRC"),
    ],
    ids=range(8),
)
def test_failure_leaves_the_output_as_it_was(run, save, tmp_path, data, options, cause):
    out = tmp_path / "out"
    out.write_text("before")
    status, _, err = run("convert", save(data), "-o", out, "--to", *options)
    assert (status, err.count("\n")) == (2, 1)
    assert cause in err
    assert (out.read_text(), sorted(os.listdir(tmp_path))) == ("before", ["out", "trace"])


@pytest.mark.parametrize("to", ["binary", "text", "json"])
def test_unknown_fields_are_kept_or_get_a_warning(run, save, tmp_path, to):
    node = cw.decode(protos.NodeDef, b"\x98\x06\x01")
    data = cw.encode(cw.replace(RUN, partition_graphs=[protos.GraphDef(node=[node])]))
    status, _, err = run("convert", save(data), "--to", to, "-o", tmp_path / "out")
    assert status == 0
    if to == "binary":
        assert (err, (tmp_path / "out").read_bytes()) == ("", data)
    else:
        assert "Left out 1 unknown field" in err


@posix_only
def test_input_is_never_destroyed(run, save, tmp_path):
    path = save(RUN)
    (tmp_path / "soft").symlink_to(path)
    os.link(path, tmp_path / "hard")
    for source in (path, tmp_path):
        for name in ("trace", "soft", "hard"):
            status, _, err = run("convert", source, "--to", "text", "-o", tmp_path / name)
            assert status == 2
            assert "would destroy the input" in err
    with path.open("rb") as stdin:
        command = [sys.executable, "-m", "costwire", "convert", "-", "--to", "text", "-o", path]
        assert (
            subprocess.run(command, stdin=stdin, capture_output=True, check=False).returncode == 2
        )
    assert path.read_bytes() == cw.encode(RUN)


@posix_only
def test_output_keeps_its_link_and_its_mode(run, save, tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    assert run("convert", save(RUN), "--to", "binary", "-o", link) == (0, "", "")
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (cw.encode(RUN), 0o600)


@posix_only
def test_pipe_is_written_in_place(run, save, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert run("convert", save(RUN), "--to", "binary", "-o", tmp_path / "pipe")[0] == 0
        assert pipe.read() == cw.encode(RUN)


def test_other_destinations(run, save, tmp_path):
    assert run("convert", save(RUN), "--to", "text", "-o", "-") == (0, text.dumps(RUN), "")
    assert run("convert", save(RUN), "--to", "binary", "-o", tmp_path / "x.pb.gz")[0] == 0
    assert gzip.decompress((tmp_path / "x.pb.gz").read_bytes()) == cw.encode(RUN)
    status, _, err = run("convert", save(RUN), "--to", "text", "-o", tmp_path / "no/x")
    assert status == 2
    assert f"cannot write {tmp_path / 'no/x'}: its folder does not exist" in err


def test_list_of_one_keeps_its_labels(run, save):
    listing = run("dump", save(EVENTS), "--step", 3)[1]
    assert run("dump", save(listing.encode()))[1] == listing


@pytest.mark.parametrize(
    ("to", "options", "lost"),
    [
        ("delimited", [], "steps, tags, times and files"),
        ("events", [], "files"),
        ("binary", ["--step", 3], "step, tag and time"),
        ("json", ["--step", 3], "step, tag and time"),
        ("json", [], None),
    ],
)
def test_labels_that_are_left_out_are_named(run, tmp_path, to, options, lost):
    for name, data in ("a", cw.encode(run_of(77))), ("b", EVENTS):
        (tmp_path / name).write_bytes(data)
    err = run("convert", tmp_path, "--to", to, "-o", tmp_path / "out", *options)[2]
    assert re.findall("Left out the (.*), which", err) == ([lost] if lost else [])
    assert len(cw.load(tmp_path / "out").records) == (1 if options else 3)


def test_graphs_and_summaries_are_kept_or_named(run, save, tmp_path):
    loss = protos.Summary(value=[protos.Summary.Value(tag="loss", simple_value=1)] * 2)
    others = [protos.Event(graph_def=b"\n\0"), protos.Event(summary=loss)]
    path = save(event_file(tagged(3, RUN), *others))
    err = run("convert", path, "--to", "events", "-o", tmp_path / "runs")[2]
    assert "Left out 1 graph and 2 summary values; --type Event keeps them" in err
    assert run("convert", path, "--type=Event", "--to=events", "-o", tmp_path / "all")[2] == ""
    assert cw.load(tmp_path / "all", "Event") == cw.load(path, "Event")
    assert "Left out" not in run("ops", path, "--verbose")[1]
