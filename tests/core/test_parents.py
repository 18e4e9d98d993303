"""`iter_decode(..., parents=True)`."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire.protos import RunMetadata, StepStats
from costwire.testing import encodings, messages, mutated_encodings
from support.demo import Node, record
from support.pipes import RawPipe, until_waiting
from support.reference import EXAMPLE
from support.strategies import paths

each_source = pytest.mark.parametrize("wrap", [bytes, io.BytesIO])
NAME, CHILD = record(1, b"lane"), record(8, record(1, b"child"))


def items(data, path, **options):
    return list(cw.iter_decode(Node, data, path, parents=True, **options))


@each_source
def test_each_node_comes_with_its_lane(wrap):
    stats = cw.load(EXAMPLE, RunMetadata).message.step_stats
    lane = stats.dev_stats[0]
    stats = StepStats(dev_stats=[lane, cw.replace(lane, device="gpu")])
    found = cw.iter_decode(StepStats, wrap(cw.encode(stats)), "dev_stats.node_stats", parents=True)
    assert list(found) == [
        (type(lane)(device=device), node)
        for device in (lane.device, "gpu")
        for node in lane.node_stats
    ]


@each_source
def test_a_parent_has_its_fields_so_far(wrap):
    sizes, unknown = record(4, b"\x07"), b"\x7b\x08\x01" + record(2, b"x" * 40) + b"\x7c"
    data = record(3, CHILD + NAME + unknown + sizes + CHILD * 2) + record(
        3, sizes + CHILD + b"\x10\x01"
    )
    parents = [parent for parent, _ in items(wrap(data), "parent.children")]
    middle, last = Node(name="lane", sizes=[7]), Node(name="lane", sizes=[7, 7])
    assert parents == [Node(), middle, middle, last]
    assert parents[1] is parents[2]


@each_source
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("name", [("root",)]),
        ("children", [(Node(name="a", sizes=[1, 2], gpu=3),)]),
        ("children.sizes", [(Node(name="a"), 1), (Node(name="a"), 2)]),
        # Below the last repeated field, a message is decoded whole.
        ("children.gpu", [(Node(name="a", sizes=[1, 2]), 3)]),
        ("named.parent.micros", [(("key", Node(name="b")), Node(name="c"), 4)]),
    ],
)
def test_there_is_a_value_for_each_name(wrap, path, expected):
    node = Node(
        name="root",
        children=[Node(name="a", sizes=[1, 2], gpu=3)],
        named={"key": Node(name="b", parent=Node(name="c", micros=4))},
    )
    assert items(wrap(cw.encode(node)), path) == expected


def test_only_is_about_the_item():
    data = cw.encode(Node(children=[Node(name="a", children=[Node(name="b", micros=1)])]))
    assert items(data, "children.children", only=["micros"]) == [(Node(name="a"), Node(micros=1))]


@given(encodings(Node), paths(Node), st.integers(1, 9))
def test_the_items_are_those_without_parents(data, path, most):
    found = items(data, path)
    assert repr([row[-1] for row in found]) == repr(list(cw.iter_decode(Node, data, path)))
    assert {len(row) for row in found} <= {len(path.split("."))}
    assert repr(items(RawPipe(data, most, False), path)) == repr(found)


@given(messages(Node, depth=3, unknown_fields=False))
def test_a_parent_has_the_fields_that_are_numbered_before_the_items(node):
    later = {"children": (), "named": {}, "color": 0, "rank": None, "ratio": 0, "tags": ()}
    expected = [(cw.replace(a, **later), b) for a in node.children for b in a.children]
    assert items(cw.encode(node), "children.children") == expected


@given(mutated_encodings(Node), paths(Node), st.sampled_from([bytes, io.BytesIO]))
def test_damage_is_refused_only_if_decode_refuses_it(data, path, wrap):
    try:
        items(wrap(data), path)
    except cw.DecodeError:
        with pytest.raises(cw.DecodeError):
            cw.decode(Node, data)


def test_an_item_does_not_wait_for_the_rest_of_its_parent():
    data = record(8, NAME + CHILD + CHILD)[: -len(CHILD)]
    found = until_waiting(cw.iter_decode(Node, RawPipe(data), "children.children", parents=True))
    assert found == [(Node(name="lane"), Node(name="child"))]


@each_source
def test_damage_in_a_parent_is_placed(wrap):
    data = record(8, CHILD) + record(8, record(1, b"\xff") + CHILD)
    with pytest.raises(cw.DecodeError, match=r"UTF-8 at byte 13 in children\[1\]\.name"):
        items(wrap(data), "children.children")


def test_a_parent_in_a_stream_is_within_the_size_limit():
    data = record(8, record(13, b"x" * 30) * 2 + CHILD)
    with cw.limits(max_message_size=50), pytest.raises(cw.LimitError, match="the parent is over"):
        items(io.BytesIO(data), "children.children")


def test_a_parent_that_grows_at_every_item_is_refused_before_it_takes_quadratic_time():
    def count(between):
        data = record(8, (between + record(8, b"")) * 5000)
        return sum(1 for _ in cw.iter_decode(Node, data, "children.children", parents=True))

    assert count(between=NAME) == 5000
    with pytest.raises(cw.DecodeError, match="grows between too many of its items"):
        count(between=b"\x20\x01")
