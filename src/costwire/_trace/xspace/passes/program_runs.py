"""Following work back to the step that asked for it. This has no pass.

The runtime marks an event that hands work over as a *producer*, and the one that takes it up as a
*consumer*. Both have the same *link*: a type and an id. Whatever happens inside a consumer was
asked for where its producer is, which may be inside another consumer.
"""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, groupby, islice, repeat
from math import inf

from ...columns import equal_stretches
from ...events import NO_ID, Role, Section
from ...intervals import NO_LABEL, Timetable, union
from ...model import Trace
from ...vocabulary.profiles import DEVICE_ORDINAL
from ..load.sections import HOST_START

Link = tuple[int, int]  # (type, id)
_Consumer = tuple[int, Link, int]  # a key by which the caller knows it, its link and its start

_MOST_HOPS = 16  # real chains have up to four, and a cycle must end
_FEWEST_IN_A_PART = 16_384  # consumers
_PRODUCERS_FOR_EACH = 16  # the most that are read for one consumer of a part
_NEVER = 2**62


class Links:
    """Finds the steps of consumers, given each thread's step marks and all marks together."""

    def __init__(
        self, trace: Trace, marks_by_thread: Mapping[int, Timetable], all_marks: Timetable
    ) -> None:
        self._trace, self._marks_by_thread, self._all_marks = trace, marks_by_thread, all_marks
        by_thread = trace.sections_by_thread(Role.CONSUMER)
        self._consumers = {thread.index: sections for thread, sections in by_thread.items()}

    def steps_of(self, consumers: Iterable[_Consumer]) -> dict[int, int]:
        """Return the steps that are found, by the consumers' keys."""
        # A part at a time saves memory. Each part reads all producers, so it cannot be small.
        producers = sum(map(len, self._trace.sections_with(Role.PRODUCER, Role.RUN_ID)))
        rest, steps = iter(consumers), dict[int, int]()
        size = max(_FEWEST_IN_A_PART, producers // _PRODUCERS_FOR_EACH)
        while part := list(islice(rest, size)):
            self._follow(part, steps)
        return steps

    def _follow(self, waiting: list[_Consumer], steps: dict[int, int]) -> None:
        marks = self._marks_by_thread
        for _ in range(_MOST_HOPS):
            producers = self._find_producers(link for _, link, _ in waiting)
            unmarked: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
            for key, link, time in waiting:
                if not (candidates := producers[link]):
                    continue
                # If an id is used again, the latest producer before the consumer counts.
                start, thread = candidates[max(bisect_right(candidates, (time, inf)) - 1, 0)]
                step = marks[thread].at(start) if thread in marks else None
                if step is None:
                    unmarked[thread].append((key, start))
                    step = self._all_marks.at(start)  # the next hop may find a better answer
                if step is not None:
                    steps[key] = step
            waiting = []
            del producers  # it is large
            for thread in unmarked.keys() & self._consumers.keys():
                waiting += self._consumers_around(thread, unmarked[thread])

    def steps_by_time(self, threads: Iterable[int]) -> dict[int, Timetable]:
        """For each of these threads that has consumers, which step it works for at each time."""
        spans: list[tuple[int, int, int]] = []  # (thread, start, end)
        consumers: list[_Consumer] = []
        for thread in self._consumers.keys() & threads:
            for section in self._consumers[thread]:
                for link, (start, end) in zip(_consumed_links(section), section.spans):
                    consumers.append((len(spans), link, start))
                    spans.append((thread, start, end))
        by_thread: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for index, step in self.steps_of(consumers).items():
            thread, start, end = spans[index]
            by_thread[thread].append((start, end, step))
        return {thread: Timetable(labelled) for thread, labelled in by_thread.items()}

    def _consumers_around(
        self, thread: int, points: Iterable[tuple[int, int]]
    ) -> Iterator[_Consumer]:
        """For each (key, time) that is inside a consumer, yield that consumer with the key."""
        sections = self._consumers[thread]
        types = array("q", chain(*(section.stat("_ct", 0) for section in sections)))
        ids = array("q", chain(*(section.stat("_c") for section in sections)))
        starts = array("q", chain(*(section.starts for section in sections)))
        timetable = Timetable(zip(starts, chain(*(section.ends for section in sections)), count()))
        for key, time in points:
            if (index := timetable.at(time)) is not None:
                yield key, (types[index], ids[index]), starts[index]

    def _find_producers(self, links: Iterable[Link]) -> dict[Link, list[tuple[int, int]]]:
        """The sorted (start, thread) of each link's producers. An index of all would be large."""
        found: dict[Link, list[tuple[int, int]]] = {link: [] for link in links}
        if not found:
            return found
        for role in (Role.PRODUCER, Role.RUN_ID):
            for section in self._trace.sections_with(role):
                for link, start in zip(_produced_links(section, role), section.starts):
                    if link in found:
                        found[link].append((start, section.thread.index))
        for candidates in found.values():
            candidates.sort()
        return found


def _consumed_links(section: Section) -> Iterator[Link]:
    return zip(section.stat("_ct", 0), section.stat("_c"))


def _produced_links(section: Section, role: Role) -> Iterator[Link]:
    if role is Role.PRODUCER:
        return zip(section.stat("_pt", 0), section.stat("_p"))
    return zip(map(_run_id_type, section.stat("device_ordinal")), section.stat("run_id"))


def _run_id_type(ordinal: int) -> int:
    """A `run_id` is followed like a link. It gets a negative type, which the runtime never uses.

    Each device counts its runs separately, so each gets a different type.
    """
    return -2 - ordinal if 0 <= ordinal < 2**31 else -1


class ProgramRuns:
    """Each run of a compiled program. A run is an index into the columns here.

    On a TPU each run has an event on the line "XLA Modules", around its ops. On a CPU its ops
    share a `run_id`.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.names: list[str] = []  # a run on a CPU has ""
        self.modules: dict[str, range] = {}  # the runs of each plane
        # From its first op to its last. A run without ops starts at `_NEVER`.
        self.starts, self.ends = array("q"), array("q")
        self.of_ops: dict[Section, array[int]] = {}  # the run of each op's event, or `NO_ID`
        self._link_types, self._link_ids = array("q"), array("q")
        self._run_id_types, self._run_ids = array("q"), array("q")
        self._on_host: dict[int, int] = {}  # the runs on a CPU, by run id
        modules = dict(self._add_modules())
        for section in trace.sections_with(Role.OP):
            thread = section.thread
            if thread.plane in modules and thread.has_modules:
                starts = section.stats.get(HOST_START) or section.starts
                runs = array("i", modules[thread.plane].fill_in([NO_LABEL] * len(section), starts))
            elif "run_id" in section.stats and not thread.has_modules:
                runs = self._add_host_runs(section)
            else:
                continue
            self.of_ops[section] = runs
            self._stretch_over(section, runs)

    def _add_modules(self) -> Iterator[tuple[str, Timetable]]:
        """Yield each plane's name, with the run that it has at each time."""
        all_sections = self._trace.sections_with(Role.MODULE)
        for plane, sections in groupby(all_sections, key=lambda section: section.thread.plane):
            first, ordinal = len(self.names), DEVICE_ORDINAL.search(plane)
            run_id_type = _run_id_type(int(ordinal[1]) if ordinal else NO_ID)
            spans: list[tuple[int, int, int]] = []
            for section in sections:
                spans += zip(section.starts, section.ends, count(len(self.names)))
                links = section.stat("_ct", 0), section.stat("_c")
                run_ids = repeat(run_id_type, len(section)), section.stat("run_id")
                self._add((module.name for module in section.types), *links, *run_ids)
            self.modules[plane] = range(first, len(self.names))
            yield plane, Timetable(spans)

    def _add_host_runs(self, ops: Section) -> array[int]:
        """Return each op's run. A kernel gets none, as its `correlation_id` is a better guide."""
        ids: Sequence[int] = ops.stats["run_id"]
        if launches := ops.stats.get("correlation_id"):
            ids = [id if launch == NO_ID else NO_ID for id, launch in zip(ids, launches)]
        for id in dict.fromkeys(ids):
            if id != NO_ID and id not in self._on_host:
                self._on_host[id] = len(self.names)
                self._add([""], [0], [NO_ID], [_run_id_type(0)], [id])
        return array("i", map(self._on_host.get, ids, repeat(NO_ID)))

    def _add(self, names: Iterable[str], *ids: Iterable[int]) -> None:
        self.names += names
        columns = self._link_types, self._link_ids, self._run_id_types, self._run_ids
        for column, values in zip(columns, ids):
            column.extend(values)
        new = len(self.names) - len(self.starts)
        self.starts.extend(repeat(_NEVER, new))
        self.ends.extend(repeat(-_NEVER, new))

    def _stretch_over(self, ops: Section, runs: Sequence[int]) -> None:
        """Widen each run's start and end so that they cover its ops."""
        starts, ends = ops.starts, ops.ends
        for rows in equal_stretches(runs):
            if (run := runs[rows.start]) != NO_ID:
                self.starts[run] = min(self.starts[run], *starts[rows])
                self.ends[run] = max(self.ends[run], *ends[rows])

    def has_ops(self, run: int) -> bool:
        return self.starts[run] != _NEVER

    def in_order(self, device: str) -> list[int]:
        """The runs of a device that have ops."""
        return sorted(filter(self.has_ops, self.modules[device]), key=lambda run: self.starts[run])

    def steps(
        self, marks_by_thread: Mapping[int, Timetable], all_marks: Timetable
    ) -> dict[int, int]:
        """The step of each run that has one."""
        steps = dict(self._steps_in_queue_order(all_marks))
        links = Links(self._trace, marks_by_thread, all_marks)
        on_host = () if self._trace.sections_with(Role.DISPATCH) else self._on_host.values()
        any_device = array("q", [_run_id_type(NO_ID)]) * len(self.names)
        # The surest first: the run's recorded link, its id on its device, and its id on any.
        for types, ids in (
            (self._link_types, self._link_ids),
            (self._run_id_types, self._run_ids),
            (any_device, self._run_ids),
        ):
            consumers = (
                (run, (types[run], ids[run]), self.starts[run])
                for run in chain(*self.modules.values(), on_host)
                if run not in steps and ids[run] != NO_ID
            )
            steps.update(links.steps_of(consumers))
        return steps

    def _steps_in_queue_order(self, marks: Timetable) -> Iterator[tuple[int, int]]:
        """Yield (run, step). JAX on a CPU links no run to its dispatch, but keeps their order."""
        if len(self._on_host) < 2:  # an old runtime may give every run the same id
            return
        began: dict[int, int] = {}  # by run id. The runtime's events also show runs without ops
        for section in self._trace.sections_with(Role.RUN_ID):
            for id, start in zip(section.stat("run_id"), section.starts):
                began[id] = min(start, began.get(id, start))
        began.update((id, self.starts[run]) for id, run in self._on_host.items())
        queue = sorted(began, key=lambda id: began[id])
        recorded = self._trace.sections_with(Role.DISPATCH)
        dispatches = union(span for section in recorded for span in section.spans)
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
