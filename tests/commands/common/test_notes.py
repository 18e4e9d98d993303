"""Which notes a table shows."""

import json
import re

import pytest

import costwire as cw
from support.profiles import host, profile, span
from support.reference import EXAMPLE, shared
from support.traces import event_file

SIDE_FILES = ["overview_page.pb", "kernel_stats.pb", "input_pipeline.pb", "tensorflow_stats.pb"]
SIDE_FILES += ["memory_profile.json.gz"]
# The files in the reference data that are no recordings, or that lack what a command needs.
UNUSABLE = r".*\.(tsv|desc|prof)|pytorch_.*"
LACKING = {
    "summary": "",
    "ops": r"memlog_.*",
    "memory": r".*(timeline\.json|\.trace\.json\.gz)|keras_cpu_tfdata\.xplane\.pb",
    "path": r"memlog_.*|.*\.(opperf\.pb|xplane\.pb|trace\.json\.gz)",
}


def notes_in(outcome):
    """The notes under the table of a command that must have succeeded."""
    status, table, err = outcome
    assert (status, err) == (0, "")
    return [line for line in table.splitlines() if line.startswith("note: ")]


def test_verbose_and_json_have_every_note(run):
    every = json.loads(run("ops", EXAMPLE, "--format=json")[1])["notes"]
    assert every
    assert notes_in(run("ops", EXAMPLE)) == []
    assert notes_in(run("ops", EXAMPLE, "--verbose")) == [f"note: {note}" for note in every]


def test_the_side_files_of_a_keras_log_directory_are_no_news(run, tmp_path):
    folder = tmp_path / "train/plugins/profile/2020"
    folder.mkdir(parents=True)
    for name in SIDE_FILES:
        (folder / f"vm.{name}").write_bytes(b"\x12\x01x")
    for name in ("train/events.out.tfevents.1.v2", "train/events.out.tfevents.2.profile-empty"):
        (tmp_path / name).write_bytes(event_file())
    status, _, err = run("ops", tmp_path)
    assert (status, "no run metadata" in err, "from an .xplane.pb file" in err) == (2, True, True)
    marked = profile(host(span("train", 0, 9, step_num=1), span("a:Mul", 0, 3)))
    (folder / "vm.xplane.pb").write_bytes(cw.encode(marked))
    (folder / "vm.trace.json.gz").write_bytes(b"\x12\x01x")
    assert notes_in(run(tmp_path)) == []
    (only,) = notes_in(run(tmp_path, "--verbose"))
    assert "The figures are from" in only
    # What may have been a trace is news.
    (tmp_path / "step.pb").write_bytes(EXAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "notes.txt").write_text("Just some words.")
    (only,) = notes_in(run(tmp_path))
    assert "Skipped step.pb" in only


@pytest.mark.parametrize("command", LACKING)
def test_an_ordinary_file_gets_at_most_three(run, command):
    folders = shared("corpus/captured"), shared("corpus/public"), shared("profiles/public")
    files = [path for folder in folders for path in folder.iterdir() if path.stat().st_size < 3e5]
    counts = {}
    for path in files:
        if re.fullmatch(f"{UNUSABLE}|{LACKING[command]}", path.name):
            assert run(command, path)[0] == 2, path.name
        else:
            counts[path.name] = len(notes_in(run(command, path)))
    assert 0 < max(counts.values()) <= 3, counts
