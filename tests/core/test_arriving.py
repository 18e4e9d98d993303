"""Bytes as they arrive: `CutOffError`, `iter_decode` on streams, and `FrameDecoder`."""

import io
import pickle
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire.protos import RunMetadata
from costwire.readers import read_delimited
from costwire.testing import encodings, mutated_encodings
from support.demo import Node, record, varint
from support.pipes import RawPipe, until_waiting
from support.reference import EXAMPLE
from support.strategies import paths

GROUP = b"\x7b\x08\x01" + record(2, b"x" * 40) + b"\x7c"
CHILDREN = [Node(name="a"), Node(), Node(name="x" * 200, sizes=[1, 300])]
INNER = b"\x10\x80\x01" + GROUP + b"".join(record(8, cw.encode(child)) for child in CHILDREN)
FIELDS = [b"\x10\xff\x01", GROUP, record(3, INNER), b"\x65\0\0\0\0", record(1, b"end")]
DATA = b"".join(FIELDS)


def outcome(items):
    found = []
    try:
        for item in items:
            found.append(item)
    except cw.DecodeError as error:
        return found, error
    return found, None


def test_every_cut_inside_a_field_is_a_cut_off():
    for end in set(range(1, len(DATA))) - set(accumulate(map(len, FIELDS))):
        with pytest.raises(cw.CutOffError) as caught:
            cw.decode(Node, DATA[:end])
    assert type(pickle.loads(pickle.dumps(caught.value))) is cw.CutOffError


@pytest.mark.parametrize(
    "damage", [b"\x10\x80", b"\x0a\x05a", b"\x90", b"\x7b", b"\x65\0", record(4, b"\x80"), b"\x07"]
)
def test_damage_inside_a_whole_field_is_no_cut_off(damage):
    data = record(8, record(8, damage))
    for read in (
        lambda: cw.decode(Node, data),
        lambda: cw.FrameDecoder(Node).feed(varint(len(damage)) + damage),
        *(
            lambda wrap=wrap, path=path: list(cw.iter_decode(Node, wrap(data), path))
            for wrap in (bytes, io.BytesIO)
            for path in ("children", "children.children.sizes")
        ),
    ):
        with pytest.raises(cw.DecodeError) as caught:
            read()
        assert not isinstance(caught.value, cw.CutOffError)


@pytest.mark.parametrize("wrap", [bytes, io.BytesIO])
def test_the_items_before_a_cut_are_yielded(wrap):
    ends = [DATA.index(item) + len(item) for item in (record(8, cw.encode(c)) for c in CHILDREN)]
    for end in range(len(DATA) + 1):
        items, error = outcome(cw.iter_decode(Node, wrap(DATA[:end]), "parent.children"))
        assert items == CHILDREN[: sum(item_end <= end for item_end in ends)]
        if end in (0, *accumulate(map(len, FIELDS))):
            assert error is None
            continue
        assert type(error) is cw.CutOffError
        with pytest.raises(cw.CutOffError) as whole:
            cw.decode(Node, DATA[:end])
        if whole.value.path == "parent":
            assert str(error) == str(whole.value)


@pytest.mark.parametrize("wrap", [lambda raw: raw, io.BufferedReader])
@pytest.mark.parametrize("most", [1, 7, 1000])
def test_an_item_is_yielded_as_soon_as_its_last_byte_has_come(wrap, most):
    for count, child in enumerate(CHILDREN, 1):
        item = record(8, cw.encode(child))
        pipe = wrap(RawPipe(DATA[: DATA.index(item) + len(item)], most))
        assert until_waiting(cw.iter_decode(Node, pipe, "parent.children")) == CHILDREN[:count]


@pytest.mark.parametrize("wrap", [bytes, io.BytesIO])
def test_a_cut_off_recording(wrap):
    data, path = EXAMPLE.read_bytes(), "step_stats.dev_stats.node_stats"
    nodes = cw.decode(RunMetadata, data).step_stats.dev_stats[0].node_stats
    cut = data.index(cw.encode(nodes[20])) + 5
    items, error = outcome(cw.iter_decode(RunMetadata, wrap(data[:cut]), path))
    assert (tuple(items), type(error), error.path) == (nodes[:20], cw.CutOffError, "step_stats")


@given(encodings(Node) | mutated_encodings(Node), paths(Node), st.integers(1, 9))
def test_a_stream_gives_what_its_bytes_give(data, path, most):
    items, error = outcome(cw.iter_decode(Node, data, path))
    streamed, stream_error = outcome(cw.iter_decode(Node, RawPipe(data, most, False), path))
    assert (repr(streamed), type(stream_error)) == (repr(items), type(error))


def test_memory_does_not_grow_with_the_stream():
    tracemalloc = pytest.importorskip("tracemalloc", reason="needs CPython")
    skipped = record(1, bytes(10_000_000))
    children = b"".join(record(8, record(1, b"%10000d" % n)) for n in range(1000))
    stream = io.BytesIO(record(3, skipped + children))
    tracemalloc.start()
    try:
        assert sum(1 for _ in cw.iter_decode(Node, stream, "parent.children")) == 1000
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_the_size_limit_is_on_each_item_of_a_stream_and_comes_first():
    pipe = RawPipe(record(8, record(1, b"x" * 48)) * 3 + b"\x42\x33")
    with cw.limits(max_message_size=50):
        items, error = outcome(cw.iter_decode(Node, pipe, "children"))
        assert (len(items), error.path) == (3, "children[3]")
        assert "the item is over 50 bytes" in str(error)
        with pytest.raises(cw.DecodeError, match="the message is over 50 bytes"):
            list(cw.iter_decode(Node, RawPipe(bytes(51)), "name"))


def test_a_text_stream_is_a_type_error():
    with pytest.raises(TypeError, match=r"binary stream, but read\(\) gave str"):
        list(cw.iter_decode(Node, io.StringIO("a"), "children"))


HEADERS = {"delimited": varint, "grpc": lambda size: b"\0" + size.to_bytes(4, "big")}
each_framing = pytest.mark.parametrize("framing", HEADERS)


def frames(framing, messages):
    return [HEADERS[framing](len(body)) + body for body in map(cw.encode, messages)]


@each_framing
@given(st.lists(st.integers(0, 230)))
def test_chunks_may_be_cut_anywhere(framing, cuts):
    framed = frames(framing, [*CHILDREN, Node()])
    data, ends = b"".join(framed), list(accumulate(map(len, framed)))
    decoder, cuts = cw.FrameDecoder(Node, framing=framing), [0, *sorted(cuts), 1000]
    for start, stop in zip(cuts, cuts[1:]):
        completed = [m for m, end in zip([*CHILDREN, Node()], ends) if start < end <= stop]
        assert decoder.feed(data[start:stop]) == completed
    decoder.close()


@each_framing
def test_close_refuses_an_unfinished_message(framing):
    first, _, last = frames(framing, CHILDREN)
    decoder = cw.FrameDecoder(Node, framing, only=["sizes"])
    assert decoder.feed(bytearray(first)) == [Node()]
    for index in range(len(last) - 1):
        assert decoder.feed(memoryview(last)[index : index + 1]) == []
        with pytest.raises(cw.CutOffError, match=rf"at byte {len(first)} in \[1\]"):
            decoder.close()
    assert decoder.feed(last[-1:]) == [Node(sizes=[1, 300])]


@each_framing
def test_a_frame_past_the_limit_is_refused_from_its_header(framing):
    with cw.limits(max_message_size=50):
        assert cw.FrameDecoder(Node, framing).feed(HEADERS[framing](50)) == []
        with pytest.raises(cw.DecodeError, match="over 50 bytes"):
            cw.FrameDecoder(Node, framing).feed(HEADERS[framing](51))


@pytest.mark.parametrize(
    ("damage", "text"),
    [
        (b"\x01", "the gRPC message is compressed, which is not supported at byte 8 in [1]"),
        (b"\x80", "invalid gRPC flag 128 at byte 8 in [1]"),
        (b"\0\0\0\0\x03\x0a\x01\xff", "string is not valid UTF-8 at byte 13 in [1].name"),
    ],
)
def test_damage_loses_no_earlier_message_and_ends_the_stream(damage, text):
    (good,), decoder = frames("grpc", CHILDREN[:1]), cw.FrameDecoder(Node, "grpc")
    assert decoder.feed(good + damage + good) == CHILDREN[:1]
    for call in (lambda: decoder.feed(b""), lambda: decoder.feed(good), decoder.close):
        with pytest.raises(cw.DecodeError) as caught:
            call()
        assert (type(caught.value), str(caught.value)) == (cw.DecodeError, text)


def test_unknown_framing():
    with pytest.raises(cw.Error, match="no framing is called 'http'"):
        cw.FrameDecoder(Node, "http")


@each_framing
def test_frame_writes_what_the_decoder_reads(framing):
    assert [cw.frame(child, framing) for child in CHILDREN] == frames(framing, CHILDREN)
    with pytest.raises(cw.Error, match="no framing is called 'http'"):
        cw.frame(Node(), "http")


BAD_BODIES = [b"\x0a\x01\xff", b"\x0a\x05a"]


@each_framing
@pytest.mark.parametrize("size", [1, 1000])
def test_a_bad_message_is_reported_and_skipped(framing, size):
    first, empty, last = frames(framing, CHILDREN)
    bad_text, too_long = (HEADERS[framing](len(body)) + body for body in BAD_BODIES)
    data, errors = first + bad_text + empty + too_long + last, []
    decoder = cw.FrameDecoder(Node, framing, on_error=errors.append)
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    assert [message for chunk in chunks for message in decoder.feed(chunk)] == CHILDREN
    decoder.close()
    assert [(type(error), error.path, error.offset) for error in errors] == [
        (cw.DecodeError, "[1].name", data.index(BAD_BODIES[0])),
        (cw.DecodeError, "[3].name", data.index(BAD_BODIES[1])),
    ]
    assert {(error.__traceback__, error.__context__) for error in errors} == {(None, None)}


@pytest.mark.parametrize("header", [b"\xff" * 6, varint(51)])
def test_a_bad_header_ends_the_stream_even_with_on_error(header):
    errors = []
    with cw.limits(max_message_size=50), pytest.raises(cw.DecodeError):
        cw.FrameDecoder(Node, on_error=errors.append).feed(header)
    assert errors == []


def test_an_exception_from_on_error_ends_the_stream_and_loses_no_earlier_message():
    decoder, good = cw.FrameDecoder(Node, on_error=lambda _: 1 / 0), cw.frame(CHILDREN[0])
    assert decoder.feed(good + b"\x01\xff" + good) == CHILDREN[:1]
    for call in (lambda: decoder.feed(good), decoder.close):
        with pytest.raises(ZeroDivisionError):
            call()


def test_read_delimited_takes_on_error():
    errors = []
    assert list(read_delimited(Node, b"\x01\xff\x00", on_error=errors.append)) == [Node()]
    assert [error.path for error in errors] == ["[0]"]


@pytest.mark.parametrize("most", [1, 1000])
def test_decode_reads_a_stream_to_its_end(most):
    assert cw.decode(Node, RawPipe(DATA, most, False)) == cw.decode(Node, DATA)
    assert cw.decode(Node, RawPipe(DATA, most, False), only=["name"]) == Node(name="end")
    with pytest.raises(cw.CutOffError):
        cw.decode(Node, RawPipe(DATA[:-1], most, False))
    # This pipe has no end, and reading on would fail the test.
    with cw.limits(max_message_size=50), pytest.raises(cw.LimitError):
        cw.decode(Node, RawPipe(bytes(51), most))
    with pytest.raises(TypeError, match="binary stream"):
        cw.decode(Node, io.StringIO("a"))
