"""One plane of an `XSpace`: its tables of names, and what its events' names and stats mean."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from .._model import Kind, Op, Shapes
from .naming import copy_type

CLOCK_FIELDS = ("stats", "stat_metadata.name", "lines.timestamp_ns")
PLANE_FIELDS = (
    *CLOCK_FIELDS,
    "name",
    "lines.name",
    "lines.display_name",
    "event_metadata.name",
    "event_metadata.display_name",
    "event_metadata.stats",
)

Stats = dict[str, Any]

# The stats that we read: of ops and steps, and of memory.
_TEXTS = frozenset(
    {"tf_op", "hlo_op", "hlo_module", "hlo_category", "level 0", "step_name", "shape"}
    | {"allocator_name", "region_type"}
)
_NUMBERS = frozenset(
    {"step_num", "group_id", "correlation_id", "program_id"}
    | {"device_offset_ps", "device_duration_ps"}
    | {"bytes_allocated", "bytes_reserved", "allocation_bytes", "requested_bytes", "addr"}
    | {"data_type", "index_on_host", "profile_start_time"}
)
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,20}")

_FRAMEWORK_OP = re.compile(r"([^\s:#]+):([A-Z_][\w>]*)(?:#.*)?", re.DOTALL)
_EAGER = "EagerLocalExecute: "
XLA_LAUNCHERS = ("_XlaRun", "XlaLaunch", "__")  # the last starts the name of a function
_MODULE = re.compile(r"(.*)\(([0-9]{1,20})\)", re.DOTALL)
_HLO_CALL = re.compile(r" ([a-z][a-z-]*)\(")
_HLO_ATTRIBUTE = re.compile(r"\), [a-z_]+=")
_HLO_SHAPE = re.compile(r"\b[a-z][a-z0-9]{1,15}\[[0-9,]*\]")


class Program(NamedTuple):
    """What XLA compiled. Several can have one name."""

    name: str
    id: int | None


class Plane:
    def __init__(self, message: Any) -> None:
        self.name: str = message.name
        self.lines = message.lines
        self._events = message.event_metadata
        self._stat_names = {key: stat.name for key, stat in message.stat_metadata.items()}
        self._read = {k: n for k, n in self._stat_names.items() if n in _TEXTS or n in _NUMBERS}
        self._described: dict[int, tuple[str, Stats]] = {}
        self._event_names = {event.name for event in self._events.values()}
        self.runs_xla = "hlo_op" in self._read.values()
        self.stats = self._values(message.stats)
        # "XLA Modules" has an event `name(id)` for each program.
        modules = map(_MODULE.fullmatch, self._event_names)
        self._module_names = {int(found[2]): found[1] for found in modules if found}

    def describe(self, event: Any) -> tuple[str | None, Stats]:
        """Return the event's name and the stats that we use, its metadata's among them."""
        known = self._described.get(event.metadata_id)
        if known is None:
            metadata = self._events.get(event.metadata_id)
            if metadata is None:
                return None, {}
            known = metadata.name, self._values(metadata.stats)
            known[1]["display_name"] = metadata.display_name
            self._described[event.metadata_id] = known
        return (known[0], {**known[1], **self._values(event.stats)}) if event.stats else known

    def _values(self, stats: Iterable[Any]) -> Stats:
        values: Stats = {}
        for stat in stats:
            if name := self._read.get(stat.metadata_id):
                text = (
                    stat.str_value
                    if stat.ref_value is None
                    else self._stat_names.get(stat.ref_value)
                )
                if name in _TEXTS:
                    value = text or None
                elif text:
                    value = int(text) if _WHOLE_NUMBER.fullmatch(text) else None
                else:
                    value = stat.uint64_value if stat.int64_value is None else stat.int64_value
                if value is not None:
                    values[name] = value
        return values

    def program(self, stats: Stats) -> Program | None:
        if "program_id" not in stats:
            return Program(stats["hlo_module"], None) if "hlo_module" in stats else None
        number = stats["program_id"] % 2**64
        return Program(stats.get("hlo_module") or self._module_names.get(number, "program"), number)

    def host_op(self, name: str, stats: Stats) -> Op | None:
        """Most events on a host are the runtime's own, and not ops."""
        if "hlo_op" in stats and "correlation_id" not in stats:  # else it launches a kernel
            return Op(stats["hlo_op"], stats.get("hlo_category"), self.name, Kind.CPU)
        if found := _FRAMEWORK_OP.fullmatch(name):
            return Op(found[1], found[2], self.name, Kind.CPU)
        if name.startswith("Iterator::"):
            return Op(name.partition("#")[0], "Dataset", self.name, Kind.CPU)
        if is_eager_call(name):
            op_type = name.removeprefix(_EAGER)
            if f"{op_type}:{op_type}" not in self._event_names:  # else its kernel is recorded
                return Op(op_type, op_type, self.name, Kind.CPU)
        return None

    def stream_op(self, name: str, stats: Stats) -> Op:
        """A kernel or copy on a GPU, under the name of the op that started it."""
        annotation = stats.get("tf_op") or stats.get("level 0") or ""
        found = _FRAMEWORK_OP.fullmatch(annotation)
        if found and not ("hlo_op" in stats and found[2].startswith(XLA_LAUNCHERS)):
            op = Op(found[1], found[2], self.name, Kind.KERNEL)
        elif "hlo_op" in stats:
            origin = None if found else _origin(stats)
            op = Op(stats["hlo_op"], stats.get("hlo_category"), self.name, Kind.KERNEL, origin)
        else:
            op = Op(annotation.partition("#")[0].rstrip(":") or name, None, self.name, Kind.KERNEL)
        copy = copy_type(name, "")
        return op._replace(type=copy, kind=Kind.COPY) if copy else op

    def xla_op(self, name: str, stats: Stats) -> Op:
        """An op on a TPU, whose event is named by its whole HLO instruction."""
        short, is_instruction, rest = name.partition(" = ")
        call = _HLO_CALL.search(rest)
        op_type = stats.get("hlo_category") or (call[1] if call else None)
        short = short.lstrip("%") if is_instruction else stats["display_name"] or name
        return Op(short, op_type, self.name, Kind.KERNEL, _origin(stats))


def is_eager_call(name: str) -> bool:
    return name.startswith(_EAGER) and not name.startswith(f"{_EAGER}__")


def shapes_of(name: str, stats: Stats) -> Shapes | None:
    if stats.get("shape", "").startswith("("):  # (half[4,1];int32[])
        inputs = stats["shape"][1:-1].split(";")
        return Shapes(tuple(shape or "?" for shape in inputs), None)
    instruction = name.partition(" = ")[2]
    call = _HLO_CALL.search(instruction)
    if not call:
        return None
    operands = _HLO_ATTRIBUTE.split(instruction[call.end() :], maxsplit=1)[0]
    results = instruction[: call.start()]
    return Shapes(tuple(_HLO_SHAPE.findall(operands)), tuple(_HLO_SHAPE.findall(results)))


def _origin(stats: Stats) -> str | None:
    """`tf_op` is `scope/name:Type`, or in JAX `scope/name:`."""
    origin: str = stats.get("tf_op", "").partition(":")[0]
    return origin if "/" in origin else None
