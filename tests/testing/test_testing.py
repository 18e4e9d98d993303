"""`costwire.testing` gives what it promises."""

import pytest
from hypothesis import HealthCheck, Phase, find, given, settings
from hypothesis import strategies as st

import costwire as cw
from costwire import analysis, testing
from costwire.protos import RunMetadata, TensorDescription
from support.demo import EveryKind, Node
from support.strategies import examples


@given(testing.encodings(EveryKind))
def test_encodings_are_valid_for_any_class(data):
    message = cw.decode(EveryKind, data)
    assert cw.decode(EveryKind, cw.encode(message)) == message


@given(testing.messages(Node, depth=0))
def test_depth_zero_has_no_sub_messages(node):
    assert not any([node.parent, node.host, node.children, node.named])


def _is_refused(data):
    try:
        cw.decode(Node, data)
    except cw.DecodeError:
        return True
    return False


@pytest.mark.parametrize(
    ("strategy", "condition"),
    [
        (testing.messages(Node), lambda node: node.parent and node.parent.children),
        (testing.messages(Node), lambda node: node.color.name is None),
        (testing.encodings(Node), lambda data: cw.unknown_fields(cw.decode(Node, data))),
        (testing.mutated_encodings(Node), _is_refused),
        (testing.runs(), lambda run: analysis.ops(run).time_us.kernel),
        (testing.profiles(), lambda space: analysis.ops(space).time_us.launch),
    ],
    ids=["nesting", "unnamed enum", "unknown fields", "damage", "GPU run", "GPU profile"],
)
@pytest.mark.filterwarnings("ignore:Generating overly large repr")  # `find` reprs what it finds.
def test_strategies_reach_the_awkward_cases(strategy, condition):
    only_find = examples(1000, phases=[Phase.generate])
    assert condition(find(strategy, condition, settings=only_find))


@given(testing.runs(max_ops=8))
def test_runs_are_consistent(run):
    summary = analysis.summary(cw.encode(run))
    ops = {row.name for row in analysis.memory(run).ops}
    nodes = [node for lane in run.step_stats.dev_stats for node in lane.node_stats if node.output]
    size = "output[0].tensor_description.allocation_description.allocated_bytes"
    assert {node.node_name for node in nodes} == {node.name for node in run.cost_graph.node}
    assert ops == {node.node_name for node in nodes if cw.get(node, size)}
    assert len(ops) <= 8
    assert 0 < summary.path.length_us <= summary.wall_us
    assert all(allocator.peak_bytes > 0 for allocator in summary.allocators)
    # Nothing is odd enough for a note, but for the lanes of a GPU.
    assert all("stream:all" in note or "--kind" in note for note in summary.notes)


@given(testing.profiles())
def test_profiles_mark_their_steps(space):
    result = analysis.ops(cw.encode(space), kind="cpu")
    assert result.steps == len(space.planes[0].lines[0].events)
    assert not any("outside" in note for note in result.notes)


@given(testing.memory_logs())
def test_logs_free_everything(log):
    result = analysis.memory(log.encode())
    assert result.coverage.share == 1
    assert [(a.peak_bytes > 0, a.never_freed) for a in result.allocators] == [(True, ())]


def test_most_examples_reach_the_deep_fields():
    reached = []

    @examples(40)
    @given(testing.messages(RunMetadata))
    def collect(run):
        data, nodes = cw.encode(run), "step_stats.dev_stats.node_stats"
        deep = ("output.tensor_description.shape", "memory.allocation_records")
        reached.append(all(any(cw.iter_decode(RunMetadata, data, f"{nodes}.{p}")) for p in deep))

    collect()
    assert sum(reached) > len(reached) / 2


OVERRIDES = {
    "host.children.name": st.just("a"),
    "host.children.sizes": st.lists(st.just(1), min_size=4),
    "named.micros": st.integers(1, 5),
    "parent": st.none(),
}


@given(testing.messages(Node, depth=1, overrides=OVERRIDES))
def test_every_example_has_the_overridden_fields(node):
    assert {(child.name, child.sizes[:4]) for child in node.host.children} == {("a", (1,) * 4)}
    assert {1 <= inner.micros <= 5 for inner in node.named.values()} == {True}
    assert node.parent is None


@pytest.mark.parametrize(
    ("paths", "reason"),
    [
        (["nmae"], "no field 'nmae'"),
        (["gpu", "host.name"], "clashes"),
        (["parent", "parent.name"], "clashes"),
        (["parent.name", "parent"], "clashes"),
    ],
)
def test_a_wrong_override_is_refused_at_once(paths, reason):
    with pytest.raises(cw.Error, match=reason):
        testing.messages(Node, overrides=dict.fromkeys(paths, st.none()))
    with pytest.raises(TypeError, match="must be a strategy"):
        testing.messages(Node, overrides={"name": "a"})


@pytest.mark.filterwarnings("ignore:Generating overly large repr")
def test_an_example_shrinks_to_what_matters():
    found = find(testing.messages(Node), lambda node: node.parent is not None and node.rank == 0)
    assert found == Node(parent=Node(), rank=0)


def _has(run, cls, condition):
    found = []
    cw.transform(run, cls, lambda inner: found.append(condition(inner)) or inner)
    return any(found)


@pytest.mark.parametrize("strategy", [testing.messages(RunMetadata), testing.runs()], ids="mr")
def test_a_short_run_has_what_real_files_have(strategy):
    seen = set()

    @examples(60)
    @given(strategy)
    def collect(run):
        seen.add(("unknown", _has(run, cw.Message, cw.unknown_fields)))
        seen.add(("absent", _has(run, TensorDescription, lambda t: not t.allocation_description)))

    collect()
    assert len(seen) == 4


def test_even_the_outermost_sub_messages_are_left_out():
    absent = []

    @examples(100)
    @given(testing.messages(RunMetadata, depth=1))
    def collect(run):
        absent.append(run.step_stats is None)

    collect()
    assert 0.05 <= sum(absent) / len(absent) <= 0.5


@given(testing.messages(Node, unknown_fields=False))
def test_unknown_fields_can_be_turned_off(node):
    assert not _has(node, Node, cw.unknown_fields)


@cw.message("demo.Span")
class Span(cw.Message):
    start: int = cw.field(1, cw.INT64)
    end: int = cw.field(2, cw.INT64)
    parts: tuple = cw.repeated(3, lambda: Span)

    def __attrs_post_init__(self):
        if not 0 <= self.start < self.end:
            raise ValueError("the span is empty")


def test_values_that_a_class_refuses_are_skipped():
    spans = []

    @settings(suppress_health_check=[HealthCheck.too_slow])
    @given(testing.messages(Span, depth=2))
    def collect(span):
        cw.transform(span, Span, lambda inner: spans.append(inner) or inner)

    collect()
    assert all(0 <= span.start < span.end for span in spans)
    assert any(span.parts for span in spans)


def test_a_wrong_override_is_not_taken_for_a_refusal():
    with pytest.raises(cw.EncodeError, match="expected a sequence"):
        find(testing.messages(Span, overrides={"parts": st.just(1)}), bool)
