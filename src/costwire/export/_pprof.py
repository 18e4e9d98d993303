"""A pprof profile whose call stacks are name scopes. Field numbers are those of profile.proto."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import INT64, STRING, UINT64, Message, encode, field, message, repeated
from .._notes import printable, shareable

if TYPE_CHECKING:
    from ..analysis._op_measures import OpMeasures

_LARGEST = 2**63 - 1


@message("perftools.profiles.ValueType")
class PprofValueType(Message):
    type: int = field(1, INT64)  # like every text, an index into the string table
    unit: int = field(2, INT64)


@message("perftools.profiles.Label")
class PprofLabel(Message):
    key: int = field(1, INT64)
    str: int = field(2, INT64)


@message("perftools.profiles.Sample")
class PprofSample(Message):
    location_id: tuple[int, ...] = repeated(1, UINT64)  # the leaf first
    value: tuple[int, ...] = repeated(2, INT64)
    label: tuple[PprofLabel, ...] = repeated(3, PprofLabel)


@message("perftools.profiles.Line")
class PprofLine(Message):
    function_id: int = field(1, UINT64)


@message("perftools.profiles.Location")
class PprofLocation(Message):
    id: int = field(1, UINT64)
    line: tuple[PprofLine, ...] = repeated(4, PprofLine)


@message("perftools.profiles.Function")
class PprofFunction(Message):
    id: int = field(1, UINT64)
    name: int = field(2, INT64)


@message("perftools.profiles.Profile")
class PprofProfile(Message):
    sample_type: tuple[PprofValueType, ...] = repeated(1, PprofValueType)
    sample: tuple[PprofSample, ...] = repeated(2, PprofSample)
    location: tuple[PprofLocation, ...] = repeated(4, PprofLocation)
    function: tuple[PprofFunction, ...] = repeated(5, PprofFunction)
    string_table: tuple[str, ...] = repeated(6, STRING)
    duration_nanos: int = field(10, INT64)
    comment: tuple[int, ...] = repeated(13, INT64)
    default_sample_type: int = field(14, INT64)


def pprof_profile(result: OpMeasures) -> bytes:
    """Return the encoded profile, not yet gzipped."""
    measures, values, wall, notes = result
    strings = {"": 0}
    frames: dict[int, int] = {}  # the id of each name

    def text(value: str) -> int:
        return strings.setdefault(printable(value), len(strings))  # pprof does not escape names

    def frame(name: str) -> int:
        return frames.setdefault(text(name or "(unnamed)"), len(frames) + 1)

    samples = []
    for (path, name, op_type, device), row in values.items():
        stack = [name, *(f"{'/'.join(path[:depth])}/" for depth in range(len(path), 0, -1))]
        location_ids = tuple(map(frame, stack))
        labels = tuple(
            PprofLabel(key=text(key), str=text(value))
            for key, value in (("type", op_type), ("device", device))
            if value
        )
        amounts = tuple(max(min(row[measure], _LARGEST), 0) for measure in measures)
        samples.append(PprofSample(location_id=location_ids, value=amounts, label=labels))
    profile = PprofProfile(
        sample_type=tuple(
            PprofValueType(type=text(name), unit=text(unit)) for name, unit in measures
        ),
        sample=tuple(samples),
        location=tuple(
            PprofLocation(id=id, line=(PprofLine(function_id=id),)) for id in frames.values()
        ),
        function=tuple(PprofFunction(id=id, name=name) for name, id in frames.items()),
        duration_nanos=min(wall, _LARGEST),
        comment=tuple(map(text, shareable(notes))),
        default_sample_type=text(measures[0][0]),
        string_table=tuple(strings),
    )
    return encode(profile)
