"""In a directory, nothing is stale, doubled or lost, and other files do no harm."""

import io
import shutil

import pytest

import costwire as cw
from costwire import analysis, protojson, text
from costwire.readers import Record, write_events
from support.hlo import training
from support.page import TWO_CAUSES
from support.profiles import plane, profile, span
from support.reference import EXAMPLE, corpus, shared
from support.traces import noted, run_of

DATE_NS = 1_800_000_000 * 10**9


def events(duration, steps, began, tag="train"):
    out = io.BytesIO()
    write_events(
        out, [Record(run_of(duration, nodes=1), n, tag, began + n - steps[0]) for n in steps]
    )
    return out.getvalue()


@pytest.mark.parametrize(
    ("second", "name", "time"),
    [
        (events(7, [0, 1], began=200), "events.out.tfevents.2.other", 14),
        (events(7, [2, 3], began=200), "events.out.tfevents.2.vm", 14),
        (events(7, [0, 1], began=50), "events.out.tfevents.2.vm", 3),  # it is the older one
        (events(7, [3, 4], began=200), "events.out.tfevents.2.vm", 17),  # a run that goes on
        (events(7, [0, 1], began=101), "events.out.tfevents.2.vm", 17),  # another worker
        (events(7, [0, 1], began=200, tag="eval"), "events.out.tfevents.2.vm", 17),
        (events(7, [0, 1], began=200), "other/events.out.tfevents.2.vm", 17),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_of_event_files_that_repeat_steps_the_newest_counts(tmp_path, second, name, time):
    (tmp_path / "other").mkdir()
    (tmp_path / "events.out.tfevents.1.vm").write_bytes(events(1, [0, 1, 2], began=100))
    (tmp_path / name).write_bytes(second)
    result = analysis.ops(tmp_path)
    assert (result.time_us.cpu, bool(noted(result, "Passed over 1 event file"))) == (
        time,
        time < 17,
    )
    assert analysis.ops(sorted(tmp_path.rglob("events.*"))).time_us.cpu == 17


@pytest.mark.parametrize(("first_stop", "count"), [(1, 1), (3, 2)])
def test_processes_that_stop_in_different_seconds_are_one_run(tmp_path, first_stop, count):
    for second, (start, stop) in enumerate([(0, first_stop), (2, 4)]):
        dates = {"profile_start_time": DATE_NS + start, "profile_stop_time": DATE_NS + stop}
        space = profile(plane("/host:CPU", {"main": [span("a:Mul", 0, 5)]}, **dates))
        (folder := tmp_path / f"plugins/profile/2027_01_01_00_00_0{second}").mkdir(parents=True)
        (folder / "vm.xplane.pb").write_bytes(cw.encode(space))
    assert analysis.ops(tmp_path).ops[0].count == count


def figures(source):
    result = analysis.ops(source)
    return result.steps, result.ops


@pytest.mark.parametrize(
    "options",
    [
        "--to json",
        "--to delimited",
        "--redact --to delimited",
        "--step STEP --to binary",
        "--step STEP --redact --to text",
    ],
)
@pytest.mark.parametrize("kind", ["profile", "events"])
def test_what_convert_makes_beside_its_original_is_skipped(run, tmp_path, kind, options):
    if kind == "profile":
        (folder := tmp_path / "plugins/profile/2027_01_01_00_00_00").mkdir(parents=True)
        shutil.copy(TWO_CAUSES, folder / "vm.xplane.pb.gz")
    else:
        shutil.copy(next((shared("faults") / "bounds/ev_base").iterdir()), tmp_path)
    alone = figures(tmp_path)
    assert (
        run("convert", tmp_path, *options.replace("STEP", "2").split(), "-o", tmp_path / "a")[0]
        == 0
    )
    assert figures(tmp_path) == alone
    assert noted(analysis.ops(tmp_path), "Skipped a: it is a copy of")


def test_a_copy_of_an_older_run_is_skipped_too(run, tmp_path):
    (old := tmp_path / "plugins/profile/2027_01_01_00_00_00").mkdir(parents=True)
    shutil.copy(TWO_CAUSES, old / "vm.xplane.pb.gz")
    assert run("convert", tmp_path, "--redact", "--to=binary", "-o", tmp_path / "shared.pb")[0] == 0
    (new := old.with_name("2027_01_02_00_00_00")).mkdir()
    (new / "vm.xplane.pb").write_bytes(
        cw.encode(profile(plane("/host:CPU", {"": [span("a:Mul", 0, 5)]})))
    )
    assert figures(tmp_path) == figures(new)


def test_copies_without_their_original_all_count(run, tmp_path):
    for step, name in ((2, "one.pb"), (3, "another.pb")):
        assert (
            run("convert", TWO_CAUSES, f"--step={step}", "--to=binary", "-o", tmp_path / name)[0]
            == 0
        )
    assert len(cw.load(tmp_path).records) == 2


def test_different_recordings_all_count(tmp_path):
    for name in ("mlp.runmeta.pb", "mlp_wide.runmeta.pb"):
        shutil.copy(corpus(name), tmp_path)
    assert analysis.ops(tmp_path).steps == 2


@pytest.mark.parametrize(
    ("content", "gate"),
    [
        ('{"name": "run1", "lr": 0.1}', "passed"),
        ('{"device": {"index": 0}, "node": [{"ip": "a"}]}', "passed"),
        ('{"name": "run1",', "passed"),
        ("name: run1\nlr: 0.1\n", "passed"),
        (protojson.dumps(run_of(5))[:-9], "undecided"),
        (text.dumps(run_of(5))[:-9], "undecided"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_only_a_damaged_recording_stops_a_gate(tmp_path, content, gate, encoding):
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "config.json").write_text(content, encoding=encoding)
    assert analysis.diff(tmp_path, EXAMPLE, fail_above="1%").gate == gate


def test_joined_programs_are_refused():
    with pytest.raises(cw.Error, match="several programs"):
        analysis.memory(cw.encode(training(10)) + cw.encode(training(20)))


def test_a_step_keeps_the_plans_of_programs_that_are_not_seen_to_run(run, tmp_path):
    whole = shared("faults") / "recorded/tf_parallel2.xplane.pb.gz"
    assert run("convert", whole, "--step=5", "--to=binary", "-o", tmp_path / "step.pb")[0] == 0
    assert analysis.memory(tmp_path / "step.pb").programs == analysis.memory(whole, step=5).programs
