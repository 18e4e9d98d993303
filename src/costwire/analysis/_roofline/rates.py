"""The rates at which ops compute and move data, and how near those are to a device's peaks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import Any, NamedTuple

from ..._errors import Error, quoted
from ..._notes import Note, counted, listed
from ..._trace.model import micros
from ..._trace.ops import Kind, Op, Work
from ..._trace.vocabulary.ops import asynchronous_part
from ..._trace.work.model import Chip, Peaks
from .._common.totals import OpSums, TimeTotals

PS_PER_S = 10**12
COMPUTE, MEMORY = "compute", "memory"
TOLERANCE = 1.1  # a rate may exceed a peak by this factor, as times are rounded and counts nominal


class OpRuns(NamedTuple):
    """The executions of one op on one device that all do the same work."""

    op: Op  # on a GPU, with the kernel that took the longest
    executions: int
    time: int  # in picoseconds, for all of them
    peaks: Peaks = Peaks()
    executions_outside_steps: int = 0
    is_too_fast: bool = False  # true if its device cannot have done that work in that time

    @property
    def work_time(self) -> int:
        """The time from which to take a rate, or 0 if the op's time is not that of its work.

        Launching a kernel or starting a copy takes a time unrelated to its size. The wait for a
        copy's end is used only if a peak bandwidth shows that the copy may have lasted no longer.
        """
        part, work = asynchronous_part(self.op), self.op.work
        is_judged = work and work.bytes and self.peaks.bytes_per_second
        is_apart = part == "start" or (part == "done" and not is_judged)
        return 0 if self.op.kind is Kind.LAUNCH or is_apart or self.is_too_fast else self.time


class WorkFigures(NamedTuple):
    """The fields of `OpCost` that come from an op's work."""

    count: int  # type: ignore[assignment]
    total_us: float | None
    flops: float | None
    bytes_accessed: float | None
    flops_per_second: float | None
    bytes_per_second: float | None
    intensity: float | None
    peak_share: float | None
    lost_us: float | None
    bound: str | None
    origin: str | None
    covered_share: float | None
    dtype: str | None
    peak_flops_per_second: float | None
    unknown_parts: tuple[str, ...]


def runs_of(totals: TimeTotals, ops: Iterable[Op], given: Peaks) -> Iterator[OpRuns]:
    """Join each op's kernels into one `OpRuns`. `given` overrides the recorded peaks."""
    alike: defaultdict[tuple[Any, ...], list[Op]] = defaultdict(list)
    for op in ops:
        alike[op.name, op.work, op.type, op.kind, op.device].append(op)
    for parts in alike.values():
        op = max(parts, key=lambda part: (totals.ops[part].time, part.kernel or ""))
        sums = OpSums(0)
        for part in parts:
            sums.add(totals.ops[part])
        chip = totals.chips.get(op.device, Chip())
        recorded = chip.peaks if given.flops_per_second else chip.peaks_for(op)
        # Only recorded peaks can show that a rate is impossible, as a given peak may be too low.
        judged = Peaks(*(None if theirs else rate for rate, theirs in zip(recorded, given)))
        limits = _least_times(op.work, judged).values() if op.work else ()
        is_too_fast = sums.executions * max(limits, default=0) > TOLERANCE * sums.time
        peaks = recorded.overridden_by(given)
        yield OpRuns(op, sums.executions, sums.time, peaks, sums.executions_outside, is_too_fast)


def given_peaks(flops: float | None, bandwidth: float | None) -> Peaks:
    for rate in (flops, bandwidth):
        if rate is not None and not 1 <= rate < inf:
            raise Error(f"a peak rate must be a number from 1 up, not {quoted(rate)}")
    return Peaks(flops, bandwidth)


def figures_of(all_runs: Sequence[OpRuns], is_one_op: bool = False) -> WorkFigures:
    """FLOPs and bytes are means per execution. In a group, ops that lack them count as 0."""
    count, time = sum(runs.executions for runs in all_runs), sum(runs.time for runs in all_runs)
    with_flops = [(runs, runs.op.work) for runs in all_runs if runs.op.work]
    with_bytes = [(runs, work) for runs, work in with_flops if work.bytes is not None]

    def mean_and_rate(known: list[tuple[OpRuns, Work]], field: str) -> tuple[Any, float | None]:
        if not known:
            return None, None
        amounts = [(runs, runs.executions * getattr(work, field)) for runs, work in known]
        executions = sum(runs.executions for runs, _ in known) if is_one_op else count
        total = sum(amount for _, amount in amounts)
        timed = sum(amount for runs, amount in amounts if runs.work_time)
        return (
            total / executions if total % executions else total // executions,
            ratio(timed * PS_PER_S, sum(runs.work_time for runs, _ in known)),
        )

    flops, flops_per_second = mean_and_rate(with_flops, "flops")
    accessed, bytes_per_second = mean_and_rate(with_bytes, "bytes")
    least = rated = 0.0
    time_by_bound: Counter[str] = Counter()
    for runs, work in with_flops:
        if runs.work_time and runs.op.whole_work and (limits := _least_times(work, runs.peaks)):
            least += runs.executions * max(limits.values())
            rated += runs.time
            if len(limits) == 2:
                time_by_bound[max(limits, key=lambda bound: limits[bound])] += runs.time
    longest = max(with_flops, key=lambda pair: (pair[0].time, pair[1].flops), default=None)
    return WorkFigures(
        count=count,
        total_us=micros(time) if time else None,
        flops=flops,
        bytes_accessed=accessed,
        flops_per_second=flops_per_second,
        bytes_per_second=bytes_per_second,
        intensity=ratio(
            sum(runs.executions * work.flops for runs, work in with_bytes),
            sum(runs.executions * (work.bytes or 0) for runs, work in with_bytes),
        ),
        peak_share=ratio(least, rated),
        lost_us=micros(max(rated - least, 0)) if rated else None,
        bound=max(sorted(time_by_bound), key=lambda bound: time_by_bound[bound], default=None),
        origin=", ".join(sorted({work.origin for _, work in with_flops})) or None,
        covered_share=ratio(sum(runs.time for runs in all_runs if runs.op.has_all_flops), time),
        dtype=longest and longest[1].dtype,
        peak_flops_per_second=longest and longest[0].peaks.flops_per_second,
        unknown_parts=tuple(sorted({name for runs in all_runs for name in runs.op.unknown_parts})),
    )


def notes_on_unknown_parts(ops: Iterable[Op]) -> Iterator[Note]:
    """Name what is missing from the ops whose work is counted in part."""
    partly_known = [op for op in ops if op.work and op.signature]
    if names := sorted({name for op in partly_known for name in op.unknown_parts}):
        some_ops = counted(len({op.name for op in partly_known}), "op")
        yield Note(f"The work of {some_ops} is a lower bound: it lacks {listed(names, 'and')}.")


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _least_times(work: Work, peaks: Peaks) -> dict[str, float]:
    """The picoseconds that one execution needs for each resource whose peak is known."""
    limits = {}
    if peaks.bytes_per_second and work.bytes is not None:
        moved = work.bytes if work.off_chip_bytes is None else work.off_chip_bytes
        limits[MEMORY] = moved * PS_PER_S / peaks.bytes_per_second
    if peaks.flops_per_second:
        limits[COMPUTE] = work.flops * PS_PER_S / peaks.flops_per_second
    return limits
