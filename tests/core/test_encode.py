import pickle

import pytest

import costwire as cw
from costwire.protos import DataType
from support.demo import Color, EveryKind, Node, nested, record
from support.reference import installed


@pytest.mark.parametrize(
    ("kind", "value", "hex_"),
    [
        (cw.INT32, -1, "08ffffffffffffffffff01"),
        (cw.INT64, 150, "089601"),
        (cw.UINT32, 2**32 - 1, "08ffffffff0f"),
        (cw.UINT64, 2**63, "0880808080808080808001"),
        (cw.SINT32, -(2**31), "08ffffffff0f"),
        (cw.SINT64, 2**63 - 1, "08feffffffffffffffff01"),
        (cw.FIXED32, 256, "0d00010000"),
        (cw.FIXED64, 2**56, "090000000000000001"),
        (cw.FIXED64, 2**64 - 1, "09ffffffffffffffff"),
        (cw.SFIXED32, -2, "0dfeffffff"),
        (cw.SFIXED64, -2, "09feffffffffffffff"),
        (cw.BOOL, True, "0801"),
        (cw.FLOAT, 1.5, "0d0000c03f"),
        (cw.DOUBLE, -0.0, "090000000000000080"),
        (cw.STRING, "\0é", "0a0300c3a9"),
        (cw.BYTES, b"\0", "0a0100"),
        (Color, Color.INFRARED, "08ffffffffffffffffff01"),
    ],
)
def test_scalar(kind, value, hex_):
    cls = cw.message("demo.One")(type("One", (cw.Message,), {"value": cw.field(1, kind)}))
    assert cw.encode(cls(value=value)).hex() == hex_
    decoded = cw.decode(cls, bytes.fromhex(hex_)).value
    assert (decoded, type(decoded)) == (value, type(value))


def test_order_is_by_number_then_key_then_unknown():
    data = bytes.fromhex("980601 2a05080a120162 2a050802120161 0a016e")
    assert cw.encode(cw.decode(Node, data)) == bytes.fromhex(
        "0a016e 2a050802120161 2a05080a120162 980601"
    )


def test_values_that_equal_the_default_are_not_written():
    assert cw.encode(EveryKind(plain_enum=0, plain_double=0, plain_bytes=bytearray())) == b""


def test_integer_like_objects_are_accepted():
    class Count:
        def __index__(self):
            return 7

    assert cw.encode(Node(micros=Count(), color=1)).hex() == "10075001"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("int32", value) for value in (2**31, -(2**31) - 1, 1.0, 0.0, "1", True, False)),
        *(("uint64", value) for value in (2**64, -1)),
        ("int64", 2**63),
        ("uint32", 2**32),
        ("sint32", 2**31),
        ("sint64", -(2**63) - 1),
        ("fixed32", -1),
        ("fixed64", 2**64),
        ("sfixed64", 2**63),
        ("float", 1e39),
        ("double", 10**400),
        ("double", "1.0"),
        ("bool", 2),
        ("bool", ""),
        ("string", b"a"),
        ("string", "\ud800"),
        ("string", 0),
        ("bytes", "a"),
        ("enum", 2**31),
        ("enum", "RED"),
        ("enum", DataType.DT_FLOAT),
    ],
    ids=lambda value: ascii(value)[:24],
)
@pytest.mark.parametrize("shape", ["plain", "optional", "member", "packed", "unpacked", "map"])
def test_bad_value_names_its_field(shape, name, value):
    field = next(field for field in cw.fields(EveryKind) if field.name == f"{shape}_{name}")
    path = field.name
    if field.key:
        key = "k" if field.key is cw.STRING else field.key is cw.BOOL or 1
        value, path = {key: value}, f"{path}[{key!r}]"
    elif field.repeated:
        value, path = [value], f"{path}[0]"
    with pytest.raises(cw.EncodeError) as caught:
        cw.encode(EveryKind(**{field.name: value}))
    assert caught.value.path == path


@pytest.mark.parametrize(
    ("bad", "text"),
    [
        (Node(ratio=1e39), "ratio: out of range for float"),
        (Node(name=None), "name: expected string, got NoneType"),
        (Node(parent=EveryKind()), "parent: expected Node, got EveryKind"),
        (Node(children=[Node(), None]), "children[1]: expected Node, got NoneType"),
        (Node(threads={1: "a", "b": "c"}), "threads: bad key: expected uint32, got str"),
        (Node(named={"k": Node(sizes=[1, ""])}), "named['k'].sizes[1]: expected int64, got str"),
    ],
)
def test_error_path(bad, text):
    with pytest.raises(cw.EncodeError) as caught:
        cw.encode(Node(host=bad))
    assert str(caught.value) == str(pickle.loads(pickle.dumps(caught.value))) == f"host.{text}"


def test_nesting_limit_is_the_decoders():
    deepest = cw.decode(Node, nested(3, 100))
    assert cw.encode(deepest) == nested(3, 100)
    with pytest.raises(cw.EncodeError, match="deeper than 100"):
        cw.encode(Node(parent=deepest))
    node = Node(threads={1: "a"})
    for _ in range(100):
        node = Node(parent=node)
    with pytest.raises(cw.EncodeError, match="deeper than 100"):
        cw.encode(node)


@pytest.mark.parametrize(
    ("wrap", "levels"),
    [(lambda node: Node(children=[node]), 1), (lambda node: Node(named={"k": node}), 2)],
    ids=["repeated", "map"],
)
def test_every_way_to_nest_counts(wrap, levels):
    with cw.limits(max_depth=2 * levels):
        assert cw.decode(Node, cw.encode(wrap(wrap(Node())))) == wrap(wrap(Node()))
        with pytest.raises(cw.EncodeError, match="deeper than"):
            cw.encode(Node(parent=wrap(wrap(Node()))))


def test_empty_message_as_a_map_value():
    assert cw.encode(Node(named={"": Node()})).hex() == "4a040a001200"


def test_zero_of_a_field_with_presence_is_written():
    message = EveryKind(optional_int32=0, optional_string="", optional_enum=Color.NONE)
    assert cw.decode(EveryKind, cw.encode(message)) == message


@pytest.mark.parametrize(
    "wrap", [lambda text: Node(name=text), lambda text: Node(parent=Node(name=text[3:]))]
)
def test_a_length_past_the_formats_limit(monkeypatch, wrap):
    monkeypatch.setattr("costwire._kinds.MAX_LENGTH", 200)
    monkeypatch.setattr("costwire._encode.MAX_LENGTH", 200)
    assert len(cw.encode(wrap("x" * 200))) == 203
    with pytest.raises(cw.EncodeError, match="201 bytes is over protobuf's 2 GiB limit"):
        cw.encode(wrap("x" * 201))


def test_one_object_in_many_places_is_written_in_full_each_time():
    leaf = Node(micros=1, parent=Node(name="a"))
    body = b"\x10\x01\x1a\x03\x0a\x01a"
    data = cw.encode(Node(parent=leaf, children=[leaf, leaf], named={"": leaf}))
    assert data == record(3, body) + record(8, body) * 2 + record(9, b"\x0a\0" + record(2, body))


def test_a_message_written_before_cannot_hide_nesting():
    small = deep = cw.decode(Node, nested(3, 30))
    for _ in range(69):
        deep = Node(parent=deep)
    assert cw.encode(Node(parent=small, host=deep))
    with pytest.raises(cw.EncodeError, match="deeper than 100"):
        cw.encode(Node(parent=small, host=Node(parent=deep)))


@pytest.mark.parametrize(("wrong", "reason"), [("a", "got str"), (1e39, "out of range")])
def test_a_wrong_packed_float_is_named(wrong, reason):
    with pytest.raises(cw.EncodeError, match=rf"packed_float\[1\]: .*{reason}"):
        cw.encode(EveryKind(packed_float=[1.0, wrong]))


def test_numpy_booleans():
    installed("numpy")
    import numpy

    def with_values(yes, no):
        return EveryKind(plain_bool=no, optional_bool=no, packed_bool=[yes], map_bool={yes: no})

    message, plain = with_values(numpy.True_, numpy.False_), with_values(True, False)
    for write in (cw.encode, cw.text.dumps, cw.protojson.dumps):
        assert write(message) == write(plain)
    assert cw.to_dict(message)["optional_bool"] is False
    with pytest.raises(cw.EncodeError, match=r"expected bool, got numpy\.ndarray"):
        cw.encode(EveryKind(plain_bool=numpy.array([True])))
