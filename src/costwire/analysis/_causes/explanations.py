"""The table of causes, and the explanation of dispatch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ..._notes import counted
from ..._trace.vocabulary.activities import COMPILING, INPUT_PIPELINE, WORK, Activity
from .._common.units import format_picoseconds as _time
from . import advice
from .advice import Explanation
from .compiling import of_compile
from .compute import OpEvidence, largest_first, of_compute
from .exchanges import of_collective, of_transfer
from .feeding import of_input
from .frames import FEWEST_EAGER_FUNCTIONS, Culprit
from .python_code import of_host
from .subjects import LEAST_SHARE, LEAST_SHARE_OF_DISPATCH
from .totals import CauseTotals
from .workers import Cause

_MOST_OPS_IN_EAGER_CALL = 3
_MANY_ARGUMENTS = 100


def of_dispatch(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    """The time goes to eager calls, to calls of compiled functions, or to many small ops."""
    calls = sum(totals.subject_counts[function] for function in totals.subjects(Cause.DISPATCH))
    op_count, place = sum(ops.type_counts.values()), totals.place(Cause.DISPATCH)
    is_one_by_one = op_count <= _MOST_OPS_IN_EAGER_CALL * calls
    if len(place.compiled_calls) >= FEWEST_EAGER_FUNCTIONS or (
        calls > totals.steps and is_one_by_one
    ):
        yield _of_eager_calls(totals, calls, place)
    elif calls and (not op_count or 2 * totals.call_overhead >= totals.time_of(Cause.DISPATCH)):
        yield _of_compiled_calls(totals)
    elif op_count:
        yield _of_small_ops(totals, ops, op_count)


def _of_eager_calls(totals: CauseTotals, calls: float, place: Culprit) -> Explanation:
    time, work = totals.time_of(Cause.DISPATCH), totals.time_of(Cause.COMPUTE)
    name = max(totals.subjects(Cause.DISPATCH), key=lambda call: totals.subject_counts[call]).name
    each = f"took {_time(time / calls)} each to dispatch, for {_time(work / calls)} of work"
    evidence = f"{counted(round(calls), 'small call')}, such as {name}, {each}."
    change = advice.for_program(advice.COMPILE_THE_STEP, totals.libraries)
    if place.calls > 1 and place.compiled_calls and 2 * place.time >= time:
        name = place.name
        evidence += f" Most of that time is in {place.place}."
        change = advice.for_program(advice.COMPILE_IT, totals.libraries).format(name)
    return Explanation(name, calls, evidence, change, path=place.path)


def _of_compiled_calls(totals: CauseTotals) -> Explanation:
    first, *others = totals.subjects(Cause.DISPATCH)
    time, steps, remark = totals.time_of(Cause.DISPATCH), totals.steps, totals.read_back_remark()
    in_steps, work = totals.in_steps[Cause.DISPATCH], totals.in_steps[Cause.COMPUTE]
    each = f"took {_time(in_steps / steps)} in each step, for {_time(work / steps)} of work"
    outside = time - in_steps if time - in_steps >= LEAST_SHARE * time else 0
    if outside:
        each += f", and {_time(outside)} outside the steps"
    arguments = max(map(len, totals.calls.versions.get(first.name, ())), default=0)
    if arguments >= _MANY_ARGUMENTS:
        remark = f" Each call has {arguments:,} arrays as arguments."
    evidence = f"Calling {first.name}{' and others' if others else ''} {each}.{remark}"
    if steps <= 1 or in_steps <= outside:
        change = ""
    elif arguments >= _MANY_ARGUMENTS:
        change = advice.for_program(advice.FEWER_ARGUMENTS, totals.libraries)
    elif remark and totals.has_accelerators:  # without the wait, the device would hide the calls
        change = advice.READ_BACK_LESS
    else:
        change = advice.for_program(advice.FEWER_CALLS, totals.libraries)
    path = totals.calls.paths.get(first.name, "")
    return Explanation(first.name, totals.subject_counts[first], evidence, change, path=path)


def _of_small_ops(totals: CauseTotals, ops: OpEvidence, count: float) -> Explanation:
    time, work = totals.time_of(Cause.DISPATCH), totals.time_of(Cause.COMPUTE)
    name, _ = largest_first(ops.type_counts)[0]
    what = counted(round(count), "kernel" if totals.has_accelerators else "op")
    if round(count) == 1:
        evidence = f"The call took {_time(time + work)}, around {what} of {_time(work)}."
        return Explanation(name, count, evidence)
    each = f"ran for {_time(work / count)} on average, with {_time(time / count)} lost to starting"
    evidence = f"{what}, such as {name}, {each} each one."
    can_fuse = "tensorflow" in totals.libraries and not any(op.program_and_name for op in ops.times)
    change = advice.FUSE_OPS if can_fuse else advice.LARGER_BATCH
    return Explanation(name, count, evidence, change, path=totals.place(Cause.DISPATCH).path)


class CauseRow(NamedTuple):
    """What the findings and the report need to know of one cause."""

    explain: Callable[[CauseTotals, OpEvidence], Iterator[Explanation]]
    caption: str
    colour: str
    activities: tuple[Activity, ...]  # of the events in which to look for a finding's subject
    host_events: Mapping[Activity, str] = {}  # those that the timeline shows, and what each does
    least_share: float = LEAST_SHARE  # of the time, for it to be a finding


CAUSES = {
    Cause.COMPUTE: CauseRow(of_compute, "ops or kernels run", "#74abe6", WORK),
    Cause.INPUT: CauseRow(
        of_input,
        "the model waits for its input",
        "#f2a23c",
        (Activity.INPUT_WAIT, *INPUT_PIPELINE, Activity.FRAME),
        {Activity.INPUT_WAIT: "waiting for input"},
    ),
    Cause.COMPILE: CauseRow(
        of_compile,
        "a function is traced or compiled",
        "#bb93e3",
        (*COMPILING, Activity.AUTOTUNE),
        {
            Activity.COMPILE: "compiling",
            Activity.RECOMPILE: "compiling again",
            Activity.AUTOTUNE: "trying kernels",
        },
    ),
    Cause.TRANSFER: CauseRow(
        of_transfer,
        "data is copied, and nothing computes",
        "#4cc3b0",
        (Activity.COPY, Activity.HOST_COPY, Activity.RECEIVE, Activity.FRAME),
        {Activity.HOST_COPY: "copying"},
    ),
    Cause.COLLECTIVE: CauseRow(
        of_collective,
        "devices exchange results or wait for each other",
        "#97c75b",
        (Activity.COLLECTIVE,),
    ),
    Cause.DISPATCH: CauseRow(
        of_dispatch,
        "the framework starts calls and ops",
        "#ead75e",
        (Activity.CALL, Activity.FRAME, *WORK),
        least_share=LEAST_SHARE_OF_DISPATCH,
    ),
    Cause.HOST: CauseRow(
        of_host,
        "other code runs, or nothing does",
        "#ea93a6",
        (
            Activity.FRAME,
            Activity.COLLECTION,
            Activity.READ_BACK,
            Activity.CALLBACK,
            Activity.COMPUTE,
        ),
        {
            Activity.READ_BACK: "reading back",
            Activity.FRAME: "running",
            Activity.COLLECTION: "running",
        },
    ),
}
