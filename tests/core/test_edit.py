"""`update`, `transform`, `to_dict` and `from_dict`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire.protos import NodeExecStats, RunMetadata
from costwire.testing import messages
from support.demo import Color, EveryKind, Node
from support.reference import EXAMPLE

UNKNOWN = bytes.fromhex("f80701")
TREE = cw.decode(
    Node,
    cw.encode(Node(children=[Node(name="a"), Node(name="b", gpu=1)], named={"k.]": Node(name="c")}))
    + UNKNOWN,
)


@pytest.mark.parametrize(
    ("path", "value", "changes"),
    [
        ("name", "x", {"name": "x"}),
        (
            "children[-1].host.name",
            "x",
            {"children": [TREE.children[0], Node(name="b", host=Node(name="x"))]},
        ),
        ("children[0]", None, {"children": TREE.children[1:]}),
        ("children", [], {"children": ()}),
        ("children", None, {"children": ()}),
        ("named['k.]'].name", "x", {"named": {"k.]": Node(name="x")}}),
        ('named["new"].micros', 1, {"named": {**TREE.named, "new": Node(micros=1)}}),
        ("named['k.]']", None, {"named": {}}),
        ("parent.threads[7]", "t", {"parent": Node(threads={7: "t"})}),
    ],
)
def test_update(path, value, changes):
    changed = cw.update(TREE, path, value)
    assert (changed, cw.unknown_fields(changed)) == (cw.replace(TREE, **changes), UNKNOWN)


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        *(
            (path, "is not a path")
            for path in ("", "name.", "a..b", "sizes[x]", "sizes[01]", "sizes[0][0]")
        ),
        ("nmae", "has no field 'nmae'"),
        ("children[3].name", r"children\[3\]: there is no such item; the field has 2"),
        ("children['a']", "no such item"),
        ("children.name", "children holds several messages"),
        ("name.size", "name is not a message"),
        ("name[0]", "neither repeated nor a map"),
        ("threads['1']", "keys of this map are of type int"),
    ],
)
def test_a_wrong_path_is_named(path, reason):
    with pytest.raises(cw.Error, match=reason):
        cw.update(TREE, path, 1)


def test_update_takes_the_path_of_an_error():
    wrong = Node(children=[Node(), Node(named={"it's\n\\": Node(sizes=[1, "x"])})])
    with pytest.raises(cw.EncodeError) as caught:
        cw.encode(wrong)
    mended = cw.update(wrong, caught.value.path, 2)
    assert mended.children[1].named["it's\n\\"].sizes == (1, 2)
    assert mended.children[0] is wrong.children[0]


def test_transform_maps_and_drops_everywhere():
    tree = cw.replace(TREE, parent=Node(name="a"), host=Node(name="d", parent=Node(name="e")))
    seen = []

    def rename(node):
        seen.append(node.name)
        return None if node.name in ("a", "c") else cw.replace(node, name=node.name.upper())

    changed = cw.transform(tree, Node, rename)
    host = Node(name="D", parent=Node(name="E"))
    assert changed == cw.replace(TREE, children=[Node(name="B", gpu=1)], named={}, host=host)
    assert (seen.index("e") < seen.index("d"), seen[-1]) == (True, "")


def test_transform_shares_what_did_not_change():
    run = cw.load(EXAMPLE, RunMetadata).message
    assert cw.transform(run, cw.Message, lambda same: same) is run
    nodes = run.step_stats.dev_stats[0].node_stats
    fewer = cw.transform(run, NodeExecStats, lambda node: None if node is nodes[0] else node)
    assert fewer.cost_graph is run.cost_graph
    assert list(map(id, fewer.step_stats.dev_stats[0].node_stats)) == list(map(id, nodes[1:]))


def test_transform_refuses_what_it_cannot_return():
    with pytest.raises(cw.Error, match="dropped the outermost message"):
        cw.transform(TREE, Node, lambda _: None)
    with pytest.raises(TypeError, match="must return a Node or None, not str"):
        cw.transform(TREE, Node, lambda node: node.name)
    with pytest.raises(TypeError, match="expected a class"):
        cw.transform(TREE, int, abs)


def types_in(value):
    inner = (
        [*value, *value.values()] if type(value) is dict else value if type(value) is list else ()
    )
    return {type(value)}.union(*map(types_in, inner))


@given(messages(EveryKind) | messages(Node) | messages(RunMetadata))
def test_dicts_round_trip_in_built_in_types(message):
    data = cw.to_dict(message)
    assert types_in(data) <= {dict, list, str, bytes, int, float, bool}
    assert cw.from_dict(type(message), data) == message


def test_what_a_dict_holds():
    node = cw.replace(TREE, color=Color.RED, rank=0, parent=Node(color=9))
    assert cw.to_dict(node) == {
        "parent": {"color": 9},
        "children": [{"name": "a"}, {"name": "b", "gpu": 1}],
        "named": {"k.]": {"name": "c"}},
        "color": "RED",
        "rank": 0,
        "#unknown": UNKNOWN,
    }
    assert cw.from_dict(Node, {"color": 1, "parent": None}).color is Color.RED


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"children": [{}, {"nmae": 1}]}, r"children\[1\]: Node has no field 'nmae'"),
        ({"named": {"a": {"micros": "1"}}}, r"named\['a'\].micros: expected"),
        ({"color": "BLUE"}, "color: Color has no value 'BLUE'"),
        ({"tags": "abc"}, "tags: expected a list, got str"),
        ({"threads": [1]}, "threads: expected a dict, got list"),
        ({"parent": 3}, "parent: expected a dict, got int"),
        ({"parent": {"#unknown": b"\x80"}}, "parent.#unknown: tag is cut off"),
        ({"#unknown": "text"}, "#unknown: .*bytes"),
        ({"gpu": 1, "host": {}}, "a oneof takes one member"),
    ],
)
def test_a_wrong_dict_is_named(data, message):
    with pytest.raises(cw.EncodeError, match=message):
        cw.from_dict(Node, data)


def test_a_dict_that_holds_itself_is_refused():
    loop = {}
    loop["parent"] = loop
    with pytest.raises(cw.EncodeError, match="nested more than 100 deep"):
        cw.from_dict(Node, loop)


@pytest.mark.parametrize("path", ["host.name", "host.parent.sizes", "named['new'].name", "host"])
def test_clearing_what_is_absent_changes_nothing(path):
    node = Node(gpu=1)
    assert cw.update(node, path, None) == node


def test_a_wrong_path_is_named_even_where_nothing_is_there_to_clear():
    with pytest.raises(cw.Error, match="no field 'nmae'"):
        cw.update(Node(), "host.nmae", None)


def test_dicts_keep_unknown_fields_at_every_level():
    node = cw.replace(TREE, parent=TREE, named={"a": TREE})
    assert cw.encode(cw.from_dict(Node, cw.to_dict(node))) == cw.encode(node)


def test_a_dict_from_a_class_with_fewer_fields():
    stored = {"name": "a", "#unknown": b"\x10\x05" + UNKNOWN}
    assert cw.from_dict(Node, stored) == cw.decode(Node, b"\x0a\x01a\x10\x05" + UNKNOWN)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("children[-1].gpu", 1),
        ("children", TREE.children),
        ("named['k.]'].name", "c"),
        ("children[0].parent.parent.micros", 0),
        ("children[0].gpu", 0),
        ("rank", 0),
        ("parent.color", Color.NONE),
        ("parent.sizes", ()),
        ("host", Node()),
        ("named['absent'].name", ""),
        ("threads[7]", ""),
    ],
)
def test_get_never_gives_none(path, value):
    found = cw.get(TREE, path)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("children[2]", "no such item; the field has 2"),
        ("children[+]", "no such item"),
        ("parent.sizes[0]", "no such item; the field has 0"),
        ("parent.nmae", "no field 'nmae'"),
        ("children.name", "holds several messages"),
    ],
)
def test_get_refuses_a_wrong_path(path, reason):
    with pytest.raises(cw.Error, match=reason):
        cw.get(TREE, path)


@pytest.mark.parametrize("index", ["+", "2"])
def test_update_appends(index):
    longer = cw.replace(TREE, children=[*TREE.children, Node(name="new")])
    assert cw.update(TREE, f"children[{index}]", Node(name="new")) == longer
    assert cw.update(TREE, f"children[{index}].name", "new") == longer
    with pytest.raises(cw.Error, match="no such item"):
        cw.update(TREE, f"children[{index}]", None)


def test_update_appends_inside_what_is_absent():
    expected = Node(parent=Node(children=[Node(sizes=[5])]))
    assert cw.update(Node(), "parent.children[+].sizes[+]", 5) == expected
    with pytest.raises(cw.Error, match="keys of this map"):
        cw.update(Node(), "threads[+]", "a")


@given(messages(Node, depth=1), messages(Node, depth=1), st.data())
def test_replace_gives_what_the_constructor_does(node, other, data):
    names = data.draw(st.sets(st.sampled_from([field.name for field in cw.fields(Node)])))
    changes = {name: getattr(other, name) for name in names}
    values = {field.name: getattr(node, field.name) for field in cw.fields(Node)}
    if any(changes.get(name) is not None for name in ("gpu", "host")):
        values.update(gpu=None, host=None)
    expected = Node(**{**values, **changes}, _unknown=cw.unknown_fields(node))
    assert cw.replace(node, **changes) == expected


def test_replace_freezes_and_checks_each_time():
    @cw.message("demo.Positive")
    class Positive(cw.Message):
        number: int = cw.field(1, cw.INT32)

        def __attrs_post_init__(self):
            assert self.number >= 0, "negative"

    for _ in range(2):  # the second call knows the field
        assert hash(cw.replace(TREE, sizes=[1], threads={1: "a"}))
        with pytest.raises(AssertionError, match="negative"):
            cw.replace(Positive(), number=-1)
        with pytest.raises(cw.EncodeError, match="a oneof takes one member"):
            cw.replace(TREE, gpu=1, host=Node())
