"""The quick work on columns must give what plain Python does."""

from array import array
from itertools import compress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from costwire._trace import columns
from costwire._trace.intervals import NO_LABEL, Timetable
from costwire._trace.nesting import in_order

numbers = st.integers(-(2**62), 2**62 - 1) | st.integers(-3, 3)


@given(st.lists(st.tuples(numbers, numbers), min_size=1), st.sampled_from([1, 1500]), numbers)
def test_sums(pairs, repeats, amount):
    first, second = (array("q", column[:8]) * repeats for column in zip(*pairs))
    assert list(columns.added(first, second)) == [a + b for a, b in zip(first, second)]
    assert list(columns.shifted(first, amount)) == [a + amount for a in first]


@given(st.lists(numbers | st.sampled_from([2**56 - 1, 2**56])))
def test_sizes_and_order(values):
    column = array("q", values)
    assert columns.fit_seven_bytes(column) == all(0 <= value < 2**56 for value in values)
    assert list(columns.in_ascending_order(column)) == sorted(values)


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 30))), st.sampled_from([1, 2]))
def test_kept_items_and_stretches(stretches, width):
    flags = bytes(flag for flag, length in stretches for _ in range(length))
    column = array("q", range(width * len(flags)))
    for_each_item = [flag for flag in flags for _ in range(width)]
    assert list(columns.kept_where(column, flags, width)) == list(compress(column, for_each_item))
    parts = [flags[rows] for rows in columns.equal_stretches(flags)]
    assert b"".join(parts) == flags
    assert [set(part) for part in parts] == [{(flags[0] + n) % 2} for n in range(len(parts))]


@pytest.mark.parametrize("size", [1, 256, 257, 1000, 8192, 8193, 70_000])
def test_flags(size):
    is_chosen = [index % 3 == 0 and "yes" for index in range(size)]
    indexes = array("I", [size - 1, size // 2, *range(size)])
    assert list(columns.flags_of(indexes, is_chosen)) == [index % 3 == 0 for index in indexes]


@given(st.lists(st.lists(st.tuples(st.integers(0, 20), st.integers(-5, 0)), min_size=1)))
def test_parts_come_out_sorted(parts):
    found = in_order((min(part)[0], iter(part)) for part in parts)
    assert [key for some in found for key in some] == sorted(key for part in parts for key in part)


@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 20)), max_size=5), st.booleans())
def test_labels_of_many_points(intervals, is_sorted):
    timetable = Timetable((at, at + length, n) for n, (at, length) in enumerate(intervals))
    points = [*range(-2, 115), 114, 114][:: 1 if is_sorted else -1]
    expected = [NO_LABEL if (at := timetable.at(point)) is None else at for point in points]
    assert timetable.fill_in([NO_LABEL] * len(points), points) == expected
