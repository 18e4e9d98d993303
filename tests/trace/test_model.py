"""What a trace holds when an analysis asks for its optional parts."""

import copy

import pytest

import costwire as cw
from costwire import analysis
from costwire._collect.precedence import Collected
from costwire._trace.events import OUTSIDE_STEPS
from costwire._trace.ops import Kind, Shapes, Tensor
from support.profiles import US, host, profile, span
from support.reference import DATA, EXAMPLE, ROOT
from support.traces import event_file, noted, run_of, tagged, trace_of

BUSY_HOST = profile(
    host(
        span("train", 0, 100, step_num=4),
        span("Executor", 10, 80),
        span("a:While", 20, 50),
        span("Schedule", 25, 30),
        span("b:Mul", 30, 10),
        span("Idle", 200, 5),
    )
)


def test_runtime_events_are_read_only_when_asked_for():
    assert {op.kind for op in trace_of(BUSY_HOST).ops} == {Kind.CPU}
    trace = trace_of(BUSY_HOST, runtime_events=True)
    events = trace.events
    rows = {
        trace.op_of(e).name: (events.self_times[e] / US, events.steps[e])
        for e in range(len(events))
    }
    # An op's self time is the same as without runtime events.
    assert rows == {
        "Executor": (30, 0),
        "a": (40, 0),
        "Schedule": (20, 0),
        "b": (10, 0),
        "Idle": (5, OUTSIDE_STEPS),
    }
    assert trace.span == 100 * US


def test_shapes_are_dtypes_and_dimensions():
    space = profile(host(span("a:Mul", 0, 1, shape="(half[4,1];;int32[];variant)")))
    inputs = (Tensor("half", (4, 1)), Tensor(), Tensor("int32", ()), Tensor("variant"))
    assert trace_of(space, tensors=True, peaks=True).shapes == {"a": Shapes(inputs)}
    assert Shapes(inputs).as_text() == (("half[4,1]", "?", "int32[]", "variant"), None)
    shapes = trace_of(EXAMPLE, tensors=True, peaks=True).shapes
    assert shapes["layer1/Relu"].outputs[0].dtype == "float32"
    assert shapes["layer1/Relu"].inputs[1] == Tensor("float32", (784, 256))


@pytest.mark.parametrize("name", ["a.xplane.pb", "z.xplane.pb"])
def test_an_outranked_file_is_not_read(tmp_path, run, name):
    many = profile(host(*(span("a:Mul", n, 1, group_id=n) for n in range(50))))
    (tmp_path / name).write_bytes(cw.encode(many)[:-400])
    (tmp_path / "m.tfevents").write_bytes(event_file(tagged(1, run_of(5))))
    for inputs in (tmp_path, sorted(tmp_path.iterdir())):
        result = analysis.ops(inputs)
        assert (result.wall_us, noted(result, "Left out the profile in")) == (15, True)
    assert run("convert", tmp_path, "--to=trace", "-o-")[0] == 0
    assert run("ops", tmp_path, "--jobs=2")[0] == 0
    (tmp_path / "m.tfevents").write_bytes(event_file())
    with pytest.raises(cw.Error, match=f"{name}: the XSpace is cut off"):
        analysis.ops(tmp_path)


def test_a_lower_rank_is_read_if_the_higher_has_no_data(tmp_path):
    (tmp_path / "a.xplane.pb").write_bytes(cw.encode(BUSY_HOST))
    (tmp_path / "m.tfevents").write_bytes(event_file(tagged(1, run_of(5))))
    assert analysis.summary(tmp_path, step=1).content == "step stats"
    assert analysis.summary(tmp_path, step=4).content == "profile"


@pytest.fixture
def changed_traces(monkeypatch):
    """A function that lists, for each trace that a collector got, whether it has changed since."""
    seen, add = [], Collected.add

    def state(trace):
        threads = [vars(thread) for thread in trace.threads]
        return vars(trace.events), trace.ops, threads, trace.steps, trace.notes, trace.shapes

    def watching(collected, trace):
        seen.append((trace, copy.deepcopy(state(trace))))
        add(collected, trace)

    monkeypatch.setattr(Collected, "add", watching)
    return lambda: [state(trace) != before for trace, before in seen]


RECORDINGS = [
    EXAMPLE,
    ROOT / "examples/two_causes.xplane.pb.gz",
    DATA / "gpu/numpy_batch.xplane.pb.gz",
    DATA / "jax_cpu.xplane.pb.gz",
]


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_no_analysis_changes_a_trace(run, changed_traces, path):
    for command in ("summary", "why", "ops", "events", "costs"):
        assert run(command, path)[0] == 0
    assert run("calls", path)[0] == (2 if path == EXAMPLE else 0)
    assert run("diff", path, path)[0] == 0
    assert run("report", path, "--vs", path, "-o-")[0] == 0
    assert run("convert", path, "--to=trace", "-o-")[0] == 0
    for finding in analysis.why(path).findings:
        analysis.events(path, finding=finding)
    assert set(changed_traces()) == {False}
