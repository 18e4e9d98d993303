"""Events that were read together, and decoding their numbers a whole column at a time."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from operator import itemgetter
from struct import Struct
from typing import Generic, TypeVar

from ...columns import picked

M = TypeVar("M")

# An event's fields, still encoded: one that is not read here, the offset, the duration and stats.
Row = tuple[bytes, ...]
FIRST_STAT = 3

_SLOTS_AT_ONCE = 256  # a column is filled up to a multiple, as making a `Struct` is slow


class Batch(Generic[M]):
    """Events of a line, in order. Each column has one item for each event."""

    def __init__(
        self,
        types: list[M],
        rows: list[Row],
        columns: Mapping[str, int],
        byte_range: tuple[int, int],
    ) -> None:
        """`columns` has each stat's place in a row of varints. A row ends after its last stat."""
        self.types, self.byte_range = types, byte_range
        self.offsets = decode_varints(list(map(itemgetter(1), rows)))
        self.durations = decode_varints(list(map(itemgetter(2), rows)))
        self._rows, self._columns = rows, columns

    def numbers(self, name: str, chosen: Sequence[int] | None = None) -> array[int]:
        """A stat's value in all events, or in the chosen ones. It is 0 where it is missing."""
        rows = self._rows if chosen is None else picked(self._rows, chosen)
        if (place := self._columns.get(name)) is None:
            return array("q", bytes(8 * len(rows)))
        try:
            return decode_varints(list(map(itemgetter(place), rows)))
        except IndexError:
            return decode_varints([row[place] if place < len(row) else b"" for row in rows])


def decode_varints(varints: list[bytes]) -> array[int]:
    """Decode varints as signed 64-bit integers, all at once. Empty bytes give 0."""
    filled = varints + [b""] * (-len(varints) % _SLOTS_AT_ONCE)
    for width in (8, 16):
        slots = _slots(width, len(filled)).pack(*filled)[: width * len(varints)]
        if slots[width - 1 :: width].isascii():  # each varint ends within its slot
            break
    return decode_slots(slots, width)


def decode_slots(slots: bytes, width: int) -> array[int]:
    """Decode varints that are each filled up with zeros to `width` bytes.

    They become one big integer. Each round then closes the gaps between neighbouring groups of
    bits, in all slots together: 7 + 7 bits, 14 + 14, and so on.
    """
    packed = int.from_bytes(slots, "little")
    for gap, low, high in _group_masks(width, 1 << (len(slots) // width).bit_length()):
        packed = packed & low | (packed & high) >> gap
    words = array("q", packed.to_bytes(len(slots), "little"))[:: width // 8]
    if sys.byteorder == "big":
        words.byteswap()
    return words


@lru_cache(maxsize=6)
def _slots(width: int, count: int) -> Struct:
    return Struct(f"{width}s" * count)


@cache
def _group_masks(width: int, slots: int) -> list[tuple[int, int, int]]:
    """For each round: the bits of the gap, and masks for the low and high group of each pair."""
    rounds = []
    for size in (1, 2, 4, 8)[: width.bit_length() - 1]:
        pair = ((1 << 7 * size) - 1).to_bytes(2 * size, "little")
        low = int.from_bytes(pair * (width * slots // len(pair)), "little")
        rounds.append((size, low, low << 8 * size))
    return rounds
