"""Quick work on whole columns of numbers.

Reading an item of an array makes an object, and writing one is slower still. So these functions
work on an array's bytes, or on slices of it, wherever they can.
"""

from __future__ import annotations

import re
import sys
from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, groupby, islice
from operator import itemgetter
from typing import TypeVar

T = TypeVar("T")

_SLICE = 4096  # items
_TOP_BITS = int.from_bytes(array("q", [-(2**63)]) * _SLICE, sys.byteorder)
_LOWEST_BYTE, _SECOND_BYTE, _HIGHEST_BYTE = (0, 1, -1) if sys.byteorder == "little" else (-1, -2, 0)
_MOST_PAGES = 32  # of 256 items in a table. With more, looking up each item is quicker
_SHORTEST_STRETCH = 10  # items, on average. Slices are slower for shorter ones


def added(first: array[int], second: array[int]) -> array[int]:
    """The sum of each pair of 64-bit items. One that is too large wraps around.

    A slice becomes one big integer, in which a single addition adds all its items. Their top bits
    are left out of that and put back afterwards, so that no carry reaches the next item.
    """
    sums = array("q")
    for start in range(0, len(first), _SLICE):
        some, others = first[start : start + _SLICE], second[start : start + _SLICE]
        a, b = int.from_bytes(some, sys.byteorder), int.from_bytes(others, sys.byteorder)
        top_a, top_b = a & _TOP_BITS, b & _TOP_BITS
        total = ((a ^ top_a) + (b ^ top_b)) ^ top_a ^ top_b
        sums.frombytes(total.to_bytes(8 * len(some), sys.byteorder))
    return sums


def shifted(column: array[int], amount: int) -> array[int]:
    return added(column, array("q", [amount]) * len(column))


def fit_seven_bytes(column: array[int]) -> bool:
    """Tell whether no item is negative or has over 56 bits, far faster than `min` and `max` do."""
    return not column.tobytes()[_HIGHEST_BYTE % 8 :: 8].strip(b"\0")


def in_ascending_order(column: array[int]) -> array[int]:
    """A column that is sorted already is returned as it is."""
    values = column.tolist()
    in_order = sorted(values)
    return column if in_order == values else array(column.typecode, in_order)


def picked(column: Sequence[T], rows: Sequence[int]) -> Sequence[T]:
    """The items at these positions, which must be in order and without repeats."""
    if len(rows) == len(column):
        return column
    return itemgetter(*rows)(column) if len(rows) > 1 else [column[row] for row in rows]


def kept_where(column: array[int], flags: bytes, width: int = 1) -> array[int]:
    """The items whose flag is 1. Each flag stands for `width` items."""
    kept = array(column.typecode)
    if flags.count(b"\0\1") * _SHORTEST_STRETCH < len(flags):
        for stretch in re.finditer(b"\1+", flags):
            kept += column[width * stretch.start() : width * stretch.end()]
        return kept
    for_each_item = bytearray(width * len(flags))
    for place in range(width):
        for_each_item[place::width] = flags
    kept.extend(compress(column, for_each_item))
    return kept


def flags_of(indexes: array[int], is_chosen: Sequence[object]) -> bytes:
    """A byte for each item of a column of indexes into `is_chosen`: 1 if it is, and otherwise 0."""
    table, size = bytes(map(bool, is_chosen)), indexes.itemsize
    if len(table) > 256 * _MOST_PAGES:
        return bytes([table[index] for index in indexes])
    # `translate` looks up one byte. So an index is taken as a page of the table and a place in it.
    data = indexes.tobytes()
    places = data[_LOWEST_BYTE % size :: size]
    if len(table) <= 256:
        return places.translate(table.ljust(256, b"\0"))
    pages, flags = data[_SECOND_BYTE % size :: size], 0
    for page, first in enumerate(range(0, len(table), 256)):
        if 1 in (part := table[first : first + 256]):
            is_set = places.translate(part.ljust(256, b"\0"))
            is_on_page = pages.translate((bytes(page) + b"\1").ljust(256, b"\0"))
            flags |= int.from_bytes(is_set, "little") & int.from_bytes(is_on_page, "little")
    return flags.to_bytes(len(indexes), "little")


def equal_stretches(column: Sequence[object]) -> Iterator[slice]:
    """The rows of each stretch in which the value stays the same."""
    lengths = [len(list(stretch)) for _, stretch in groupby(column)]
    edges = array("I", accumulate(lengths, initial=0))
    return map(slice, edges, islice(edges, 1, None))
