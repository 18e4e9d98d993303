"""How often each op runs, counted so that the speed of the machine does not change it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from math import ceil, floor

from ..._trace.events import OUTSIDE_STEPS
from ..._trace.model import OF_PIPELINE, OP_KINDS, Activity, Kind, Op, Trace
from .._totals import StepSums

_MOST_STEPS_IN_ONE = 3  # whose ops a step can show, if the recording began while they were queued


class Executions:
    """A collector."""

    def __init__(self) -> None:
        self.steps = 0
        # For each op, the number of steps in which it ran once, twice and so on.
        self._steps_by_count: defaultdict[Op, Counter[int]] = defaultdict(Counter)
        self.outside: Counter[Op] = Counter()
        self.left_out: set[Op] = set()  # the recording shows only some of their executions

    def add(self, trace: Trace) -> None:
        # A pipeline works ahead for as long as it has time.
        of_model = [
            op.activity is Activity.HOST_COPY
            or (op.kind in OP_KINDS and op.activity not in (*OF_PIPELINE, Activity.INPUT_WAIT))
            for op in trace.ops
        ]
        for index, op in enumerate(trace.ops if trace.lacks_cheap_ops else ()):
            if of_model[index] and op.kind in (Kind.CPU, Kind.LAUNCH) and not op.program_and_name:
                self.left_out.add(op)
                of_model[index] = False
        sums, firsts = StepSums(trace), dict[Op, int]()
        first_equal = [firsts.setdefault(op, index) for index, op in enumerate(trace.ops)]

        def counts(step: int) -> Counter[int]:
            found = Counter[int]()
            for op, count in sums.of(step)[1].items():
                if count and of_model[op]:
                    found[first_equal[op]] += count
            return found

        (usual, varying), seen = _middle_steps(trace, counts), Counter[tuple[int, int]]()
        for step in map(counts, range(len(trace.steps))):
            # The profiler can start and stop while work is queued. The first steps then show some
            # ops of earlier ones, and the last lack some of their own. They count as usual steps.
            if all(op in varying or n <= _MOST_STEPS_IN_ONE * usual[op] for op, n in step.items()):
                seen.update({**step, **usual}.items())
            else:
                seen.update(step.items())
        for (index, count), steps in seen.items():
            self._steps_by_count[trace.ops[index]][count] += steps
        outside = counts(OUTSIDE_STEPS).items()
        self.outside.update({trace.ops[op]: count for op, count in outside if count > usual[op]})
        self.steps += len(trace.steps)

    def merge(self, other: Executions) -> None:
        self.steps += other.steps
        for op, steps_by_count in other._steps_by_count.items():
            self._steps_by_count[op].update(steps_by_count)
        self.outside.update(other.outside)
        self.left_out |= other.left_out

    def in_steps(self) -> Counter[Op]:
        return Counter({op: _total(steps) for op, steps in self._steps_by_count.items()})

    def in_a_part(self, share: Fraction, knows_steps: bool) -> Iterator[tuple[Op, float, float]]:
        """The least and the most that each op would run in a recording of this share of the steps.

        What comes only in some steps, such as an evaluation, comes a whole number of times.
        """
        for op in {*self._steps_by_count, *self.outside}:
            steps_by_count, once = self._steps_by_count.get(op, Counter()), self.outside[op]
            each_step = min(steps_by_count) if sum(steps_by_count.values()) == self.steps else 0
            extra = _total(steps_by_count) - each_step * self.steps
            occasions = sum(steps for count, steps in steps_by_count.items() if count > each_step)
            if once and (occasions or not knows_steps):  # it may be the last of those
                extra, occasions, once = extra + once, occasions + 1, 0
            always = each_step * self.steps * share.numerator / share.denominator + once
            least, most = whole_occasions(occasions, share)
            each = extra / (occasions or 1)
            yield op, always + least * each, always + most * each


def whole_occasions(count: int, share: Fraction) -> tuple[int, int]:
    return floor(count * share), ceil(count * share)


def _total(steps_by_count: Counter[int]) -> int:
    return sum(count * steps for count, steps in steps_by_count.items())


def _middle_steps(
    trace: Trace, counts: Callable[[int], Counter[int]]
) -> tuple[Counter[int], set[int]]:
    """The ops that run equally often in each of the middle steps, and the other ops of those."""
    steps = next((n for n in range(len(trace.steps), 0, -1) if counts(n - 1)), 0)
    if not (edge := steps // 4):
        return Counter(), set()
    usual, seen = counts(edge), set[int]()
    for step in map(counts, range(edge, steps - edge)):
        usual = Counter({op: count for op, count in usual.items() if step[op] == count})
        seen.update(step)
    return usual, seen - usual.keys()
