"""TFRecord framing and its checksum."""

import io
import random

import pytest

import costwire as cw
from costwire.readers import read_tfrecords, write_tfrecords
from costwire.readers._formats.crc32c import crc32c
from support.reference import shared
from support.traces import written

RECORDS = [b"first", b"", bytes(range(200))]
FILE = written(write_tfrecords, RECORDS)
STARTS = [0, 21, 37]


@pytest.mark.parametrize(
    ("data", "crc"),
    [(b"", 0), (b"123456789", 0xE3069283), (bytes(32), 0x8A9136AA), (bytes(range(32)), 0x46DD794E)],
)
def test_crc_check_values(data, crc):
    assert crc32c(data) == crc


def test_folded_crc_is_the_bitwise_one():
    edges = {2**power + extra for power in range(7, 19) for extra in range(-1, 7)}
    sizes = {*range(600), *edges, 2**18 + 8, 2**18 + 9, 2**18 + 120}
    data, register = random.Random(0).randbytes(max(sizes) + 1), 0xFFFFFFFF
    for size, byte in enumerate(data):
        if size in sizes:
            assert crc32c(data[:size]) == register ^ 0xFFFFFFFF, size
        register ^= byte
        for _ in range(8):
            register = register >> 1 ^ 0x82F63B78 * (register & 1)


def test_round_trip():
    assert list(read_tfrecords(io.BytesIO(FILE))) == RECORDS


def test_tensorflows_files_are_written_again_to_the_byte():
    paths = list(shared("corpus").rglob("*tfevents*"))
    assert len(paths) >= 3
    for data in (path.read_bytes() for path in paths):
        assert written(write_tfrecords, read_tfrecords(io.BytesIO(data))) == data


def test_every_flipped_bit_and_every_cut_is_noticed():
    for pos in range(len(FILE)):
        flipped = bytearray(FILE)
        flipped[pos] ^= 1 << pos % 8
        cases = [(flipped, "bad CRC")] + [(FILE[:pos], "cut off")] * (pos not in STARTS)
        for data, cause in cases:
            with pytest.raises(cw.DecodeError, match=cause) as caught:
                list(read_tfrecords(io.BytesIO(data)))
            assert caught.value.offset == max(start for start in STARTS if start <= pos)
