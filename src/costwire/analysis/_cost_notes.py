"""What a reader must know to trust the figures of `costs`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from .._notes import Note, counted, detail, listed
from .._trace.model import Kind
from .._trace.vocabulary import asynchronous_part
from .._trace.work.model import Peaks
from ._roofline import TOLERANCE, Runs, figures_of
from ._units import format_bandwidth, format_flop_rate

_WELL_COVERED = 0.9
_MOST_TYPES_NAMED = 3
_LEAST_SHARE_OF_TIME = 0.05  # for ops that beat the peaks to put those in doubt

_NOTHING_COVERED = Note(
    "No op has both a formula and recorded shapes. Shapes are in step stats, in the .xplane.pb of "
    "an XLA program, and in the profile of a tf.function that is recorded with "
    "host_tracer_level=3. docs/recording.md shows how."
)


def notes_on_coverage(ranked: Sequence[Runs]) -> Iterator[Note]:
    uncovered: Counter[str] = Counter()
    for runs in ranked:
        if not runs.op.work and not runs.op.exchange:
            uncovered[runs.op.type or runs.op.name] += runs.time
    time, missing = _time(ranked), sum(uncovered.values())
    if uncovered and not time and any(runs.op.program_and_name for runs in ranked):
        yield Note(f"The FLOPs of {listed(sorted(uncovered), 'and')} ops are not counted.")
    elif missing == time > 0:
        yield _NOTHING_COVERED
    elif missing:
        types = sorted(uncovered, key=lambda name: (-uncovered[name], name))[:_MOST_TYPES_NAMED]
        text = f"{missing / time:.1%} of the op time has no formula or no shapes, led by "
        text += f"{listed(types, 'and')}."
        yield detail(text) if missing <= (1 - _WELL_COVERED) * time else Note(text)
    if any(runs.op.kind is Kind.LAUNCH and runs.op.work for runs in ranked):
        yield Note("Ops that only launch kernels have no rates, as their time is the host's.")


def notes_on_peaks(ranked: Sequence[Runs], has_bandwidth: bool) -> Iterator[Note]:
    timed = [runs for runs in ranked if runs.op.work and runs.work_time]
    lacking = [runs for runs in timed if not all(runs.peaks)]
    options = {
        "--peak-flops": all(runs.peaks.flops_per_second for runs in lacking),
        "--peak-bandwidth": has_bandwidth,
    }
    missing = [option for option, is_known in options.items() if not is_known]
    if lacking and missing and _time(lacking) >= _LEAST_SHARE_OF_TIME * _time(timed):
        text = f"To see what limits each op, give the device's {listed(missing, 'and')}."
        yield Note(text)
    above_given = [runs for runs in timed if (figures_of([runs]).peak_share or 0) > TOLERANCE]
    impossible = [runs for runs in ranked if runs.is_too_fast and not asynchronous_part(runs.op)]
    for too_fast, consequence in (
        (above_given, "either data came from a cache, or a peak is too low"),
        (impossible, "data came from a cache or a count is too high, so no rate is given"),
    ):
        if too_fast:
            ops = counted(len({runs.op.name for runs in too_fast}), "op")
            text, time = f"The peak is exceeded by {ops}: {consequence}.", _time(too_fast)
            yield Note(text) if time >= _LEAST_SHARE_OF_TIME * _time(ranked) else detail(text)


def _time(all_runs: Sequence[Runs]) -> int:
    return sum(runs.time for runs in all_runs)


def notes_on_estimates(implied: Peaks, ranked: Sequence[Runs]) -> Iterator[Note]:
    assumed = implied.flops_per_second
    if not assumed:
        return
    text = f"The estimates assume a device that does {format_flop_rate(assumed)}"
    if implied.bytes_per_second:
        text += f" and moves {format_bandwidth(implied.bytes_per_second)}"
    largest = max(ranked, key=lambda runs: runs.op.work.flops if runs.op.work else 0, default=None)
    reached = figures_of([largest]).flops_per_second if largest else None
    if largest and reached and reached > TOLERANCE * assumed:
        text += f", but {largest.op.name} reached {format_flop_rate(reached)}, so they are too high"
    yield Note(f"{text}.")
