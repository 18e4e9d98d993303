"""The events that a finding is about."""

from __future__ import annotations

from ..._trace.events import OUTSIDE_STEPS, UNCOUNTED
from ..._trace.grouping import family_of, layer_of
from ..._trace.intervals import Timetable
from ..._trace.model import Activity, Kind, Op, Trace
from ..._trace.vocabulary import stage_name, stage_path
from .._timelines.lanes import extent
from .findings import LEAK, Finding
from .runtime import UNNAMED
from .table import CAUSES
from .workers import WORK, Cause


def evidence_in(trace: Trace, finding: Finding) -> list[bool]:
    """For each of the trace's ops, whether its events are those of the finding's subject."""
    activities = WORK if finding.cause == LEAK else CAUSES[Cause(finding.cause)].activities
    has_kernels = finding.cause == Cause.COMPUTE and any(op.kind is Kind.KERNEL for op in trace.ops)
    own = {op.activity for op in trace.ops if (op.subject or UNNAMED) == finding.subject}
    is_warm_up = Activity.COMPILE in own and Activity.RECOMPILE not in own
    is_type = any(finding.subject == (op.type or op.name) for op in trace.ops)

    def is_evidence(op: Op) -> bool:
        if op.activity not in activities or (has_kernels and op.kind is Kind.CPU):
            return False
        # One finding has all the waits for input, and one all the compiling of a warm-up.
        if op.activity is Activity.INPUT_WAIT or (op.activity is Activity.COMPILE and is_warm_up):
            return True
        if finding.cause == Cause.COMPUTE and not is_type:
            return finding.subject in (layer_of(op), op.source_line, family_of(op), op.name)
        return finding.subject in (op.name, op.type, op.subject, stage_name(stage_path(op.subject)))

    return list(map(is_evidence, trace.ops))


def events_of(finding: Finding, trace: Trace) -> list[int]:
    """Those within the recording. A function's event gets the step in which it starts."""
    if not trace.has_start_times:
        return []
    events, (first, last) = trace.events, extent(trace)
    steps = Timetable((*own, i) for i, step in enumerate(trace.steps) for own in step.windows)
    found = [
        event
        for event in events.with_ops(evidence_in(trace, finding))
        if events.steps[event] != UNCOUNTED
        or (
            trace.op_of(event).kind is Kind.RUNTIME
            and first < events.end(event)
            and events.starts[event] < last
        )
    ]
    for event in found:
        if events.steps[event] == UNCOUNTED:
            step = steps.at(events.starts[event])
            events.steps[event] = OUTSIDE_STEPS if step is None else step
    return found
