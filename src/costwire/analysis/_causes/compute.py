"""The explanation of compute: which ops take the time, and whether any of it can be saved."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ..._notes import listed
from ..._trace.ops import Kind, Op
from ..._trace.vocabulary.activities import WORK
from ..._trace.vocabulary.ops import float_bits, is_on_a_tpu, overhead_of
from ..._trace.vocabulary.scopes import BACKWARD, RECOMPUTE, pass_of, says_nothing
from .._common.selection import Leaders, Selection, leaders, row_name
from .._common.totals import TimeTotals
from .._common.units import format_picoseconds
from .._roofline.rates import MEMORY, OpRuns, figures_of
from . import advice
from .advice import Explanation
from .totals import CauseTotals
from .workers import Cause

_MOST_TYPES_NAMED = 3
_LEAST_SHARE_NAMED = 0.05  # of the op time
_LEAST_OVERHEAD = 0.15  # of the op time
_LEAST_SAVING = 0.05  # of the recording
_LEAST_TENSOR_CORE_PEAK = 50e12  # FLOP/s. A slower GPU has no tensor cores
_LEAST_INTENSITY = 50  # FLOPs for each byte, for tensor cores to speed a product up


class OpEvidence:
    """The mean times of the ops that compute on the workers. A name replaces a missing type."""

    def __init__(self, causes: CauseTotals, times: TimeTotals, work: Sequence[OpRuns]) -> None:
        self.totals, self.shapes = times, times.shapes
        self.work = work  # for the ops whose FLOPs are known
        self.times: dict[Op, float] = {}
        self.type_times: defaultdict[str, float] = defaultdict(float)
        self.type_counts: defaultdict[str, float] = defaultdict(float)
        self._workers = causes.workers
        for op, sums in times.ops.items():
            if op.activity in WORK and (not causes.devices or op.device in causes.devices):
                self.times[op] = sums.time / causes.workers
                self.type_times[op.type or op.name] += sums.time / causes.workers
                self.type_counts[op.type or op.name] += sums.executions / causes.workers
        self.whole = sum(self.type_times.values())

    @property
    def trains(self) -> bool:
        return any(pass_of(op) == BACKWARD for op in self.times)

    def overhead_times(self) -> dict[str, float]:
        times: defaultdict[str, float] = defaultdict(float)
        for op, time in self.times.items():
            if overhead := _overhead(op):
                times[overhead] += time
        return times

    def float_bits_of(self, op: Op) -> set[int]:
        inputs, outputs = self.shapes.get(op.name) or ((), ())
        return {float_bits(tensor.dtype) for tensor in inputs or outputs or ()} - {0}

    def share_of(self, all_runs: Sequence[OpRuns]) -> float:
        return sum(runs.time for runs in all_runs) / self._workers / self.whole


def of_compute(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    ran = f"Ops ran for {format_picoseconds(totals.time_of(Cause.COMPUTE))}"
    if foreign := _of_foreign_work(totals, ops):
        yield foreign
        return
    if not ops.whole:
        yield Explanation("ops", 1, f"{ran}, and the recording does not say which.")
        return
    first, *others = _groupings(ops)
    subject, selection = first.rows[0][0], Selection(first.by)
    its_ops = {op for op in ops.times if (row_name(op, selection) or op.name) == subject}
    its_ops = its_ops or {op for op in ops.times if op.type == subject}

    def shares(rows: list[tuple[str, float]]) -> str:
        large = [row for row in rows if row[1] >= _LEAST_SHARE_NAMED * ops.whole]
        return listed([f"{n} ({t / ops.whole:.0%})" for n, t in large or rows[:1]], "and")

    others.sort(key=lambda other: other.by != "layer" or other.is_one_place)
    where = f"; by {others[0].by}, {shares(others[0].named)}" if others else ""
    saving, change = _saving(totals, ops)
    remarks = ", and ".join(filter(None, [_limit(ops, subject, its_ops), saving]))
    evidence = f"{ran}, led by {shares(first.rows)}{where}.{remarks and f' {remarks}.'}"
    count = sum(ops.totals.ops[op].executions for op in its_ops) / totals.workers
    longest = max(its_ops, key=lambda op: (ops.times[op], op.name), default=None)
    yield Explanation(subject, count, evidence, change, path=totals.calls.path_to(longest))


def _of_foreign_work(totals: CauseTotals, ops: OpEvidence) -> Explanation | None:
    """One step can be chosen while the ops of another step or thread run across it."""
    name, time = next(iter(largest_first(totals.calls.foreign_work)), ("", 0))
    if not time or 2 * time < totals.time_of(Cause.COMPUTE):
        return None
    evidence = (
        f"Ops of {name} ran for {format_picoseconds(time)}, but another thread or step called it. "
        f"This step's own ops ran for {format_picoseconds(ops.whole)}."
    )
    return Explanation(name, 1, evidence, advice.RUN_APART, time, totals.calls.paths.get(name, ""))


def _groupings(ops: OpEvidence) -> list[Leaders]:
    """The leading ops by type, layer and so on. Types are left out if the top one says nothing."""
    types = largest_first(ops.type_times)[:_MOST_TYPES_NAMED]
    is_vague = says_nothing(types[0][0])
    groupings = ("layer", "source", "family") if is_vague else ("layer", "source")
    least = _LEAST_SHARE_NAMED * ops.whole
    others = [top for top in leaders(ops.times.items(), groupings) if top.named[0][1] >= least]
    return others if is_vague and others else [Leaders("type", types, types), *others]


def _limit(ops: OpEvidence, subject: str, its_ops: set[Op]) -> str:
    """Say what limits these ops, if the device's peaks are known."""
    names = {(op.name, op.type) for op in its_ops}
    all_runs = [runs for runs in ops.work if (runs.op.name, runs.op.type) in names]
    if 2 * ops.share_of(all_runs) * ops.whole < sum(ops.times[op] for op in its_ops):
        return ""
    figures = figures_of(all_runs)
    if figures.bound == MEMORY:
        return f"{subject} is limited by memory ({figures.peak_share:.0%} of the peak)"
    if figures.bound:
        peak = f"the peak for {figures.dtype}" if figures.dtype else "the peak"
        return f"{subject} is limited by arithmetic ({figures.peak_share:.0%} of {peak})"
    return ""


def _overhead(op: Op) -> str | None:
    return "recomputation" if op.program_and_name and pass_of(op) == RECOMPUTE else overhead_of(op)


def _saving(totals: CauseTotals, ops: OpEvidence) -> tuple[str, str]:
    """A clause on time that can be saved, and the advice for it."""
    if overheads := largest_first(ops.overhead_times()):
        overhead, time = overheads[0]
        share = time / ops.whole
        if (
            share >= _LEAST_OVERHEAD
            and share * totals.time_of(Cause.COMPUTE) >= _LEAST_SAVING * totals.whole
        ):
            change = advice.for_program(advice.FOR_OVERHEADS[overhead], totals.libraries)
            if overhead == "casts" and not totals.has_accelerators and _casts_16_bits(ops):
                change = advice.USE_32_BITS
            if overhead == "copies" and not _copies_arguments(totals, ops):
                change = ""
            return f"{share:.0%} of the op time goes to {overhead}", change
    wide = [runs for runs in ops.work if min(ops.float_bits_of(runs.op), default=0) >= 32]
    if (share := ops.share_of([runs for runs in wide if _gains_from_16_bits(runs, ops)])) >= 0.5:
        dtype = "bfloat16" if any(map(is_on_a_tpu, ops.times)) else "float16"
        change = advice.for_program(advice.USE_16_BITS, totals.libraries).format(dtype)
        return f"{share:.0%} of the op time is in float32 or wider", change
    return "", ""


def _copies_arguments(totals: CauseTotals, ops: OpEvidence) -> bool:
    """A copy that runs more often than its function is in a loop, where donating is no help."""
    copies = (op for op in ops.times if _overhead(op) == "copies")
    slowest = max(copies, key=lambda op: (ops.times[op], op.name))
    calls = max(
        (totals.subject_counts[call] for call in totals.subjects(Cause.DISPATCH)), default=0
    )
    return ops.totals.ops[slowest].executions <= max(calls, totals.steps)


def _casts_16_bits(ops: OpEvidence) -> bool:
    casts = (op for op in ops.times if overhead_of(op) == "casts")
    slowest = ops.shapes.get(max(casts, key=lambda op: (ops.times[op], op.name)).name)
    tensors = (*(slowest.inputs or ()), *(slowest.outputs or ())) if slowest else ()
    return any(float_bits(tensor.dtype) == 16 for tensor in tensors)


def _gains_from_16_bits(runs: OpRuns, ops: OpEvidence) -> bool:
    """In 16 bits, an accelerator moves half the bytes, and a GPU's tensor cores do more.

    A TPU's products gain nothing, as it multiplies float32 numbers in 16 bits anyway.
    """
    if runs.op.kind is not Kind.KERNEL:
        return False
    figures = figures_of([runs])
    chip = ops.totals.chips.get(runs.op.device)
    peak = (chip and chip.peaks.flops_per_second) or runs.peaks.flops_per_second or 0
    has_tensor_cores = runs.op.kernel and peak >= _LEAST_TENSOR_CORE_PEAK
    is_product = (figures.intensity or 0) >= _LEAST_INTENSITY
    is_at_memory_limit = figures.bound == MEMORY and (figures.peak_share or 0) >= 0.5
    return bool(has_tensor_cores and is_product) or is_at_memory_limit


def largest_first(values: Mapping[str, float]) -> list[tuple[str, float]]:
    # Rounding makes ties the same in whatever order the values were summed.
    return sorted(values.items(), key=lambda item: (-round(item[1], 3), item[0]))
