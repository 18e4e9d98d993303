"""Each run of a compiled program, and the step that asked for it."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, groupby, repeat

from ..intervals import NO_LABEL, Timetable, union
from .batches import NO_ID
from .event_types import Role
from .links import Link, Links, run_id_type
from .profile import HOST_START, Profile, Recorded, Thread

_MODULE_IDS = ("_ct", "_c", "run_id")
_ORDINAL = re.compile(r":([0-9]{1,9})")
_NEVER = 2**62


class ProgramRuns:
    """A run is an index into the columns here.

    On a TPU each run has an event on the line "XLA Modules", around its ops. On a CPU its ops
    share a `run_id`.
    """

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.names: list[str] = []  # empty on a CPU
        self.modules: dict[str, range] = {}  # the runs of each plane
        # From its first op to its last. Without ops it starts at `_NEVER`.
        self.starts, self.ends = array("q"), array("q")
        self.of_ops: dict[Thread, array[int]] = {}  # the run of each op, or `NO_ID`
        self._link_types, self._link_ids, self._run_ids = array("q"), array("q"), array("q")
        self._on_host: dict[int, int] = {}  # by run id
        modules = dict(self._add_modules())
        for thread, own in profile.having(Role.OP):
            if thread.plane in modules and thread.is_in_modules:
                starts = own.stats.get(HOST_START) or profile.trace.events.starts[own.slice]
                runs = array("i", modules[thread.plane].fill_in([NO_LABEL] * len(own), starts))
            elif "run_id" in own.stats and not thread.is_in_modules:
                runs = self._of_host_ops(own)
            else:
                continue
            self.of_ops[thread] = runs
            self._stretch(own.slice, runs)

    def _add_modules(self) -> Iterator[tuple[str, Timetable]]:
        lines = self._profile.having(Role.MODULE)
        for plane, own_lines in groupby(lines, key=lambda line: line[0].plane):
            first = len(self.names)
            spans: list[tuple[int, int, int]] = []
            for _, own in own_lines:
                spans += zip(own.starts, own.ends(), count(len(self.names)))
                self._add((module.name for module in own.types), *map(own.stat, _MODULE_IDS))
            self.modules[plane] = range(first, len(self.names))
            yield plane, Timetable(spans)

    def _of_host_ops(self, ops: Recorded) -> array[int]:
        """A kernel has a `correlation_id`, which says more than its `run_id`."""
        pairs = zip(ops.stat("run_id"), ops.stat("correlation_id"))
        ids = [id if launch == NO_ID else NO_ID for id, launch in pairs]
        for id in dict.fromkeys(ids):
            if id != NO_ID and id not in self._on_host:
                self._on_host[id] = len(self.names)
                self._add([""], [0], [NO_ID], [id])
        return array("i", map(self._on_host.get, ids, repeat(NO_ID)))

    def _stretch(self, rows: slice, runs: Iterable[int]) -> None:
        """Stretch each run over its ops."""
        starts, ends, events = self.starts, self.ends, self._profile.trace.events
        current, first, last = NO_ID, -_NEVER, _NEVER  # copies, as reading an array is slow
        for run, start, duration in zip(runs, events.starts[rows], events.durations[rows]):
            if run != current:
                current = run
                first, last = (-_NEVER, _NEVER) if run == NO_ID else (starts[run], ends[run])
            if start < first:
                first = starts[run] = start
            if start + duration > last:
                last = ends[run] = start + duration

    def has_ops(self, run: int) -> bool:
        return self.starts[run] != _NEVER

    def in_order(self, device: str) -> list[int]:
        """The runs of a device that have ops."""
        return sorted(filter(self.has_ops, self.modules[device]), key=self.starts.__getitem__)

    def steps(
        self, marks_by_thread: Mapping[int, Timetable], all_marks: Timetable
    ) -> dict[int, int]:
        """The step of each run that has one."""
        steps, links = dict(self._steps_in_queue_order(all_marks)), Links(self._profile)
        places: list[tuple[int, Iterable[int]]] = [
            (int(found[1]) if (found := _ORDINAL.search(device)) else NO_ID, runs)
            for device, runs in self.modules.items()
        ]
        if not self._profile.having(Role.DISPATCH):
            places.append((0, self._on_host.values()))

        def links_of(run: int, ordinal: int) -> tuple[Link, Link, Link]:
            own, id = (self._link_types[run], self._link_ids[run]), self._run_ids[run]
            return own, (run_id_type(ordinal), id), (run_id_type(NO_ID), id)

        for choice in range(3):  # a run's own link, its id on its device, or its id on any
            consumers = (
                (run, link, self.starts[run])
                for ordinal, runs in places
                for run in runs
                if run not in steps and (link := links_of(run, ordinal)[choice])[1] != NO_ID
            )
            steps.update(links.steps_of(consumers, marks_by_thread, all_marks))
        return steps

    def _add(self, names: Iterable[str], *ids: Iterable[int]) -> None:
        self.names += names
        for column, values in zip((self._link_types, self._link_ids, self._run_ids), ids):
            column.extend(values)
        new = len(self.names) - len(self.starts)
        self.starts.extend(repeat(_NEVER, new))
        self.ends.extend(repeat(-_NEVER, new))

    def _steps_in_queue_order(self, marks: Timetable) -> Iterator[tuple[int, int]]:
        """JAX on a CPU links no run to its dispatch, but it runs them in the same order."""
        if len(self._on_host) < 2:  # an old runtime may give every run the same id
            return
        began: dict[int, int] = {}  # by run id. The runtime also names the runs without ops
        for _, own in self._profile.having(Role.RUN_ID):
            for id, start in zip(own.stat("run_id"), own.starts):
                began[id] = min(start, began.get(id, start))
        began.update((id, self.starts[run]) for id, run in self._on_host.items())
        queue = sorted(began, key=began.__getitem__)
        recorded = self._profile.having(Role.DISPATCH)
        dispatches = union(span for _, own in recorded for span in zip(own.starts, own.ends()))
        # Runs beyond the number of dispatches were queued before the profile began. If one starts
        # during the steps, the step of the first dispatch is the one that waits for it.
        position, earlier = 0, max(len(queue) - len(dispatches), 0)
        if dispatches and (first := marks.at(dispatches[0][0])) is not None:
            for id in queue[:earlier]:
                if id in self._on_host and marks.at(began[id]) is not None:
                    yield self._on_host[id], first
        for id in queue[earlier:]:
            time = dispatches[position][0]
            if time <= began[id]:
                position += 1
                if id in self._on_host and (step := marks.at(time)) is not None:
                    yield self._on_host[id], step
