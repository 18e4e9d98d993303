"""A copy of an `XSpace` that holds only what is known to be safe."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

from .. import DecodeError, encode, replace
from .._trace.fields import items
from .._trace.requirements import COMPARISON
from .._trace.vocabulary import profiles
from .._trace.vocabulary.profiles import (
    DEVICE_PLANES,
    EAGER_PREFIX,
    KNOWN_LINES,
    LOSS_REMARK,
    MODULE,
    MODULE_LINES,
    SCOPE_LINES,
)
from .._trace.xspace.load.batches import Batch
from .._trace.xspace.load.lines import EVENT_TAG, Line, lines_by_plane
from .._trace.xspace.load.loader import PLANE_WITHOUT_LINES, host_in_file_name, located_errors
from .._trace.xspace.load.op_details import known_accesses
from .._trace.xspace.load.plane import KEPT_STEP, WHOLE_NUMBER, WORK_DETAILS, Plane, stat_names
from .._wire import LEN, VARINT, append_varint
from ..protos import XEvent, XEventMetadata, XLine, XPlane, XSpace, XStat, XStatMetadata
from ..readers._provenance import KeptStep, Provenance, StepWindow, provenance_in, with_provenance
from ..readers._record import PROVENANCE_NAME, Entry
from .profile_texts import Texts
from .redact_hlo import redacted_hlo
from .stand_ins import StandIns, is_op_type

_PLANE_TAG, _LINE_TAG, _STAT_TAG = 1 << 3 | LEN, 3 << 3 | LEN, 4 << 3 | LEN
_OFFSET_TAG, _DURATION_TAG, _INT64_TAG = 2 << 3 | VARINT, 3 << 3 | VARINT, 4 << 3 | VARINT


class _Owner(Enum):
    """Who chose the stats of an event. A user can give an annotation any stat with any value."""

    RUNTIME = auto()  # of a plane, an event on a device, or an allocation
    OP = auto()  # of an op on the host whose type is known
    ANYONE = auto()


_READ = stat_names(COMPARISON, with_links=True)
_NUMBERS = {*_READ.constants, *_READ.counters, *_READ.measures, "fragmentation"}
# These are renumbered, so they are safe on any event. The two ends of a link share their ids.
_IDS = {name: name for name in ("id", "run_id", "program_id", "addr")}
_IDS |= {"_p": "link", "_c": "link", "_pt": "link type", "_ct": "link type"}
_COUNTS = ("step_num", "group_id", "device_ordinal", "tracing_count", KEPT_STEP)
# These texts keep their numbers, so they are safe only from these owners.
_OWNERS_OF_TEXTS = {
    **dict.fromkeys((*WORK_DETAILS, "memory_access_breakdown"), (_Owner.RUNTIME,)),
    "shape": (_Owner.RUNTIME, _Owner.OP),
}


class _Number(NamedTuple):
    """A stat whose value is `base` plus that in the event's column."""

    name: str
    base: int
    rule: Callable[[int], int]
    start: bytes  # of the encoded stat


class _Template(NamedTuple):
    """The encoded parts that the redacted events of one type have in common."""

    metadata_id: int  # in the original
    start: bytes
    numbers: tuple[_Number, ...]
    end: bytes
    has_offset: bool


def redacted_profile(entry: Entry, names: StandIns) -> bytes:
    """A profile can have millions of events, so they are copied without becoming messages."""
    entry = entry._replace(content=entry.encoded())
    out = io.BytesIO()
    planes = _write_planes(out, entry, names)
    hosts = list(items(entry, "hostnames")) or filter(None, [host_in_file_name(entry.file)])
    remarks = chain(items(entry, "errors"), items(entry, "warnings"))
    losses = {LOSS_REMARK for remark in remarks if remark.startswith(LOSS_REMARK)}
    rest = XSpace(hostnames=tuple(map(names.word, hosts)), warnings=tuple(losses))
    out.write(encode(with_provenance(rest, _redacted_provenance(provenance_in(planes), names))))
    return out.getvalue()


def _write_planes(out: io.BytesIO, entry: Entry, names: StandIns) -> list[XPlane]:
    """Return the original planes, without their lines."""
    with located_errors(entry):
        planes = list(items(entry, "planes", PLANE_WITHOUT_LINES))
        copies = _plane_copies(planes, entry.content, names)
        while copies:
            with _field(out, _PLANE_TAG):
                copies.pop(0).write(out)
    return planes


def _plane_copies(planes: list[XPlane], data: bytes, names: StandIns) -> list[_PlaneCopy]:
    launches = StandIns()
    texts, numbers = Texts(names, planes), _number_rules(names, launches)
    copies = [
        _PlaneCopy(plane, data, lines, texts, numbers)
        for plane, lines in zip(planes, lines_by_plane(data))
        if plane.name != PROVENANCE_NAME
    ]
    # A step has a range of correlation ids, so these must keep their order.
    for id in sorted(set[int]().union(*(copy.correlation_ids() for copy in copies))):
        launches.id("launch", id)
    return copies


@contextmanager
def _field(out: io.BytesIO, tag: int) -> Iterator[None]:
    """Put a tag and a length before what is written meanwhile, without copying that elsewhere."""
    first = out.tell()
    yield
    last, start = out.tell(), bytearray([tag])
    append_varint(start, last - first)
    out.write(start)
    with out.getbuffer() as view:
        view[first + len(start) :] = view[first:last]
        view[first : first + len(start)] = start


def _encoded_events(events: Batch[_Template]) -> bytes:
    out, names = bytearray(), {n.name for template in events.types for n in template.numbers}
    columns = {name: events.numbers(name) for name in names}
    for row, template in enumerate(events.types):
        event = bytearray(template.start)
        if template.has_offset:
            event.append(_OFFSET_TAG)
            append_varint(event, events.offsets[row] % 2**64)
        event.append(_DURATION_TAG)
        append_varint(event, events.durations[row] % 2**64)
        for name, base, rule, stat_start in template.numbers:
            stat = bytearray(stat_start)
            append_varint(stat, rule(base + columns[name][row]) % 2**64)
            event += bytes((_STAT_TAG, len(stat))) + stat
        event += template.end
        out.append(EVENT_TAG)
        append_varint(out, len(event))
        out += event
    return bytes(out)


def _redacted_provenance(provenance: Provenance, names: StandIns) -> Provenance:
    """Each message is made anew, so that no unknown field is copied."""

    def window(old: StepWindow) -> StepWindow:
        return StepWindow(start_ps=old.start_ps, end_ps=old.end_ps, device=names.device(old.device))

    def step(old: KeptStep) -> KeptStep:
        windows = tuple(map(window, old.windows))
        return KeptStep(number=names.count(old.number), wall_ps=old.wall_ps, windows=windows)

    return Provenance(
        is_redacted=True,
        whole_until_ns=provenance.whole_until_ns,
        steps=tuple(map(step, provenance.steps)),
        start_ns=provenance.start_ns,
        had_other_steps=provenance.had_other_steps,
    )


def _number_rules(names: StandIns, launches: StandIns) -> dict[str, Callable[[int], int]]:
    """By the name of a stat."""
    return {
        **{name: partial(names.id, kind) for name, kind in _IDS.items()},
        **dict.fromkeys(_COUNTS, names.count),
        "correlation_id": partial(launches.id, "launch"),
        "_r": lambda value: int(value != 0),
    }


def _whole_number(stat: XStat, stat_names: dict[int, str]) -> int | None:
    if text := _text(stat, stat_names):
        found = WHOLE_NUMBER.fullmatch(text)
        return int(found[1]) if found else None
    return stat.uint64_value if stat.int64_value is None else stat.int64_value


def _text(stat: XStat, stat_names: dict[int, str]) -> str | None:
    return stat.str_value if stat.ref_value is None else stat_names.get(stat.ref_value)


class _PlaneCopy:
    def __init__(
        self,
        plane: XPlane,
        data: bytes,
        lines: list[Line],
        texts: Texts,
        numbers: dict[str, Callable[[int], int]],
    ) -> None:
        self._plane, self._data, self._lines = plane, data, lines
        self._texts, self._names, self._numbers = texts, texts.names, numbers
        self._reader = Plane(plane, _READ).reader(self._template)  # it reads only what analyses use
        self._is_device = plane.name.startswith(DEVICE_PLANES)
        self._stat_names = {id: stat.name for id, stat in plane.stat_metadata.items()}
        # The key of a program's metadata can be its fingerprint.
        self._event_ids = {id: new for new, id in enumerate(plane.event_metadata, 1)}
        self._owners = {id: self._owner(event.name) for id, event in plane.event_metadata.items()}
        self._kept_stat_names: dict[int, str] = {}
        self._references: dict[str, int] = {}  # text that is stored as the name of a stat
        self._free_ids = (id for id in count(1) if id not in self._stat_names)
        self._copies: dict[XStat, XStat | None] = {}  # of the stats with text, which mostly repeat

    def correlation_ids(self) -> set[int]:
        ids = {id for id, name in self._stat_names.items() if name == "correlation_id"}
        shared = (s for event in self._plane.event_metadata.values() for s in event.stats)
        found = {_whole_number(s, self._stat_names) or 0 for s in shared if s.metadata_id in ids}
        if not ids:
            return found
        for line in self._lines:
            for batch in self._reader.read(self._data, line):
                values = batch.numbers("correlation_id")
                for template, id in zip(batch.types, values):
                    found.update(
                        id + n.base for n in template.numbers if n.name == "correlation_id"
                    )
        return found

    def write(self, out: io.BytesIO) -> None:
        plane, line_names = self._plane, dict[int, str]()
        out.write(
            encode(XPlane(id=self._names.count(plane.id), name=self._names.device(plane.name)))
        )
        for id, line in enumerate(self._lines, 1):
            line.read_rest(self._data, line.first_event)
            self._write_line(out, id, line, line_names)
        xla_ops = {_text(stat, self._stat_names) for stat in self._all_stats_named("hlo_op")}
        events = {
            new: self._metadata(id, line_names.get(id), xla_ops)
            for id, new in self._event_ids.items()
        }
        stats = self._stats(plane.stats, _Owner.RUNTIME)
        stat_names = {**self._kept_stat_names, **{id: t for t, id in self._references.items()}}
        copy = XPlane(
            event_metadata=events,
            stat_metadata={id: XStatMetadata(id=id, name=name) for id, name in stat_names.items()},
            stats=stats,
        )
        out.write(encode(copy))

    def _write_line(self, out: io.BytesIO, id: int, line: Line, line_names: dict[int, str]) -> None:
        """`line_names` gets this line's name for each metadata id on it."""
        with _field(out, _LINE_TAG):
            out.write(encode(self._header(id, line.header)))
            for batch in self._reader.read(self._data, line):
                out.write(_encoded_events(batch))
                line_names.update((kind.metadata_id, line.header.name) for kind in batch.types)

    def _owner(self, event_name: str) -> _Owner:
        if self._is_device or event_name in (profiles.ALLOCATION, profiles.DEALLOCATION):
            return _Owner.RUNTIME
        op = profiles.FRAMEWORK_OP.fullmatch(event_name)
        op_type = op[2] if op else event_name.partition(EAGER_PREFIX)[2]
        return _Owner.OP if is_op_type(op_type) else _Owner.ANYONE

    def _all_stats_named(self, name: str) -> Iterator[XStat]:
        return (stat for stat in self._copies if self._stat_names.get(stat.metadata_id) == name)

    def _header(self, id: int, line: XLine) -> XLine:
        name, display_name = (
            text if text in KNOWN_LINES else self._names.thread(text)
            for text in (line.name, line.display_name)
        )
        return replace(line, id=id, display_id=0, name=name, display_name=display_name)

    def _template(self, event: XEvent) -> _Template:
        owner, numbers, constant = self._owners.get(event.metadata_id, _Owner.ANYONE), [], []
        for stat in event.stats:
            name = self._stat_names.get(stat.metadata_id, "")
            rule: Any = self._numbers.get(name) or (int if owner is _Owner.RUNTIME else None)
            if name not in _READ.counters:
                constant.append(stat)
            elif rule and (base := _whole_number(stat, self._stat_names)) is not None:
                self._kept_stat_names[stat.metadata_id] = name
                stat_start = encode(XStat(metadata_id=stat.metadata_id)) + bytes([_INT64_TAG])
                numbers.append(_Number(name, base, rule, stat_start))
        start = XEvent(metadata_id=self._event_ids.get(event.metadata_id, 0))
        end = XEvent(stats=self._stats(constant, owner), num_occurrences=event.num_occurrences)
        has_offset = event.num_occurrences is None
        return _Template(event.metadata_id, encode(start), tuple(numbers), encode(end), has_offset)

    def _metadata(self, id: int, line: str | None, xla_ops: set[Any]) -> XEventMetadata:
        event, texts, is_device = self._plane.event_metadata[id], self._texts, self._is_device
        name, rule = (
            event.name,
            texts.on_device if is_device or event.name in xla_ops else texts.on_host,
        )
        stat_names = {self._stat_names.get(stat.metadata_id, "").lower() for stat in event.stats}
        if is_device and line == "Steps":
            rule = texts.step
        elif is_device and line in SCOPE_LINES:
            rule = self._names.name
        elif line in MODULE_LINES or (is_device and line is None and MODULE.fullmatch(name)):
            rule = texts.module
        elif "hlo proto" in stat_names:  # without an id in its name, a program has its key as that
            name, rule = name if MODULE.fullmatch(name) else f"{name}({id % 2**64})", texts.module
        return XEventMetadata(
            id=self._event_ids[id],
            name=rule(name),
            display_name=self._names.kernel(event.display_name if is_device else ""),
            stats=self._stats(event.stats, self._owners[id]),
        )

    def _stats(self, stats: Iterable[XStat], owner: _Owner) -> tuple[XStat, ...]:
        copies = []
        for stat in stats:
            name, copy = self._stat_names.get(stat.metadata_id, ""), None
            if name in self._numbers:
                if (value := _whole_number(stat, self._stat_names)) is not None:
                    copy = XStat(
                        metadata_id=stat.metadata_id, int64_value=self._numbers[name](value)
                    )
            elif name in _NUMBERS:
                copy = self._measure(stat) if owner is _Owner.RUNTIME else None
            elif owner in _OWNERS_OF_TEXTS.get(name, (owner,)):
                if stat not in self._copies:
                    self._copies[stat] = self._other(name, stat)
                copy = self._copies[stat]
            if copy:
                self._kept_stat_names[stat.metadata_id] = name
                copies.append(copy)
        return tuple(copies)

    def _measure(self, stat: XStat) -> XStat | None:
        if _text(stat, self._stat_names):
            value = _whole_number(stat, self._stat_names)
            return (
                None if value is None else XStat(metadata_id=stat.metadata_id, str_value=str(value))
            )
        return XStat(
            metadata_id=stat.metadata_id,
            int64_value=stat.int64_value,
            uint64_value=stat.uint64_value,
            double_value=stat.double_value,
        )

    def _other(self, name: str, stat: XStat) -> XStat | None:
        id = stat.metadata_id
        if rule := self._texts.of_stats.get(name):
            text = rule(_text(stat, self._stat_names) or "")
            if stat.ref_value is None:
                return XStat(metadata_id=id, str_value=text)
            if text not in self._references:
                self._references[text] = next(self._free_ids)
            return XStat(metadata_id=id, ref_value=self._references[text])
        return self._with_message(name, id, stat.bytes_value) if stat.bytes_value else None

    def _with_message(self, name: str, id: int, message: bytes) -> XStat | None:
        try:
            if name.lower() == "hlo proto":
                return XStat(metadata_id=id, bytes_value=redacted_hlo(message, self._names))
            if name == "memory_access_breakdown":
                return XStat(metadata_id=id, bytes_value=known_accesses(message))
        except DecodeError:  # the analyses pass over it too
            pass
        return None
