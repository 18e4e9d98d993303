"""Telling which message binary data holds, and whether it is one or a stream."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .._errors import DecodeError, Error
from .._message import Message
from ..wire import MAX_LENGTH, scan_length
from ._candidates import all_types, ambiguous, usual_types
from ._fit import Fit
from ._mistakes import check_binary
from ._record import DamageError, Options
from ._tfrecord import FOOTER, HEADER

Spans = Sequence[tuple[int, int]]

_SAMPLE_RECORDS = 64
# How many explained fields it takes to believe in a usual type, in any other, and in spite
# of damage.
_ENOUGH, _ENOUGH_FOR_ANY, _SURE = 3, 6, 12


class Reading(NamedTuple):
    """One way to read a file."""

    format: str
    fit: Fit


def spans_by_format(head: bytes, formats: Sequence[str]) -> dict[str, Spans]:
    """Where the first messages would lie, in each format."""
    return {
        format: [(0, MAX_LENGTH)] if format == "binary" else list(_records(head, format))
        for format in formats
    }


def detect(
    head: bytes, layouts: Mapping[str, Spans], options: Options
) -> tuple[str, type[Message]]:
    """Return the format and the type, or say why the content settles neither."""
    if options.cls:
        return _format_of(head, layouts, options.cls), options.cls
    usual = _readings(head, layouts, usual_types())
    best = _leaders([reading for reading in usual if reading.fit.is_clean])
    if len(best) < 2 and not (best and best[0].fit.explained >= _ENOUGH):
        others = _readings(head, layouts, all_types()[len(usual_types()) :])
        best = _leaders(
            [reading for reading in usual if reading.fit.is_plausible]
            + [reading for reading in others if reading.fit.is_clean]
        )
        damaged = _leaders([r for r in usual if r.fit.explained >= max(r.fit.doubt, _ENOUGH)])
        if not best or (damaged and damaged[0].fit.explained > 2 * best[0].fit.explained):
            check_binary(head)
            best = [r for r in damaged if r.fit.explained == damaged[0].fit.explained]
    if not best:
        raise Error(
            "this is no trace, event file or log that costwire knows, or its start is corrupt; "
            "`costwire dump --raw` shows its fields, and --type names its message"
        )
    (format, fit), *rivals = best
    if rivals and all(rival.fit.cls is fit.cls for rival in rivals):
        return _format_of(head, layouts, fit.cls), fit.cls
    is_usual = fit.cls in usual_types()
    if rivals or fit.explained < (_ENOUGH if is_usual else _ENOUGH_FOR_ANY):
        check_binary(head)
        raise ambiguous([reading.fit.cls for reading in best])
    # A TFRecord's checksum says more than this could.
    if fit.damage and format != "tfrecord" and not (options.salvage and fit.explained >= _SURE):
        name = fit.cls.__qualname__
        options_needed = "--salvage" if fit.explained >= _SURE else f"--salvage --type {name}"
        reason = f"corrupt {name}, or another kind of file: {fit.damage}"
        reason += f"; {options_needed} reads what comes before"
        raise DamageError(reason, fit.damage.offset, fit.damage.path)
    return format, fit.cls


def _format_of(head: bytes, layouts: Mapping[str, Spans], cls: type[Message]) -> str:
    def is_whole(reading: Reading) -> bool:
        fit, end = reading.fit, layouts[reading.format][-1][1]
        return not fit.runs_past_end and (reading.format == "binary" or end <= len(head))

    readings = _readings(head, layouts, [cls])
    fitting = [r for r in readings if r.fit.is_plausible]
    if not fitting:
        check_binary(head)
        # One message, unless a stream clearly explains more before its damage.
        return max(readings, key=lambda r: max(r.fit.explained - r.fit.doubt, _ENOUGH)).format
    best = _leaders([r for r in fitting if r.fit.is_clean and is_whole(r)] or fitting)
    if len(best) > 1:
        name = cls.__qualname__
        raise Error(f"this reads as one {name} and as a stream; say --from binary or delimited")
    return best[0].format


def _readings(
    head: bytes, layouts: Mapping[str, Spans], types: Sequence[type[Message]]
) -> list[Reading]:
    return [Reading(name, Fit(cls, head, layouts[name])) for cls in types for name in layouts]


def _leaders(readings: list[Reading]) -> list[Reading]:
    """Those that explain over half as much as the best, best first."""
    ranked = sorted(readings, key=lambda reading: -reading.fit.explained)
    return [r for r in ranked if 2 * r.fit.explained > ranked[0].fit.explained]


def _records(head: bytes, format: str) -> Iterator[tuple[int, int]]:
    pos = 0
    for _ in range(_SAMPLE_RECORDS):
        if format == "tfrecord":
            size, start = int.from_bytes(head[pos : pos + 8], "little"), pos + HEADER.size
            pos = start + size + FOOTER.size
        else:
            try:
                size, start = scan_length(head, pos, len(head), pos)
            except DecodeError:
                return
            pos = start + size
        yield start, start + size
        if pos >= len(head):
            return
