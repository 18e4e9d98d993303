"""Working out which message type binary data holds, and whether it is one message or a stream.

Almost any bytes decode without an error, because unknown fields and strings accept anything. So
the start of the file is scored as each type in each format. A score counts the fields that the type
explains, and the signs that it is the wrong type.
"""

from __future__ import annotations

import re
from codecs import utf_8_decode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ... import protos
from ..._decode import NOT_UTF8
from ..._errors import CutOffError, DecodeError, Error
from ..._field import Field
from ..._kinds import STRING
from ..._message import Message
from ..._notes import Note
from ..._plan import Plan, plan_for
from ..._wire import LEN, MAX_LENGTH, scan_field, scan_length, scan_tag
from ...wire import iter_fields
from .._diagnose import DUMP_AS_PROTO, AdvisedError, DamageError, WrongTypeError, diagnose_binary
from .._formats.frames import FOOTER, HEADER
from .._message_types import all_types, ambiguous, usual_types
from .._record import ReadOptions
from .._salvage import salvage_advice

ByteRanges = Sequence[tuple[int, int]]  # the start and end of each message
ONE_MESSAGE = [(0, MAX_LENGTH)]

_SAMPLE_RECORDS = 64
# How many different fields must fit a type.
_ENOUGH = 3  # to accept a usual type
_ENOUGH_IF_UNUSUAL = 4  # to accept any other type
_BEYOND_DOUBT = 4  # to accept a type without a note
_CERTAIN = 20  # to accept RunMetadata without trying other types, as none shares so many fields
# How many fields must fit before the damage, to salvage a file whose type the user did not give.
_ENOUGH_TO_SALVAGE = 12

_SAMPLE_FIELDS, _SAMPLE_DEPTH = 400, 100
_CONTROL = re.compile(rb"[\0-\x1f]")

# How many explained fields each sign of a wrong type cancels.
_NEW_FIELD = 2  # counted once, since a newer TensorFlow sets it on every node
_SET_AGAIN = 2  # legal, but writers do it only when files are joined
_ODD_STRING = 6
_WRONG_WIRE_TYPE = 8

_Scanned = tuple[int, int, int]  # a field's tag, and its value's start and end

# The field numbers that lead from an XLA module to its first computation, and on to its first
# instruction.
_TO_INSTRUCTION = (3, 2)
_NAME, _OPCODE = re.compile(rb"[\w.-]+"), re.compile(rb"[a-z][a-z-]+")
_MOST_SKIPPED = 4  # how many fields to look at in each message on that path


class TypeScore:
    """How well the byte ranges of `data` read as messages of type `cls`.

    `explained` counts the fields that fit, and `doubt` weighs the signs of a wrong type. A range
    may end after `data` does, since `data` is only the start of the file.
    """

    def __init__(self, cls: type[Message], data: bytes, ranges: Iterable[tuple[int, int]]) -> None:
        self.cls = cls
        self.explained = self.doubt = 0
        self.damage: DecodeError | None = None
        self.runs_past_end = False
        self._data = data
        self._budget = _SAMPLE_FIELDS
        self._new_fields: set[tuple[Plan, int]] = set()
        self._telling_fields: set[Field] = set()
        try:
            for start, end in ranges:
                self._walk(plan_for(cls), start, end, 0)
        except DecodeError as error:
            self.damage = error

    @property
    def variety(self) -> int:
        """How many different fields fit. One field that fits many times may be a coincidence."""
        return len(self._telling_fields)

    @property
    def is_clean(self) -> bool:
        return self.is_plausible and not self.doubt

    @property
    def is_plausible(self) -> bool:
        return not self.damage and self.explained >= max(self.doubt, 1)

    def _walk(self, plan: Plan, pos: int, end: int, depth: int) -> None:
        seen: defaultdict[int, int] = defaultdict(int)
        data = self._data
        stop = min(end, len(data))
        while pos < stop and self._budget > 0 and depth < _SAMPLE_DEPTH:
            self._budget -= 1
            scanned = _scan(data, pos, end)
            if scanned is None:
                self.runs_past_end = True
                return
            tag, _, after = scanned
            if after > end:
                raise DecodeError("a field runs past the end of its message", pos)
            self.runs_past_end |= after > len(data)
            offset, pos = pos, after

            slot, field = plan.fields.get(tag >> 3, (0, None))
            if field is None:
                if (plan, tag) not in self._new_fields:
                    self._new_fields.add((plan, tag))
                    self.doubt += _NEW_FIELD
                continue
            _, known_slot, inner, _ = plan.steps.get(tag) or plan.step_for(tag)
            if known_slot != slot:
                self.doubt += _WRONG_WIRE_TYPE
                continue
            if slot in seen and not field.repeated and not field.key:
                self.doubt += _SET_AGAIN
            seen[slot] += 1
            index = seen[slot] - 1 if field.repeated else None
            self._score_value(field, index, inner, scanned, offset, depth)

    def _score_value(
        self,
        field: Field,
        index: int | None,
        inner: Any,
        scanned: _Scanned,
        offset: int,
        depth: int,
    ) -> None:
        tag, start, end = scanned
        try:
            if inner is STRING:
                raw, is_partial = self._data[start:end], end > len(self._data)
                if _is_odd(field, raw, is_partial, offset):
                    self.doubt += _ODD_STRING
            self._count(field, tag & 7 != LEN or inner is STRING or type(inner) is Plan)
            if type(inner) is Plan:
                self._walk(inner, start, end, depth + 1)
        except DecodeError as error:
            raise error._inside(field.name, index) from None

    def _count(self, field: Field, is_telling: bool) -> None:
        """Any data fits a field of bytes or of packed numbers, so those are not telling."""
        self.explained += 1
        if is_telling:
            self._telling_fields.add(field)


def _scan(data: bytes, pos: int, end: int) -> _Scanned | None:
    """Read the field at `pos`. Return None if `data` ends inside the field's header."""
    stop = min(end, len(data))
    try:
        tag, start = scan_tag(data, pos, stop)
        if tag & 7 != LEN:
            return tag, start, scan_field(data, pos, stop)[3]
        size, start = scan_length(data, start, stop, pos)
    except CutOffError:
        if end <= len(data):
            raise
        return None
    return tag, start, start + size


def _is_odd(field: Field, raw: bytes, is_partial: bool, offset: int) -> bool:
    """Tell whether a string is more likely another kind of field. Raise if it is not UTF-8."""
    try:
        utf_8_decode(raw, "strict", not is_partial)
    except UnicodeDecodeError:
        raise DecodeError(NOT_UTF8, offset) from None
    if field.name == "op" and b"/" in raw:  # a device's name, not an op's type
        return True
    if not _CONTROL.search(raw):
        return False
    try:
        return is_partial or any(list(iter_fields(raw)))  # it reads as a message
    except DecodeError:
        return False


class _Guess(TypeScore):
    """One way to read a file: the score of a message type in a format."""

    def __init__(self, cls: type[Message], format: str, head: bytes, ranges: ByteRanges) -> None:
        super().__init__(cls, head, ranges)
        self.format = format
        self._ranges = ranges

    @property
    def is_whole(self) -> bool:
        """Whether the head holds all of the messages that were scored."""
        has_last_record = self.format == "binary" or self._ranges[-1][1] <= len(self._data)
        return has_last_record and not self.runs_past_end


def ranges_by_format(head: bytes, formats: Sequence[str]) -> dict[str, ByteRanges]:
    """For each format, the (start, end) that the first messages would have."""
    return {
        format: ONE_MESSAGE if format == "binary" else list(_records(head, format))
        for format in formats
    }


def detect(
    head: bytes, layouts: Mapping[str, ByteRanges], options: ReadOptions
) -> tuple[str, type[Message]]:
    """Return the format and the message type, or raise if the content does not show them."""
    if options.cls:
        guesses = _guesses(head, layouts, [options.cls])
        if all(guess.damage or not guess.explained for guess in guesses):
            _check_type(head, layouts, options.cls)
        return _format_of(head, guesses), options.cls
    best = _best_guesses(head, layouts)
    if not best:
        raise AdvisedError(
            "this is no trace, event file or log that costwire knows",
            "`costwire dump --raw` shows any protobuf, and --type names a message",
        )
    leader, *rivals = best
    is_usual = leader.cls is protos.RunMetadata or leader.cls in usual_types()
    is_thin = leader.variety < (_ENOUGH if is_usual else _ENOUGH_IF_UNUSUAL)
    if is_thin or any(rival.cls is not leader.cls for rival in rivals):
        if not leader.is_clean:
            diagnose_binary(head)
        raise ambiguous([guess.cls for guess in best])
    if leader.damage and leader.format != "tfrecord":  # its checksum gives a better error
        _check_salvage(head, leader, leader.damage, options.salvage)
    if not is_usual or leader.variety < _BEYOND_DOUBT:
        text = f"Read as {leader.cls.__qualname__}, which fits best; --type overrides."
        options.notes.append(Note(text))
    if rivals:
        return _format_of(head, _guesses(head, layouts, [leader.cls])), leader.cls
    return leader.format, leader.cls


def _best_guesses(head: bytes, layouts: Mapping[str, ByteRanges]) -> list[_Guess]:
    """The guesses that fit best, best first. Unusual types are tried only if no usual one fits."""
    runs = _guesses(head, layouts, [protos.RunMetadata])
    for guess in runs:
        if guess.is_clean and guess.variety >= _CERTAIN:  # so the rest of the schema need not load
            return [guess]
    rest = [cls for cls in usual_types() if cls is not protos.RunMetadata]
    usual = runs + _guesses(head, layouts, rest)
    best = _leaders([guess for guess in usual if guess.is_clean])
    if len(best) > 1 or (best and best[0].variety >= _ENOUGH):
        return best
    others = _guesses(head, layouts, all_types()[len(usual_types()) :])
    best = _leaders(
        [guess for guess in usual if guess.is_plausible]
        + [guess for guess in others if guess.is_clean and guess.variety]
    )
    # A damaged file of a usual type can fit far better than a clean file of another type.
    varied = [guess for guess in usual if guess.variety >= _ENOUGH]
    damaged = _leaders([guess for guess in varied if guess.explained >= guess.doubt])
    if best and not (damaged and damaged[0].explained > 2 * best[0].explained):
        return best
    diagnose_binary(head)
    return [guess for guess in damaged if guess.explained == damaged[0].explained]


def _check_type(head: bytes, layouts: Mapping[str, ByteRanges], cls: type[Message]) -> None:
    """Raise if the data is clearly another type than the user's, rather than corrupt."""
    for guess in _guesses(head, layouts, usual_types()):
        if guess.is_clean and guess.variety >= _BEYOND_DOUBT:
            raise Error(f"this reads as {guess.cls.__qualname__}, not as {cls.__qualname__}")


def _check_salvage(head: bytes, guess: _Guess, damage: DecodeError, salvage: bool) -> None:
    """Raise for a damaged file, unless the user asked to salvage it and its type is sure."""
    name, is_sure = guess.cls.__qualname__, guess.explained >= _ENOUGH_TO_SALVAGE
    if salvage and is_sure:
        return
    option = "--salvage" if is_sure else f"--salvage --type {name}"
    advice = f"{option} reads what comes before"
    if guess.format == "binary":
        advice = salvage_advice(guess.cls, head[: damage.offset + 1], advice)
    problem = f"corrupt {name}, or another kind of file: {damage}"
    raise DamageError(problem, advice, offset=damage.offset, path=damage.path)


def _format_of(head: bytes, guesses: list[_Guess]) -> str:
    """Choose the format, among guesses that all have one type."""
    fitting = [guess for guess in guesses if guess.is_plausible]
    if not fitting:
        diagnose_binary(head)
        # Assume one message, unless a stream explains clearly more fields before its damage.
        return max(guesses, key=lambda guess: max(guess.explained - guess.doubt, _ENOUGH)).format
    best = _leaders([guess for guess in fitting if guess.is_clean and guess.is_whole] or fitting)
    if len(best) > 1:
        problem = f"this reads as one {best[0].cls.__qualname__} and as a stream"
        raise AdvisedError(problem, "say --from binary or delimited")
    return best[0].format


def _guesses(
    head: bytes, layouts: Mapping[str, ByteRanges], types: Sequence[type[Message]]
) -> list[_Guess]:
    return [_Guess(cls, name, head, layouts[name]) for cls in types for name in layouts]


def _leaders(guesses: list[_Guess]) -> list[_Guess]:
    """The guesses that explain over half as many fields as the best one, best first."""
    ranked = sorted(guesses, key=lambda guess: -guess.explained)
    return [guess for guess in ranked if 2 * guess.explained > ranked[0].explained]


def _records(head: bytes, format: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of the first records, if `head` were in this format."""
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


def is_program(head: bytes) -> bool:
    """Tell whether this is an `HloProto`. Raise for a bare `HloModuleProto`."""
    if _has_instruction(head, (1, *_TO_INSTRUCTION)):
        return True
    if _has_instruction(head, _TO_INSTRUCTION):
        raise WrongTypeError("this is an HloModuleProto, which has no memory plan", DUMP_AS_PROTO)
    return False


def _has_instruction(data: bytes, path: tuple[int, ...]) -> bool:
    for number in path:
        data = _field(data, number)
    return bool(_NAME.fullmatch(_field(data, 1)) and _OPCODE.fullmatch(_field(data, 2)))


def _field(data: bytes, number: int) -> bytes:
    """The value of the length-delimited field `number`, or as much of it as `data` has."""
    pos = 0
    with suppress(DecodeError):
        for _ in range(_MOST_SKIPPED):
            if pos == len(data):
                break
            tag, start = scan_tag(data, pos, len(data))
            if tag == number << 3 | LEN:
                size, start = scan_length(data, start, len(data), pos)
                return data[start : start + size]
            pos = scan_field(data, pos, len(data))[3]
    return b""
