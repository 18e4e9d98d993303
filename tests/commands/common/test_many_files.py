"""Many files give one answer, wherever they are read."""

import io
import json
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire import analysis, testing
from costwire.analysis._common.totals import MOST_SAMPLED, Reservoir
from costwire.readers import write_delimited
from support.odd_traces import runs
from support.profiles import host, profile, span
from support.reference import DATA, EXAMPLE, installed
from support.traces import event_file, noted, run_of, tagged, written

ANALYSES = [
    getattr(analysis, name) for name in ("summary", "why", "ops", "memory", "path", "costs")
]
REAL = [EXAMPLE, DATA / "nested_loops.runmeta.pb.gz", DATA / "loop_on_two_devices.runmeta.pb.gz"]


def figures(result):
    return {name: value for name, value in vars(result).items() if name not in ("notes", "format")}


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Write files by name, in the working directory."""
    monkeypatch.chdir(tmp_path)

    def write(**contents):
        for name, content in contents.items():
            path = tmp_path.joinpath(*name.split("__"))
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else cw.encode(content))
        return [name.replace("__", "/") for name in contents]

    return write


@given(st.lists(runs() | testing.runs(), min_size=2, max_size=4))
def test_merging_parts_equals_reading_one_stream(steps):
    stream = cw.load(written(write_delimited, steps), "RunMetadata", format="delimited")
    for analyse in ANALYSES:
        assert figures(analyse(steps)) == figures(analyse(stream))
    assert figures(analysis.diff(steps, steps[0])) == figures(analysis.diff(stream, steps[0]))


@given(testing.memory_logs(), testing.memory_logs())
def test_logs_are_replayed_apart(first, second):
    both = analysis.memory([first.encode(), second.encode()])
    each = [analysis.memory(log.encode()) for log in (first, second)]
    assert both.allocators[0].peak_bytes == max(one.allocators[0].peak_bytes for one in each)
    assert both.coverage.allocations == sum(one.coverage.allocations for one in each)


def test_any_iterable_of_any_inputs(files, tmp_path):
    files(a=run_of(1), logs__b=run_of(2), logs__stray=b"Hello, world")
    inputs = [tmp_path / "a", "logs", cw.encode(run_of(3)), io.BytesIO(cw.encode(run_of(4)))]
    with ThreadPoolExecutor(2) as pool:
        result = analysis.ops(iter([*inputs, run_of(5)]), executor=pool)
    assert (result.steps, result.wall_us, result.wall_median_us) == (5, 45, 9)
    assert noted(result, "logs/b, input 3, input 4 and input 5")
    assert noted(result, "Skipped logs/stray")
    assert analysis.ops(["a"]) == analysis.ops("a")
    assert [record.file for record in cw.load(["a", "logs"]).records] == ["a", "logs/b"]
    with pytest.raises(cw.Error, match="the list of inputs is empty"):
        analysis.ops([])
    with pytest.raises(TypeError, match="expected a path"):
        analysis.ops(["a", 5])


def _host(name, duration):
    marks = {"marks": [span("train", 0, duration, step_num=1)]}
    return profile(host(span("a:A", 0, duration), **marks), hostnames=[name])


def test_hosts_in_one_folder_are_one_run(files):
    names = files(one__a=_host("a", 5), one__b=_host("b", 7), two__a=_host("a", 9))
    result = analysis.ops(names)
    assert (result.steps, result.wall_us, result.ops[0].total_us) == (2, 16, 21)
    assert figures(analysis.ops(["one", "two"])) == figures(result) == figures(analysis.ops("."))


@pytest.mark.parametrize("order", [list, reversed])
def test_the_first_kind_of_content_wins_in_any_order(files, order):
    costs = cw.load(EXAMPLE).message.cost_graph
    result = analysis.ops(order(files(a=_host("a", 5), b=run_of(2), c=costs, d=run_of(3))))
    assert (result.steps, result.wall_us) == (2, 15)
    assert noted(result, "Left out the profile in a;")
    assert noted(result, "Left out the cost graph in c;")


def test_a_file_named_twice_counts_twice_with_a_note(files):
    result = analysis.ops([*files(a=run_of(1)), "./a"])
    assert result.steps == 2
    assert noted(result, "Named more than once, and counted each time: a.")


def test_step_is_picked_in_every_file(files):
    names = files(a=event_file(tagged(1, run_of(1))), b=event_file(tagged(2, run_of(2))))
    assert analysis.ops(names, step=2).wall_us == 6
    with pytest.raises(cw.Error, match=r"the steps are 1 \('step1'\) and 2"):
        analysis.ops(names, step=3)


def test_the_path_names_its_file():
    assert noted(analysis.path(REAL), "The path is of one step in ")


@pytest.mark.parametrize(("first", "second"), [(9000, 3000), (500, 1500), (3000, 1000)])
def test_merged_samples_are_fair(first, second):
    sides = Reservoir(), Reservoir()
    for number in range(first + second):
        sides[number >= first].add(number)
    sides[0].merge(sides[1].items, sides[1].seen)
    assert (len(set(sides[0].items)), sides[0].seen) == (MOST_SAMPLED, first + second)
    share = sum(item < first for item in sides[0].items) / MOST_SAMPLED
    assert share == pytest.approx(first / (first + second), abs=0.05)


@pytest.fixture(scope="module", params=["threads", "processes", "Dask"])
def executor(request):
    if request.param == "Dask":
        installed("distributed")
        from distributed import Client, LocalCluster

        where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster:  # noqa: SIM117
            with Client(cluster) as client:
                yield client.get_executor()
    elif request.param == "processes":
        with ProcessPoolExecutor(2, get_context("spawn")) as pool:
            yield pool
    else:
        with ThreadPoolExecutor(2) as pool:
            yield pool


@pytest.mark.slow
def test_an_executor_changes_nothing(executor, files):
    many = event_file(*(tagged(number, run_of(number % 97)) for number in range(700)))
    log = b"] __LOG_MEMORY__ MemoryLogRawAllocation { allocation_id: 1 num_bytes: 8 }\n"
    names = files(a=many, b=many, run__a=_host("a", 5), run__b=_host("b", 7), log=log)
    traces = [*REAL, *REAL]
    for analyse in ANALYSES:
        assert analyse(traces, executor=executor) == analyse(traces)
    for inputs in (names, "run", ["log", "log"], [DATA / "estimated.opperf.pb.gz"] * 2):
        assert analysis.summary(inputs, executor=executor) == analysis.summary(inputs)
    assert analysis.diff(REAL, "run", executor=executor) == analysis.diff(REAL, "run")


def test_an_error_comes_back_with_its_file(executor, files):
    names = files(a=run_of(1), b=EXAMPLE.read_bytes()[:5000], c=b"Hello, world")
    with pytest.raises(cw.DecodeError, match=r"^b: the RunMetadata is cut off") as caught:
        analysis.ops(names, executor=executor)
    assert caught.value.offset == 5000


@pytest.mark.parametrize(
    "command",
    [
        ["summary"],
        ["ops", "--format=json"],
        ["diff", "--vs", EXAMPLE, EXAMPLE],
        ["report", "-o-"],
        ["convert", "--to=trace", "-o-"],
    ],
    ids=lambda command: command[0],
)
def test_jobs_change_nothing(run, command):
    alone, together = (run(command[0], *REAL, *command[1:], f"--jobs={n}") for n in (1, 2))
    assert alone[0] == 0
    assert alone == (together[0], together[1].replace(" --jobs=2", ""), together[2])


def test_standard_input_stays_in_the_first_process():
    for name in ("-", "/dev/stdin")[: 1 + (sys.platform == "linux")]:
        command = [sys.executable, "-m", "costwire", "ops", name, EXAMPLE, "-j2", "--format=json"]
        out = subprocess.check_output(command, input=EXAMPLE.read_bytes())
        assert json.loads(out)["steps"] == 2


def test_options_may_stand_between_files(run, files):
    files(**{"a": run_of(1), "b": run_of(2), "-c": run_of(3)})
    assert json.loads(run("ops", "a", "--format", "json", "b", "--", "-c")[1])["wall_us"] == 18
    assert json.loads(run("diff", "a", "--format", "json", "b")[1])["wall"]["after"] == 6
    assert "unrecognized arguments: --nope" in run("ops", "a", "--nope", "b")[2]


def test_sides(run, files):
    files(a=run_of(1), b=run_of(3), c=run_of(5))
    result = json.loads(run("diff", "a", "b", "--vs", "c", "--format=json")[1])
    assert (result["wall"]["before"], result["wall"]["after"]) == (6, 15)
    assert "put --vs between" in run("diff", "a", "b", "c")[2]
    assert "<title>a → b" in run("report", "a", "b", "-o-")[1]
    assert "<title>a and 1 more" in run("report", "a", "b", "--merge", "-o-")[1]
    assert "<title>a and 1 more → c" in run("report", "a", "b", "--vs", "c", "-o-")[1]


def test_messages_of_many_files_are_one_list(run, files):
    files(a=run_of(1), b=run_of(2))
    assert run("convert", "a", "b", "--to=json", "-o", "both")[0] == 0
    listed = [(record.file, record.message) for record in cw.load("both").records]
    assert listed == [("a", run_of(1)), ("b", run_of(2))]
    assert run("dump", "a", "b")[1].count("# file: ") == 2
    assert "would destroy the input" in run("convert", "a", "b", "--to=json", "-o", "b")[2]


@pytest.mark.parametrize("command", [["ops"], ["dump"], ["diff", "a", "--vs"]], ids=" ".join)
@pytest.mark.parametrize(
    ("name", "reason"), [("gone", "No such file or directory"), ("empty", "the file is empty")]
)
def test_an_error_names_the_one_file(run, files, command, name, reason):
    files(a=run_of(1), empty=b"")
    assert run(*command, "a", name)[::2] == (2, f"costwire: {name}: {reason}\n")
