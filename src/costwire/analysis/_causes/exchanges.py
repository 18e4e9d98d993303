"""The explanations of transfers and of collectives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import median_high

from ..._notes import counted, listed
from ..._trace.ops import Op
from ..._trace.vocabulary.activities import Activity
from ..._trace.vocabulary.ops import (
    copied_tensor,
    copies_to_a_device,
    copies_to_the_host,
    is_inside_a_program,
)
from ..._trace.work.model import bytes_of, counted_or_none
from .._common.units import format_bandwidth, format_bytes
from .._common.units import format_picoseconds as _time
from .._roofline.collectives import Collective
from .._roofline.rates import PS_PER_S
from . import advice
from .advice import Explanation
from .compute import OpEvidence
from .subjects import LEAST_SHARE, TIMES_THE_MEAN, Subject
from .totals import CauseTotals
from .workers import Cause

_STRAGGLER = 0.5  # a late device waits for at most this share of the others' wait
_MOSTLY_WAITING = 0.5  # the share of a collective's time
_NEARLY_ALL = 0.9  # of the time of the host's longest event, for one inside it to be named
_MOST_LISTED = 4


def of_transfer(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    time, subjects = totals.time_of(Cause.TRANSFER), totals.subjects(Cause.TRANSFER)
    lost = f"{_time(time)} of copying did not overlap compute"
    if not subjects:
        yield Explanation("copies", 1, f"{lost}.")
        return
    # The host's side of a copy can take longer, but says less than the copy itself.
    copies = [subject for subject in subjects if subject.activity is Activity.COPY]
    first = (copies or subjects)[0]
    if several := _sharing(totals, copies, ops):
        name, count, what = several
    else:
        name, count = first.name, totals.subject_counts[first]
        what = f"{counted(round(count), 'run')} of {name}{_size(first, subjects, ops)}"
    change = ""
    if count >= totals.steps > 1 and not is_inside_a_program(first.name):
        change = _for_copy(totals, first.name)
    evidence = f"{lost}: {what}.{_where(totals, subjects, first)}"
    yield Explanation(name, count, evidence, change, path=totals.place(Cause.TRANSFER).path)


def _sharing(
    totals: CauseTotals, subjects: Sequence[Subject], ops: OpEvidence
) -> tuple[str, float, str] | None:
    """If no op has half of the time, return a name for the largest, their count, and a list."""
    times = totals.subject_times
    whole = sum(times[subject] for subject in subjects)
    if not subjects or 2 * times[subjects[0]] >= whole:
        return None
    large = [s for s in subjects[:_MOST_LISTED] if times[s] >= LEAST_SHARE * whole] or subjects[:1]
    names = [subject.name for subject in large]
    types = {op.type for op in ops.totals.ops if op.name in names}
    shared_type = types.pop() if len(types) == 1 else None
    shares = [f"{subject.name} ({times[subject] / whole:.0%})" for subject in large]
    if len(large) < len(subjects):
        shares.append(counted(len(subjects) - len(large), "other"))
    count = sum(totals.subject_counts[subject] for subject in (large if shared_type else large[:1]))
    return shared_type or names[0], count, listed(shares, "and")


def _size(copy: Subject, subjects: Sequence[Subject], ops: OpEvidence) -> str:
    """The size and the rate of the copies that move the most bytes, as far as they are recorded."""
    sized = {op: s for op, s in ops.totals.ops.items() if op.copied_bytes and _is(op, copy.name)}
    tensors = [tensor for s in subjects if (tensor := copied_tensor(s.name))]
    if not sized:
        shapes = ops.shapes.get(copy.name)
        tensors = list(shapes.outputs or ()) if shapes else tensors
        size = counted_or_none(bytes_of, tensors) if len(tensors) == 1 else None
        return f", each of {format_bytes(size)} ({tensors[0]})" if size else ""
    size = max(sized, key=lambda op: (op.copied_bytes or 0) * sized[op].events).copied_bytes or 0
    alike = [sums for op, sums in sized.items() if op.copied_bytes == size]
    text = f", {'each' if len(alike) == len(sized) else 'chiefly'} of {format_bytes(size)}"
    if shape := next((t for t in tensors if counted_or_none(bytes_of, [t]) == size), None):
        text += f" ({shape})"
    if time := sum(sums.time for sums in alike):
        rate = size * sum(sums.events for sums in alike) * PS_PER_S / time
        text += f" at {format_bandwidth(rate)}"
    return text


def _is(op: Op, name: str) -> bool:
    return name in (op.name, op.type)


def _where(totals: CauseTotals, subjects: Sequence[Subject], named: Subject) -> str:
    """A sentence on the host's part, or else on the device that lost the most."""
    time, times = totals.time_of(Cause.TRANSFER), totals.subject_times
    if subjects[0] is not named:
        innermost = [s for s in subjects if times[s] >= _NEARLY_ALL * times[subjects[0]]][-1]
        return f" The host spent {_time(min(times[innermost], time))} of that in {innermost.name}."
    waits = totals.times_by_worker(Cause.TRANSFER)
    worst = min(waits, key=lambda worker: (-waits[worker], worker))
    return f" {totals.label(worst)} lost the most." if waits[worst] >= TIMES_THE_MEAN * time else ""


def _for_copy(totals: CauseTotals, name: str) -> str:
    if copies_to_the_host(name):
        return advice.READ_BACK_LESS
    if totals.has_accelerators and copies_to_a_device(name):
        return advice.for_program(advice.FEED_EARLY, totals.libraries)
    return advice.KEEP_ON_DEVICE


def of_collective(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    named = [subject for subject in totals.subjects(Cause.COLLECTIVE) if subject.activity]
    name, count = (named[0].name, totals.subject_counts[named[0]]) if named else ("", totals.steps)
    time, row = _time(totals.time_of(Cause.COLLECTIVE)), totals.collectives.row_of(name, ops.totals)
    lost = f"{time} of {name} did not overlap compute" if named else f"{time} went to waiting"
    if several := _sharing(totals, named, ops):
        lost = f"{time} of collectives did not overlap compute: {several[2]}"
    elif len(named) > 1:
        lost = f"{time} of collectives, chiefly {name}, did not overlap compute"
    waits = totals.times_by_worker(Cause.COLLECTIVE)
    # The device that comes last is the one that waits the least.
    last, *others = sorted(waits, key=lambda worker: (waits[worker], worker))
    if others and waits[last] <= _STRAGGLER * median_high(waits[worker] for worker in others):
        reason, path = _why_late(totals, last)
        yield Explanation(name or last, count, f"{lost}. {reason}", advice.BALANCE, path=path)
        return
    reason, change = _of_exchange(totals, row)
    if not change and named and ops.trains:
        change = advice.OVERLAP_COLLECTIVES
    yield Explanation(name or last, count, f"{lost}.{reason}", change)


def _why_late(totals: CauseTotals, worker: str) -> tuple[str, str]:
    """A sentence on what a late worker does meanwhile, and the path to that."""
    excess = {
        cause: totals.times_by_worker(cause)[worker] - totals.time_of(cause) for cause in Cause
    }
    cause = max(excess, key=lambda cause: excess[cause])
    text = f"The others wait for {totals.label(worker)}, which spends {_time(excess[cause])} more"
    culprits = filter(None, map(totals.culprits.get, totals.subjects(cause)))
    if function := next((each for each in culprits if each.worker == worker and each.name), None):
        return f"{text} than the mean on {cause.value}, in {function.place}.", function.path
    return f"{text} than the mean on {cause.value}.", ""


def _of_exchange(totals: CauseTotals, row: Collective | None) -> tuple[str, str]:
    """A sentence on an exchange's size and on whether a device arrives late, and any advice."""
    if not row:
        return "", ""
    waiting = row.waiting_us / row.total_us if row.waiting_us and row.total_us else 0
    if waiting >= _MOSTLY_WAITING:
        late = f" {waiting:.0%} of its time is waiting for a late device, not always the same one."
        return late, advice.BALANCE
    recorded, size = len(totals.collectives.devices), ""
    if row.bytes is not None:
        size = f" It exchanges {format_bytes(row.bytes)}"
        size += f" in groups of {row.group_size:,}" if row.group_size else ""
    if (row.group_size or 0) > recorded:
        peer = "may be waiting for a late peer, which this recording does not show."
        return f"{size}, and {peer}" if size else f" It {peer}", advice.PROFILE_PEERS
    if size and row.bytes_per_second:
        size += f", and sends {format_bandwidth(row.bytes_per_second / (1 - waiting))} or more"
    if row.waiting_us is None:
        return size and f"{size}.", ""
    after = "of its time comes after the last device arrives."
    return f"{size}; most {after}" if size else f" Most {after}", ""
