"""A profile as it is loaded: its threads, and their events by role. The passes work on this."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from itertools import compress, repeat
from operator import add
from typing import TYPE_CHECKING

from ..intervals import Interval
from ..model import Content, Footprint, MemoryPlan, Trace
from .batches import NO_ID, Batch
from .event_types import EventType, Role
from .plane import KEPT_STEP, Program

if TYPE_CHECKING:
    from ...readers._provenance import Provenance

HOST_START = "host start"  # a column for events whose start is by a device's own clock

_IN_STEPS = ("group_id", "correlation_id", KEPT_STEP)
_MEMORY = ("bytes_allocated", "bytes_reserved", "bytes_available", "peak_bytes_in_use")
# The stats that are kept as columns.
_STATS = {
    Role.OP: (*_IN_STEPS, "run_id", "_p", "id"),
    Role.RUNTIME: (*_IN_STEPS, "id"),
    Role.MARK: ("step_num", "group_id"),
    Role.MODULE: ("_ct", "_c", "run_id"),
    Role.MEMORY: (*_MEMORY, "allocation_bytes", "requested_bytes", "addr"),
    Role.OP_END: ("_c",),
    Role.LAUNCH: ("correlation_id",),
    Role.PRODUCER: ("_pt", "_p"),
    Role.CONSUMER: ("_ct", "_c"),
    Role.RUN_ID: ("run_id", "device_ordinal"),
}
_ZERO_IF_ABSENT = {KEPT_STEP, "_pt", "_ct", *_MEMORY, "allocation_bytes", "requested_bytes"}


class Recorded:
    """The events of one thread that have one role, in columns."""

    def __init__(self) -> None:
        self.types: list[EventType] = []
        self.starts, self.durations = array("q"), array("q")
        self.stats: dict[str, array[int]] = {}  # only those that some event has
        self.rows = range(0)  # in `Trace.events`, which then has the times

    def __len__(self) -> int:
        return len(self.types)

    @property
    def slice(self) -> slice:
        return slice(self.rows.start, self.rows.stop)

    def add(self, batch: Batch, role: Role) -> None:
        for name in _STATS.get(role, ()):
            if name in self.stats or name in batch.stat_names:
                self._extend(name, batch.ids(name, _default(name)))
        if role is Role.OP and (HOST_START in self.stats or batch.host_starts is not batch.starts):
            self.stats.setdefault(HOST_START, self.starts[:]).extend(batch.host_starts)
        self.types += batch.types
        self.starts += array("q", batch.starts)
        self.durations += array("q", batch.durations)

    def _extend(self, name: str, values: array[int]) -> None:
        if name not in self.stats:
            self.stats[name] = array("q", [_default(name)]) * len(self)
        self.stats[name] += values

    def stat(self, name: str) -> Iterable[int]:
        """An id that an event lacks is `NO_ID`, and an amount is 0."""
        return self.stats.get(name) or repeat(_default(name), len(self))

    def ends(self) -> Iterator[int]:
        return map(add, self.starts, self.durations)

    def keep(self, flags: list[bool]) -> None:
        self.types = list(compress(self.types, flags))
        for column in (self.starts, self.durations, *self.stats.values()):
            column[:] = array("q", compress(column, flags))


def _default(stat: str) -> int:
    return 0 if stat in _ZERO_IF_ABSENT else NO_ID


class Thread:
    """A line that was read: a thread of a host, or a stream or a line of a device."""

    def __init__(self, index: int, plane: str, device: str, place: tuple[int, int]) -> None:
        self.index = index  # in `Trace.threads`
        self.plane, self.device = plane, device  # a device can have several planes
        self.place = place  # the positions of its plane in the file, and of itself in that
        self.is_host = self.is_stream = self.is_in_modules = False
        self.size = 0  # the number of events that were read, even those too short to keep
        self.skew: int | None = None  # how far the device's own clock is behind the host's
        self.events: dict[Role, Recorded] = {}
        # For trimming: a range of the file's bytes, and one of the times that its events cover.
        self.extents: list[tuple[Interval, Interval]] = []

    def rows(self) -> list[range]:
        """Its ops in `Trace.events`, and its runtime events."""
        return [
            self.events[r].rows if r in self.events else range(0) for r in (Role.OP, Role.RUNTIME)
        ]


class Profile:
    def __init__(self, start_ns: int, marks: Provenance | None) -> None:
        self.trace = Trace(Content.PROFILE, resolution=1)
        self.threads: list[Thread] = []
        self.start_ns, self.marks = start_ns, marks
        self.origin = 0  # the start of the trace, in picoseconds after `start_ns`
        self.hlo: dict[str | int | None, list[bytes]] = {}  # by a program's name, and by its id
        self.compiled: list[Program] = []  # all that have HLO, whether or not they ran
        self.programs: list[Program | None] = []  # the program that each op belongs to
        self.suffixes: dict[Program, str] = {}  # such as "#2", if functions share a name
        self.plans: dict[Program, list[MemoryPlan]] = {}
        self.corrupt_plans = 0
        self.footprints: dict[int, Footprint] = {}  # by the index of a compiled op
        self.end_marks: dict[int, int] = {}  # for an op that outlasts its event: its `end:` event
        self.has_device_planes = self.has_device_events = self.drives_a_device = False
        self.runs_xla_on_cpu = self.reports_a_loss = False
        self.training_functions: set[str] = set()  # `tf.function`s that compute gradients
        self.python_calls = 0  # on the threads that drive the steps
        self.ends_by: int | None = None  # events are lost after this time

    def having(self, role: Role) -> list[tuple[Thread, Recorded]]:
        return [(own, own.events[role]) for own in self.threads if own.events.get(role)]

    def program_span(self) -> tuple[int | None, int | None]:
        """When the profiler had started, and when it began to stop, if those are recorded."""
        edges = [
            row for _, o in self.having(Role.PROFILER) for row in zip(o.types, o.starts, o.ends())
        ]
        started = [end for edge, _, end in edges if edge.function == "start"]
        stopping = [start for edge, start, _ in edges if edge.function == "stop"]
        return min(started, default=None), max(stopping, default=None)

    def name_of(self, program: Program) -> str:
        return program.name + self.suffixes.get(program, "")

    def hlo_of(self, program: Program) -> bytes | None:
        """By the program's id, or by its name if it has no id and only one program has that."""
        matches = self.hlo.get(program.name if program.id is None else program.id, [])
        return matches[0] if len(matches) == 1 or (matches and program.id is not None) else None
