"""The trace model: what ran, where and when, free of any file format's quirks."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, Flag, auto
from functools import cached_property
from typing import NamedTuple

PS_PER_NS, PS_PER_US = 10**3, 10**6
DAY_US = 86_400 * 10**6
DAY_PS = DAY_US * PS_PER_US

_BATCH, _SAMPLE_STRIDE = 10_000, 101

Interval = tuple[int, int]


def micros(picoseconds: float) -> float:
    """Whole microseconds come as an int, as step stats have them."""
    whole, rest = divmod(round(picoseconds), PS_PER_US)
    return round(picoseconds) / PS_PER_US if rest else whole


class Content(str, Enum):
    """What a trace is made from. Where an input has several, the first here is used."""

    STEP_STATS = "step stats"
    PROFILE = "profile"
    COST_GRAPH = "cost graph"
    OP_PERFORMANCE = "op performance list"
    MEMORY_LOG = "memory log"


class Needs(Flag):
    """The optional parts of a trace. What is not needed is not decoded."""

    TIMES = 0
    PEAKS = 1  # `allocators`, without what was live
    TENSORS = 2  # what was live, `footprints` and `shapes`
    MEMORY = PEAKS | TENSORS
    CONTEXT = 4  # `context` and `launches`


class Kind(str, Enum):
    """Kinds of time. One op can spend several kinds on the same work, so they stay apart."""

    KERNEL = "kernel"
    COPY = "copy"
    LAUNCH = "launch"
    CPU = "cpu"


HOST_KINDS = (Kind.CPU, Kind.LAUNCH)


class Op(NamedTuple):
    """What the executions of one op on one device have in common."""

    name: str
    type: str | None
    device: str
    kind: Kind
    origin: str | None = None  # the scoped name of what a compiler made it from


def types_by_name(ops: Iterable[Op]) -> dict[str, str]:
    """A copy's type is its direction, and not that of the op. Of several, the last by name."""
    return dict(sorted((op.name, op.type) for op in ops if op.type and op.kind is not Kind.COPY))


class Step(NamedTuple):
    number: int | None
    wall: int | None
    events: Sequence[int]
    # When each device was in the step. The key None stands for all other devices.
    windows: Mapping[str | None, Sequence[Interval]]


class Block(NamedTuple):
    """One allocation."""

    op: str | None
    size: int
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    step: int | None = None


class Allocator:
    """One allocator's level over time. None stands for not recorded."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.peak: int | None = None
        self.peak_at: int | None = None
        self.peak_step: int | None = None
        self.peak_in_use: int | None = None
        self.peak_requested: int | None = None
        self.live_at_peak: list[Block] = []
        self.times = array("d")
        self.levels = array("d")


class Footprint(NamedTuple):
    """An op's memory in bytes. The last three are in old files only."""

    temp: int | None = None
    persistent: int | None = None
    output: int | None = None
    host_temp: int | None = None
    device_temp: int | None = None
    device_persistent: int | None = None

    def by_purpose(self) -> tuple[int | None, int | None, int | None]:
        """Output, temporary and persistent bytes. Old fields stand in for missing ones."""
        temp = self.temp or (self.host_temp or 0) + (self.device_temp or 0) or self.temp
        persistent = (self.persistent or 0) + (self.device_persistent or 0) or self.persistent
        return self.output, temp, persistent

    def highest(self, other: Footprint) -> Footprint:
        pairs = zip(self, other)
        return Footprint(*[b if a is None else a if b is None else max(a, b) for a, b in pairs])


class Shapes(NamedTuple):
    """An op's tensors as text, such as `float32[8,16]`, with `?` for an unknown one."""

    inputs: tuple[str, ...] | None
    outputs: tuple[str, ...] | None


class Cost(NamedTuple):
    """A row of a cost model. Times are in picoseconds."""

    op: Op
    cost: int
    compute: int
    memory: int
    inaccurate: bool | None
    is_final: bool | None
    footprint: Footprint
    shapes: Shapes


class CostModel(NamedTuple):
    costs: Sequence[Cost]
    totals: Mapping[str, float]


class Node:
    """An op in a graph, with the indexes of the nodes that it waits for and of its events."""

    __slots__ = ("cost", "device", "events", "inputs", "name", "role", "type")

    def __init__(self, name: str, op_type: str | None, device: str, cost: int = 0) -> None:
        self.name, self.type, self.device, self.cost = name, op_type, device, cost
        self.inputs: list[int] = []
        self.events: list[int] = []
        self.role: Role | None = None


class Role(Enum):
    BOOKKEEPING = auto()
    RECEIVES = auto()  # from its first input, and starts without waiting for that
    NEXT_ITERATION = auto()
    LEAVES_LOOP = auto()


class Graph(NamedTuple):
    nodes: list[Node]
    caveats: Counter[tuple[str, str]]


class StepLevel(NamedTuple):
    step: int
    allocator: str
    peak: int
    start: int
    end: int


class Outcome(Enum):
    """What became of a record in a memory log."""

    ALLOCATED = auto()
    ALLOCATED_WITHOUT_ID = auto()
    FREED = auto()
    FREED_UNKNOWN_ID = auto()
    FREED_WITHOUT_ID = auto()


class LogAccount:
    """What a memory log tells beyond its peaks."""

    def __init__(self) -> None:
        self.never_freed: dict[str, list[Block]] = {}
        self.steps = 0
        self.levels: list[StepLevel] = []
        self.counts: Counter[Outcome] = Counter()


def _none(*_: object) -> None:
    """Unlike a lambda, this pickles."""


class Trace:
    """One recording. Each execution is one event, kept in columns at 24 to 32 bytes.

    Times are in ticks of `tick_ps` picoseconds, and starts count from the trace's own.
    """

    def __init__(self, content: Content, tick_ps: int = PS_PER_US) -> None:
        self.content, self.tick_ps = content, tick_ps
        self.files: list[str] = []  # as in `Record.file`
        self.origin_ps = self.span = 0  # when it began by its own clock, and how long it lasted
        self.ops: list[Op] = []
        self.threads: list[str] = []
        self.op_indexes = array("I")
        self.thread_indexes = array("I")
        self.starts = array("q")
        self.durations = array("q")
        self.self_times = self.durations  # a column of its own where events nest
        self.steps: list[Step] = []
        self.other_steps: list[int | None] = []  # the numbers of those not chosen
        self.events_outside_steps: Sequence[int] = ()
        self.context: Trace | None = None  # what the host did besides ops, on the same threads
        self.launches: list[tuple[int, int]] = []  # (event of the context, the kernel's event)
        self.allocators: list[Allocator] = []
        self.footprints: dict[tuple[str, str], Footprint] = {}  # by name and device
        self.shapes: dict[str, Shapes] = {}
        self.log: LogAccount | None = None
        # Decoded when called: a path needs the graph of one step among many.
        self.read_graph: Callable[[Trace], Graph | None] = _none
        self.read_cost_model: Callable[[], CostModel | None] = _none
        # Each note as (sentence, noun), with the count that its "{}" stands for.
        self.time_caveats: Counter[tuple[str, str]] = Counter()
        self.memory_caveats: Counter[tuple[str, str]] = Counter()
        self._index_of: dict[Op, int] = {}

    @cached_property
    def devices(self) -> set[str]:
        """For a finished trace."""
        return {op.device for op in self.ops}

    def index_of(self, op: Op) -> int:
        index = self._index_of.setdefault(op, len(self.ops))
        if index == len(self.ops):
            self.ops.append(op)
        return index

    def add(self, op_index: int, start: int, duration: int, thread_index: int = 0) -> None:
        self.op_indexes.append(op_index)
        self.thread_indexes.append(thread_index)
        self.starts.append(start)
        self.durations.append(duration)

    def add_footprint(self, name: str, device: str, footprint: Footprint) -> None:
        known = self.footprints.setdefault((name, device), footprint)
        if known != footprint:
            self.footprints[name, device] = known.highest(footprint)

    def in_batches(self, events: Sequence[int]) -> Sequence[Sequence[int]]:
        """Split events by their starts, such that each batch takes little room to sort."""
        if len(events) <= _BATCH:
            return [events]
        starts = self.starts
        sampled = sorted(map(starts.__getitem__, events[::_SAMPLE_STRIDE]))
        bounds = sampled[:: _BATCH // _SAMPLE_STRIDE]
        batches = [array("I") for _ in range(len(bounds) + 1)]
        for event in events:
            batches[bisect_right(bounds, starts[event])].append(event)
        return batches

    def events(self) -> Iterator[int]:
        """The events of the chosen steps, and those outside any."""
        for step in self.steps:
            yield from step.events
        yield from self.events_outside_steps
