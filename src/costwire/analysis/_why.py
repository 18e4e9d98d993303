"""Why a program takes as long as it does, and what to change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from math import ceil
from statistics import median
from typing import TYPE_CHECKING, Any

from .._collect.collect import AnalysisInputs, collect
from .._collect.precedence import Collected
from .._notes import Note, detail, warnings_first, with_counts
from .._trace.model import micros
from .._trace.requirements import CAUSES
from .._trace.vocabulary.ops import StagePath
from .._trace.work.model import Peaks
from ._causes.compute import largest_first
from ._causes.findings import Finding, findings_of, verdict_of
from ._causes.slow_steps import SlowStep
from ._causes.totals import CauseTotals
from ._causes.workers import Cause
from ._common.totals import MOST_SAMPLED, TimeTotals
from ._roofline.rates import given_peaks
from ._tables import Result, Row, frozen

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MOST_PHASES = 20


@frozen
class Breakdown(Row):
    """Microseconds by cause. Every instant has exactly one."""

    compute: float
    input: float
    compile: float
    transfer: float
    collective: float
    dispatch: float
    host: float


@frozen
class StepBreakdown(Row):
    step: int | None
    wall_us: float
    compute_us: float
    input_us: float
    compile_us: float
    transfer_us: float
    collective_us: float
    dispatch_us: float
    host_us: float


@frozen
class Stage(Row):
    """A stage of the input pipeline, and how long the steps waited for it."""

    name: str
    depth: int  # it feeds the nearest stage above it whose depth is one less
    own_us: float
    total_us: float  # with the stages that feed it


@frozen
class Phase(Row):
    """A compiled function, or a large function or annotation of the program."""

    name: str
    calls: int
    wall_us: float
    # Of one call. That of a compiled function lasts until its work is done.
    median_us: float | None = None
    p95_us: float | None = None


@frozen
class Why(Result):
    verdict: str  # of the whole recording
    steps: int
    wall_us: float  # of the steps
    breakdown: Breakdown  # adds up to `wall_us`
    between_steps: Breakdown | None  # if the gaps take a tenth of the time that the steps span
    findings: tuple[Finding, ...]  # costliest first
    stages: tuple[Stage, ...]  # a tree, from the model down to the sources
    by_step: tuple[StepBreakdown, ...]
    notes: tuple[Note, ...]
    recording_us: float | None = None
    recording_breakdown: Breakdown | None = None  # adds up to `recording_us`
    steps_verdict: str | None = None
    phases: tuple[Phase, ...] = ()  # longest first
    slow_steps: tuple[SlowStep, ...] = ()  # longest first

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return Finding, self.findings


def why(
    source: AnalysisInputs,
    *,
    step: int | None = None,
    tag: str | None = None,
    step_function: str | None = None,
    executor: Executor | None = None,
    peak_flops: float | None = None,
    peak_bandwidth: float | None = None,
) -> Why:
    """Give every instant of the recording to one cause, and explain the causes that cost the most.

    The peaks are as in `costs`. They tell whether arithmetic or memory limits the top ops.
    """
    given = given_peaks(peak_flops, peak_bandwidth)
    requirements = CAUSES.with_steps_of(step_function)
    collected = collect(source, requirements, (CauseTotals, TimeTotals), step, tag, executor)
    return why_result(collected, given, collected.notes)


def why_result(collected: Collected, given: Peaks, input_notes: Iterable[Note] = ()) -> Why:
    """Make the answer from what the collectors found.

    Before this, `collect` has read each file, `build_trace` has made a trace of each profile, and
    two collectors have taken from each trace what they need. `CauseTotals` gave every instant to a
    cause and a subject, and `TimeTotals` added up each op's time.
    """
    totals, times = collected[CauseTotals], collected[TimeTotals]
    notes = [*totals.notes(), *with_counts(times.trace_notes), *input_notes]
    if totals.steps > MOST_SAMPLED:
        notes.append(detail(f"Only the first {MOST_SAMPLED:,} steps are listed one by one."))
    return Why(
        verdict=verdict_of(totals.in_recording, totals),
        steps=totals.steps,
        wall_us=micros(sum(totals.in_steps.values())),
        breakdown=_breakdown(totals.in_steps),
        between_steps=_breakdown(totals.long_gaps) if any(totals.long_gaps.values()) else None,
        findings=findings_of(totals, times, given),
        stages=tuple(_stages(totals.stage_times)),
        by_step=tuple(
            StepBreakdown(step.number, micros(sum(times)), *map(micros, times))
            for step, times, _ in totals.first_steps
        ),
        notes=tuple(warnings_first(notes)),
        recording_us=micros(totals.whole),
        recording_breakdown=_breakdown(totals.in_recording),
        steps_verdict=verdict_of(totals.in_steps, totals),
        phases=tuple(_phases(totals)),
        slow_steps=totals.slow_steps(),
    )


def _phases(totals: CauseTotals) -> Iterator[Phase]:
    for name, time in largest_first(totals.phase_times)[:_MOST_PHASES]:
        if time > 0:
            figures = _median_and_p95(totals.phase_durations[name])
            yield Phase(name, round(totals.phase_calls[name]), micros(time), *figures)


def _median_and_p95(durations: Iterable[int]) -> tuple[float, ...]:
    """Nothing, if there are no durations."""
    if not (in_order := sorted(durations)):
        return ()
    return micros(median(in_order)), micros(in_order[ceil(95 * len(in_order) / 100) - 1])


def _breakdown(times: Counter[Cause]) -> Breakdown:
    return Breakdown(*(micros(times[cause]) for cause in Cause))


def _stages(self_times: Mapping[StagePath, float]) -> Iterator[Stage]:
    totals: dict[StagePath, float] = {}
    for path, time in self_times.items():
        for depth in range(1, len(path) + 1):
            totals[path[:depth]] = totals.get(path[:depth], 0) + time
    for path in sorted(totals):
        yield Stage(
            path[-1].partition("(")[0],
            len(path) - 1,
            micros(self_times[path]),
            micros(totals[path]),
        )
