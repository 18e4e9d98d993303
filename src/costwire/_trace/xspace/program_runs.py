"""Each run of a compiled program, and the step that asked for it."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, repeat

from ..intervals import Timetable, union_of_columns
from ..model import Trace
from .batches import NO_ID, Batch
from .links import Link, Links

_ORDINAL = re.compile(r":([0-9]{1,9})")
_NEVER = 2**62


class ProgramRuns:
    """A run is an index into the columns here.

    On a TPU each run has an event on the line "XLA Modules", around its ops. On a CPU its ops
    share a `run_id`.
    """

    def __init__(self, links: Links) -> None:
        self._links = links
        self.names: list[str] = []  # empty on a CPU
        self.modules: dict[str, range] = {}  # the runs of each device
        # From its first op to its last, on the trace's clock. Without ops it starts at `_NEVER`.
        self.starts, self.ends = array("q"), array("q")
        self._link_types, self._link_ids, self._run_ids = array("q"), array("q"), array("q")
        self._on_host: dict[int, int] = {}  # by run id
        self._first_seen: dict[int, int] = {}  # by run id: when the host's runtime first named it
        self._dispatch_starts, self._dispatch_ends = array("q"), array("q")

    def add_modules(self, device: str, batches: Iterable[Batch]) -> Timetable:
        """Return the runs by the host's clock, on which an op is sure to be inside its module."""
        first = len(self.names)
        spans: list[tuple[int, int, int]] = []
        for batch in batches:
            ends = map(sum, zip(batch.host_starts, batch.durations))
            spans += zip(batch.host_starts, ends, count(len(self.names)))
            names = (meaning.name for meaning in batch.meanings)
            self._add(names, batch.ids("_ct", 0), batch.ids("_c"), batch.ids("run_id"))
        self.modules[device] = range(first, len(self.names))
        return Timetable(spans)

    def of_host_ops(self, batch: Batch) -> array[int]:
        """The run of each op, or `NO_ID`."""
        ids = batch.ids("run_id")
        for id in dict.fromkeys(ids):
            if id != NO_ID and id not in self._on_host:
                self._on_host[id] = len(self.names)
                self._add([""], [0], [NO_ID], [id])
        return array("i", map(self._on_host.get, ids, repeat(NO_ID)))

    def add_mentions(self, thread: int, batch: Batch) -> None:
        """Add host events that have a `run_id` and are not ops."""
        ids, ordinals = batch.ids("run_id"), batch.ids("device_ordinal")
        self._links.add_producers(thread, batch, map(_run_id_type, ordinals), ids)
        for id, start in zip(ids, batch.starts):
            self._first_seen[id] = min(start, self._first_seen.get(id, start))

    def add_dispatches(self, batch: Batch) -> None:
        self._dispatch_starts.extend(batch.starts)
        self._dispatch_ends.extend(batch.ends())

    def add_ops(self, trace: Trace, events: range, runs: Iterable[int]) -> None:
        """Stretch each run over its ops. The trace's starts must be final."""
        starts, ends, part = self.starts, self.ends, slice(events.start, events.stop)
        current, first, last = NO_ID, -_NEVER, _NEVER  # copies, as reading an array is slow
        for run, start, duration in zip(runs, trace.starts[part], trace.durations[part]):
            if run != current:
                current = run
                first, last = (-_NEVER, _NEVER) if run == NO_ID else (starts[run], ends[run])
            if start < first:
                first = starts[run] = start
            if start + duration > last:
                last = ends[run] = start + duration

    def has_ops(self, run: int) -> bool:
        return self.starts[run] != _NEVER

    def steps(
        self, marks_by_thread: Mapping[int, Timetable], all_marks: Timetable, origin: int
    ) -> dict[int, int]:
        """The step of each run that has one. The marks are on the clock of the host's events."""
        steps = dict(self._steps_in_queue_order(all_marks, origin))
        places: list[tuple[int, Iterable[int]]] = [
            (int(found[1]) if (found := _ORDINAL.search(device)) else NO_ID, runs)
            for device, runs in self.modules.items()
        ]
        if not self._dispatch_starts:
            places.append((0, self._on_host.values()))

        def links_of(run: int, ordinal: int) -> tuple[Link, Link, Link]:
            own, id = (self._link_types[run], self._link_ids[run]), self._run_ids[run]
            return own, (_run_id_type(ordinal), id), (_run_id_type(NO_ID), id)

        for choice in range(3):  # a run's own link, its id on its device, or its id on any
            consumers = (
                (run, link, self.starts[run] + origin)
                for ordinal, runs in places
                for run in runs
                if run not in steps and (link := links_of(run, ordinal)[choice])[1] != NO_ID
            )
            steps.update(self._links.steps_of(consumers, marks_by_thread, all_marks))
        return steps

    def _add(self, names: Iterable[str], *ids: Iterable[int]) -> None:
        self.names += names
        for column, values in zip((self._link_types, self._link_ids, self._run_ids), ids):
            column.extend(values)
        new = len(self.names) - len(self.starts)
        self.starts.extend(repeat(_NEVER, new))
        self.ends.extend(repeat(-_NEVER, new))

    def _steps_in_queue_order(self, marks: Timetable, origin: int) -> Iterator[tuple[int, int]]:
        """JAX on a CPU links no run to its dispatch, but it runs them in the same order."""
        if len(self._on_host) < 2:  # an old runtime may give every run the same id
            return
        began = dict(self._first_seen)  # this has the runs without ops too
        began.update((id, self.starts[run] + origin) for id, run in self._on_host.items())
        queue = sorted(began, key=began.__getitem__)
        dispatches = union_of_columns(self._dispatch_starts, self._dispatch_ends)
        position = 0
        # Runs beyond the number of dispatches were queued before the profile began.
        for id in queue[max(len(queue) - len(dispatches), 0) :]:
            time = dispatches[position][0]
            if time <= began[id]:
                position += 1
                if id in self._on_host and (step := marks.at(time)) is not None:
                    yield self._on_host[id], step


def _run_id_type(ordinal: int) -> int:
    """A `run_id` is followed as a link, whose type is negative, unlike the runtime's own.

    Each device counts its runs separately, so each has a type of its own.
    """
    return -2 - ordinal if 0 <= ordinal < 2**31 else -1
