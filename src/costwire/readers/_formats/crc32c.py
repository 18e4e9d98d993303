"""CRC-32C, which the standard library lacks.

A CRC is the remainder of the data, read as a polynomial over GF(2). The usual table method runs a
Python loop once for each byte, which is slow. So long data is first halved repeatedly, by a few
shifts and XORs of one big integer that leave the remainder unchanged.
"""

from __future__ import annotations

from functools import cache

_POLYNOMIAL = 0x82F63B78  # Castagnoli's, with the highest power in the lowest bit
_ONES = 0xFFFFFFFF
_FOLD_ABOVE = 100  # bytes
_CHUNK = (1 << 17) + 4  # stays in the processor's cache, and halves evenly


def _table_entry(register: int) -> int:
    for _ in range(8):
        register = register >> 1 ^ (_POLYNOMIAL if register & 1 else 0)
    return register


# The entry for a byte is the XOR of the entries for its bits.
_TABLE = [0]
for _entry in [_table_entry(1 << bit) for bit in range(8)]:
    _TABLE += [_entry ^ known for known in _TABLE]


def crc32c(data: bytes) -> int:
    register = _ONES
    for start in range(0, len(data), _CHUNK):
        register = _advance(register, data[start : start + _CHUNK])
    return register ^ _ONES


def _advance(register: int, data: bytes) -> int:
    size = len(data)
    if size > _FOLD_ABOVE:
        number, register = int.from_bytes(data, "little") ^ register, 0
        while size > _FOLD_ABOVE:
            # The tail has four bytes to spare for what the multiplication adds.
            power = 1 << (size - 5).bit_length() - 1
            head_bits = 8 * (size - power - 4)
            head, product = number & (1 << head_bits) - 1, 0
            for shift in _multiplier(power):
                product ^= head << shift
            size = power + 4
            number = number >> head_bits ^ product << 8 * size - head_bits - 31
        data = number.to_bytes(size, "little")
    for byte in data:
        register = _TABLE[(register ^ byte) & 255] ^ register >> 8
    return register


@cache
def _multiplier(power: int) -> list[int]:
    """The set bits of the remainder that moves a bit past `power` + 4 bytes."""
    remainder = _advance(0, b"\x80" + bytes(power))
    return [bit for bit in range(32) if remainder >> bit & 1]
