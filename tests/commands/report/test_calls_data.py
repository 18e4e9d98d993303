"""The trees of calls in the report's data, against the answers of `calls`."""

import pytest
from hypothesis import given

import costwire as cw
from costwire.analysis._report import calls as calls_module
from costwire.analysis._report import data as data_module
from support.odd_traces import profiles
from support.page import data_of
from support.profiles import frames, host, profile, span
from support.reference import DATA, id_of

STALLING = DATA / "causes/jax_stall_and_recompile.xplane.pb.gz"
TWO_PROCESSES = DATA / "op_times/two_processes"
COMPILING = "compile (pxla.py:1209) ... backend_compile_and_load"


@pytest.fixture
def report(run, monkeypatch):
    monkeypatch.setattr(calls_module, "MOST_BRANCHES", 10**6)  # a compile has thousands of frames

    def recording(*arguments):
        status, page, err = run("report", *arguments, "-o", "-")
        assert status == 0, err
        return data_of(page)["recordings"][-1]

    return recording


def drawn(calls):
    """The depth, calls, total and idle time of each frame, for each thread."""
    threads = calls["threads"] if calls else []
    return [sorted((r[0], r[3], r[4], r[6]) for r in thread["whole"]) for thread in threads]


def expected(result):
    def figures(frame):
        idle = frame.idle_us and round(frame.idle_us, 3)
        return frame.depth + 1, frame.calls, round(frame.total_us, 3), idle

    return [sorted(map(figures, thread.frames)) for thread in result.threads]


def marked(data, topic, view="folded"):
    threads = data["calls"]["threads"]
    return {row[1] for thread in threads for row in thread[view] if topic in row[-1]}


@pytest.mark.parametrize(
    "path",
    [
        *(DATA / f"why/{name}.xplane.pb.gz" for name in ("bg_loader", "tf_python_tracer_1")),
        DATA / "why/shard_map.trace.json.gz",
        STALLING,
        TWO_PROCESSES,
    ],
    ids=id_of,
)
def test_the_figures_are_those_of_the_command(report, path):
    calls, result = report(path)["calls"], cw.analysis.calls(path)
    assert (calls["recording_us"], calls["idle_us"]) == (result.recording_us, result.idle_us)
    assert drawn(calls) == expected(result)


def test_one_step(report):
    calls = report(STALLING, "--step", 3)["calls"]
    assert drawn(calls) == expected(cw.analysis.calls(STALLING, step=3))
    assert calls["recording_us"] == cw.analysis.why(STALLING, step=3).recording_us


@given(profiles())
def test_odd_profiles(report, save, trace):
    path = save(trace)
    calls = report(path, "--type", "XSpace")["calls"]
    assert drawn(calls) == expected(cw.analysis.calls(trace))


def test_the_short_calls_change_no_other_figure(report, monkeypatch):
    whole = report(STALLING)
    monkeypatch.setattr(data_module, "ALL_FRAMES_UP_TO", 1000)
    coarse = report(STALLING)
    assert {**whole, "calls": None} == {**coarse, "calls": None}

    (every,), (long,) = (data["calls"]["threads"] for data in (whole, coarse))
    assert (every["is_whole"], long["is_whole"]) == (True, False)
    assert 0 < len(long["whole"]) < len(every["whole"])
    assert long["whole"][0][:5] == every["whole"][0][:5]
    assert whole["calls"]["notes"] == []
    assert coarse["calls"]["notes"][0].startswith("There are too many calls on python (the loop)")


def test_too_many_frames_lose_the_shortest_and_say_so(report, save, monkeypatch):
    monkeypatch.setattr(calls_module, "MOST_BRANCHES", 3)
    events = frames(0, 900, "a.py:1 main", "a.py:2 long", "a.py:3 inner")
    events += [span("$a.py:4 short", 1000, 60), span("m:MatMul", 1100, 10)]
    calls = report(save(profile(host(*events))))["calls"]
    assert [row[1].split()[0] for row in calls["threads"][0]["whole"]] == ["main", "long", "inner"]
    assert "Left out the 1 shortest frame; costwire calls has them." in calls["notes"]


def test_findings_and_phases_have_their_frames(report):
    data = report(STALLING)
    topics = [
        row.get("subject") or row["name"] for k in ("findings", "phases") for row in data["why"][k]
    ]
    assert [(name, marked(data, topic)) for topic, name in enumerate(topics)][:5] == [
        ("load_batch", {"load_batch (with_jax.py:47)"}),
        ("update", {"update [compiled]", "grad (api.py:413)", COMPILING}),
        ("head", {"update [compiled]"}),
        ("update", {"update [compiled]", "update (with_jax.py:29)"}),
        ("load_batch", {"load_batch (with_jax.py:47)"}),
    ]


def test_a_finding_does_not_lead_to_a_namesake(report, save):
    events = []
    for n in range(4):
        at = 20_000 * n
        events += [span("train", at, 20_000, step_num=n), span("m:MatMul", at + 19_000, 900)]
        events += frames(at + 10, 18_000, "slow.py:1 load", "time sleep")
        events += frames(at + 18_100, 100, "quick.py:1 load")
    data = report(save(profile(host(*events))))
    assert (data["why"]["findings"][0]["subject"], marked(data, 0)) == (
        "load",
        {"load (slow.py:1)"},
    )


def test_the_calls_of_a_redacted_report_have_no_names(run):
    page = run("report", STALLING, "--redact", "-o-")[1]
    assert len(drawn(data_of(page)["recordings"][0]["calls"])[0]) > 10
    assert ("load_batch" in page, "with_jax" in page) == (False, False)


def test_threads_are_not_named_by_their_folders(run, tmp_path):
    for number, path in enumerate(sorted(TWO_PROCESSES.rglob("*.xplane.pb*"))):
        (tmp_path / f"secret{number}").mkdir()
        (tmp_path / f"secret{number}/host.xplane.pb").write_bytes(path.read_bytes())
    files = sorted(tmp_path.glob("*/*"))
    assert "secret" in cw.analysis.calls(files).threads[0].name
    page = run("report", *files, "--merge", "-o-")[1]
    assert len(data_of(page)["recordings"][0]["calls"]["threads"]) >= 2
    assert "secret" not in page
