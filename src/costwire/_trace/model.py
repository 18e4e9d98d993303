"""The trace model: what ran, where and when, independent of any file format."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, IntEnum, auto
from functools import cached_property
from itertools import compress, count
from typing import TYPE_CHECKING, NamedTuple

from .._notes import Note, warning
from .events import OUTSIDE_STEPS, UNCOUNTED, Events
from .intervals import Interval, TimeSet

if TYPE_CHECKING:
    from .work.model import Chip, Exchange, Launch, Signature, Work

PS_PER_NS, PS_PER_US = 10**3, 10**6
DAY_US = 86_400 * 10**6
DAY_PS = DAY_US * PS_PER_US

_LOST_EVENTS = warning(
    "Part of the recording is lost, so times and peaks are lower bounds. Idle time cannot be told "
    "from lost work, so there is no verdict.",
    is_loss=True,
)


def micros(picoseconds: float) -> float:
    """Convert to microseconds. A whole number is an int, so that it prints without ".0"."""
    whole, rest = divmod(round(picoseconds), PS_PER_US)
    return round(picoseconds) / PS_PER_US if rest else whole


class Content(str, Enum):
    """What a trace is built from. If the inputs hold several, the first one here is used."""

    STEP_STATS = "step stats"
    PROFILE = "profile"
    COST_GRAPH = "cost graph"
    OP_PERFORMANCE = "op performance list"
    MEMORY_LOG = "memory log"
    PROGRAM = "compiled program"


class Kind(str, Enum):
    """Kinds of time. A GPU op has launch and kernel time for the same work, so never add them."""

    KERNEL = "kernel"
    COPY = "copy"
    LAUNCH = "launch"
    CPU = "cpu"
    WAIT = "wait"  # a thread waits for ops or input stages that run on other threads
    RUNTIME = "runtime"  # what a host does besides ops, such as scheduling and Python calls


OP_KINDS = (Kind.KERNEL, Kind.COPY, Kind.LAUNCH, Kind.CPU)
HOST_KINDS = (Kind.CPU, Kind.LAUNCH, Kind.WAIT)


class Activity(IntEnum):  # which hashes faster than an `Enum`
    """What a device or a thread is doing, as far as that explains why a step is slow."""

    COMPUTE = auto()
    EAGER_OP = auto()  # it computes during its `KERNEL_RUN`, and is dispatched for the rest
    CONTAINER = auto()  # a loop or a function, whose own ops may be recorded too
    COLLECTIVE = auto()
    COPY = auto()
    HOST_COPY = auto()  # the host's side of a copy to or from a device
    RECEIVE = auto()  # a tensor is sent or received, which includes waiting for it to be made
    READ_BACK = auto()  # the program turns a result into a Python or NumPy value
    DEVICE_WAIT = auto()  # the program waits until its devices are done
    CALLBACK = auto()  # a compiled function calls back into Python

    INPUT_WAIT = auto()  # the model asks for its input
    INPUT_WORK = auto()  # what an input pipeline does, whether or not anything waits for it
    STAGE = auto()  # an input stage makes an element
    BUFFERED_STAGE = auto()  # an input stage hands out what its own threads have made

    COMPILE = auto()  # a function is traced, lowered or compiled
    RECOMPILE = auto()  # the same, for a function that is known to have been called before
    AUTOTUNE = auto()  # a device tries kernels to find the fastest

    CALL = auto()  # the program calls a compiled function or an eager op
    DISPATCH = auto()  # the framework's work around such a call
    KERNEL_RUN = auto()  # the part of a call in which the op or function runs
    LAUNCH = auto()  # the runtime schedules ops or starts kernels

    FRAME = auto()  # one of the user's functions or annotations
    LOOP = auto()  # the same, with a step or a call of a main function inside it
    LIBRARY = auto()  # a function of a library, or of Python itself
    BLOCKED = auto()  # a thread waits for another


OF_PIPELINE = (Activity.INPUT_WORK, Activity.STAGE, Activity.BUFFERED_STAGE)


class Op(NamedTuple):
    """What the executions of one op, or of one event of the runtime, have in common."""

    name: str
    type: str | None
    device: str
    kind: Kind
    made_from: str | None = None  # for a compiled op, the scoped name of the framework's op
    source_line: str | None = None  # the "file:line" of a compiled op or a Python function
    kernel: str | None = None  # the GPU function
    host: str = ""  # if the trace has several
    program_and_name: tuple[str, str] | None = None  # for a compiled op; `name` may join the two
    source_folder: str = ""  # what goes before `source_line`. It stays out of written files
    # These are set if `Requirements.causes` asks for them.
    activity: Activity | None = None
    subject: str = ""  # a function, or a stage's path from the consumer down, such as "Root::Map"
    has_fixed_parallelism: bool = False  # for a stage
    # These are set if `Requirements.work` asks for them, and the recording allows.
    work: Work | None = None
    launch: Launch | None = None
    copied_bytes: int | None = None
    exchange: Exchange | None = None  # for a collective
    signature: Signature | None = None  # in place of `work`

    @property
    def source_path(self) -> str | None:
        return self.source_line and self.source_folder + self.source_line

    def with_source(self, path_and_line: str | None) -> Op:
        """The first source line that is recorded counts."""
        if self.source_line or not path_and_line:
            return self
        line = without_folder(path_and_line)
        return self._replace(source_line=line, source_folder=path_and_line.removesuffix(line))


def without_folder(path: str) -> str:
    """The recording may be from another operating system than this one."""
    return path.replace("\\", "/").rpartition("/")[2]


def types_by_name(ops: Iterable[Op]) -> dict[str, str]:
    """The type of each op. Copies are ignored, because their type is a direction."""
    types: dict[str, str] = {}
    for op in ops:  # of several types the highest counts, so that the order of the ops does not
        if op.type and op.kind is not Kind.COPY and op.type > types.get(op.name, ""):
            types[op.name] = op.type
    return types


class Step(NamedTuple):
    number: int | None
    wall: int | None  # None in a cost model, which has no start times
    windows: Sequence[Interval] = ()  # when it ran. Several, if devices ran it at different times
    # For devices that have their own. They are empty if the device's host did not record the step.
    device_windows: Mapping[str, Sequence[Interval]] = {}

    def windows_of(self, device: str) -> Sequence[Interval]:
        return self.device_windows.get(device, self.windows)


class Tensor(NamedTuple):
    """A dtype and dimensions. None is not recorded, and a dimension of -1 is unknown."""

    dtype: str | None = None
    dimensions: tuple[int, ...] | None = None

    def __str__(self) -> str:
        """Such as `float32[8,?]`, or `?` if nothing is recorded."""
        if self.dimensions is None:
            return self.dtype or "?"
        sizes = ",".join("?" if size < 0 else str(size) for size in self.dimensions)
        return f"{self.dtype or ''}[{sizes}]"


UNKNOWN_TENSOR = Tensor()


class Shapes(NamedTuple):
    """An op's input and output tensors. None is not recorded."""

    inputs: tuple[Tensor, ...] | None = None
    outputs: tuple[Tensor, ...] | None = None

    def as_text(self) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
        inputs, outputs = (None if side is None else tuple(map(str, side)) for side in self)
        return inputs, outputs


class Block(NamedTuple):
    """One allocation."""

    op: str | None
    size: int
    tensor: Tensor = UNKNOWN_TENSOR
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
        self.reserved_at_peak: int | None = None
        self.lifetime_peak: int | None = None  # since the process began
        self.capacity: int | None = None
        self.live_at_peak: list[Block] = []
        self.never_freed: list[Block] = []  # in a profile
        self.times = array("d")  # fewer than the levels if records of a log have no time
        self.levels = array("d")
        self.reserved = array("d")  # in a profile, the part of each level that is only reserved


class Purpose(str, Enum):
    """What a buffer of a compiled program holds."""

    ARGUMENT = "argument"
    DONATED = "donated"  # an argument whose memory also holds an output
    OUTPUT = "output"
    CONSTANT = "constant"
    TEMP = "temp"


class Buffer(NamedTuple):
    op: Op | None  # that makes it
    tensor: Tensor
    size: int
    purpose: Purpose
    is_read_by_backward: bool = False


_HOST_MEMORY = 5  # XLA's number for that space


class MemoryPlan(NamedTuple):
    """What the compiler sets aside for one run of a program, in one memory space of one device."""

    program: str
    space: int  # 0 is the device's main memory
    sizes: Mapping[Purpose, int]  # at the peak
    # These are set if `Requirements.tensors` asks for them.
    peak_op: Op | None = None
    live: Sequence[Buffer] = ()

    @property
    def peak(self) -> int:
        return sum(self.sizes.values())

    @property
    def name(self) -> str:
        space = "host memory" if self.space == _HOST_MEMORY else f"memory space {self.space}"
        return f"{self.program} ({space})" if self.space else self.program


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
    is_bookkeeping: bool  # a node that TensorFlow adds to every graph


class CostModel(NamedTuple):
    costs: Sequence[Cost]
    totals: Mapping[str, float]
    note: Note | None = None  # how its costs should be read


class Node:
    """An op in a graph. `inputs` index the graph's nodes, and `events` the trace's events."""

    __slots__ = ("cost", "device", "events", "inputs", "name", "role", "type")

    def __init__(self, name: str, op_type: str | None, device: str, cost: int = 0) -> None:
        self.name, self.type, self.device, self.cost = name, op_type, device, cost
        self.inputs: list[int] = []
        self.events: list[int] = []
        self.role: NodeRole | None = None


class NodeRole(Enum):
    """What makes a node special for the critical path."""

    BOOKKEEPING = auto()
    RECEIVES = auto()  # gets its first input from another device, and starts before that arrives
    NEXT_ITERATION = auto()
    LEAVES_LOOP = auto()


class Graph(NamedTuple):
    nodes: list[Node]
    notes: Counter[Note]


class StepLevel(NamedTuple):
    """An allocator's bytes in use: the most during a step, and at its start and end."""

    step: int
    allocator: str
    peak: int
    start: int
    end: int
    reserved: int | None = None  # in a profile, besides the bytes in use at the end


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
        self.counts: Counter[Outcome] = Counter()


class Process(NamedTuple):
    """Who recorded a profile. The other processes of its run may have profiles too."""

    host: str  # empty if it is not recorded
    date_ns: int  # when the profiler started, or 0
    has_step_numbers: bool = True  # false if they only count up from the start of the profile


MARK_KIND = "mark "  # in `Calls`, this goes before the name of a mark
REPEATS = 3  # calls. With fewer, a function may only open and close the recording


class Calls(NamedTuple):
    """What a comparison can count a profile's steps by."""

    counts: Mapping[str, int] = {}  # of each compiled function, and of each kind of mark
    # Those that come again all through the recording. Each has the number of the main functions'
    # calls between its own first and last, and the number outside those.
    recurring: Mapping[str, tuple[int, int]] = {}
    candidates: frozenset[str] = frozenset()  # those that could be the step
    main: str = ""  # the function or the kind of mark that seems to make the steps
    has_marks: bool = True  # false if the steps are inferred, or if there are none


class MemoryUse:
    """What a trace records of memory."""

    def __init__(self) -> None:
        self.allocators: list[Allocator] = []
        self.footprints: dict[tuple[str, str], Footprint] = {}  # by op name and device
        self.plans: list[MemoryPlan] = []
        self.step_levels: list[StepLevel] = []
        self.log: LogAccount | None = None
        self.notes: Counter[Note] = Counter()
        self.peak_note: Note | None = None  # what an allocator's peak measures here

    def __bool__(self) -> bool:
        has_footprints = any(map(any, self.footprints.values()))
        has_log = self.log and self.log.counts
        return bool(self.allocators or self.plans or has_footprints or has_log)

    def add_footprint(self, name: str, device: str, footprint: Footprint) -> None:
        known = self.footprints.setdefault((name, device), footprint)
        if known != footprint:
            self.footprints[name, device] = known.highest(footprint)


class Trace:
    """One recording. Times are in picoseconds, and count from its start.

    `Requirements` can add events and fill in optional fields. Only the functions that it names can
    change a value.
    """

    def __init__(self, content: Content, resolution: int = PS_PER_US) -> None:
        self.content = content
        self.resolution = resolution  # the least time that the recording can show
        self.files: list[str] = []  # as in `Record.file`
        self.process: Process | None = None  # set for a whole run, and None for one step of many
        self.start_ps = 0  # when it began, by the clock of the recording
        self.span = 0  # how long it lasted

        self.ops: list[Op] = []
        self.threads: list[str] = []
        self.events = Events()
        self.steps: list[Step] = []
        self.other_steps: list[int | None] = []  # the numbers of the steps that were not chosen
        self.launches: list[tuple[int, int]] = []  # (runtime event, the event that it launched)
        self.lacks_work = False  # true if the device that does the work was not traced
        self.lacks_events = False  # true if any step may have lost events, as in a salvaged file
        self.notes: Counter[Note] = Counter()

        self.calls = Calls()  # set if `Requirements.comparison` asks for it

        # These are set if `Requirements.causes` asks for them.
        self.recordings: dict[str, Interval] = {}  # by host. Empty if only the steps count
        self.driving_threads: set[int] = set()  # those that run the program's loop
        # The compiled functions that do much of the work, with the names of their programs.
        self.main_functions: dict[str, set[str]] = {}
        self.libraries: set[str] = set()  # those that the program uses, such as "jax"
        self.lacks_cheap_ops = False  # true if the host's ops are recorded only while they are slow

        self.memory = MemoryUse()
        self.shapes: dict[str, Shapes] = {}  # by op name
        self.chips: dict[str, Chip] = {}  # by device
        self.planned_runs: Counter[Op] = Counter()  # of a program that is only compiled
        self.open_loops: list[Op] = []  # its loops of unknown length, for a comparison

        # These decode when they are called, as an analysis may need just one step of many.
        # They are None if the kind of recording never has the data.
        self.read_graph: Callable[[Trace], Graph | None] | None = None
        self.read_cost_model: Callable[[], CostModel | None] | None = None
        self._index_of: dict[Op, int] = {}

    @cached_property
    def devices(self) -> set[str]:
        """The devices that ran ops. It is cached, so read it only when the trace is built."""
        return {op.device for op in self.ops if op.kind in OP_KINDS}

    @property
    def has_start_times(self) -> bool:
        return bool(self.steps) and self.steps[0].wall is not None

    def note_lost_events(self) -> None:
        self.lacks_events = True
        self.notes[_LOST_EVENTS] = self.memory.notes[_LOST_EVENTS] = 1

    def graph(self) -> Graph | None:
        return self.read_graph(self) if self.read_graph else None

    def cost_model(self) -> CostModel | None:
        return self.read_cost_model() if self.read_cost_model else None

    def op_of(self, event: int) -> Op:
        return self.ops[self.events.ops[event]]

    def events_doing(self, *activities: Activity) -> Iterator[int]:
        flags = [op.activity in activities for op in self.ops]
        return self.events.with_ops(flags) if any(flags) else iter(())

    def times_doing(self, *activities: Activity) -> TimeSet:
        return TimeSet.of(self.events.spans(list(self.events_doing(*activities))))

    def relabel(self, events: Iterable[int], activity: Activity | None) -> None:
        """Give some executions of an op another activity. `Cast` can run for the input, say."""
        column, copies = self.events.ops, dict[int, int]()
        for event in events:
            if (index := column[event]) not in copies:
                copies[index] = self.index_of(self.ops[index]._replace(activity=activity))
            column[event] = copies[index]

    def keep_steps(self, flags: Sequence[bool], others: int, outside: int = OUTSIDE_STEPS) -> None:
        """The last two say what the events of the dropped steps become, and those outside any."""
        indexes = count()
        # The constants for the column are negative, so they index this list from its end.
        new = [*(next(indexes) if flag else others for flag in flags), UNCOUNTED, outside]
        self.events.steps = array("i", map(new.__getitem__, self.events.steps))
        self.steps = list(compress(self.steps, flags))

    def index_of(self, op: Op) -> int:
        """Add an op, unless an earlier call did."""
        index = self._index_of.setdefault(op, len(self.ops))
        if index == len(self.ops):
            self.ops.append(op)
        return index
