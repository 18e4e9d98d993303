"""Telling which message binary data holds, and whether it is one or a stream."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .. import protos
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
# How many different fields must fit to believe in a type, and to need no note about it.
_ENOUGH, _ENOUGH_IF_UNUSUAL, _BEYOND_DOUBT = 3, 4, 4
_CERTAIN = 20  # no other message has so many fields in common with run metadata
# How many fields must come before damage to salvage them without being told the type.
_ENOUGH_TO_SALVAGE = 12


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
        readings = _readings(head, layouts, [options.cls])
        if all(fit.damage or not fit.explained for _, fit in readings):
            _check_type(head, layouts, options.cls)
        return _format_of(head, layouts, readings), options.cls
    best = _best_readings(head, layouts)
    if not best:
        raise Error(
            "this is no trace, event file or log that costwire knows; "
            "`costwire dump --raw` shows any protobuf, and --type names a message"
        )
    (format, fit), *rivals = best
    is_usual = fit.cls is protos.RunMetadata or fit.cls in usual_types()
    is_thin = fit.variety < (_ENOUGH if is_usual else _ENOUGH_IF_UNUSUAL)
    if is_thin or any(rival.fit.cls is not fit.cls for rival in rivals):
        check_binary(head)
        raise ambiguous([reading.fit.cls for reading in best])
    if fit.damage and format != "tfrecord":  # there a checksum will say more
        _check_salvage(fit, fit.damage, options.salvage)
    if not is_usual or fit.variety < _BEYOND_DOUBT:
        options.notes.append(f"Read as {fit.cls.__qualname__}, which fits best; --type overrides.")
    if rivals:
        format = _format_of(head, layouts, _readings(head, layouts, [fit.cls]))
    return format, fit.cls


def _best_readings(head: bytes, layouts: Mapping[str, Spans]) -> list[Reading]:
    runs = _readings(head, layouts, [protos.RunMetadata])
    for format, fit in runs:
        if fit.is_clean and fit.variety >= _CERTAIN:  # so the rest of the schema need not load
            return [Reading(format, fit)]
    rest = [cls for cls in usual_types() if cls is not protos.RunMetadata]
    usual = runs + _readings(head, layouts, rest)
    best = _leaders([reading for reading in usual if reading.fit.is_clean])
    if len(best) > 1 or (best and best[0].fit.variety >= _ENOUGH):
        return best
    others = _readings(head, layouts, all_types()[len(usual_types()) :])
    best = _leaders(
        [reading for reading in usual if reading.fit.is_plausible]
        + [reading for reading in others if reading.fit.is_clean and reading.fit.variety]
    )
    damaged = _leaders(
        [r for r in usual if r.fit.variety >= _ENOUGH and r.fit.explained >= r.fit.doubt]
    )
    if best and not (damaged and damaged[0].fit.explained > 2 * best[0].fit.explained):
        return best
    check_binary(head)
    return [r for r in damaged if r.fit.explained == damaged[0].fit.explained]


def _check_type(head: bytes, layouts: Mapping[str, Spans], cls: type[Message]) -> None:
    """Name the right type where the wrong one would only be reported as corrupt."""
    for _, fit in _readings(head, layouts, usual_types()):
        if fit.is_clean and fit.variety >= _BEYOND_DOUBT:
            raise Error(f"this reads as {fit.cls.__qualname__}, not as {cls.__qualname__}")


def _check_salvage(fit: Fit, damage: DecodeError, salvage: bool) -> None:
    name, is_sure = fit.cls.__qualname__, fit.explained >= _ENOUGH_TO_SALVAGE
    if not (salvage and is_sure):
        advice = f"--salvage{'' if is_sure else f' --type {name}'} reads what comes before"
        reason = f"corrupt {name}, or another kind of file: {damage}; {advice}"
        raise DamageError(reason, damage.offset, damage.path)


def _format_of(head: bytes, layouts: Mapping[str, Spans], readings: list[Reading]) -> str:
    """Choose among the readings of one type."""

    def is_whole(reading: Reading) -> bool:
        fit, end = reading.fit, layouts[reading.format][-1][1]
        return not fit.runs_past_end and (reading.format == "binary" or end <= len(head))

    fitting = [r for r in readings if r.fit.is_plausible]
    if not fitting:
        check_binary(head)
        # One message, unless a stream clearly explains more before its damage.
        return max(readings, key=lambda r: max(r.fit.explained - r.fit.doubt, _ENOUGH)).format
    best = _leaders([r for r in fitting if r.fit.is_clean and is_whole(r)] or fitting)
    if len(best) > 1:
        name = best[0].fit.cls.__qualname__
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
