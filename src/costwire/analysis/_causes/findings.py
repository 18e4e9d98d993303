"""Turning the totals into findings and a verdict. docs/why.md gives the thresholds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from .._common.totals import TimeTotals
from .._common.units import format_bytes
from .._roofline.rates import OpRuns
from .._tables import Row, frozen
from . import advice
from .compute import OpEvidence
from .table import CAUSES
from .totals import CauseTotals
from .workers import Cause

LEAK, UNCLEAR = "leak", "unclear"


@frozen
class Finding(Row):
    """One reason why the program takes as long as it does."""

    cause: str  # a field of `Breakdown`, or "leak"
    subject: str  # the stage, function or op
    share: float  # of the recording. A leak has 0
    count: int
    evidence: str
    advice: str  # empty if the recording supports none


def findings_of(
    totals: CauseTotals, times: TimeTotals, work: Sequence[OpRuns] = ()
) -> tuple[Finding, ...]:
    """The costliest comes first. With the ops' `work`, compute says what limits them."""
    ops = OpEvidence(totals, times, work)
    findings = [
        Finding(
            cause.value,
            draft.subject,
            min(totals.time_of(cause), draft.time or totals.time_of(cause)) / totals.whole,
            max(round(draft.occurrences), 1),
            draft.evidence,
            draft.advice,
        )
        for cause in _large_causes(totals.in_recording, totals.lacks_work)
        for draft in CAUSES[cause].explain(totals, ops)
    ]
    return (*sorted(findings, key=lambda finding: -finding.share), *_leak(totals))


def verdict_of(times: Counter[Cause], lacks_work: bool) -> str:
    causes = _large_causes(times, lacks_work)
    if not causes or (lacks_work and 2 * times[causes[0]] < sum(times.values())):
        return UNCLEAR
    if causes[0] is Cause.COMPUTE and causes[1:]:
        return f"partly {causes[1].value}-bound"
    return f"{causes[0].value}-bound"


def _large_causes(times: Counter[Cause], lacks_work: bool) -> list[Cause]:
    # Without the device's work, only what the host is seen to wait for is sure.
    causes, whole = (Cause.INPUT, Cause.COMPILE) if lacks_work else Cause, sum(times.values())
    large = (cause for cause in causes if times[cause] >= CAUSES[cause].least_share * whole > 0)
    return sorted(large, key=lambda cause: -times[cause])


def _leak(totals: CauseTotals) -> Iterator[Finding]:
    if leak := totals.leaks.fastest():
        allocator = f"The memory of {leak.allocator or 'the allocator'}"
        growth = f"by {format_bytes(leak.growth)} a step over {leak.steps:,} steps"
        by = f"; {leak.op} allocates what stays" if leak.op else ""
        evidence = f"{allocator} grew {growth}, to {format_bytes(leak.last_level)}{by}."
        yield Finding(LEAK, leak.op or leak.allocator, 0.0, leak.steps, evidence, advice.STOP_LEAK)
