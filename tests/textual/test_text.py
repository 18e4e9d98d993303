"""The text format: its grammar, its errors, and agreement with Google's."""

import math

import pytest
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire import text
from costwire.testing import messages
from support.demo import TENSORFLOW_MESSAGES, Color, EveryKind, Node
from support.reference import contents, fill, google_class
from support.strategies import examples, mutated_text


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", Node()),
        ("\ufeff# a { comment\r\n\r\nmicros:#x\n5#y", Node(micros=5)),
        (
            "parent <name: 'a'> children: {} children {}",
            Node(parent=Node(name="a"), children=[Node()] * 2),
        ),
        ("children [{micros: 1}, <>]; sizes: [] tags: []", Node(children=[Node(micros=1), Node()])),
        ("sizes: 1 sizes: [0x1F, -017, - # c\n 2], sizes: 0", Node(sizes=[1, 31, -15, -2, 0])),
        ('name: "a" # c\n \'b\'"" "#c"', Node(name="ab#c")),
        (r"name: '\303' '\251'", Node(name="é")),
        (r"name: '\a\b\f\n\r\t\v\?\\\'\"'", Node(name="\a\b\f\n\r\t\v?\\'\"")),
        (r"name: '\1234\5H\x213\xFH\u00e90\U0001F600'", Node(name="S4\5H!3\x0fHé0\U0001f600")),
        (r"name: 'é\\x41\\u\n'", Node(name="é\\x41\\u\n")),
        ("color: CRIMSON", Node(color=Color.RED)),
        ("color: -7", Node(color=Color(-7))),
        ("ratio: -Infinity", Node(ratio=-math.inf)),
        ("ratio: nAn", Node(ratio=math.nan)),
        ("ratio: 1e39f", Node(ratio=math.inf)),
        ("ratio: -0", Node(ratio=-0.0)),
        ("ratio: 1.e-1", Node(ratio=0.1)),
        ("gpu: 0 rank: 0", Node(gpu=0, rank=0)),
        ("threads {value: 'a' key: 1} threads [{key: 1}, {}]", Node(threads={0: "", 1: ""})),
        ("named {key: 'a'}", Node(named={"a": Node()})),
    ],
)
def test_reads(source, expected):
    assert text.loads(Node, source) == text.loads(Node, source.encode()) == expected


def test_booleans():
    found = text.loads(EveryKind, "packed_bool: [t, True, true, 1, 0x01, f, False, false, 00]")
    assert found.packed_bool == (True,) * 5 + (False,) * 4


def test_long_string():
    source = "plain_bytes: '" + r"\377x\"" * 10_000 + "'"
    assert text.loads(EveryKind, source).plain_bytes == b'\xffx"' * 10_000


@pytest.mark.parametrize(
    ("source", "reason", "line", "column", "path"),
    [
        ("micros: 1\n  nmae: 2", "Node has no field 'nmae'", 2, 3, ""),
        (
            "children {}\nchildren {\n micros: 1.0 }",
            "expected an integer",
            3,
            10,
            "children[1].micros",
        ),
        ("micros: 10name: ''", "expected an integer, found '10name'", 1, 9, "micros"),
        ("micros: 08", "expected an integer", 1, 9, "micros"),
        ("micros: 1_0", "expected an integer", 1, 9, "micros"),
        ("micros: \u0661", "expected an integer", 1, 9, "micros"),
        ("micros: " + "9" * 4000, "out of range for int64", 1, 9, "micros"),
        ("threads { key: -0 }", "out of range for uint32", 1, 16, "threads.key"),
        ("micros 1", "expected ':'", 1, 8, "micros"),
        ("micros: [1]", "expected an integer", 1, 9, "micros"),
        ("parent: [{}]", "expected '{'", 1, 9, "parent"),
        ("micros: 0 micros: 0", "set twice", 1, 11, "micros"),
        ("gpu: 0 host {}", "gpu is already set", 1, 8, "host"),
        ("parent { name: 'a' >", "expected a field name or '}', found '>'", 1, 20, "parent"),
        ("parent {\n", "found the end of the text", 2, 1, "parent"),
        ("parent { # }", "found the end of the text", 1, 13, "parent"),
        ("}", "expected a field name", 1, 1, ""),
        (",", "expected a field name", 1, 1, ""),
        ("sizes: [1,]", "expected an integer", 1, 11, "sizes[1]"),
        ("name: 'a\n'", "no closing quote", 1, 7, "name"),
        ('name: "a\0"', "no closing quote", 1, 7, "name"),
        ("name: abc", "expected a quoted string", 1, 7, "name"),
        (r"name: '\377'", "not valid UTF-8", 1, 7, "name"),
        (b'name: "\xff"', "not valid UTF-8", 1, 7, "name"),
        *(
            (rf"name: '\{bad}'", "invalid escape", 1, 7, "name")
            for bad in ("q", "400", "x", "u12", "ud800", "U00110000", "UFFFFFFFF")
        ),
        ("color: PINK", "Color has no value 'PINK'", 1, 8, "color"),
        ("[demo.extension]: 1", "extensions and Any are not supported", 1, 1, ""),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_error_says_where(source, reason, line, column, path):
    with pytest.raises(cw.ParseError) as caught:
        text.loads(Node, source)
    error = caught.value
    assert reason in error.reason
    assert (error.line, error.column, error.path) == (line, column, path)
    assert f" at line {line}, column {column}" in str(error)


def test_ignore_unknown():
    source = "a: -1 b { c: [1, 'x' 'y'] micros: 9 } d [<>, {e: F}] color: PINK micros: 2"
    assert text.loads(Node, source, ignore_unknown=True) == Node(micros=2)
    source = "packed_enum: [PINK, RED] map_enum [{key: 'a' value: PINK}, {key: 'b'}]"
    expected = EveryKind(packed_enum=[Color.RED], map_enum={"b": Color.NONE})
    assert text.loads(EveryKind, source, ignore_unknown=True) == expected
    for damaged in ("a { b: 1", "a: }", "a b: 1", "a {" * 101 + "}" * 101):
        with pytest.raises(cw.ParseError):
            text.loads(Node, damaged, ignore_unknown=True)


@pytest.mark.parametrize(
    ("opening", "closing", "most"), [("children [{", "}]", 100), ("named { value {", "}}", 50)]
)
def test_nesting_limit_is_the_encoders(opening, closing, most):
    deepest = text.loads(Node, opening * most + closing * most)
    assert text.loads(Node, text.dumps(cw.decode(Node, cw.encode(deepest)))) == deepest
    for depth in (most + 1, 100_000):
        with pytest.raises(cw.ParseError, match="deeper than 100"):
            text.loads(Node, opening * depth + closing * depth)


def test_writes():
    node = Node(
        name="é'\n", sizes=[1, -2], threads={2: "", 1: "a"}, host=Node(), color=9, ratio=0.1
    )
    assert text.dumps(node) == (
        'name: "é\\\'\\n"\nsizes: 1\nsizes: -2\n'
        'threads {\n  key: 1\n  value: "a"\n}\nthreads {\n  key: 2\n  value: ""\n}\n'
        "host {\n}\ncolor: 9\nratio: 0.1\n"
    )


def test_writes_nothing_that_a_terminal_acts_on():
    assert (
        text.dumps(Node(name="\x1b\x7f\x9b\u202e"))
        == 'name: "\\033\\177\\302\\233\\342\\200\\256"\n'
    )


def test_writer_names_a_bad_value():
    with pytest.raises(cw.EncodeError, match=r"children\[0\]\.micros"):
        text.dumps(Node(children=[Node(micros="5")]))


@examples(150)
@given(message=messages(EveryKind, unknown_fields=False) | messages(Node, unknown_fields=False))
def test_round_trip(message):
    assert text.loads(type(message), text.dumps(message)) == message


@pytest.mark.parametrize("cls", TENSORFLOW_MESSAGES, ids=cw.full_name)
@examples(8)
@given(data=st.data())
def test_agrees_with_google(cls, data):
    ours, google = (
        data.draw(messages(cls, depth=2, unknown_fields=False)),
        google_class(cw.full_name(cls)),
    )
    theirs = fill(google(), ours)
    ours = cw.decode(cls, theirs.SerializeToString())  # proto2 fields record their presence
    assert contents(text_format.Parse(text.dumps(ours), google())) == contents(theirs)
    options = ("as_utf8", "as_one_line", "pointy_brackets", "use_short_repeated_primitives")
    style = {option: data.draw(st.booleans()) for option in options}
    assert text.loads(cls, text_format.MessageToString(theirs, **style)) == ours


@examples(300)
@given(source=mutated_text(messages(Node).map(text.dumps)), lenient=st.booleans())
def test_damaged_text_parses_or_raises_parse_error(source, lenient):
    try:
        node = text.loads(Node, source, ignore_unknown=lenient)
    except cw.ParseError as error:
        assert 0 <= error.offset <= len(source)  # noqa: PT017
    else:
        assert cw.decode(Node, cw.encode(node)) == node
