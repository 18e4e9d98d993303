"""A written file holds nothing but the recording: no other file, and no folder."""

import gzip
import re

import pytest

import costwire as cw
from costwire import analysis
from support.page import notes_of
from support.profiles import host, plane, profile, span
from support.reference import DATA, id_of
from support.traces import run_of

OUTPUTS = [["report"], *(["convert", "--to", to] for to in ("trace", "pprof", "json", "events"))]
WITH_NOTES = OUTPUTS[:3]
STRAYS = {
    ".env": b"KEY=hush1234\n",
    "people.csv": b"hush,salary\nhush,2\n",
    "config.json": b'{"hush": "hush"}',
    "config.yaml": b"hush: hush\nhush2: {hush\n",
    "broken.pbtxt": b"step_stats { hush: 1 }",
    "viewer.trace.json": b'{"traceEvents": [{"ph": "X", "cat": "hush", "ts": 0, "dur": 1}]}',
    "blob.bin": b"\x00hush\xff" * 9,
    "output.log": b"hush __LOG_MEMORY__ Hush { hush }\n",
}


@pytest.fixture
def write(run, tmp_path_factory):
    """Return what a command wrote, and what it said on the terminal."""

    def written(*arguments):
        out = tmp_path_factory.mktemp("out") / "file"
        status, _, err = run(*arguments, "-o", out)
        assert status == 0, err
        data = out.read_bytes()
        return (gzip.decompress(data) if "pprof" in arguments else data).decode("latin-1"), err

    return written


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "step.pb").write_bytes(cw.encode(run_of(5)))
    for name, content in STRAYS.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


@pytest.mark.parametrize("command", OUTPUTS, ids=" ".join)
def test_skipped_files_are_only_counted(write, logs, command):
    written, said = write(*command, logs)
    assert [word for word in ("hush", "Hush", *STRAYS) if word in written] == []
    assert ("Skipped 8 files" in written) == (command in WITH_NOTES)
    assert "hush" not in said.lower()
    assert [name for name in STRAYS if f"Skipped {name}" not in said] == []


def test_a_skipped_file_is_named_and_never_quoted(run, logs):
    said = [run("ops", logs, "--verbose")[1], *analysis.ops(logs).notes, *cw.load(logs).notes]
    (logs / "step.pb").unlink()
    said.append(run("ops", logs)[2])  # an error, which gives the notes as its reason
    assert "Skipped .env" in said[0]
    assert "Skipped .env" in said[-1]
    assert "hush" not in " ".join(said).lower()


@pytest.mark.parametrize("command", OUTPUTS, ids=" ".join)
@pytest.mark.parametrize(
    "inputs", [["."], ["hush1", "hush2/x.pb", "hush2/x.pb"], ["hush1/x.pb"]], ids=" ".join
)
def test_no_folder_of_an_input_is_named(write, tmp_path, command, inputs):
    for number in (1, 2):
        (tmp_path / f"hush{number}").mkdir()
        (tmp_path / f"hush{number}/x.pb").write_bytes(cw.encode(run_of(number)))
    written, _ = write(*command, *(tmp_path / name for name in inputs))
    assert ("hush" in written, tmp_path.name in written) == (False, False)


def test_a_report_on_a_log_directory_counts_its_older_runs(write, tmp_path):
    for run in ("2026_01_01_00_00_00", "2026_01_02_00_00_00"):
        (folder := tmp_path / "plugins/profile" / run).mkdir(parents=True)
        (folder / "a.xplane.pb").write_bytes(cw.encode(profile(host(span("a:Mul", 0, 3)))))
    page, said = write("report", tmp_path)
    assert "Read the newest run. Passed over 1 older run." in notes_of(page)
    assert ("2026_01_02" in page, "2026_01_02" in said) == (False, True)


@pytest.mark.parametrize("command", WITH_NOTES, ids=" ".join)
@pytest.mark.parametrize("folder", ["/home/hush/", "C:\\hush\\", "../hush/"])
def test_a_source_line_is_a_file_name_and_a_number(write, save, command, folder):
    ops = {"XLA Ops": [span("fusion.1", 1, 5)]}
    device = plane("/device:TPU:0", ops, metadata={"fusion.1": {"source": f"{folder}model.py:7"}})
    path = save(profile(host(span(f"${folder}train.py:3 main", 0, 90)), device))
    written, _ = write(*command, path)
    assert "hush" not in written
    assert "model.py:7" in written or "pprof" in command
    assert f"{folder}model.py:7" in {event.source_line for event in analysis.events(path).events}


@pytest.mark.parametrize("command", WITH_NOTES, ids=" ".join)
@pytest.mark.parametrize("path", [DATA / "sharing/jax_canaries.xplane.pb.gz"], ids=id_of)
def test_a_real_programs_folder_stays_out(write, command, path):
    assert b"/srv/x/stress/found/rec_jax.py" in gzip.decompress(path.read_bytes())
    assert not re.search("/srv|stress|found/", write(*command, path)[0])


@pytest.mark.parametrize("command", WITH_NOTES, ids=" ".join)
def test_the_profilers_remarks_are_not_passed_on(write, save, command):
    path = save(profile(host(span("a:Mul", 0, 3)), errors=["cannot open /home/hush/lib.so"]))
    assert "hush" in " ".join(analysis.ops(path).notes)
    assert "hush" not in write(*command, path)[0]
