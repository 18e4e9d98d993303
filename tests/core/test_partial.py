"""`only=` and `iter_decode`, held against a full decode."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire.protos import AttrValue, RunMetadata, XPlane, XSpace
from costwire.testing import encodings, mutated_encodings
from support.demo import EveryKind, Node, is_message, nested, record
from support.strategies import examples, paths

some_classes = pytest.mark.parametrize("cls", [Node, EveryKind, AttrValue, RunMetadata, XSpace])


def pruned(message, routes):
    if [] in routes:
        return message
    kept = {}
    for field in cw.fields(message):
        inner = [route[1:] for route in routes if route[0] == field.name]
        value = getattr(message, field.name)
        if inner and field.key:
            kept[field.name] = {key: pruned(item, inner) for key, item in value.items()}
        elif inner and field.repeated:
            kept[field.name] = [pruned(item, inner) for item in value]
        elif inner and value is not None:
            kept[field.name] = pruned(value, inner)
    return type(message)(**kept)


def flattened(message, path):
    items, names = [message], path.split(".")
    for position, name in enumerate(names, 1):
        values, items = [getattr(item, name) for item in items], []
        for value in values:
            if hasattr(value, "items"):
                items += value.items() if position == len(names) else value.values()
            elif value is not None:
                items += value if isinstance(value, tuple) else [value]
    return items


@some_classes
@examples(150)
@given(data=st.data())
@pytest.mark.slow
def test_partial_decoding_agrees_with_a_full_decode(cls, data):
    encoded = data.draw(encodings(cls))
    only = data.draw(st.lists(paths(cls), max_size=5))
    full = cw.decode(cls, encoded)
    assert cw.decode(cls, encoded, only=only) == pruned(full, [path.split(".") for path in only])
    for path in only:  # by repr, so that NaN equals NaN
        assert repr(list(cw.iter_decode(cls, encoded, path))) == repr(flattened(full, path))


@some_classes
@examples(100)
@given(data=st.data())
@pytest.mark.slow
def test_partial_decoding_refuses_only_what_a_full_decode_refuses(cls, data):
    encoded, path = data.draw(mutated_encodings(cls)), data.draw(paths(cls))
    try:
        brief, items = cw.decode(cls, encoded, only=path), list(cw.iter_decode(cls, encoded, path))
    except cw.DecodeError:
        with pytest.raises(cw.DecodeError):
            cw.decode(cls, encoded)
    else:
        assert repr(items) == repr(flattened(brief, path))


def test_every_short_path_of_a_merged_message():
    leaf = Node(name="x", sizes=[1, 2], tags=["t"], threads={1: "a"}, gpu=0)
    middle = Node(parent=leaf, host=leaf, children=[leaf, Node()], named={"k": leaf})
    top = Node(parent=middle, host=middle, children=[middle, leaf], named={"k": middle})
    encoded = cw.encode(top) + cw.encode(leaf) + cw.encode(top) * 2
    full, fields = cw.decode(Node, encoded), cw.fields(Node)
    steps = ["", *(f"{field.name}." for field in fields if is_message(field.kind))]
    for path in {one + two + field.name for one in steps for two in steps for field in fields}:
        assert list(cw.iter_decode(Node, encoded, path)) == flattened(full, path), path
        assert cw.decode(Node, encoded, only=[path]) == pruned(full, [path.split(".")]), path


def test_skipped_fields_are_framed_but_not_read():
    data = record(3, b"\xff\xff") + record(1, b"a") + b"\x10" + b"\x80" * 9 + b"\x01"
    assert cw.decode(Node, data, only=["name"]) == Node(name="a")
    for damage in (b"\x1a\x05", b"\x10" + b"\x80" * 10 + b"\x01", b"\x65\x00"):
        with pytest.raises(cw.DecodeError):
            cw.decode(Node, data + damage, only=["name"])


@pytest.mark.parametrize("only", [["parent", "parent.name"], ["parent.name", "parent"]])
def test_shorter_path_wins(only):
    node = Node(parent=Node(name="a", micros=1))
    assert cw.decode(Node, cw.encode(node), only=only) == node


@pytest.mark.parametrize(
    ("path", "reason"),
    [("nmae", "no field 'nmae'; its fields are: name"), ("", "no field"), ("name.x", "no fields")],
)
def test_bad_path_is_refused_at_once(path, reason):
    with pytest.raises(cw.Error, match=reason):
        cw.decode(Node, b"", only=[path])
    with pytest.raises(cw.Error, match=reason):
        cw.iter_decode(Node, b"", path)


def test_iter_decode_with_only():
    data = cw.encode(Node(parent=Node(children=[Node(name="a", micros=1)])))
    assert list(cw.iter_decode(Node, data, "parent.children", only=["name"])) == [Node(name="a")]
    with pytest.raises(cw.Error, match="needs a path to messages"):
        cw.iter_decode(Node, data, "sizes", only=["name"])


@pytest.mark.parametrize("damage", [record(8, record(1, b"\xff")), b"\x42\x05", b"\x07"])
def test_iter_decode_yields_up_to_the_damage_and_locates_it(damage):
    data = record(8, b"") + record(8, record(3, record(8, b"\x10\x01") + damage))
    items = cw.iter_decode(Node, data, "children.parent.children")
    assert next(items) == Node(micros=1)
    with pytest.raises(cw.DecodeError) as streamed:
        next(items)
    with pytest.raises(cw.DecodeError) as full:
        cw.decode(Node, data)
    assert str(streamed.value) == str(full.value)


@pytest.mark.slow
def test_iter_decode_holds_few_items_at_a_time():
    data = cw.encode(Node(children=[Node(parent=Node(micros=n)) for n in range(30_000)]))
    tracemalloc = pytest.importorskip("tracemalloc", reason="needs CPython")
    tracemalloc.start()
    try:
        total = sum(child.parent.micros for child in cw.iter_decode(Node, data, "children"))
        streamed = tracemalloc.get_traced_memory()[1]
        cw.decode(Node, data)
        assert streamed < tracemalloc.get_traced_memory()[1] / 4
    finally:
        tracemalloc.stop()
    assert total == sum(range(30_000))


def test_iter_decode_takes_items_of_another_class():
    data = cw.encode(XSpace(planes=[XPlane(id=3, name="a")]))
    assert list(cw.iter_decode(XSpace, data, "planes")) == [XPlane(id=3, name="a")]


def test_iter_decode_of_a_path_as_deep_as_the_limit():
    with cw.limits(max_depth=2):
        assert list(cw.iter_decode(Node, nested(8, 2), "children.children")) == [Node()]
        with pytest.raises(cw.Error, match="the path's nesting is deeper than 2"):
            cw.iter_decode(Node, b"", "children.children.children")


@pytest.mark.parametrize("path", ["tags", "name", "children.tags"])
def test_iter_decode_names_a_bad_scalar_once(path):
    data = record(1, b"\xff") + record(13, b"\xff") + record(8, record(13, b"\xff"))
    with pytest.raises(cw.DecodeError) as streamed:
        list(cw.iter_decode(Node, data, path))
    with pytest.raises(cw.DecodeError) as whole:
        cw.decode(Node, data, only=[path])
    assert str(streamed.value) == str(whole.value)


def _outcome(read):
    try:
        return tuple(read())
    except cw.DecodeError as error:
        return str(error)


@pytest.mark.parametrize("size", [0, 1, 127, 128, 129, 255, 256, 16383, 16384, 16512])
@pytest.mark.parametrize("filler", ["\0", "a", "é"])
def test_iter_decode_reads_every_width_of_length(size, filler):
    tag = (filler * size).encode()[:size].decode(errors="ignore").ljust(size)
    data = b"\x10\x01" + cw.encode(Node(tags=["a", tag, "b", tag, "c"]))
    for end in (len(data), *range(len(data) - 8, len(data)), len(data) // 2 + 6):
        streamed = _outcome(lambda end=end: cw.iter_decode(Node, data[:end], "tags"))
        assert streamed == _outcome(lambda end=end: cw.decode(Node, data[:end]).tags)


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("children", b"\xc2\0\0" * 2 + b"\x42\x05"),
        ("parent.children", record(3, b"") + b"\x1a\x05"),
        ("children.children", record(8, b"\x7b" * 100 + b"\x7c" * 100)),
    ],
    ids=["after long tags", "in a single field", "groups past the limit"],
)
def test_iter_decode_refuses_bad_framing_as_decode_does(path, data):
    with pytest.raises(cw.DecodeError) as whole:
        cw.decode(Node, data)
    assert _outcome(lambda: cw.iter_decode(Node, data, path)) == str(whole.value)


def test_iter_decode_takes_packed_and_unpacked_items():
    data = b"\x20\x01" + record(4, b"\x02\x03") + b"\x20\x04"
    assert list(cw.iter_decode(Node, data, "sizes")) == [1, 2, 3, 4]
