"""`TimeSet` against Python's sets of whole instants."""

from hypothesis import given
from hypothesis import strategies as st

from costwire._trace.intervals import Spans, TimeSet
from support.strategies import examples

points = st.integers(-20, 20)
interval = st.tuples(points, points).map(sorted)
intervals = st.lists(interval, max_size=6)


def instants(spans):
    return {instant for start, end in spans for instant in range(start, end)}


@examples(300)
@given(intervals, intervals, interval)
def test_time_sets_act_as_sets(first, second, window):
    a, b = TimeSet.of_intervals(first), TimeSet.of_intervals(second)
    in_a, in_b = instants(first), instants(second)
    for ours, theirs in (a, in_a), (a & b, in_a & in_b), (a | b, in_a | in_b), (a - b, in_a - in_b):
        assert (instants(ours), ours.length) == (theirs, len(theirs))
        assert ours.length_within(*window) == len(theirs & instants([window]))
        assert ours.lengths_within(Spans(*zip(window))) == [ours.length_within(*window)]
        assert {instant for instant in range(-21, 22) if instant in ours} == theirs


@given(st.lists(st.integers(0, 200), max_size=60), st.lists(st.integers(0, 200), max_size=60))
def test_intersecting_many_intervals(first, second):
    a, b = ([(start, start + 2) for start in starts] for starts in (first, second))
    assert instants(TimeSet.of_intervals(a) & TimeSet.of_intervals(b)) == instants(a) & instants(b)


@given(intervals, st.lists(points).map(sorted))
def test_intervals_that_touch_no_time(spans, times):
    gaps = TimeSet.of_intervals(spans).gaps()
    expected = [(a, b) for a, b in gaps if not any(a <= time <= b for time in times)]
    assert list(gaps.not_touching(times)) == expected
