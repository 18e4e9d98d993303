"""The explanations of what the framework does around the ops: compiling, starting and copying."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..._notes import counted, listed
from ..._trace.model import Activity
from ..._trace.vocabulary import copies_to_a_device, is_inside_a_program
from .._common.units import format_picoseconds as _time
from . import advice
from .compute import OpEvidence, largest_first
from .explanation import MOST_FINDINGS, Explanation, read_backs
from .split import LEAST_SHARE
from .totals import CauseTotals
from .workers import Cause

UNNAMED = "the program"  # in place of a function whose name is not recorded

_TIMES_THE_MEAN = 1.5  # for the device that loses the most to be named
_MOST_OPS_IN_EAGER_CALL = 3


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
    groups.sort(key=lambda group: -sum(map(times.__getitem__, group)))
    for rank, group in enumerate(filter(None, groups[:MOST_FINDINGS])):
        time, compiles = sum(map(times.__getitem__, group)), totals.compiles[group[0]]
        if rank and time < LEAST_SHARE * totals.time_of(Cause.COMPILE):
            return
        name, count = group[0] or UNNAMED, max(compiles.count, 1)
        numbers = [str(number) for number in sorted(compiles.steps)]
        steps = f" in step{'s' * (len(numbers) > 1)} {listed(numbers, 'and')}" if numbers else ""
        if group is warm_ups:
            others = f" and {counted(len(group) - 1, 'other function')}" if group[1:] else ""
            evidence = f"Warm-up: tracing and compiling {name}{others} took {_time(time)}."
            change = advice.WARM_UP * (totals.steps > 1)
        elif compiles.is_first_call:
            evidence = f"The first call of {name}{steps} took {_time(time)} to trace and compile."
            change = ""
        else:
            often = "again" if count == 1 else f"{count:,} times"
            evidence = f"It took {_time(time)} to trace or compile {name} {often}{steps}."
            change = advice.for_program(advice.RECOMPILE, totals.libraries)
        yield Explanation(name, count, evidence, change, time)


def of_dispatch(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    time, counts = totals.time_of(Cause.DISPATCH), totals.subject_counts
    functions, work = totals.subjects(Cause.DISPATCH), totals.time_of(Cause.COMPUTE)
    calls, count = sum(map(counts.__getitem__, functions)), sum(ops.type_counts.values())
    is_eager = calls > totals.steps and count <= _MOST_OPS_IN_EAGER_CALL * calls
    if is_eager:
        name = max(functions, key=counts.__getitem__).name
        what = counted(round(calls), "small eager call")
        each = f"took {_time(time / calls)} each to dispatch, for {_time(work / calls)} of work"
        evidence = f"{what} {each}; the commonest is {name}."
        yield Explanation(
            name, calls, evidence, advice.for_program(advice.COMPILE_THE_STEP, totals.libraries)
        )
    elif calls and (not count or 2 * totals.call_overhead >= time):
        name, steps, reads = functions[0].name, totals.steps, read_backs(totals)
        in_steps, work = totals.in_steps[Cause.DISPATCH], totals.in_steps[Cause.COMPUTE]
        each = f"took {_time(in_steps / steps)} in each step, for {_time(work / steps)} of work"
        if outside := (time - in_steps) * (time - in_steps >= LEAST_SHARE * time):
            each += f", and {_time(outside)} outside the steps"
        evidence = f"Calling {name}{' and others' if functions[1:] else ''} {each}{reads}."
        # An accelerator would hide the next call, if the host did not wait for the result.
        change = advice.for_program(advice.FEWER_CALLS, totals.libraries)
        change = advice.READ_BACK_LESS if reads and totals.has_accelerators else change
        yield Explanation(
            name, counts[functions[0]], evidence, change * (steps > 1 and in_steps > outside)
        )
    elif count:
        name, _ = largest_first(ops.type_counts)[0]
        what = counted(round(count), "kernel" if totals.has_accelerators else "op")
        each = (
            f"ran for {_time(work / count)} on average, with {_time(time / count)} lost to starting"
        )
        evidence = f"{what} {each} each one; the commonest is {name}."
        can_fuse = "tensorflow" in totals.libraries and not any(
            o.program_and_name for o in ops.times
        )
        yield Explanation(
            name, count, evidence, advice.FUSE_OPS if can_fuse else advice.LARGER_BATCH
        )


def of_transfer(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    time, subjects = totals.time_of(Cause.TRANSFER), totals.subjects(Cause.TRANSFER)
    lost = f"{_time(time)} of copying did not overlap compute"
    if not subjects:
        yield Explanation("copies", 1, f"{lost}.")
        return
    # The host's side of a copy can take longer, but says less than the copy itself.
    subject = next((own for own in subjects if own.activity is Activity.COPY), subjects[0])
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
