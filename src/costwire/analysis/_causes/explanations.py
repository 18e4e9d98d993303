"""The table of causes, and the explanations of compiling, dispatch, transfers and collectives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from statistics import median_high
from typing import NamedTuple

from ..._notes import counted, listed
from ..._trace.vocabulary.activities import COMPILING, FRAMES, INPUT_PIPELINE, WORK, Activity
from ..._trace.vocabulary.ops import copies_to_a_device, is_inside_a_program
from ..._trace.vocabulary.scopes import BACKWARD, pass_of
from .._common.units import format_bandwidth, format_bytes
from .._common.units import format_picoseconds as _time
from .._roofline.collectives import Collective
from . import advice
from .advice import Explanation
from .compute import OpEvidence, largest_first, of_compute
from .python_code import of_host, of_input
from .subjects import LEAST_SHARE, MOST_FINDINGS
from .totals import CauseTotals
from .workers import Cause

UNNAMED = "the program"  # in place of a function whose name is not recorded

_LEAST_SHARE_OF_DISPATCH = 0.25  # short steps have some of it, and the profiler adds more
_TIMES_THE_MEAN = 1.5  # for the device that loses the most to be named
_MOST_OPS_IN_EAGER_CALL = 3
_STRAGGLER = 0.5  # a late device waits for at most this share of the others' wait
_MOSTLY_WAITING = 0.5  # the share of a collective's time


def of_compile(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    times: defaultdict[str, float] = defaultdict(float)
    for subject in totals.subjects(Cause.COMPILE):
        time, count = totals.subject_times[subject], totals.subject_counts[subject]
        if subject.activity is not Activity.AUTOTUNE:
            times[subject.name] += time
        elif time >= LEAST_SHARE * totals.time_of(Cause.COMPILE):
            evidence = f"Warm-up: trying kernels to find the fastest took {_time(time)}."
            yield Explanation(subject.name, count, evidence, advice.WARM_UP, time)
    functions = sorted(times, key=lambda name: (-times[name], name))
    warm_ups = [name for name in functions if totals.compiles[name].is_warm_up]
    groups = [warm_ups, *([name] for name in functions if not totals.compiles[name].is_warm_up)]
    groups.sort(key=lambda group: -sum(times[name] for name in group))
    for rank, group in enumerate(filter(None, groups[:MOST_FINDINGS])):
        time, compiles = sum(times[name] for name in group), totals.compiles[group[0]]
        if rank and time < LEAST_SHARE * totals.time_of(Cause.COMPILE):
            return
        name, count = group[0] or UNNAMED, max(compiles.count, 1)
        numbers = [str(number) for number in sorted(compiles.steps)]
        noun = "steps" if len(numbers) > 1 else "step"
        steps = f" in {noun} {listed(numbers, 'and')}" if numbers else ""
        if group is warm_ups:
            others = f" and {counted(len(group) - 1, 'other function')}" if len(group) > 1 else ""
            evidence = f"Warm-up: tracing and compiling {name}{others} took {_time(time)}."
            change = advice.WARM_UP if totals.steps > 1 else ""
        elif compiles.is_first_call:
            evidence = f"The first call of {name}{steps} took {_time(time)} to trace and compile."
            change = ""
        else:
            often = "again" if count == 1 else f"{count:,} times"
            evidence = f"It took {_time(time)} to trace or compile {name} {often}{steps}."
            change = advice.for_program(advice.RECOMPILE, totals.libraries)
        yield Explanation(name, count, evidence, change, time)


def of_dispatch(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    """The time goes to eager calls, to calls of compiled functions, or to many small ops."""
    calls = sum(totals.subject_counts[function] for function in totals.subjects(Cause.DISPATCH))
    op_count = sum(ops.type_counts.values())
    if calls > totals.steps and op_count <= _MOST_OPS_IN_EAGER_CALL * calls:
        yield _of_eager_calls(totals, calls)
    elif calls and (not op_count or 2 * totals.call_overhead >= totals.time_of(Cause.DISPATCH)):
        yield _of_compiled_calls(totals)
    elif op_count:
        yield _of_small_ops(totals, ops, op_count)


def _of_eager_calls(totals: CauseTotals, calls: float) -> Explanation:
    time, work = totals.time_of(Cause.DISPATCH), totals.time_of(Cause.COMPUTE)
    name = max(totals.subjects(Cause.DISPATCH), key=lambda call: totals.subject_counts[call]).name
    each = f"took {_time(time / calls)} each to dispatch, for {_time(work / calls)} of work"
    evidence = f"{counted(round(calls), 'small eager call')} {each}; the commonest is {name}."
    change = advice.for_program(advice.COMPILE_THE_STEP, totals.libraries)
    return Explanation(name, calls, evidence, change)


def _of_compiled_calls(totals: CauseTotals) -> Explanation:
    first, *others = totals.subjects(Cause.DISPATCH)
    time, steps, remark = totals.time_of(Cause.DISPATCH), totals.steps, totals.read_back_remark()
    in_steps, work = totals.in_steps[Cause.DISPATCH], totals.in_steps[Cause.COMPUTE]
    each = f"took {_time(in_steps / steps)} in each step, for {_time(work / steps)} of work"
    outside = time - in_steps if time - in_steps >= LEAST_SHARE * time else 0
    if outside:
        each += f", and {_time(outside)} outside the steps"
    evidence = f"Calling {first.name}{' and others' if others else ''} {each}{remark}."
    if steps <= 1 or in_steps <= outside:
        change = ""
    elif remark and totals.has_accelerators:  # without the wait, the device would hide the calls
        change = advice.READ_BACK_LESS
    else:
        change = advice.for_program(advice.FEWER_CALLS, totals.libraries)
    return Explanation(first.name, totals.subject_counts[first], evidence, change)


def _of_small_ops(totals: CauseTotals, ops: OpEvidence, count: float) -> Explanation:
    time, work = totals.time_of(Cause.DISPATCH), totals.time_of(Cause.COMPUTE)
    name, _ = largest_first(ops.type_counts)[0]
    what = counted(round(count), "kernel" if totals.has_accelerators else "op")
    each = f"ran for {_time(work / count)} on average, with {_time(time / count)} lost to starting"
    evidence = f"{what} {each} each one; the commonest is {name}."
    can_fuse = "tensorflow" in totals.libraries and not any(op.program_and_name for op in ops.times)
    return Explanation(name, count, evidence, advice.FUSE_OPS if can_fuse else advice.LARGER_BATCH)


def of_transfer(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    time, subjects = totals.time_of(Cause.TRANSFER), totals.subjects(Cause.TRANSFER)
    lost = f"{_time(time)} of copying did not overlap compute"
    if not subjects:
        yield Explanation("copies", 1, f"{lost}.")
        return
    # The host's side of a copy can take longer, but says less than the copy itself.
    subject = next((copy for copy in subjects if copy.activity is Activity.COPY), subjects[0])
    count, longest = totals.subject_counts[subject], subjects[0]
    what = f"{counted(round(count), 'run')} of {subject.name} in {counted(totals.steps, 'step')}"
    if longest is not subject:
        what += f", with {_time(min(totals.subject_times[longest], time))} in {longest.name}"
    waits = totals.times_by_worker(Cause.TRANSFER)
    worst = min(waits, key=lambda worker: (-waits[worker], worker))
    where = f"; {worst} lost the most" if waits[worst] >= _TIMES_THE_MEAN * time else ""
    change = ""
    if count >= totals.steps > 1 and not is_inside_a_program(subject.name):
        is_feeding = totals.has_accelerators and copies_to_a_device(subject.name)
        feed_early = advice.for_program(advice.FEED_EARLY, totals.libraries)
        change = feed_early if is_feeding else advice.KEEP_ON_DEVICE
    yield Explanation(subject.name, count, f"{lost}: {what}{where}.", change)


def of_collective(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    named = [subject for subject in totals.subjects(Cause.COLLECTIVE) if subject.activity]
    name, count = (named[0].name, totals.subject_counts[named[0]]) if named else ("", totals.steps)
    time = _time(totals.time_of(Cause.COLLECTIVE))
    lost = f"{time} went to waiting"
    if named:
        lost = f"{time} of collectives, chiefly {name}, did not overlap compute"
    waits = totals.times_by_worker(Cause.COLLECTIVE)
    last, *others = sorted(waits, key=lambda worker: (waits[worker], worker))
    usual = median_high(waits[worker] for worker in others) if others else 0
    if others and waits[last] <= _STRAGGLER * usual:
        # The device that comes last is the one that waits the least.
        excess = {
            cause: totals.times_by_worker(cause)[last] - totals.time_of(cause) for cause in Cause
        }
        cause = max(excess, key=lambda cause: excess[cause])
        why = f"which spends {_time(excess[cause])} more than the mean on {cause.value}"
        evidence = f"{lost}: the others wait for {last}, {why}."
        yield Explanation(name or last, count, evidence, advice.BALANCE)
        return
    row = totals.collectives.row_of(name, ops.totals)
    waiting = row and row.total_us and row.waiting_us and row.waiting_us / row.total_us
    if waiting and waiting >= _MOSTLY_WAITING:
        late = f"{waiting:.0%} of its time is waiting for a late device, not always the same one."
        yield Explanation(name, count, f"{lost}. {late}", advice.BALANCE)
        return
    trains = bool(named) and any(pass_of(op) == BACKWARD for op in ops.times)
    exchange = _exchange(row, waiting or 0, len(totals.collectives.devices)) if row else ""
    change = advice.OVERLAP_COLLECTIVES if trains else ""
    yield Explanation(name or last, count, f"{lost}.{exchange}", change)


def _exchange(row: Collective, waiting: float, devices: int) -> str:
    """Sentences on an exchange's size and speed, and on whether a device arrives late."""
    text = ""
    if row.bytes is not None:
        text = f" It exchanges {format_bytes(row.bytes)}"
        text += f" in groups of {row.group_size:,}" if row.group_size else ""
        if row.bytes_per_second:
            text += f", and sends {format_bandwidth(row.bytes_per_second / (1 - waiting))} or more"
        text += "."
    if row.waiting_us is None or (row.group_size or 0) > devices:
        return f"{text} The recording does not show whether a device arrives late." if text else ""
    return f"{text} Most of its time comes after the last device arrives, in the exchange itself."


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
        (Activity.COPY, Activity.HOST_COPY, Activity.RECEIVE),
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
        (Activity.CALL, *WORK),
        least_share=_LEAST_SHARE_OF_DISPATCH,
    ),
    Cause.HOST: CauseRow(
        of_host,
        "other code runs, or nothing does",
        "#ea93a6",
        (*FRAMES, Activity.READ_BACK, Activity.CALLBACK, Activity.COMPUTE),
        {Activity.READ_BACK: "reading back", **dict.fromkeys(FRAMES, "running")},
    ),
}
