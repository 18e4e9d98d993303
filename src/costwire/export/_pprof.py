"""A pprof profile whose call stacks are name scopes. Field numbers are those of profile.proto."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .. import INT64, STRING, UINT64, Error, Message, encode, field, message, repeated
from ..analysis._goal import EVERYTHING
from ..analysis._inert import printable
from ..analysis._measures import Measures
from ..analysis._model import PS_PER_NS, Kind
from ..analysis._reading import Source, gather
from ..analysis._selection import Selection, scopes

if TYPE_CHECKING:
    from concurrent.futures import Executor

_LARGEST = 2**63 - 1
_BYTES = ("output", "temp", "persistent")


@message("perftools.profiles.ValueType")
class ValueType(Message):
    type: int = field(1, INT64)  # like every text, an index into the string table
    unit: int = field(2, INT64)


@message("perftools.profiles.Label")
class Label(Message):
    key: int = field(1, INT64)
    str: int = field(2, INT64)


@message("perftools.profiles.Sample")
class Sample(Message):
    location_id: tuple[int, ...] = repeated(1, UINT64)  # the leaf first
    value: tuple[int, ...] = repeated(2, INT64)
    label: tuple[Label, ...] = repeated(3, Label)


@message("perftools.profiles.Line")
class Line(Message):
    function_id: int = field(1, UINT64)


@message("perftools.profiles.Location")
class Location(Message):
    id: int = field(1, UINT64)
    line: tuple[Line, ...] = repeated(4, Line)


@message("perftools.profiles.Function")
class Function(Message):
    id: int = field(1, UINT64)
    name: int = field(2, INT64)


@message("perftools.profiles.Profile")
class Profile(Message):
    sample_type: tuple[ValueType, ...] = repeated(1, ValueType)
    sample: tuple[Sample, ...] = repeated(2, Sample)
    location: tuple[Location, ...] = repeated(4, Location)
    function: tuple[Function, ...] = repeated(5, Function)
    string_table: tuple[str, ...] = repeated(6, STRING)
    duration_nanos: int = field(10, INT64)
    comment: tuple[int, ...] = repeated(13, INT64)
    default_sample_type: int = field(14, INT64)


_Leaf = tuple[tuple[str, ...], str, str, str]  # scopes, name, type, device


def pprof_profile(
    source: Source, step: int | None, tag: str | None, executor: Executor | None
) -> tuple[bytes, list[str]]:
    """Return the encoded profile, not yet gzipped, and the notes."""
    found = gather(source, step, tag, EVERYTHING, Measures, executor)
    totals = found.collector.totals
    ranked, notes = Selection().kinds(totals.ops, totals.wall is not None)
    values: defaultdict[_Leaf, Counter[tuple[str, str]]] = defaultdict(Counter)
    for leaf, measure, value in _values(found.collector, ranked):
        values[leaf][measure] += value
    measures = list(dict.fromkeys(measure for row in values.values() for measure in row))
    if not measures:
        raise Error("no op has a time or a size, so there is nothing for a profile")
    measures.sort(key=_ORDER.index)
    if len({op.kind for op in totals.ops}) > 1:
        kinds = " and ".join(kind.value for kind in ranked)
        notes = [f"The profile's time is {kinds} time; -sample_index picks another kind."]
    notes = [*found.notes, *notes, *totals.notes()]
    wall = (totals.wall or 0) // PS_PER_NS
    return encode(_profile(values, measures, wall, notes)), notes


_ORDER = [
    ("time", "nanoseconds"),
    ("executions", "count"),
    *((kind.value, "nanoseconds") for kind in Kind),
    *((name, "bytes") for name in _BYTES),
]


def _values(
    measured: Measures, ranked: Sequence[Kind]
) -> Iterator[tuple[_Leaf, tuple[str, str], int]]:
    totals, known = measured.totals, {}
    for op, index in totals.ops.items():
        leaf = (tuple(scopes(op.origin or op.name)), op.name, op.type or "", op.device)
        nanoseconds = (totals.times[index] + PS_PER_NS // 2) // PS_PER_NS
        if op.kind is not Kind.COPY:
            known[op.name] = leaf
        yield leaf, (op.kind.value, "nanoseconds"), nanoseconds
        if op.kind in ranked:
            yield leaf, ("time", "nanoseconds"), nanoseconds
            yield leaf, ("executions", "count"), totals.executions[index]
    for (name, device), used in measured.memory.footprints.items():
        path, _, op_type, _ = known.get(name, (tuple(scopes(name)), name, "", device))
        for measure, size in zip(_BYTES, used.by_purpose()):
            if size:
                yield (path, name, op_type, device), (measure, "bytes"), size


def _profile(
    values: dict[_Leaf, Counter[tuple[str, str]]],
    measures: Sequence[tuple[str, str]],
    wall: int,
    notes: Sequence[str],
) -> Profile:
    strings = {"": 0}
    frames: dict[int, int] = {}  # the id of each name

    def text(value: str) -> int:
        return strings.setdefault(printable(value), len(strings))  # pprof prints it as it is

    def frame(name: str) -> int:
        return frames.setdefault(text(name or "(unnamed)"), len(frames) + 1)

    samples = []
    for (path, name, op_type, device), row in values.items():
        stack = [name, *(f"{'/'.join(path[:depth])}/" for depth in range(len(path), 0, -1))]
        labels = [("type", op_type), ("device", device)]
        samples.append(
            Sample(
                location_id=tuple(map(frame, stack)),
                value=tuple(max(min(row[measure], _LARGEST), 0) for measure in measures),
                label=tuple(
                    Label(key=text(key), str=text(value)) for key, value in labels if value
                ),
            )
        )
    return Profile(
        sample_type=tuple(ValueType(type=text(name), unit=text(unit)) for name, unit in measures),
        sample=tuple(samples),
        location=tuple(Location(id=id, line=(Line(function_id=id),)) for id in frames.values()),
        function=tuple(Function(id=id, name=name) for name, id in frames.items()),
        duration_nanos=min(wall, _LARGEST),
        comment=tuple(map(text, notes)),
        default_sample_type=text(measures[0][0]),
        string_table=tuple(strings),
    )
