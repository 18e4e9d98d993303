import pickle

import pytest
from demo import Color, EveryKind, Node, nested

import costwire as cw
from costwire.protos import DataType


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
