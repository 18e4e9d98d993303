from io import BytesIO

import pytest

import costwire as cw
from costwire.readers import read_delimited, write_delimited
from support.demo import Node

NODES = [Node(name="a"), Node(), Node(name="x" * 200, micros=1)]
DATA = b"\x03\x0a\x01a" + b"\x00" + b"\xcd\x01\x0a\xc8\x01" + b"x" * 200 + b"\x10\x01"

_OPTION = "(limits(max_message_size=...) raises this limit)"


class Trickle(BytesIO):
    def read(self, size):
        assert size <= 2**20, "a length prefix must not size a buffer"
        return super().read(min(size, 3))


def test_write():
    stream = BytesIO()
    write_delimited(stream, iter(NODES))
    assert stream.getvalue() == DATA


@pytest.mark.parametrize("stream_type", [BytesIO, Trickle])
def test_read(stream_type):
    assert list(read_delimited(Node, stream_type(DATA))) == NODES
    assert list(read_delimited(Node, stream_type(b""))) == []
    assert list(read_delimited(Node, stream_type(DATA), only=["micros"]))[2] == Node(micros=1)


def test_reads_no_further_than_the_message():
    stream = BytesIO(DATA)
    next(read_delimited(Node, stream))
    assert stream.tell() == 4


@pytest.mark.parametrize(
    ("hex_", "text"),
    [
        ("80", "length is cut off at byte 4 in [1]"),
        ("050a", "value is cut off after 1 of 5 bytes at byte 4 in [1]"),
        ("ffffffff07", "value is cut off after 0 of 2147483647 bytes at byte 4 in [1]"),
        (
            "ffffffff0f",
            f"the record is over {2**31 - 1:,} bytes {_OPTION} at byte 4 in [1]",
        ),
        ("808080808000", "length is longer than 5 bytes at byte 4 in [1]"),
        ("0510010a01ff", "string is not valid UTF-8 at byte 7 in [1].name"),
    ],
)
def test_damage(hex_, text):
    messages = read_delimited(Node, Trickle(DATA[:4] + bytes.fromhex(hex_)))
    assert next(messages) == NODES[0]
    with pytest.raises(cw.DecodeError) as caught:
        next(messages)
    assert str(caught.value) == text


@pytest.mark.parametrize("buffer", [bytes, bytearray, memoryview])
def test_read_from_a_buffer(buffer):
    assert list(read_delimited(Node, buffer(DATA))) == NODES


def test_a_path_is_a_type_error():
    with pytest.raises(TypeError, match="str"):
        list(read_delimited(Node, "steps.pb"))
