"""One plane of an `XSpace`: its tables of names, and the values of its stats."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from ....protos import XEvent, XPlane, XStat
from ...events import Program, Stats
from ...requirements import Requirements
from ...vocabulary import python
from ...vocabulary.profiles import MODULE, SPARSE_CORE
from .event_reader import EventReader

M = TypeVar("M")

PLANE_FIELDS = (
    "name",
    "stats",
    "stat_metadata.name",
    "event_metadata.name",
    "event_metadata.display_name",
    "event_metadata.stats",
)

WORK_DETAILS = ("kernel_details", "memcpy_details", "Memset_details", "memset_details")
# In a trimmed profile, this stat is the index of an event's step. It is left out if that is 0,
# and is negative for an event that was kept only as context.
KEPT_STEP = "costwire_step"

# A tensor that is given as a step number is recorded as its text, up to the first comma.
WHOLE_NUMBER = re.compile(r"(?:(?:tf\.Tensor|Array)\()?(-?[0-9]{1,20})(?:,.*)?")


class StatNames(NamedTuple):
    """The stats to read, by their type and by how often they change."""

    texts: set[str]
    constants: set[str]  # whole numbers that are the same for many events
    counters: set[str]  # whole numbers that differ from event to event
    measures: set[str]  # any numbers
    flags: set[str]  # only their presence matters, unless they are in `texts` too


def stat_names(requirements: Requirements, with_links: bool) -> StatNames:
    texts = {"tf_op", "level 0", "step_name", "_ipl_stage_name", "_ipl_stage_cat"}
    texts |= {"hlo_op", "hlo_module", "hlo_category", "prefix", "name", "source"}
    texts |= {"tf_function_call", "source_stack"}
    constants = {"program_id", "profile_start_time", "device_ordinal", "_r", "dropped_traces"}
    counters = {"step_num", "group_id", "correlation_id", "run_id", KEPT_STEP}
    counters |= {"device_offset_ps", "device_duration_ps"}
    if with_links:
        constants |= {"_pt", "_ct"}
        counters |= {"_p", "_c"}
    if requirements.memory_records:
        texts.add("allocator_name")
        constants.add("index_on_host")
        counters |= {"bytes_allocated", "bytes_reserved", "bytes_available", "peak_bytes_in_use"}
        counters |= {"addr", "allocation_bytes", "requested_bytes"}
    if requirements.peaks:
        constants.add("memory_size")
    if requirements.tensors:
        texts |= {"shape", "region_type"}
        constants.add("data_type")
    if requirements.causes:
        texts.add("autotune")
        constants.add("tracing_count")
        counters.add("id")
    measures: set[str] = set()
    if requirements.work:
        texts |= {"equation", "kernel_details", "memcpy_details"}
        texts |= {"memory_access_breakdown", "device_vendor"}
        constants |= {"flops", "model_flops", "bytes_accessed", "memory_bandwidth"}
        constants |= {"clock_rate", "core_count", "compute_cap_major", "compute_cap_minor"}
        measures |= {"peak_teraflops_per_second", "peak_hbm_bw_gigabytes_per_second"}
    return StatNames(texts, constants, counters, measures, set(WORK_DETAILS))


class Plane:
    def __init__(self, message: XPlane, wanted: StatNames) -> None:
        self.name = message.name
        core = SPARSE_CORE.fullmatch(self.name)
        self.device, self.part = core.groups() if core else (self.name, "")
        self.event_names = {event.name for event in message.event_metadata.values()}
        self._events, self._wanted = message.event_metadata, wanted
        self._stat_names = {key: stat.name for key, stat in message.stat_metadata.items()}
        self._numbers = wanted.constants | wanted.counters
        all_wanted = set[str]().union(*wanted)
        self._read = {key: name for key, name in self._stat_names.items() if name in all_wanted}
        self.stats = self._values(message.stats)
        # The line "XLA Modules" has an event `name(id)` for each program.
        modules = map(MODULE.fullmatch, sorted(n for n in self.event_names if n.endswith(")")))
        self._module_names = {int(found[2]): found[1] for found in modules if found}

    def has_stat(self, *names: str) -> bool:
        """Tell whether an event can have any of these stats, which must be among those wanted."""
        return not set(names).isdisjoint(self._read.values())

    def hlo_protos(self) -> Iterator[tuple[Program, bytes]]:
        """Yield the encoded `HloProto` of each program, which a profile keeps in its metadata."""
        ids = {key for key, name in self._stat_names.items() if name.lower() == "hlo proto"}
        if not ids:
            return
        for key, metadata in self._events.items():
            for stat in metadata.stats:
                if stat.metadata_id in ids and stat.bytes_value:
                    found = MODULE.fullmatch(metadata.name)
                    name, id = (found[1], int(found[2])) if found else (metadata.name, key)
                    id = self._values(metadata.stats).get("program_id", id)
                    yield Program(name, id % 2**64), stat.bytes_value

    def ignore(self, *names: str) -> None:
        """Stop reading these stats. Each of their values would make a new type of event."""
        self._read = {key: name for key, name in self._read.items() if name not in names}

    def reader(
        self,
        classify: Callable[[XEvent], M | None],
        is_minor: Callable[[M], bool] | None = None,
        keeps_minor: bool = False,
    ) -> EventReader[M]:
        varying = self._wanted.counters | self._wanted.measures
        numbers = {key: name for key, name in self._read.items() if name in varying}
        only_flags = self._wanted.flags - self._wanted.texts
        flags = {key for key, name in self._read.items() if name in only_flags}
        labels = self._read.keys() - numbers.keys() - flags
        return EventReader(labels, numbers, flags, classify, is_minor, keeps_minor)

    def describe(self, event: XEvent) -> tuple[str | None, Stats]:
        """Return the event's name, or None if that is missing, and all stats that apply to it."""
        metadata = self._events.get(event.metadata_id)
        if metadata is None:
            return None, {}
        stats = self._values(metadata.stats + event.stats) if metadata.stats or event.stats else {}
        if metadata.display_name:
            stats["display_name"] = metadata.display_name
        if metadata.name.startswith(python.PREFIX):
            return python.with_bare_file(metadata.name), stats
        return metadata.name, stats

    def program(self, stats: Stats) -> Program | None:
        if "program_id" not in stats:
            is_compiled = "hlo_module" in stats or "hlo_op" in stats
            return Program(stats.get("hlo_module", "program"), None) if is_compiled else None
        number = stats["program_id"] % 2**64
        return Program(stats.get("hlo_module") or self._module_names.get(number, "program"), number)

    def _values(self, stats: Iterable[XStat]) -> Stats:
        values: Stats = {}
        for stat in stats:
            name = self._read.get(stat.metadata_id)
            if name and (value := self._value(name, stat)) is not None:
                values[name] = value
        return values

    def _value(self, name: str, stat: XStat) -> str | bytes | float | None:
        if stat.int64_value is not None and name in self._numbers:
            return stat.int64_value
        text = stat.str_value if stat.ref_value is None else self._stat_names.get(stat.ref_value)
        if name in self._wanted.flags:
            return (text or "") if name in self._wanted.texts else ""
        if name == "memory_access_breakdown":
            return stat.bytes_value
        if name in self._wanted.texts:
            return text or None
        if text:
            found = WHOLE_NUMBER.fullmatch(text)
            return int(found[1]) if found else None
        if stat.double_value is not None:
            return stat.double_value if name in self._wanted.measures else None
        return stat.uint64_value if stat.int64_value is None else stat.int64_value
