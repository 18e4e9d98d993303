import attr
import pytest

import costwire as cw
from support.demo import Color, Node


def declare(**fields):
    return cw.message("demo.Demo")(type("Demo", (cw.Message,), fields))


@pytest.mark.parametrize(
    ("field", "reason"),
    [
        (cw.field(0, cw.INT32), "field numbers run from 1"),
        (cw.field(2**29, cw.INT32), "field numbers run from 1"),
        (cw.field("2", cw.INT32), "field numbers run from 1"),
        (cw.field(19000, cw.INT32), "reserves"),
        (cw.field(19999, cw.INT32), "reserves"),
        (cw.field(1, cw.INT32), "already belongs to first"),
        (cw.field(2, int), "not a scalar kind"),
        (cw.field(2, "int32"), "not a scalar kind"),
        (cw.field(2, cw.Message), "not a scalar kind"),
        (cw.field(2, cw.INT32, optional=True, oneof="x"), "optional already"),
        (cw.mapping(2, cw.DOUBLE, cw.INT32), "map's key"),
        (cw.mapping(2, cw.BYTES, cw.INT32), "map's key"),
        (cw.mapping(2, Color, cw.INT32), "map's key"),
        (cw.fields(Node)[1], "already serves Node.micros"),
    ],
)
def test_bad_declaration_names_the_field(field, reason):
    with pytest.raises(cw.Error, match=rf"Demo\.second: .*{reason}"):
        declare(first=cw.field(1, cw.INT32), second=field)


@pytest.mark.parametrize("name", ["self", "from", "_unknown", "_schema", "a-b"])
def test_unusable_name(name):
    with pytest.raises(cw.Error, match=f"Demo.{name}"):
        declare(**{name: cw.field(1, cw.INT32)})


@pytest.mark.parametrize("name", ["_x", "__x", "x__", "bytes", "encode", "cls", "message", "attr"])
def test_awkward_name(name):
    cls = declare(**{name: cw.repeated(1, cw.INT32, packed=False)})
    message = cw.replace(cls(), **{name: [5]})
    assert cw.encode(message) == b"\x08\x05"
    assert getattr(cw.decode(cls, b"\x08\x05"), name) == (5,)


def test_deferred_kind_may_be_an_enum():
    cls = declare(color=cw.field(1, lambda: Color))
    assert cls().color is Color.NONE
    assert cw.decode(cls, b"\x08\x01").color is Color.RED


def test_undefined_deferred_kind_is_reported_on_first_use():
    cls = declare(child=cw.field(1, lambda: Missing))  # noqa: F821
    with pytest.raises(cw.Error, match=r"Demo\.child: its kind is not defined"):
        cw.decode(cls, b"")


def test_message_without_fields():
    cls = declare()
    assert cw.encode(cw.decode(cls, b"\x08\x01")) == b"\x08\x01"
    assert cw.decode(cls, b"") == cls()


def test_misused_decorator():
    with pytest.raises(cw.Error, match="needs the full name"):
        cw.message(Node)
    for base in (object, Node):
        with pytest.raises(cw.Error, match="extends Message"):
            cw.message("demo.Demo")(type("Demo", (base,), {}))
    with pytest.raises(TypeError, match="declared with @message, got Demo"):
        cw.decode(type("Demo", (cw.Message,), {}), b"")


def test_methods_of_a_message_class_are_kept():
    cls = declare(n=cw.field(1, cw.INT32), double=lambda self: 2 * self.n)
    assert cw.decode(cls, b"\x08\x04").double() == 8


@pytest.mark.parametrize("node", [Node(name="a"), cw.decode(Node, b"\x0a\x01a")])
def test_messages_are_frozen_slotted_attrs_objects(node):
    assert type(node) is Node
    assert attr.has(Node)
    assert not hasattr(node, "__dict__")
    with pytest.raises(attr.exceptions.FrozenInstanceError):
        node.name = "b"
    with pytest.raises(TypeError):
        node.threads[1] = "b"


def test_keywords_only_and_no_public_attributes():
    with pytest.raises(TypeError):
        Node("a")
    assert [name for name in dir(cw.Message) if not name.startswith("_")] == []


def test_numbers_beside_the_reserved_ones():
    cls = declare(below=cw.field(18999, cw.BOOL), above=cw.field(20000, cw.BOOL))
    assert cw.encode(cls(below=True, above=True)).hex() == "b8a3090180e20901"


def test_fields_are_not_deprecated_unless_declared_so():
    assert [field.name for field in cw.fields(Node) if field.deprecated] == ["ratio"]
    assert not cw.Field(1, cw.INT32).deprecated


def test_a_message_has_room_for_its_values_alone():
    assert set(Node.__slots__) == {*(field.name for field in cw.fields(Node)), "_unknown"}


def test_a_trailing_comma_is_refused():
    with pytest.raises(cw.Error, match=r"Demo\.a: remove the comma"):
        declare(a=(cw.field(1, cw.INT32),))


def test_fields_of_a_base_class_are_refused():
    base = type("Base", (cw.Message,), {"a": cw.field(1, cw.INT32)})
    with pytest.raises(cw.Error, match="Demo: fields cannot be inherited from Base"):
        cw.message("demo.Demo")(type("Demo", (base,), {}))


def test_a_post_init_runs_beside_the_check_of_oneofs():
    calls = []

    class Base(cw.Message):
        def __attrs_post_init__(self):
            calls.append("base")

    @cw.message("demo.Demo")
    class Demo(Base):
        a: int = cw.field(1, cw.INT32, oneof="choice")
        b: int = cw.field(2, cw.INT32, oneof="choice")

        def __attrs_post_init__(self):
            super().__attrs_post_init__()
            calls.append(self.a)

    Demo(a=1)
    with pytest.raises(cw.EncodeError, match="a oneof takes one member"):
        Demo(a=1, b=2)
    assert calls == ["base", 1]


def test_full_name():
    assert cw.full_name(Node) == cw.full_name(Node()) == "demo.Node"
    assert cw.full_name(cw.protos.CostGraphDef.Node) == "tensorflow.CostGraphDef.Node"
    with pytest.raises(TypeError):
        cw.full_name(int)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("first", "already belongs to first"), *((n, "name= takes") for n in ("", "a b", "é", 5))],
)
def test_bad_proto_name(name, reason):
    with pytest.raises(cw.Error, match=rf"Demo\.second: .*{reason}"):
        declare(first=cw.field(1, cw.INT32), second=cw.field(2, cw.INT32, name=name))


def test_a_field_of_attrs_is_refused():
    with pytest.raises(cw.Error, match=r"Demo\.extra: use costwire's field"):
        declare(first=cw.field(1, cw.INT32), extra=attr.field(default=0))
    for base in (attr.make_class("Base", ["extra"]), type("Base", (), {"extra": attr.ib()})):
        with pytest.raises(cw.Error, match="fields cannot be inherited from Base"):
            cw.message("demo.Demo")(type("Demo", (cw.Message, base), {}))


def test_no_hidden_class_is_announced():
    announced = []

    class Registered(cw.Message):
        __slots__ = ()

        def __init_subclass__(cls):
            announced.append(cls)

    @cw.message("demo.Demo")
    class Demo(Registered):
        a: int = cw.field(1, cw.INT32)

    declared = announced.copy()
    assert cw.replace(cw.decode(Demo, b"\x08\x01"), a=2) == cw.text.loads(Demo, "a: 2")
    assert (announced, announced[-1]) == (declared, Demo)
