"""The explanation of collectives: a device that is late, or an exchange that is slow."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median_high

from ..._trace.grouping import BACKWARD, pass_of
from .._common.units import format_bandwidth, format_bytes
from .._common.units import format_picoseconds as _time
from .._roofline.collectives import Collective
from . import advice
from .compute import OpEvidence
from .explanation import Explanation
from .totals import CauseTotals
from .workers import Cause

_STRAGGLER = 0.5  # it waits at most this share of what the others do
_MOSTLY = 0.5


def of_collective(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    named = [subject for subject in totals.subjects(Cause.COLLECTIVE) if subject.activity]
    name, count = (named[0].name, totals.subject_counts[named[0]]) if named else ("", totals.steps)
    lost = f"{_time(totals.time_of(Cause.COLLECTIVE))}"
    lost += (
        f" of collectives, chiefly {name}, did not overlap compute" if named else " went to waiting"
    )
    waits = totals.times_by_worker(Cause.COLLECTIVE)
    last, *others = sorted(waits, key=lambda worker: (waits[worker], worker))
    usual = median_high(map(waits.__getitem__, others)) if others else 0
    if others and waits[last] <= _STRAGGLER * usual:
        # The device that comes last is the one that waits the least.
        excess = {
            cause: totals.times_by_worker(cause)[last] - totals.time_of(cause) for cause in Cause
        }
        cause = max(excess, key=excess.__getitem__)
        why = f"which spends {_time(excess[cause])} more than the mean on {cause.value}"
        evidence = f"{lost}: the others wait for {last}, {why}."
        yield Explanation(name or last, count, evidence, advice.BALANCE)
        return
    row = totals.collectives.row_of(name, ops.totals)
    waiting = row and row.total_us and row.waiting_us and row.waiting_us / row.total_us
    if waiting and waiting >= _MOSTLY:
        late = f"{waiting:.0%} of its time is waiting for a late device, not always the same one."
        yield Explanation(name, count, f"{lost}. {late}", advice.BALANCE)
        return
    trains = bool(named) and any(pass_of(op) == BACKWARD for op in ops.times)
    exchange = _exchange(row, waiting or 0, len(totals.collectives.devices)) if row else ""
    yield Explanation(
        name or last, count, f"{lost}.{exchange}", advice.OVERLAP_COLLECTIVES * trains
    )


def _exchange(row: Collective, waiting: float, devices: int) -> str:
    """Sentences on the size and the speed, and on what the recording can tell from them."""
    text = ""
    if row.bytes is not None:
        text = f" It exchanges {format_bytes(row.bytes)}"
        text += f" in groups of {row.group_size:,}" if row.group_size else ""
        if row.bytes_per_second:
            text += f", and sends {format_bandwidth(row.bytes_per_second / (1 - waiting))} or more"
        text += "."
    if row.waiting_us is None or (row.group_size or 0) > devices:
        return text and f"{text} The recording does not show whether a device arrives late."
    return f"{text} Most of its time comes after the last device arrives, in the exchange itself."
