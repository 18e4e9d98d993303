"""Arithmetic on time intervals, in which overlapping time counts once."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, islice, repeat
from math import inf
from operator import gt, sub

from .columns import in_ascending_order, kept_where, shifted

Interval = tuple[int, int]

NO_LABEL = -1

_LIMITS = array("q", [-(2**63), 2**63 - 1])
_NOT = bytes.maketrans(b"\0\1", b"\1\0")
_NEAR = 7  # how many edges ahead to look before searching all of them


def union(intervals: Iterable[Interval]) -> list[Interval]:
    """Return intervals that cover the same time, are sorted and do not overlap."""
    return list(TimeSet.of_intervals(intervals))


def length(intervals: Iterable[Interval]) -> int:
    return sum([end - start for start, end in intervals])


class Spans:
    """Starts and ends, in no order. They may overlap."""

    __slots__ = ("ends", "starts")

    def __init__(self, starts: Iterable[int] = (), ends: Iterable[int] = ()) -> None:
        self.starts, self.ends = array("q", starts), array("q", ends)

    def __iter__(self) -> Iterator[Interval]:
        return zip(self.starts, self.ends)

    def add(self, start: int, end: int) -> None:
        self.starts.append(start)
        self.ends.append(end)

    @property
    def total(self) -> int:
        """The sum of their lengths, so overlapping time counts more than once."""
        return sum(self.ends) - sum(self.starts)

    def shifted(self, shift: int) -> Spans:
        return Spans(shifted(self.starts, shift), shifted(self.ends, shift))

    def where(self, flags: bytes) -> Spans:
        """The spans whose flag is 1."""
        return Spans(kept_where(self.starts, flags), kept_where(self.ends, flags))

    def length_within(self, windows: Iterable[Interval]) -> int:
        """How much of the windows' time the spans cover. It is quicker than using a `TimeSet`."""
        # A list takes five times the memory of an array, so there is only one at a time.
        starts, ends, total = array("q", sorted(self.starts)), sorted(self.ends), 0
        gaps = map(sub, islice(starts, 1, None), ends)  # as in `TimeSet.of`
        idle = array("q", accumulate((gap if gap > 0 else 0 for gap in gaps), initial=0))
        for start, end in windows:
            first, last = bisect_right(ends, start), bisect_left(starts, end) - 1
            if first <= last:
                total += min(ends[last], end) - max(starts[first], start) - idle[last] + idle[first]
        return total


class TimeSet:
    """A set of instants, with `&`, `|` and `-`. It takes 16 bytes for each interval."""

    def __init__(self, edges: array[int]) -> None:
        self._edges = edges  # each interval's start and end in turn, sorted

    @classmethod
    def of(cls, *parts: Spans) -> TimeSet:
        starts, ends = array("q"), array("q")
        for part in parts:
            starts += part.starts
            ends += part.ends
        starts, ends = in_ascending_order(starts), in_ascending_order(ends)
        # There is a gap wherever n intervals have ended before interval n + 1 starts.
        if 0 in (gaps := bytes(map(gt, starts[1:], ends))):
            starts, ends = kept_where(starts, b"\1" + gaps), kept_where(ends, gaps + b"\1")
        edges = starts * 2
        edges[0::2], edges[1::2] = starts, ends
        return cls(edges)

    @classmethod
    def of_intervals(cls, intervals: Iterable[Interval]) -> TimeSet:
        return cls.of(Spans(*zip(*intervals)))

    def __iter__(self) -> Iterator[Interval]:
        edges = iter(self._edges)
        return zip(edges, edges)

    def __len__(self) -> int:
        """The number of its intervals."""
        return len(self._edges) // 2

    def __contains__(self, time: int) -> bool:
        return bool(bisect_right(self._edges, time) & 1)

    def __and__(self, other: TimeSet) -> TimeSet:
        few, many = (self, other) if len(self._edges) < len(other._edges) else (other, self)
        edges, shared, last = many._edges, array("q"), 0
        size, keys = len(edges), many._to_search(len(few) // 2)
        for start, end in few:
            if start < end:
                stop = last + _NEAR  # a short search is enough where the sets are of like size
                if stop >= size or keys[stop] < end:
                    stop = size
                # An odd position is inside an interval of `many`.
                first = bisect_right(keys, start, last, stop)
                last = bisect_left(keys, end, first, stop)
                if first & 1:
                    shared.append(start)
                if first < last:
                    shared += edges[first:last]
                if last & 1:
                    shared.append(end)
        return TimeSet(shared)

    def __or__(self, other: TimeSet) -> TimeSet:
        return TimeSet.of(self.spans(), other.spans()) if self and other else self or other

    def __sub__(self, other: TimeSet) -> TimeSet:
        if not other:
            return self
        return self & TimeSet(_LIMITS[:1] + other._edges + _LIMITS[1:])

    def covers(self, start: int, end: int) -> bool:
        return self.length_within(start, end) == end - start

    def hull(self) -> Interval:
        return self._edges[0], self._edges[-1]

    def start_of_interval_at(self, time: int) -> int:
        """The start of the interval that contains `time`. There must be one."""
        return self._edges[bisect_right(self._edges, time) - 1]

    def spans(self) -> Spans:
        return Spans(self._edges[0::2], self._edges[1::2])

    def gaps(self) -> TimeSet:
        """The time between the intervals."""
        return TimeSet(self._edges[1:-1])

    def split_by_ends(self, other: TimeSet) -> tuple[TimeSet, TimeSet]:
        """The intervals whose end is in `other`, and the rest."""
        if not other:
            return other, self
        places = map(bisect_right, repeat(other._to_search(len(self))), self._edges[1::2])
        flags = bytes([place & 1 for place in places])
        return self._where(flags), self._where(flags.translate(_NOT))

    def no_longer_than(self, longest: int) -> TimeSet:
        """The intervals that are this short."""
        return self._where(bytes([end - start <= longest for start, end in self]))

    def _where(self, flags: bytes) -> TimeSet:
        """The intervals whose flag is 1."""
        return TimeSet(kept_where(self._edges, flags, 2))

    def not_touching(self, times: Iterable[int]) -> TimeSet:
        """The intervals that neither contain nor border on any of `times`, which must be sorted."""
        edges, kept, last = self._edges, array("q"), 0
        for time in times:
            # Rounding to even positions takes in the whole of each interval that is touched.
            kept += edges[last : bisect_left(edges, time, last) & ~1]
            last = bisect_right(edges, time, last) + 1 & ~1
        return TimeSet(kept + edges[last:])

    @cached_property
    def length(self) -> int:
        return self._sums[-1] if "_sums" in vars(self) else self.spans().total

    def length_within(self, start: int, end: int) -> int:
        return self._length_from(self._edges, bisect_right(self._edges, start), start, end)

    def _length_from(self, edges: Sequence[int], first: int, start: int, end: int) -> int:
        """`first` is the number of edges up to `start`."""
        sums, last = self._sums, bisect_right(edges, end)
        total = sums[last >> 1] - sums[first >> 1]
        if first & 1:
            total -= start - edges[first - 1]
        return total + end - edges[last - 1] if last & 1 else total

    def lengths_within(self, spans: Spans) -> list[int]:
        """`length_within` for each span, with a shortcut for those wholly inside or outside."""
        return self._lengths_within(self._to_search(len(spans.starts)), spans)

    def _lengths_within(self, edges: Sequence[int], spans: Spans) -> list[int]:
        places = map(bisect_right, repeat(edges), spans.starts)
        count, length_within = len(edges), self._length_from
        return [
            length_within(edges, at, start, end)
            if at < count and edges[at] < end
            else (end - start if at & 1 else 0)
            for start, end, at in zip(spans.starts, spans.ends, places)
        ]

    def _to_search(self, searches: int) -> Sequence[int]:
        """A list is three times as quick to search as an array, but takes time to make."""
        return self._edges.tolist() if len(self._edges) < 24 * searches else self._edges

    def overlap(self, spans: Spans) -> tuple[int, int]:
        """How much of the spans' time is in this set, and how many spans have some there."""
        return next(self.overlaps([spans]))

    def overlaps(self, groups: Sequence[Spans]) -> Iterator[tuple[int, int]]:
        """`overlap` for each of the groups."""
        edges = self._to_search(sum([len(spans.starts) for spans in groups]))
        for spans in groups:
            lengths = self._lengths_within(edges, spans)
            yield sum(lengths), len(lengths) - lengths.count(0)

    def count_of(self, spans: Spans) -> int:
        """How many of the spans have some time in this set."""
        return self.overlap(spans)[1]

    @cached_property
    def _sums(self) -> array[int]:
        """The length of the first n intervals, for each n."""
        return array("q", accumulate(map(sub, self._edges[1::2], self._edges[0::2]), initial=0))


ALL_TIME, NO_TIME = TimeSet(_LIMITS), TimeSet.of()


class Timetable:
    """Finds which of some labelled intervals contains a point, such as the step at a time.

    Each is a (start, end, label), where the label is an index. If several contain the point, the
    one that started last wins.
    """

    def __init__(self, intervals: Iterable[tuple[int, int, int]]) -> None:
        self._changes: list[float] = []
        self._labels: list[int] = [NO_LABEL]  # before the first change, and after each
        self._open: list[tuple[int, int]] = []  # (end, label)
        for start, end, label in sorted(intervals):
            self._close_before(start)
            self._open.append((end, label))
            self._changes.append(start)
            self._labels.append(label)
        self._close_before(inf)

    def at(self, point: int) -> int | None:
        label = self._labels[bisect_right(self._changes, point)]
        return None if label == NO_LABEL else label

    def fill_in(self, labels: list[int], points: Iterable[int]) -> list[int]:
        """Replace each `NO_LABEL` in `labels` with the label at the corresponding point, if any."""
        if NO_LABEL not in labels or not self._changes:
            return labels
        found = self._labels_at(list(points))
        if labels.count(NO_LABEL) == len(labels):
            return found
        return [new if label == NO_LABEL else label for label, new in zip(labels, found)]

    def _labels_at(self, points: list[int]) -> list[int]:
        known, changes = self._labels, self._changes
        if len(points) < 4 * len(changes) or points != sorted(points):
            return [known[bisect_right(changes, point)] for point in points]
        # Many points share each label, so it is quicker to find where the labels change.
        cuts = [0, *map(bisect_left, repeat(points), changes), len(points)]
        return list(chain.from_iterable(map(repeat, known, map(sub, cuts[1:], cuts))))

    def _close_before(self, time: float) -> None:
        while self._open and (end := self._open[-1][0]) < time:
            while self._open and self._open[-1][0] <= end:
                self._open.pop()
            self._changes.append(end + 1)
            self._labels.append(self._open[-1][1] if self._open else NO_LABEL)
