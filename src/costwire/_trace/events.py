"""The table of events. Builders and their passes fill in its columns, and analyses read them.

A profile's table has its ops first, then the runtime's events, and then the *supporting* events,
such as step marks and allocations. Those have no op, as only the passes need them. Last come the
events that passes derive from the recorded ones.
"""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from enum import IntEnum, auto
from functools import partial
from itertools import chain, compress, count, filterfalse, repeat
from operator import le
from typing import Any, NamedTuple

from .._notes import Note
from .call_tree import ShortCalls
from .columns import added, equal_stretches, flags_of, in_ascending_order, kept_where
from .intervals import NO_LABEL, Interval, Spans
from .ops import Arguments, Op, Shapes

# In the column of steps, in place of a step's index.
OUTSIDE_STEPS = NO_LABEL
UNCOUNTED = -2  # in a step that was not chosen, or kept only to explain other events

NO_OP = 2**32 - 1  # in the column of ops, for a supporting event
NO_PARENT = -1
NO_ID = -1  # in a column of stats, for an event that lacks the stat

_SLICE, _MOST_SORTED = 2048, 300_000

Stats = dict[str, Any]


class Role(IntEnum):  # an `IntEnum` hashes faster than an `Enum`
    """What the passes use a profile's event for. An event can have several roles."""

    OP = auto()
    RUNTIME = auto()
    MARK = auto()  # marks a step
    MODULE = auto()  # one run of a compiled program on a device
    MEMORY = auto()  # an allocation or a free
    OP_END = auto()  # the end of an op that may have gone on after its event
    TASK = auto()  # a thread of a pool starts a task
    LAUNCH = auto()  # starts the kernel that has the same `correlation_id`
    PRODUCER = auto()  # hands work to the consumer whose `_c` is this event's `_p`
    CONSUMER = auto()
    RUN_ID = auto()  # belongs to the run of a program that has the same `run_id`
    DISPATCH = auto()  # puts one run of a program into a queue
    CALL = auto()  # calls the compiled function `EventType.function`
    EAGER_CALL = auto()  # calls the op whose type is `EventType.function`
    CHOSEN = auto()  # the Python function or annotation that `Requirements.step_function` names
    AWAIT = auto()  # the start of a wait for a result if it has the stat `_p`, or else the end
    TRACING = auto()  # JAX runs a function's Python code to find its ops
    COLLECTOR_HOOK = auto()  # runs before and after each garbage collection
    PROFILER = auto()  # starts or stops the profiler, as `EventType.function` says
    LOSS = auto()  # a device's events are lost from this event's start on


class Program(NamedTuple):
    """A module that XLA compiled. Several can have the same name."""

    name: str
    id: int | None


class EventType:
    """What a profile's events have in common if they have the same name and the same labels."""

    # These defaults are on the class, as a profile has thousands of types and most need few.
    op: Op | None = None
    op_index = NO_OP  # in `Trace.ops`
    program: Program | None = None
    shapes: Shapes | None = None
    arguments: Arguments | None = None
    launcher: str | None = None  # for a kernel, the name of the host's op that started it
    function = ""
    shortest = 0  # an event that takes less time than this loses the role `RUNTIME`
    keeps_short_calls = False  # such an event then goes to `Thread.short_calls`

    def __init__(self, name: str, stats: Stats, *roles: Role, note: Note | None = None) -> None:
        self.name, self.stats, self.roles = name, stats, roles
        self.note = note  # counted once for each event


class ShortFrames(NamedTuple):
    """The frames of a thread that are too short for the table, as they were read."""

    line_start: int  # which the offsets count from
    types: dict[Hashable, EventType]  # by metadata id, or else each type is its own key
    batches: list[Sequence[Sequence[Any]]]  # each has columns of those keys, offsets and durations


class Thread:
    """A thread of a host, or a stream or a line of a device."""

    # The rest is known only in a profile.
    plane = ""  # a device can have several
    position = (0, 0)  # of its plane in the file, and of its line in that plane
    is_host = is_stream = False
    has_modules = False  # its ops lie inside the `MODULE` events of its plane
    runs_python = False
    size = 0  # the number of events that were read, with those that were too short to keep
    first_start = 2**63  # of those events, before `align_clocks`
    skew: int | None = None  # how far the device's clock is behind the host's
    # For trimming: ranges of the file's bytes, each with the time that its events cover.
    extents: Sequence[tuple[Interval, Interval]] = ()

    def __init__(self, index: int, name: str, device: str) -> None:
        self.index, self.name, self.device = index, name, device
        # These hold frames that are too short for the table, until the tree of calls is built.
        self.short_calls: dict[EventType, ShortCalls] = {}
        self.short_frames: ShortFrames | None = None  # see `Requirements.all_frames_up_to`


class Sums(NamedTuple):
    """The number of events and their self time, by the index of their op."""

    counts: Counter[int]
    self_times: dict[int, int]


class Events:
    """An event is a row number in these columns. Times are picoseconds from the trace's start."""

    def __init__(self) -> None:
        # The loader writes these.
        self.types: list[EventType] = []  # only while a profile's passes run
        self.threads = array("I")  # an index into `Trace.threads`
        self.starts = array("q")
        self.durations = array("q")
        self.supporting = range(0)  # the rows that have no op
        # Passes write these.
        self.ops = array("I")  # an index into `Trace.ops`
        self.steps = array("i")  # an index into `Trace.steps`, `OUTSIDE_STEPS` or `UNCOUNTED`
        # `nest_events` writes these. Without it, no event is inside another.
        self.parents = array("i")  # the innermost event of the same thread that contains it
        self.self_times = self.durations  # the duration, less that of the events directly inside
        self.pauses: dict[int, list[int]] = {}  # for an op, the inner events during which it waits

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def can_nest(self) -> bool:
        return self.self_times is not self.durations

    @property
    def number_columns(self) -> list[array[int]]:
        """Every column that is filled in, apart from `types`."""
        columns = [self.threads, self.starts, self.durations, self.ops, self.steps]
        return [*columns, self.parents, self.self_times] if self.can_nest else columns

    def add(self, op: int, start: int, duration: int, thread: int = 0, step: int = 0) -> None:
        self.ops.append(op)
        self.threads.append(thread)
        self.starts.append(start)
        self.durations.append(duration)
        self.steps.append(step)
        if self.self_times is not self.durations:
            self.self_times.append(duration)
            self.parents.append(NO_PARENT)

    def end(self, event: int) -> int:
        return self.starts[event] + self.durations[event]

    def span(self, event: int) -> Interval:
        return self.starts[event], self.starts[event] + self.durations[event]

    def spans(self, events: Sequence[int]) -> Spans:
        starts, durations = self.starts, self.durations
        return Spans([starts[e] for e in events], [starts[e] + durations[e] for e in events])

    def add_to(self, targets: Sequence[Spans | None]) -> None:
        """Add each event to the `Spans` that `targets` has for its op, unless that is None."""
        for first in range(0, len(self), _SLICE):
            rows = slice(first, first + _SLICE)
            starts, durations, ops = self.starts[rows], self.durations[rows], self.ops[rows]
            in_slice = {op: targets[op] for op in set(ops)}
            if len(distinct := set(in_slice.values())) > 1:
                for op, start, duration in zip(ops, starts, durations):
                    if (spans := in_slice[op]) is not None:
                        spans.starts.append(start)
                        spans.ends.append(start + duration)
            elif (spans := distinct.pop()) is not None:  # as is usual for a device's ops
                spans.starts += starts
                spans.ends += added(starts, durations)

    def counted(self) -> Iterator[int]:
        """The events of the chosen steps, and those outside any step."""
        return compress(count(), map(UNCOUNTED.__ne__, self.steps))

    def with_ops(self, is_chosen: Sequence[object]) -> Iterator[int]:
        """The events whose op has a true value in `is_chosen`."""
        if not any(is_chosen):
            return iter(())
        first, last = self.supporting.start, self.supporting.stop
        ops, rows = self.ops, chain(range(first), count(last))
        flags = flags_of(ops[:first] + ops[last:] if last else ops, is_chosen)
        return compress(rows, flags) if 1 in flags else iter(())

    def sums(self, stretches: Sequence[int] | None = None) -> Sums:
        """Add up some stretches, or all events that count. Every op's figures come from here."""
        ops, self_times = self.ops, self.self_times
        if stretches is not None:
            ops, self_times = array("I"), array("q")
            for rows in map(slice, stretches[0::2], stretches[1::2]):
                ops += self.ops[rows]
                self_times += self.self_times[rows]
        elif UNCOUNTED in (steps := self.steps):
            first = steps.index(UNCOUNTED)
            if steps[first:] == array("i", [UNCOUNTED]) * (len(steps) - first):  # as is usual
                ops = ops[:first]
            else:
                flags = bytes([step != UNCOUNTED for step in steps])
                ops, self_times = kept_where(ops, flags), kept_where(self_times, flags)
        counts = Counter(ops)
        times = dict.fromkeys(counts, 0)
        for op, time in zip(ops, self_times):
            times[op] += time
        return Sums(counts, times)

    def nearest_around(self, events: Iterable[int], among: Container[int]) -> Iterator[int]:
        """For each event, yield its nearest ancestor that is in `among`, or `NO_PARENT`."""
        parents = array("i", map(self.parents.__getitem__, events))
        answers = {NO_PARENT: NO_PARENT}  # for the ancestors that are skipped. None is walked twice
        for ancestor in set(filterfalse(among.__contains__, parents)):
            skipped = []
            while ancestor not in answers and ancestor not in among:
                skipped.append(ancestor)
                ancestor = self.parents[ancestor]
            for event in skipped:
                answers[event] = answers.get(ancestor, ancestor)
        return map(answers.get, parents, parents)

    def outermost(self, events: Sequence[int]) -> list[int]:
        """Those of `events` that are inside no other of them, in order of their starts."""
        pairs = zip(events, self.nearest_around(events, set(events)))
        found = [event for event, outer in pairs if outer == NO_PARENT]
        return sorted(found, key=self.starts.__getitem__)

    def are_in_sequence(self, rows: range) -> bool:
        """Tell whether none of these events overlaps another, as on most lines of a device."""
        starts = self.starts[rows.start : rows.stop]
        ends = added(starts, self.durations[rows.start : rows.stop])
        if len(rows) <= _MOST_SORTED:  # a few are often out of order
            starts, ends = in_ascending_order(starts), in_ascending_order(ends)
        return all(map(le, ends, starts[1:]))


class Section:
    """Neighbouring rows of a profile's table: the events of one thread that have the same roles.

    Its properties are copies of its part of each column.
    """

    def __init__(self, events: Events, thread: Thread, roles: tuple[Role, ...]) -> None:
        self.events, self.thread, self.roles = events, thread, roles
        self.rows = range(0)
        self.stats: dict[str, array[int]] = {}  # a column for each stat that its roles need

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def slice(self) -> slice:
        return slice(self.rows.start, self.rows.stop)

    @property
    def types(self) -> list[EventType]:
        return self.events.types[self.slice]

    @property
    def starts(self) -> array[int]:
        return self.events.starts[self.slice]

    @property
    def durations(self) -> array[int]:
        return self.events.durations[self.slice]

    @property
    def ends(self) -> array[int]:
        return added(self.starts, self.durations)

    @property
    def spans(self) -> Iterator[Interval]:
        return zip(self.starts, self.ends)

    def stat(self, name: str, default: int = NO_ID) -> Iterable[int]:
        """Each event's value of a stat. A stat that no event has is not stored."""
        return self.stats.get(name) or repeat(default, len(self))


def new_column(typecode: str, value: int, size: int) -> array[int]:
    """A column with room for derived events. Moving it later would leave a hole in memory."""
    column = array(typecode, [value]) * size
    column.append(value)  # this reserves a sixteenth more
    column.pop()
    return column


def rows_of(sections: Iterable[Section]) -> array[int]:
    return array("I", chain.from_iterable(section.rows for section in sections))


def stretches_by_step(steps: Sequence[int]) -> defaultdict[int, array[int]]:
    """Each step's rows in a column of steps: the start and the stop of each stretch, in turn.

    A thread's events are mostly in order, so the stretches are few and long.
    """
    stretches: defaultdict[int, array[int]] = defaultdict(partial(array, "I"))
    for rows in equal_stretches(steps):
        stretches[steps[rows.start]].extend((rows.start, rows.stop))
    return stretches
