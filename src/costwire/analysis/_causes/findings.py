"""Findings and the verdict, and the events that a finding is about. See docs/method/why.md."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from ..._trace.events import UNCOUNTED
from ..._trace.intervals import Interval
from ..._trace.model import Trace
from ..._trace.ops import Kind, Op
from ..._trace.vocabulary.activities import WORK, Activity
from ..._trace.vocabulary.ops import stage_name, stage_path
from ..._trace.vocabulary.scopes import family_of, layer_of
from ..._trace.work.model import Peaks
from .._common.totals import TimeTotals
from .._common.units import format_bytes
from .._roofline.rates import runs_of
from .._tables import Row, frozen
from . import advice
from .advice import Explanation
from .compiling import UNNAMED
from .compute import OpEvidence
from .explanations import CAUSES
from .python_code import of_rival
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
    path: str = ""  # its chain of calls from the outside in, if the recording shows one
    several: tuple[str, ...] = ()  # the names that a subject such as "several functions" stands for


def findings_of(totals: CauseTotals, times: TimeTotals, given: Peaks) -> tuple[Finding, ...]:
    """The costliest comes first. `given` has the peak rates that the user knows."""
    kind = Kind.KERNEL if totals.has_accelerators else Kind.CPU
    counted_ops = (op for op in times.ops if op.kind is kind and op.whole_work)
    work = list(runs_of(times, counted_ops, given))
    ops = OpEvidence(totals, times, work)
    findings = [
        Finding(
            cause.value,
            draft.subject,
            min(totals.time_of(cause), draft.time or totals.time_of(cause)) / totals.whole,
            max(round(draft.occurrences), 1),
            draft.evidence,
            draft.advice,
            draft.path,
            draft.several,
        )
        for cause in _large_causes(totals.in_recording, totals.lacks_work)
        for draft in _explanations(cause, totals, ops)
    ]
    return (*sorted(findings, key=lambda finding: -finding.share), *_leak(totals))


def _explanations(cause: Cause, totals: CauseTotals, ops: OpEvidence) -> Iterable[Explanation]:
    """A thread that has the interpreter makes calls and copies seem slow."""
    if (place := totals.place(cause)).other:
        return [of_rival(totals, place._replace(inside=cause.value), totals.time_of(cause))]
    return CAUSES[cause].explain(totals, ops)


def verdict_of(times: Counter[Cause], totals: CauseTotals) -> str:
    lacks_work = totals.lacks_work
    causes = _large_causes(times, lacks_work)
    if totals.calls.may_wait_for_requests and Cause.HOST in causes:
        return UNCLEAR
    if not causes or (lacks_work and 2 * times[causes[0]] < sum(times.values())):
        return UNCLEAR
    if causes[0] is Cause.COMPUTE and len(causes) > 1:
        return f"partly {causes[1].value}-bound"
    return f"{causes[0].value}-bound"


def _large_causes(times: Counter[Cause], lacks_work: bool) -> list[Cause]:
    # Without the device's work, only what the host is seen to wait for is sure.
    causes = (Cause.INPUT, Cause.COMPILE) if lacks_work else tuple(Cause)
    whole = sum(times.values())
    large = (cause for cause in causes if times[cause] >= CAUSES[cause].least_share * whole > 0)
    return sorted(large, key=lambda cause: -times[cause])


def _leak(totals: CauseTotals) -> Iterator[Finding]:
    if leak := totals.leaks.fastest():
        allocator = f"The memory of {leak.allocator or 'the allocator'}"
        growth = f"by {format_bytes(leak.growth)} a step over {leak.steps:,} steps"
        by = f"; {leak.op} allocates what stays" if leak.op else ""
        evidence = f"{allocator} grew {growth}, to {format_bytes(leak.last_level)}{by}."
        yield Finding(LEAK, leak.op or leak.allocator, 0.0, leak.steps, evidence, advice.STOP_LEAK)


def names_in(finding: Finding) -> tuple[str, ...]:
    """The names of the functions, ops or stages that a finding is about."""
    return finding.several or (finding.subject,)


def evidence_in(trace: Trace, finding: Finding) -> list[bool]:
    """For each of the trace's ops, whether its events are those of the finding's subject."""
    activities = WORK if finding.cause == LEAK else CAUSES[Cause(finding.cause)].activities
    has_kernels = finding.cause == Cause.COMPUTE and any(op.kind is Kind.KERNEL for op in trace.ops)
    of_subject = {op.activity for op in trace.ops if (op.subject or UNNAMED) == finding.subject}
    is_warm_up = Activity.COMPILE in of_subject and Activity.RECOMPILE not in of_subject
    is_type = any(finding.subject == (op.type or op.name) for op in trace.ops)
    names = set(names_in(finding))

    def is_evidence(op: Op) -> bool:
        if op.activity not in activities or (has_kernels and op.kind is Kind.CPU):
            return False
        # All waits for input belong to one finding, and so does all the compiling of a warm-up.
        if op.activity is Activity.INPUT_WAIT or (op.activity is Activity.COMPILE and is_warm_up):
            return True
        if finding.cause == Cause.COMPUTE and not is_type:
            return finding.subject in (layer_of(op), op.source_line, family_of(op), op.name)
        return not names.isdisjoint(
            (op.name, op.type, op.subject, stage_name(stage_path(op.subject)))
        )

    return list(map(is_evidence, trace.ops))


def events_of(finding: Finding, trace: Trace, shown: Interval) -> Iterator[int]:
    """The events that a finding is about: those that count, and the runtime's within `shown`."""
    events, (first, last) = trace.events, shown
    for event in events.with_ops(evidence_in(trace, finding)):
        start, end = events.span(event)
        is_shown = trace.op_of(event).kind is Kind.RUNTIME and first < end and start < last
        if is_shown or events.steps[event] != UNCOUNTED:
            yield event
