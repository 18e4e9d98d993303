"""Working out which message type binary data holds, and whether it is one message or many."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .. import protos
from .._errors import DecodeError, Error
from .._message import Message
from .._notes import Note
from .._wire import MAX_LENGTH, scan_length
from ._candidates import all_types, ambiguous, usual_types
from ._diagnose import AdvisedError, DamageError, diagnose_binary
from ._record import ReadOptions
from ._salvage import salvage_advice
from ._tfrecord import FOOTER, HEADER
from ._type_score import TypeScore

Spans = Sequence[tuple[int, int]]

_SAMPLE_RECORDS = 64
# How many different fields must fit to accept a usual type, to accept any other type, and to
# accept a type without a note.
_ENOUGH, _ENOUGH_IF_UNUSUAL, _BEYOND_DOUBT = 3, 4, 4
_CERTAIN = 20  # no other message has so many fields in common with run metadata
# How many fields must come before damage to salvage them without being told the type.
_ENOUGH_TO_SALVAGE = 12


class Reading(NamedTuple):
    """One way to read a file: a format, and the score of a message type in that format."""

    format: str
    score: TypeScore


def spans_by_format(head: bytes, formats: Sequence[str]) -> dict[str, Spans]:
    """For each format, the (start, end) that the first messages would have."""
    return {
        format: [(0, MAX_LENGTH)] if format == "binary" else list(_records(head, format))
        for format in formats
    }


def detect(
    head: bytes, layouts: Mapping[str, Spans], options: ReadOptions
) -> tuple[str, type[Message]]:
    """Return the format and the message type, or raise if the content does not show them."""
    if options.cls:
        readings = _readings(head, layouts, [options.cls])
        if all(score.damage or not score.explained for _, score in readings):
            _check_type(head, layouts, options.cls)
        return _format_of(head, layouts, readings), options.cls
    best = _best_readings(head, layouts)
    if not best:
        raise AdvisedError(
            "this is no trace, event file or log that costwire knows",
            "`costwire dump --raw` shows any protobuf, and --type names a message",
        )
    (format, score), *rivals = best
    is_usual = score.cls is protos.RunMetadata or score.cls in usual_types()
    is_thin = score.variety < (_ENOUGH if is_usual else _ENOUGH_IF_UNUSUAL)
    if is_thin or any(rival.score.cls is not score.cls for rival in rivals):
        if not score.is_clean:
            diagnose_binary(head)
        raise ambiguous([reading.score.cls for reading in best])
    if score.damage and format != "tfrecord":  # a TFRecord's checksum gives a better error
        _check_salvage(head if format == "binary" else None, score, score.damage, options.salvage)
    if not is_usual or score.variety < _BEYOND_DOUBT:
        text = f"Read as {score.cls.__qualname__}, which fits best; --type overrides."
        options.notes.append(Note(text))
    if rivals:
        format = _format_of(head, layouts, _readings(head, layouts, [score.cls]))
    return format, score.cls


def _best_readings(head: bytes, layouts: Mapping[str, Spans]) -> list[Reading]:
    runs = _readings(head, layouts, [protos.RunMetadata])
    for format, score in runs:
        if score.is_clean and score.variety >= _CERTAIN:  # so the rest of the schema need not load
            return [Reading(format, score)]
    rest = [cls for cls in usual_types() if cls is not protos.RunMetadata]
    usual = runs + _readings(head, layouts, rest)
    best = _leaders([reading for reading in usual if reading.score.is_clean])
    if len(best) > 1 or (best and best[0].score.variety >= _ENOUGH):
        return best
    others = _readings(head, layouts, all_types()[len(usual_types()) :])
    best = _leaders(
        [reading for reading in usual if reading.score.is_plausible]
        + [reading for reading in others if reading.score.is_clean and reading.score.variety]
    )
    damaged = _leaders(
        [r for r in usual if r.score.variety >= _ENOUGH and r.score.explained >= r.score.doubt]
    )
    if best and not (damaged and damaged[0].score.explained > 2 * best[0].score.explained):
        return best
    diagnose_binary(head)
    return [r for r in damaged if r.score.explained == damaged[0].score.explained]


def _check_type(head: bytes, layouts: Mapping[str, Spans], cls: type[Message]) -> None:
    """Raise if the data is clearly another type than the user's, rather than corrupt."""
    for _, score in _readings(head, layouts, usual_types()):
        if score.is_clean and score.variety >= _BEYOND_DOUBT:
            raise Error(f"this reads as {score.cls.__qualname__}, not as {cls.__qualname__}")


def _check_salvage(
    head: bytes | None, score: TypeScore, damage: DecodeError, salvage: bool
) -> None:
    """`head` is given if it is the start of one message."""
    name, is_sure = score.cls.__qualname__, score.explained >= _ENOUGH_TO_SALVAGE
    if not (salvage and is_sure):
        advice = f"--salvage{'' if is_sure else f' --type {name}'} reads what comes before"
        if head:
            advice = salvage_advice(score.cls, head[: damage.offset + 1], advice)
        problem = f"corrupt {name}, or another kind of file: {damage}"
        raise DamageError(problem, advice, offset=damage.offset, path=damage.path)


def _format_of(head: bytes, layouts: Mapping[str, Spans], readings: list[Reading]) -> str:
    """Choose the format, among readings that all have one type."""

    def is_whole(reading: Reading) -> bool:
        score, end = reading.score, layouts[reading.format][-1][1]
        return not score.runs_past_end and (reading.format == "binary" or end <= len(head))

    fitting = [r for r in readings if r.score.is_plausible]
    if not fitting:
        diagnose_binary(head)
        # One message, unless a stream clearly explains more before its damage.
        return max(readings, key=lambda r: max(r.score.explained - r.score.doubt, _ENOUGH)).format
    best = _leaders([r for r in fitting if r.score.is_clean and is_whole(r)] or fitting)
    if len(best) > 1:
        name = best[0].score.cls.__qualname__
        problem = f"this reads as one {name} and as a stream"
        raise AdvisedError(problem, "say --from binary or delimited")
    return best[0].format


def _readings(
    head: bytes, layouts: Mapping[str, Spans], types: Sequence[type[Message]]
) -> list[Reading]:
    return [Reading(name, TypeScore(cls, head, layouts[name])) for cls in types for name in layouts]


def _leaders(readings: list[Reading]) -> list[Reading]:
    """The readings that explain over half as many fields as the best one, best first."""
    ranked = sorted(readings, key=lambda reading: -reading.score.explained)
    return [r for r in ranked if 2 * r.score.explained > ranked[0].score.explained]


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
