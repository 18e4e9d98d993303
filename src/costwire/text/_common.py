"""What the text format and JSON have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import isfinite
from typing import Any, NamedTuple

from .._buffers import checked_view
from .._errors import LimitError, ParseError, quoted
from .._field import Field
from .._kinds import FLOAT, Scalar
from .._limits import SHORT_NUMBER, check_size, current_limits, raised_by
from .._plan import Plan, entry_plan, plan_for


class UnknownNameError(ParseError):
    """The schema has no field or enum value with this name."""


class UnknownEnumName(UnknownNameError):
    """The one bad value that `ignore_unknown` passes over."""


class ParseLimitError(ParseError, LimitError):
    """Text or JSON that is past a limit."""


class ParseStep(NamedTuple):
    """How to parse one field."""

    slot: int
    bit: int  # marks the field as seen; the members of a oneof share one
    field: Field
    read: Any  # for a scalar: the function that converts it
    plan: Any  # for a message or a map entry
    levels: int  # of nesting, counted as in binary so that whatever parses also encodes


def steps_of(plan: Plan, reader: Callable[[Scalar], Any]) -> Iterator[ParseStep]:
    bits: dict[object, int] = {}
    for slot, field in plan.fields.values():
        bit = bits.setdefault(field.oneof or slot, 1 << slot)
        if field.key:
            entry = entry_plan(field.key, field.kind, None)
            yield ParseStep(slot, bit, field, None, entry, 1 if field._scalar else 2)
        elif field._scalar:
            yield ParseStep(slot, bit, field, reader(field._scalar), None, 0)
        else:
            yield ParseStep(slot, bit, field, None, plan_for(field.kind), 1)


def set_twice(plan: Plan, values: list[Any], field: Field) -> str:
    """Say why `field` cannot be set, now that its bit is."""
    for slot, other in plan.fields.values():
        is_rival = field.oneof and other.oneof == field.oneof and other is not field
        if is_rival and values[slot] is not None:
            return f"{other.name} is already set, and the oneof {field.oneof} takes one member"
    return "the field is set twice"


def no_such_field(plan: Plan, name: str) -> UnknownNameError:
    owner = plan.cls.__qualname__ if plan.cls else "a map entry"
    return UnknownNameError(f"{owner} has no field {quoted(name)}")


def in_range(kind: Any, number: int | None) -> int:
    """Return `number` if the integer kind holds it. None stands for a huge one."""
    if number is None or not kind._min <= number <= kind._max:
        raise ParseError(f"out of range for {kind.name} ({kind._min} to {kind._max})")
    return number


def check_number_length(number: str) -> None:
    if len(number) > SHORT_NUMBER and len(number) > (most := current_limits().max_number_length):
        how = raised_by("max_number_length")
        raise ParseLimitError(f"a number has over {most:,} characters {how}")


def rounded_to_float32(number: float) -> float:
    """Raise OverflowError if no finite float32 is near."""
    layout = FLOAT._struct  # type: ignore[attr-defined]
    rounded: float = layout.unpack(layout.pack(number))[0]
    return rounded


def shortest(kind: Scalar, value: Any) -> float:
    """Return the float with the fewest digits, from six up, that `kind` stores as `value`."""
    number = float(value)
    if kind is not FLOAT or not isfinite(number):
        return number
    stored = rounded_to_float32(number)
    for digits in range(6, 9):
        candidate = float(f"{stored:.{digits}g}")
        if rounded_to_float32(candidate) == stored:
            return candidate
    return float(f"{stored:.9g}")


def as_text(source: str | bytes) -> str:
    """Return `source` as a string without a byte order mark."""
    try:
        check_size(len(source), "the text")
    except LimitError as error:
        raise ParseLimitError(error.reason) from None
    if isinstance(source, str):
        return source.removeprefix("\ufeff")
    # A bad byte becomes a surrogate, which the parsers refuse with its place.
    with checked_view(source) as view:
        return str(view, "utf-8-sig", "surrogateescape")


def located(error: ParseError, text: str, offset: int) -> ParseError:
    error.offset = offset
    error.line = text.count("\n", 0, offset) + 1
    error.column = offset - text.rfind("\n", 0, offset)
    return error
