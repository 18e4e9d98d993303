"""What users stored with a release must open, whole, in every later one."""

import io
import pickle
import re
import subprocess
import sys
from itertools import takewhile

import pytest

import costwire as cw
from costwire import analysis
from support.page import TWO_CAUSES
from support.reference import DATA, EXAMPLE, ROOT, shared

RELEASED = DATA / "released"
FIRST, SECOND, THIRD = RELEASED / "f05313c", RELEASED / "2b3ef94", RELEASED / "88c3508"


def stored(name):
    return pickle.loads((FIRST / f"{name}.pickle").read_bytes())


def test_the_copies_here_are_complete():
    samples = [path for path in shared("released").rglob("*") if path.is_file()]
    assert samples
    for path in samples:
        assert (RELEASED / path.parent.name / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", ["list.json", "list.pbtxt", "steps.tfevents"])
def test_lists_with_labels(name):
    loaded = cw.load(FIRST / name)
    assert loaded == stored("loaded")
    labels = [(record.step, record.tag, record.time) for record in loaded.records]
    assert labels == [(1, "step1", 1700000001.0), (2, "step2", 1700000002.0)]


def test_messages():
    messages = [record.message for record in cw.load(FIRST / "steps.delimited").records]
    assert len(messages) == 2
    assert messages == stored("messages")


def test_comparisons():
    """They were of median steps, which today's are not."""
    second = pickle.loads((SECOND / "results.pickle").read_bytes())["diff"]
    whole = analysis.ops(FIRST / "steps.tfevents")
    for then in (stored("results")["diff"], second):
        assert (type(then), then.before_steps, then.work) == (analysis.Diff, 2, ())
        assert (then.wall.after, then.wall.growth) == (whole.wall_median_us, 0)
        rows = {(row.name, row.after_us, row.after_calls) for row in then.rows()}
        assert rows == {(row.name, row.median_us, None) for row in whole.ops}
        assert "<table>" in then._repr_html_()
    assert sum(row.after_us for row in second.rows("breakdown")) == whole.wall_us / 2


@pytest.mark.parametrize("name", ["summary", "ops", "memory", "path", "costs"])
def test_results(name):
    """Notes may be reworded, and fields that were added since are empty. The rest is as today."""
    then = stored("results")[name]
    now = getattr(analysis, name)(FIRST / "steps.tfevents")
    assert type(then) is type(now)
    in_summary = {"verdict": None, "findings": (), "recording_us": None}
    added = in_summary if name == "summary" else {}
    if name == "costs":
        rows = (dict(takewhile(lambda item: item[0] != "count", vars(r).items())) for r in now.ops)
        now = type(now)(tuple(type(now.ops[0])(**row) for row in rows), now.totals, now.notes)
    assert {**vars(then), "notes": ()} == {**vars(now), **added, "notes": ()}
    assert then.rows() == now.rows()
    assert "<table>" in then._repr_html_()


def test_rows_and_results_of_a_log():
    more = stored("more_results")
    assert more["rows"] == analysis.ops(FIRST / "steps.tfevents").rows()
    assert more["summary rows"] == more["summary of a log"].rows()
    log = more["memory of a log"]
    assert (log.coverage.allocations, log.growth[0].growth_bytes) == (1, 8)
    assert log.rows("allocators.never_freed") == [("cpu", "a", None, None, 1, 8)]
    assert more["costs"].rows("totals") == [("flops", 2)]


def test_results_of_the_second_release():
    results = pickle.loads((SECOND / "results.pickle").read_bytes())
    assert {name: type(result).__name__ for name, result in results.items()} == {
        **{name: name.title() for name in ("why", "summary", "events", "costs", "diff", "ops")},
        "memory": "Memory",
        "path": "CriticalPath",
    }
    for name in ("events", "costs", "ops", "memory", "path"):
        now = getattr(analysis, name)(FIRST / "steps.tfevents")
        assert {**vars(results[name]), "notes": ()} == {**vars(now), "notes": ()}
    why = results["why"]
    assert (why.verdict, why.steps, why.breakdown.input) == ("input-bound", 8, 106527.928)
    assert (why.rows("findings")[0].subject, results["summary"].ops[0].name) == ("Map", "PyFunc")


def test_trimmed_and_redacted_profile():
    path = SECOND / "redacted_step.xplane.pb"
    then, whole = analysis.ops(path), analysis.ops(TWO_CAUSES, step=2)
    assert (then.steps, then.wall_us) == (1, whole.wall_us)
    assert [row.total_us for row in then.ops] == [row.total_us for row in whole.ops]
    assert analysis.why(path).verdict == analysis.why(TWO_CAUSES, step=2).verdict


def test_results_of_the_third_release():
    results = pickle.loads((THIRD / "results.pickle").read_bytes())
    assert {name: type(result).__name__.lower() for name, result in results.items()} == {
        name: name for name in ("why", "summary", "memory", "costs", "diff", "ops")
    }
    for result in results.values():
        assert result.rows()
        assert "<table>" in result._repr_html_()
    why, diff = results["why"], results["diff"]
    assert (why.verdict, why.steps, why.findings[1].subject) == (
        "partly host-bound",
        50,
        "flush_logs",
    )
    assert (diff.before_steps, diff.wall.after, diff.wall.verdict) == (8, 111172.29875, "slower")
    assert (results["ops"].steps, results["costs"].ops[0].count) == (6, 16)


def test_redacted_program():
    then = pickle.loads((THIRD / "results.pickle").read_bytes())["memory"]
    now = analysis.memory(THIRD / "redacted_plan.xplane.pb")
    assert [plan.peak_bytes for plan in now.programs] == [plan.peak_bytes for plan in then.programs]
    assert now.programs


def test_trimmed_profile_with_python_frames():
    why = analysis.why(THIRD / "trimmed_step.xplane.pb")
    assert (why.steps, why.verdict, why.findings[0].subject) == (1, "host-bound", "load_batch")


@pytest.mark.parametrize("name", ["summary", "why", "ops", "events", "memory", "path", "costs"])
def test_new_pickles_name_only_public_paths(name):
    named = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    result = getattr(analysis, name)(EXAMPLE)
    value = [result, result.rows(), analysis.diff(EXAMPLE, EXAMPLE), cw.load(EXAMPLE)]
    assert Watcher(io.BytesIO(pickle.dumps(value))).load() == value
    assert "costwire.analysis.unpickle" in named
    assert {path for path in named if "._" in path} == set()


def test_a_new_pickle_opens_in_a_process_that_has_imported_nothing():
    result = analysis.memory(EXAMPLE)
    value = [result.rows("allocators.live"), result.allocators[0], result]
    script = "import pickle, sys; print(ascii(pickle.load(sys.stdin.buffer)))"
    shown = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(value))
    assert shown.decode().strip() == ascii(value)


def test_a_pickle_can_tell_the_classes_of_rows_apart():
    sources = (ROOT / "src/costwire").rglob("*.py")
    text = "".join(path.read_text(encoding="utf-8") for path in sources)
    names = re.findall(r"^@frozen\nclass (\w+)", text, re.M)
    assert len(names) == len(set(names)) > 20
