"""The ops whose work cannot be counted, and whether the other side has the same ones.

Such an op cancels out if both sides have it with the same shapes, attributes and number of calls.
A GPU kernel's grid stands in for shapes that are not recorded.

TensorFlow's profiles have no attributes, and an eager op has no shapes either. For those, time is
the only sign of a change: they cancel out unless they are clearly slower.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from statistics import fmean, median_low
from typing import NamedTuple

from ..._trace.model import Activity, Kind, Op, Shapes
from ..._trace.work.model import Signature, bytes_of, counted_or_none
from .._totals import TimeTotals

REAL_SHARE = 0.01  # of the op time. Ops that take less cannot hide much work
_CLEARLY_SLOWER = 1.25  # times as long, beyond the change in the ops that are counted
_MOVES_DATA = (Activity.COLLECTIVE, Activity.COPY, Activity.HOST_COPY)  # their size is their work


class _Likeness(NamedTuple):
    """What equal ops share, whatever they are called."""

    type: str
    details: Hashable = None

    @property
    def signature(self) -> Signature:
        return self.details if isinstance(self.details, Signature) else Signature("")


class _Quartiles(NamedTuple):
    """The time of one call, in a quick, a usual and a slow step."""

    low: float
    middle: float
    high: float


class UncountedOps:
    """Those of one run. `rows` names the ops that are compared."""

    def __init__(
        self, times: TimeTotals, rows: Mapping[Op, str], ops: Iterable[Op], argument_bytes: int
    ) -> None:
        self._times, self._rows, self._argument_bytes = times, rows, argument_bytes
        self._likenesses = {op: self._likeness(op) for op in ops if _does_work_itself(op)}
        self._ops = {op: alike for op, alike in self._likenesses.items() if not op.work}
        self._whole = sum(self._time(op) for op in rows)

    def shapeless_share(self, left_out: Iterable[Op]) -> float:
        """The share of the op time in ops of which only the time is known."""
        ops = (op for op in {*self._ops, *left_out} if op.activity is not Activity.HOST_COPY)
        shapeless = (op for op in ops if not self._has_sizes(op))
        return sum(self._time(op) for op in shapeless if op in self._rows) / (self._whole or 1)

    def tensor_bytes(self, op: Op) -> int:
        shapes = self._times.shapes.get(op.name, Shapes())
        return counted_or_none(bytes_of, [*(shapes.inputs or ()), *(shapes.outputs or ())]) or 0

    def unmatched(
        self, counts: Mapping[Op, float], other: UncountedOps, other_counts: Mapping[Op, float]
    ) -> dict[Op, float]:
        """The ops that the other side does not cancel out, with their shares of the op time.

        A program that never ran has no times, so there each could be all of the work.
        """
        ours, theirs = self._amounts(counts), other._amounts(other_counts)
        slower, found = self._slower_than(other), {}
        for op, alike in self._ops.items():
            left = max(1 - theirs[alike] / ours[alike], 0) if ours[alike] else 0
            if alike.signature.depends_on_data and self._whole:
                left = 1
            elif not alike.signature.has_attributes:
                left = max(left, slower.get(alike, 0))
            if left > 1e-9:  # more than rounding
                found[op] = left * self._time(op) / self._whole if self._whole else 1
        return found

    def bytes_by_type(self, counts: Mapping[Op, float]) -> defaultdict[str | None, float]:
        sizes = defaultdict["str | None", float](float)
        for op in self._ops:
            sizes[op.type] += counts.get(op, 0) * self.tensor_bytes(op)
        return sizes

    def _has_sizes(self, op: Op) -> bool:
        return bool(op.work or op.name in self._times.shapes or (op.launch and op.launch.grid))

    def _likeness(self, op: Op) -> _Likeness:
        if op.activity in _MOVES_DATA and not op.work:
            return _Likeness(op.type or op.name)
        # A callback's attributes hold an address, which differs from run to run.
        signature = None if op.activity is Activity.CALLBACK else op.signature
        details = op.work or signature or self._times.shapes.get(op.name) or (op.kernel, op.launch)
        return _Likeness(op.type or op.name, details)

    def _amounts(self, counts: Mapping[Op, float]) -> defaultdict[_Likeness, float]:
        amounts = defaultdict[_Likeness, float](float)
        for op, alike in self._ops.items():
            size = self.tensor_bytes(op) if op.activity in _MOVES_DATA else 0
            if op.activity is Activity.HOST_COPY:  # it has no size, but it fills an argument
                size = self._argument_bytes
            amounts[alike] += counts.get(op, 0) * (size or 1)
        return amounts

    def _time(self, op: Op) -> int:
        return self._times.ops[op].time if op in self._times.ops else 0

    @cached_property
    def _call_times(self) -> dict[_Likeness, _Quartiles]:
        times, calls = Counter[_Likeness](), Counter[_Likeness]()
        for op, alike in self._likenesses.items():
            if op in self._times.ops and op.activity not in _MOVES_DATA:
                times[alike] += self._time(op)
                calls[alike] += self._times.ops[op].executions
        samples, found = self._times.samples(self._likenesses.get), {}
        for alike in (alike for alike, time in times.items() if time and calls[alike]):
            steps = sorted(samples[alike].values) if alike in samples else [1.0]
            scale, quarter = times[alike] / calls[alike] / (fmean(steps) or 1), len(steps) // 4
            quartiles = steps[quarter], median_low(steps), steps[-1 - quarter]
            found[alike] = _Quartiles(*(max(time * scale, 1) for time in quartiles))
        return found

    def _slower_than(self, other: UncountedOps) -> dict[_Likeness, float]:
        """For the ops that are clearly slower here, the share of their time that is new.

        A busy machine slows some steps, so this compares a quick step here with a slow one there.
        """
        if all(alike.signature.has_attributes for alike in self._ops.values()):
            return {}
        ours, theirs = self._call_times, other._call_times
        ratios = {a: times.middle / theirs[a].middle for a, times in ours.items() if a in theirs}
        counted = ratios.keys() - self._ops.values()
        machine = median_low([ratios[alike] for alike in counted] or [1])
        return {
            alike: 1 - machine / ratio
            for alike, ratio in ratios.items()
            if ours[alike].low > _CLEARLY_SLOWER * machine * theirs[alike].high
        }


def _does_work_itself(op: Op) -> bool:
    """XLA's loops and calls get a signature if the ops inside them have no events."""
    only_holds_ops = op.activity is Activity.CONTAINER and op.program_and_name and not op.signature
    is_transfer = op.kind is Kind.COPY or op.activity is Activity.RECEIVE
    return bool(op.work) or not (only_holds_ops or is_transfer)
