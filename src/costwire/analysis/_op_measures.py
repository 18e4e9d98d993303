"""Every measure of every op, with the op's scopes: the data for `convert --to pprof`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .. import Error
from .._collect.collect import AnalysisInputs, collect
from .._notes import Note
from .._trace.model import PS_PER_NS
from .._trace.ops import Kind
from .._trace.requirements import TIMES_OR_MEMORY
from .._trace.vocabulary.scopes import scopes
from ._common.selection import Selection
from ._common.totals import TimeTotals
from ._memory_totals import MemoryTotals

if TYPE_CHECKING:
    from concurrent.futures import Executor


class Measure(NamedTuple):
    name: str
    unit: str


class ScopedOp(NamedTuple):
    scopes: tuple[str, ...]
    name: str
    type: str
    device: str


class OpMeasures(NamedTuple):
    measures: list[Measure]  # only those that some op has, the most useful first
    values: dict[ScopedOp, Counter[Measure]]
    wall_ns: int
    notes: list[Note]


_TIME, _EXECUTIONS = Measure("time", "nanoseconds"), Measure("executions", "count")
_TIME_BY_KIND = {kind: Measure(kind.value, "nanoseconds") for kind in Kind}
_BYTES = [Measure(name, "bytes") for name in ("output", "temp", "persistent")]


def op_measures(
    source: AnalysisInputs,
    step: int | None,
    tag: str | None,
    step_function: str | None,
    executor: Executor | None,
) -> OpMeasures:
    requirements = TIMES_OR_MEMORY._replace(causes=False).with_steps_of(step_function)
    collected = collect(source, requirements, (TimeTotals, MemoryTotals), step, tag, executor)
    times = collected[TimeTotals]
    ranked, notes = Selection().kinds(times.ops, times.wall is not None)
    values: defaultdict[ScopedOp, Counter[Measure]] = defaultdict(Counter)
    for op, measure, value in _values(times, collected[MemoryTotals], ranked):
        values[op][measure] += value
    present = {measure for row in values.values() for measure in row}
    if not present:
        raise Error("no op has a time or a size, so there is nothing for a profile")
    if len({op.kind for op in times.ops}) > 1:
        kinds = " and ".join(kind.value for kind in ranked)
        notes = [Note(f"The profile's time is {kinds} time; -sample_index picks another kind.")]
    return OpMeasures(
        [m for m in (_TIME, _EXECUTIONS, *_TIME_BY_KIND.values(), *_BYTES) if m in present],
        values,
        (times.wall or 0) // PS_PER_NS,
        [*collected.notes, *notes, *times.notes()],
    )


def _values(
    times: TimeTotals, memory: MemoryTotals, ranked: Sequence[Kind]
) -> Iterator[tuple[ScopedOp, Measure, int]]:
    by_name = {}
    for op, sums in times.ops.items():
        scoped = ScopedOp(tuple(scopes(op.made_from or op.name)), op.name, op.type or "", op.device)
        nanoseconds = (sums.time + PS_PER_NS // 2) // PS_PER_NS
        if op.kind is not Kind.COPY:
            by_name[op.name] = scoped
        yield scoped, _TIME_BY_KIND[op.kind], nanoseconds
        if op.kind in ranked:
            yield scoped, _TIME, nanoseconds
            yield scoped, _EXECUTIONS, sums.executions
    for (name, device), used in memory.footprints.items():
        scoped = by_name.get(name) or ScopedOp(tuple(scopes(name)), name, "", device)
        for measure, size in zip(_BYTES, used.by_purpose()):
            if size:
                yield scoped._replace(device=device), measure, size
