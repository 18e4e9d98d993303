"""The report as a file. The test_page files look at it in a browser."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import given

import costwire as cw
from costwire.analysis._report import timeline as _timeline
from costwire.export.report import SCRIPTS
from support.odd_traces import profiles, runs
from support.page import TWO_CAUSES, data_of, notes_of
from support.profiles import host, plane, profile, span
from support.reference import DATA, EXAMPLE, case
from support.traces import (
    CPU,
    GPU,
    HOSTILE,
    event,
    event_file,
    op,
    outputs,
    run_of,
    step,
    tagged,
    tensor,
    used,
)

PACKAGE = Path(cw.__file__).parent


def timeline_of(data):
    (timeline,) = data["timelines"]["traces"]
    return timeline


def events_of(timeline):
    """Yield (index of its label, duration) for each event."""
    for lane in (lane for track in timeline["tracks"] for lane in track["lanes"]):
        yield from zip(lane["labels"], lane["durations"])


@pytest.fixture
def report(run, save):
    def page_and_data(content, *options):
        status, page, err = run("report", save(content), "-o", "-", *options)
        assert status == 0, err
        return page, data_of(page)["recordings"][-1]

    return page_and_data


def test_names_cannot_leave_the_data(report):
    page, data = report(step({name: [op(name, 0, 1)] for name in HOSTILE}))
    assert sorted(facts["name"] for facts in data["ops"]) == sorted(HOSTILE)
    assert (page.count("<script"), page.count("<!--"), page.count("\x1b")) == (2, 0, 0)


def test_title_is_text_and_no_whole_path(run, tmp_path):
    paths = [tmp_path / side / "<b>.pb" for side in ("old", "new")]
    for path in paths:
        path.parent.mkdir()
        path.write_bytes(EXAMPLE.read_bytes())
    page = run("report", *paths, "-o", "-")[1]
    assert "<h1>&lt;b&gt;.pb → &lt;b&gt;.pb</h1>" in page
    assert tmp_path.name not in page
    assert "would destroy the input" in run("report", *paths, "-o", paths[1])[2]


@pytest.mark.parametrize(
    "files",
    [
        [EXAMPLE],
        [TWO_CAUSES],
        [TWO_CAUSES, case("jit_gpu")],
        [case("appended_with_headers")],
        [EXAMPLE, EXAMPLE, EXAMPLE],
        [TWO_CAUSES, case("jit_cpu"), case("grain")],
        [event_file(tagged(3, run_of(5)), tagged(4, run_of(6)))],
        [
            profile(
                plane("/device:GPU:0", {"Stream #1": [span("a:A", 0, 5)], "x": [span("y", 0, 1)]})
            )
        ],
    ],
)
def test_the_options_that_notes_advise_work(run, save, files):
    files = [file if isinstance(file, Path) else save(file) for file in files]
    values = {"--step": ["3"], "--kind": ["cpu"], "--to": ["trace", "-o-"]}
    notes = " ".join(notes_of(run("report", *files, "-o-")[1]))
    advice = re.findall(r"(?:costwire (\w+) )?(--[a-z-]+)", notes)
    assert notes
    for command, option in advice:
        start = [command] if command else ["report", "-o-"]
        assert run(*start, *files, option, *values.get(option, ["1G"]))[0] == 0, option


@pytest.mark.parametrize("path", sorted(DATA.glob("causes/*.gz")), ids=lambda path: path.name)
def test_the_timeline_has_the_time_of_each_cause_and_the_events_of_each_finding(report, path):
    data, why = report(path.read_bytes())[1], cw.analysis.why(path)
    timeline = timeline_of(data)
    assert data["why"]["findings"] == json.loads(json.dumps(list(map(vars, why.findings))))
    events, labels = list(events_of(timeline)), timeline["labels"]
    for cause, time in vars(why.recording_breakdown).items():
        drawn = sum(
            length for at, length in events if labels[at] == {"name": cause, "cause": cause}
        )
        assert drawn == pytest.approx(time, abs=0.01)
    for finding, chosen in zip(why.findings, timeline["findings"]):
        names = " ".join(
            f"{data['ops'][label['op']]} {label.get('type')}"  # with its scope and source line
            if "op" in label
            else label["name"]
            for label in (labels[at] for at in {at for at, _ in events} & {*chosen})
        )
        assert finding.cause in names
        assert finding.subject in f"{names} untraced code, several functions, the program"


@pytest.mark.parametrize(
    "trace",
    [
        step(
            {
                "/device:GPU:0/stream:1": [
                    event("x:MEMCPYHtoD", 0, 1, "MEMCPYHtoD 48 bytes (Pinned)")
                ]
            }
        ),
        step(
            {GPU: [event("RecvTensor", 0, 1, "[0.0MB] x from a to b", output=outputs(tensor(12)))]}
        ),
        profile(
            host(),
            plane(
                "/device:GPU:0",
                {"Stream #1": [span("MemcpyH2D", 0, 1, memcpy_details="size:48 dest:0")]},
            ),
        ),
    ],
)
def test_a_copy_has_its_size(report, trace):
    labels = timeline_of(report(trace, "--type", type(trace).__name__)[1])["labels"]
    assert [label["bytes"] for label in labels if label.get("kind") == "copy"] == [48]


@given(runs() | profiles())
def test_events_of_a_lane_are_in_order_and_apart(report, trace):
    timeline = timeline_of(report(trace, "--type", type(trace).__name__)[1])
    for lane in (lane for track in timeline["tracks"] for lane in track["lanes"]):
        edges = [
            time
            for start, length in zip(lane["starts"], lane["durations"])
            for time in (start, start + length)
        ]
        edges = [round(time, 6) for time in (timeline["start"], *edges, timeline["end"])]
        assert edges == sorted(edges)


def test_thinning_keeps_the_peak_and_the_longest_events(report, monkeypatch):
    monkeypatch.setattr(_timeline, "MOST_EVENTS", 2)
    records = [(time, 10 * (-1) ** time) for time in range(9000)] + [(4000, 77), (4001, -77)]
    nodes = [op("a", 0, 9000, memory=[used(*records)]), op("b", 1, 1), op("c", 5, 5)]
    data = report(step({CPU: nodes}))[1]
    curve = data["memory"]["allocators"][0]["curve"]
    assert (len(curve) < 3000, max(curve, key=lambda point: point[1])) == (True, [4000, 87, 0])
    lanes = timeline_of(data)["tracks"][-1]["lanes"]
    assert [lane["durations"] for lane in lanes] == [[9000], [5]]
    assert timeline_of(data)["notes"][0].startswith("Left out 1 short event;")


def test_copies_of_one_name_add_up_on_the_path(report):
    def transfer(source, start):
        return event("RecvTensor", start, 10, f"[4B] edge_1_{source} from a to b")

    lanes = {
        CPU: [op("a", 0, 1, inputs=""), transfer("b", 12), op("c", 22, 1, inputs="b/_1")],
        "/cpu:1": [transfer("a", 1), op("b", 11, 1, inputs="a/_1")],
    }
    on_path = {facts["name"]: facts["path_us"] for facts in report(step(lanes))[1]["ops"]}
    assert on_path == {"a": 1, "b": 1, "c": 1, "RecvTensor": 20}


def test_every_script_is_used():
    assert {path.stem for path in PACKAGE.glob("export/report/assets/*.js")} == set(SCRIPTS)


def test_assets_load_from_a_zip(run, tmp_path):
    with zipfile.ZipFile(tmp_path / "lib.zip", "w") as archive:
        for path in PACKAGE.rglob("*.*"):
            archive.write(path, Path("vendored", path.relative_to(PACKAGE)))
    program = "import sys; sys.path[0] = 'lib.zip'; from vendored._cli.main import main; main()"
    page = subprocess.check_output(
        [sys.executable, "-c", program, "report", EXAMPLE, "-o", "-"], cwd=tmp_path
    )
    assert page.decode() == run("report", EXAMPLE, "-o", "-")[1]


@pytest.mark.parametrize("kind", ["profiles", "event files"])
def test_jobs_change_no_timeline(run, save, kind):
    def steps(numbers):
        return save(event_file(*(tagged(n, run_of(9000 if n == 44 else 900 + n)) for n in numbers)))

    files = [TWO_CAUSES, *sorted(DATA.glob("causes/jax_[ps]*.gz"))]
    if kind == "event files":
        files = [steps(range(first, first + 17)) for first in (0, 17, 34)]
    alone, together = (data_of(run("report", *files, "-o-", f"--jobs={n}")[1]) for n in (1, 2))
    assert alone == together
    assert all(row["timeline"] is not None for row in alone["recordings"][0]["why"]["slow_steps"])
    assert alone["recordings"][0]["why"]["slow_steps"]


def test_a_threshold_needs_two_sides(run):
    for files in [EXAMPLE], [EXAMPLE, EXAMPLE, "--merge"]:
        status, page, err = run("report", *files, "--fail-above=0%", "-o-")
        assert (status, page, "a threshold needs two" in err) == (2, "", True)


def test_the_reasons_of_an_undecided_gate_have_no_folder(run, tmp_path):
    cut = tmp_path / "secret" / "cut.json.gz"
    cut.parent.mkdir()
    cut.write_bytes((DATA / "sharing/cut.trace.json.gz").read_bytes())
    status, page, err = run("report", cut, cut, "--salvage", "--fail-above=5%", "-o-")
    comparison = data_of(page)["comparison"]
    assert (status, comparison["gate"], bool(comparison["reasons"])) == (2, "undecided", True)
    assert comparison["reasons"][0][:20] in err
    assert "secret" not in page
