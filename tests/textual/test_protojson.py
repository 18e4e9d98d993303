"""ProtoJSON: its mapping, its errors, and agreement with Google's."""

import json
import math

import pytest
from google.protobuf import json_format, wrappers_pb2
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire import protojson
from costwire.testing import messages
from support.demo import TENSORFLOW_MESSAGES, Color, EveryKind, Node
from support.reference import EXAMPLE, contents, fill, google_class
from support.strategies import examples, mutated_text


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ('"plainInt32": "1e2", "plain_int64": -1.50e1', {"plain_int32": 100, "plain_int64": -15}),
        ('"plainInt64": 9007199254740993.0', {"plain_int64": 2**53 + 1}),
        ('"plainUint64": 0.018446744073709551615e21', {"plain_uint64": 2**64 - 1}),
        ('"plainInt32": 0e999999999999999999999999', {}),
        ('"plainInt32": 1200e-2', {"plain_int32": 12}),
        ('"plainDouble": -0, "plainFloat": "NaN"', {"plain_double": -0.0, "plain_float": math.nan}),
        ('"packedBytes": ["-_8", "+/8=", ""]', {"packed_bytes": [b"\xfb\xff"] * 2 + [b""]}),
        ('"packedEnum": ["CRIMSON", 7, "-1"]', {"packed_enum": [Color.RED, 7, Color.INFRARED]}),
        ('"mapBool": {"false": true}', {"map_bool": {False: True}}),
        ('"memberBool": null, "memberInt32": 0, "packedBool": null', {"member_int32": 0}),
    ],
)
def test_reads(members, expected):
    assert protojson.loads(EveryKind, f"{{{members}}}") == EveryKind(**expected)


@pytest.mark.parametrize("wrap", [json.dumps, str.encode, "\ufeff{}\r\n".format])
def test_reads_json_as_it_is_saved(wrap):
    assert protojson.loads(Node, wrap('\n{"name": "é\\""}')) == Node(name='é"')


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{"name": "a",\n "micros": }', "JSON is malformed .* at line 2, column 12$"),
        ('{"name": "a', "JSON is cut off .* at line 1, column 10$"),
        ('{"children": [{}', "JSON is cut off"),
        ("{}\n{}", "a file holds one value at line 2"),
        (json.dumps('{"name": }'), "inside the string: JSON is malformed"),
        ('"text"', "expected an object, found the string 'text'"),
        ("[]", "expected an object, found an array"),
        ('{"nmae": null}', "Node has no field 'nmae'"),
        ('{"children": [{}, {"micros": 1.5}]}', r"found 1.5 in children\[1\]\.micros$"),
        ('{"named": {"a": {"micros": true}}}', r"found true in named\['a'\]\.micros$"),
        ('{"micros": 1.0000000000000000000001}', "expected an integer"),
        ('{"micros": "\u0661"}', "expected an integer"),
        ('{"micros": 1e' + "9" * 4000 + "}", "out of range"),
        ('{"micros": ' + "9" * 4000 + "}", "out of range"),
        ('{"ratio": "inf"}', "expected a number"),
        ('{"ratio": NaN}', "in quotes"),
        ('{"name": "\\ud800"}', "not valid UTF-8"),
        ('{"name": 5}', "expected a string, found 5"),
        ('{"sizes": 5}', "expected an array"),
        ('{"sizes": [null]}', r"found null in sizes\[0\]"),
        ('{"threads": []}', "expected an object"),
        ('{"threads": {"1": "a", "1.0": "b"}}', "the key is set twice"),
        ('{"sizes": [1], "sizes": [2]}', "the key 'sizes' is set twice"),
        ('{"gpu": 1, "host": {}}', "gpu is already set"),
        ('{"color": "PINK"}', "Color has no value 'PINK'"),
        ("[" * 100_000, "deeper than 100|cut off"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_error(source, message):
    with pytest.raises(cw.ParseError, match=message):
        protojson.loads(Node, source)


@pytest.mark.parametrize("bad", ["A", "AA=A", "AA A", "é"])
def test_bad_base64(bad):
    with pytest.raises(cw.ParseError, match="base64"):
        protojson.loads(EveryKind, json.dumps({"plainBytes": bad}))


def test_both_spellings_of_a_field_are_one_key():
    with pytest.raises(cw.ParseError, match="set twice in packed_bool"):
        protojson.loads(EveryKind, '{"packedBool": [true], "packed_bool": []}')


def test_ignore_unknown():
    source = '{"x": {"y": []}, "memberEnum": "PINK", "memberBool": true, "packedEnum": ["X", 1]}'
    expected = EveryKind(member_bool=True, packed_enum=[1])
    assert protojson.loads(EveryKind, source, ignore_unknown=True) == expected
    with pytest.raises(cw.ParseError):
        protojson.loads(Node, '{"micros": "x"}', ignore_unknown=True)


@pytest.mark.parametrize(
    ("opening", "closing", "most"), [('{"children": [', "]}", 100), ('{"named": {"a": ', "}}", 50)]
)
def test_nesting_limit_is_the_encoders(opening, closing, most):
    deepest = protojson.loads(Node, opening * most + "{}" + closing * most)
    assert protojson.loads(Node, protojson.dumps(deepest)) == deepest
    with pytest.raises(cw.ParseError, match="deeper than 100"):
        protojson.loads(Node, opening * (most + 1) + "{}" + closing * (most + 1))


def test_writes():
    message = EveryKind(
        plain_int32=1,
        plain_int64=2,
        packed_float=[0.1, -math.inf],
        map_bool={True: False},
        plain_bytes=b"\xfb",
        packed_enum=[1, 5],
    )
    assert json.loads(protojson.dumps(message)) == {
        "plainInt32": 1,
        "plainInt64": "2",
        "packedFloat": [0.1, "-Infinity"],
        "mapBool": {"true": False},
        "plainBytes": "+w==",
        "packedEnum": ["RED", 5],
    }


def test_writer_names_a_bad_value():
    with pytest.raises(cw.EncodeError, match="name"):
        protojson.dumps(Node(name=5))


@examples(150)
@given(message=messages(EveryKind, unknown_fields=False) | messages(Node, unknown_fields=False))
def test_round_trip(message):
    assert protojson.loads(type(message), protojson.dumps(message)) == message


@pytest.mark.parametrize("cls", TENSORFLOW_MESSAGES, ids=cw.full_name)
@examples(8)
@given(data=st.data())
def test_agrees_with_google(cls, data):
    theirs = fill(
        google_class(cw.full_name(cls))(), data.draw(messages(cls, depth=2, unknown_fields=False))
    )
    ours = cw.decode(cls, theirs.SerializeToString())
    assert json.loads(protojson.dumps(ours)) == json_format.MessageToDict(theirs)
    options = ("preserving_proto_field_name", "use_integers_for_enums")
    style = {option: data.draw(st.booleans()) for option in options}
    back = protojson.loads(cls, json_format.MessageToJson(theirs, **style))
    assert contents(type(theirs).FromString(cw.encode(back))) == contents(theirs)


@examples(300)
@given(source=mutated_text(messages(Node).map(protojson.dumps)), lenient=st.booleans())
def test_damaged_json_parses_or_raises_parse_error(source, lenient):
    try:
        node = protojson.loads(Node, source, lenient)
    except cw.ParseError:
        return
    assert cw.decode(Node, cw.encode(node)) == node


def declared(full_name, **fields):
    return cw.message(full_name)(type("Demo", (cw.Message,), fields))


def test_a_field_has_its_declared_name_in_text_and_json():
    cls = declared(
        "demo.Demo",
        from_=cw.field(1, cw.INT32, name="from"),
        items=cw.repeated(2, cw.INT32, name="in_list"),
        table=cw.mapping(3, cw.INT32, cw.INT32, name="class"),
    )
    message = cls(from_=1, items=[2], table={3: 4})
    text = "from: 1\nin_list: 2\nclass {\n  key: 3\n  value: 4\n}\n"
    assert (cw.text.dumps(message), cw.text.loads(cls, text)) == (text, message)
    assert json.loads(protojson.dumps(message)) == {"from": 1, "inList": [2], "class": {"3": 4}}
    for key in ("inList", "in_list"):
        assert protojson.loads(cls, json.dumps({key: [2]})) == cls(items=[2])
    with pytest.raises(cw.ParseError, match="no field 'from_'"):
        cw.text.loads(cls, "from_: 1")


def test_two_fields_with_one_key_are_refused():
    cls = declared("demo.Demo", a_b=cw.field(1, cw.INT32), aB=cw.field(2, cw.INT32))
    with pytest.raises(cw.EncodeError, match="are both 'aB' in JSON"):
        protojson.dumps(cls(a_b=1, aB=2))


@pytest.mark.parametrize(
    "name", [*json_format._WKTJSONMETHODS, *wrappers_pb2.DESCRIPTOR.message_types_by_name]
)
def test_a_well_known_type_is_refused(name):
    inner = declared(f"google.protobuf.{name.rpartition('.')[2]}")
    outer = declared("demo.Demo", one=cw.field(1, inner))
    assert protojson.loads(outer, protojson.dumps(outer())) == outer()
    with pytest.raises(cw.EncodeError, match="special form in JSON"):
        protojson.dumps(outer(one=inner()))
    for value in ("{}", '"1s"', *["null"] * name.endswith(".Value")):
        with pytest.raises(cw.ParseError, match=r"special form in JSON.* in one"):
            protojson.loads(outer, f'{{"one": {value}}}', ignore_unknown=True)


@pytest.mark.parametrize("proto_names", [False, True])
def test_compact_form_and_proto_names(proto_names):
    run = cw.load(EXAMPLE).message
    theirs = google_class("tensorflow.RunMetadata").FromString(cw.encode(run))
    expected = json_format.MessageToDict(theirs, preserving_proto_field_name=proto_names)
    compact = protojson.dumps(run, compact=True, proto_names=proto_names)
    assert compact == json.dumps(json.loads(compact), separators=(",", ":"))
    assert (
        json.loads(compact) == json.loads(protojson.dumps(run, proto_names=proto_names)) == expected
    )
    assert protojson.loads(type(run), compact) == run


def test_proto_names_leave_the_keys_of_maps():
    lane = cw.protos.DeviceStepStats(thread_names={1: "a b"})
    assert protojson.dumps(lane, compact=True, proto_names=True) == '{"thread_names":{"1":"a b"}}'
