"""The trace: what ran, where and when, independent of any file format."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import compress, count
from typing import TYPE_CHECKING, NamedTuple

from .._notes import Note, warning
from .events import OUTSIDE_STEPS, UNCOUNTED, Events, Program, Role, Section, Thread
from .intervals import Interval, TimeSet
from .memory import Footprint, MemoryPlan, MemoryUse
from .ops import OP_KINDS, Kind, Op, Parameters, Shapes
from .vocabulary.activities import Activity

if TYPE_CHECKING:
    from ..readers._provenance import Provenance
    from .call_tree import CallTree
    from .work.model import Chip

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
    whole = round(picoseconds)
    return whole / PS_PER_US if whole % PS_PER_US else whole // PS_PER_US


class Content(str, Enum):
    """What a trace is built from. If the inputs hold several, the first one here is used."""

    STEP_STATS = "step stats"
    PROFILE = "profile"
    COST_GRAPH = "cost graph"
    OP_PERFORMANCE = "op performance list"
    MEMORY_LOG = "memory log"
    PROGRAM = "compiled program"


class Step(NamedTuple):
    number: int | None
    wall: int | None  # None in a cost model, which has no start times
    windows: Sequence[Interval] = ()  # when it ran. Several, if devices ran it at different times
    # When it ran on each device that has times of its own. Empty if a device did not record it.
    device_windows: Mapping[str, Sequence[Interval]] = {}

    def windows_of(self, device: str) -> Sequence[Interval]:
        return self.device_windows.get(device, self.windows)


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


class Process(NamedTuple):
    """The process that recorded a profile. The other processes of its run may have theirs."""

    host: str  # empty if it is not recorded
    date_ns: int  # when the profiler started, or 0
    has_step_numbers: bool = True  # false if the steps are only counted from the profile's start


MARK_KIND = "mark "  # in `CallCounts`, this goes before the name of a mark
REPEATS = 3  # the fewest calls that make a loop. Two may just be set-up and clean-up


class CallCounts(NamedTuple):
    """What a profile repeats, from which a comparison tells how many steps it has."""

    counts: Mapping[str, int] = {}  # of each compiled function, and of each kind of step mark
    # The names that recur all through the recording. Each maps to the number of main-function
    # calls between its first and last call, and the number before and after those.
    recurring: Mapping[str, tuple[int, int]] = {}
    candidates: frozenset[str] = frozenset()  # the names that could stand for one step
    main: str = ""  # the name that most likely does
    has_marks: bool = True  # false if the steps are inferred, or if there are none


class Programs:
    """The programs that XLA compiled for a profile."""

    def __init__(self) -> None:
        self.with_hlo: list[Program] = []  # whether or not they ran
        self._hlo: dict[str | int | None, list[bytes]] = {}  # by a program's name, and by its id
        self.of_ops: list[Program | None] = []  # the program that each of `Trace.ops` belongs to
        self.suffixes: dict[Program, str] = {}  # such as "#2", if two functions share a name
        self.plans: dict[Program, list[MemoryPlan]] = {}
        self.corrupt_plans = 0
        self.footprints: dict[int, Footprint] = {}  # by the index of a compiled op

    def add_hlo(self, program: Program, hlo: bytes) -> None:
        self.with_hlo.append(program)
        for key in (program.name, program.id):
            self._hlo.setdefault(key, []).append(hlo)

    def hlo_of(self, program: Program) -> bytes | None:
        """Go by the program's id. Without one, go by its name if no other program has that."""
        matches = self._hlo.get(program.name if program.id is None else program.id, [])
        is_sure = len(matches) == 1 or (matches and program.id is not None)
        return matches[0] if is_sure else None

    def name_of(self, program: Program) -> str:
        return program.name + self.suffixes.get(program, "")


class ProfileFacts:
    """What a profile shows about itself, apart from its events."""

    def __init__(self) -> None:
        self.start_ns = 0  # the date that its times count from, or 0 if it has none
        self.origin = 0  # the start of the trace, in picoseconds after `start_ns`
        self.provenance: Provenance | None = (
            None  # what trimming, redacting or salvaging noted in the file
        )
        self.counts_runtime = False  # whether the runtime's events count in steps, as ops do
        self.has_accelerator_planes = self.has_device_events = False
        self.calls_an_accelerator = self.runs_xla_on_cpu = False
        self.reports_a_loss = False
        self.whole_until: int | None = None  # events are lost after this time
        self.late_ends: dict[int, int] = {}  # by an op's event, the time of its later `end:` event
        self.true_ends: dict[int, int] = {}  # by the event of such an op, when its work ended
        self.training_functions: set[str] = set()  # the `tf.function`s that compute gradients

    @property
    def is_trimmed(self) -> bool:
        return bool(self.provenance and self.provenance.steps)


class Trace:
    """One recording. Times are in picoseconds, and count from its start.

    An analysis's `Requirements` can add events and fill in optional fields. They change no value,
    except by naming the function that makes the steps. Once a trace is built, nothing changes it.
    """

    def __init__(self, content: Content, resolution: int = PS_PER_US) -> None:
        self.content = content
        self.resolution = resolution  # the least time that the recording can show
        self.files: list[str] = []  # as in `Record.file`
        self.process: Process | None = None  # set for a profile, and None for one step's stats
        self.start_ps = 0  # when it began, by the clock of the recording
        self.span = 0  # how long it lasted

        self.ops: list[Op] = []
        self.threads: list[Thread] = []
        self.events = Events()
        self.steps: list[Step] = []
        self.other_steps: list[int | None] = []  # the numbers of the steps that were not chosen
        self.launches: list[tuple[int, int]] = []  # (runtime event, the event that it launched)
        self.lacks_work = False  # true if the device that does the work was not traced
        self.lacks_events = False  # true if any step may have lost events, as in a salvaged file
        self.notes: Counter[Note] = Counter()

        self.calls = CallCounts()  # set if `Requirements.comparison` asks for it

        # These are set if `Requirements.causes` asks for them.
        self.recordings: dict[str, Interval] = {}  # when the profiler ran, by host
        self.driving_threads: set[int] = set()  # those that run the program's loop
        self.call_trees: list[CallTree] = []  # without the shortest calls
        self.whole_call_trees: list[CallTree] = []  # see `Requirements.all_frames_up_to`
        self.folders: dict[str, str] = {}  # by host, if only its file's folder tells it apart
        # Decodes the parameters of each program that was compiled from a function, in order.
        self.read_parameters: Callable[[str], list[Parameters]] | None = None
        # The compiled functions that do much of the work, with the names of their programs.
        self.main_functions: dict[str, set[str]] = {}
        self.libraries: set[str] = set()  # those that the program uses, such as "jax"
        self.lacks_cheap_ops = False  # true if the host's quick ops are not recorded

        self.memory = MemoryUse()
        self.shapes: dict[str, Shapes] = {}  # by op name
        self.chips: dict[str, Chip] = {}  # by device
        self.planned_runs: Counter[Op] = Counter()  # the ops of a program that has not been run
        self.open_loops: list[Op] = []  # such a program's loops of unknown length, for a comparison

        # Only the passes that build a profile's trace read these. The last pass empties them.
        self.sections: list[Section] = []
        self.programs = Programs()
        self.facts = ProfileFacts()

        # These decode on demand, as an analysis may need the graph of just one step.
        # They are None if the kind of recording never has the data.
        self.read_graph: Callable[[Trace], Graph | None] | None = None
        self.read_cost_model: Callable[[], CostModel | None] | None = None
        self._index_of: dict[Op, int] = {}

    @cached_property
    def devices(self) -> set[str]:
        """The devices that ran ops. It is cached, so a pass must not read it."""
        return {op.device for op in self.ops if op.kind in OP_KINDS}

    @property
    def has_start_times(self) -> bool:
        return bool(self.steps) and self.steps[0].wall is not None

    def graph(self) -> Graph | None:
        return self.read_graph(self) if self.read_graph else None

    def cost_model(self) -> CostModel | None:
        return self.read_cost_model() if self.read_cost_model else None

    def op_of(self, event: int) -> Op:
        return self.ops[self.events.ops[event]]

    def events_doing(self, *activities: Activity) -> Iterator[int]:
        return self.events.with_ops([op.activity in activities for op in self.ops])

    def times_doing(self, *activities: Activity) -> TimeSet:
        return TimeSet.of(self.events.spans(list(self.events_doing(*activities))))

    def sections_with(self, *roles: Role) -> list[Section]:
        """The sections whose events have any of these roles, in the order of their threads."""
        wanted = set(roles)
        found = [section for section in self.sections if not wanted.isdisjoint(section.roles)]
        return sorted(found, key=lambda section: section.thread.index)

    def sections_by_thread(self, *roles: Role) -> defaultdict[Thread, list[Section]]:
        found: defaultdict[Thread, list[Section]] = defaultdict(list)
        for section in self.sections_with(*roles):
            found[section.thread].append(section)
        return found

    # The methods below change the trace, so only its builder may call them.

    def add_thread(self, name: str, device: str) -> Thread:
        self.threads.append(Thread(len(self.threads), name, device))
        return self.threads[-1]

    def add_op(self, op: Op) -> int:
        """Return the op's index. An op that an earlier call added is not added again."""
        index = self._index_of.setdefault(op, len(self.ops))
        if index == len(self.ops):
            self.ops.append(op)
        return index

    def add_derived_events(
        self, thread: Thread, activity: Activity, subject: str, spans: Iterable[Interval]
    ) -> None:
        """Add events that were worked out from recorded ones, such as a wait from its two ends."""
        op = Op(subject, None, thread.device, Kind.RUNTIME, activity=activity, subject=subject)
        index = self.add_op(op)
        for start, end in spans:
            self.events.add(index, start, end - start, thread.index, UNCOUNTED)

    def set_activity(self, events: Iterable[int], activity: Activity | None) -> None:
        """Change the activity of these events only. Other executions of their ops keep theirs."""
        column = self.events.ops
        copies: dict[int, int] = {}
        for event in events:
            if (index := column[event]) not in copies:
                copies[index] = self.add_op(self.ops[index]._replace(activity=activity))
            column[event] = copies[index]

    def keep_steps(self, flags: Sequence[bool], dropped: int, outside: int = OUTSIDE_STEPS) -> None:
        """Keep the steps that have a true flag.

        The events of the other steps get the step `dropped`, and those in no step get `outside`.
        """
        indexes = count()
        new_steps = {old: next(indexes) if flag else dropped for old, flag in enumerate(flags)}
        new_steps |= {UNCOUNTED: UNCOUNTED, OUTSIDE_STEPS: outside}
        self.events.steps = array("i", map(new_steps.__getitem__, self.events.steps))
        self.steps = list(compress(self.steps, flags))

    def note_lost_events(self) -> None:
        self.lacks_events = True
        self.notes[_LOST_EVENTS] = self.memory.notes[_LOST_EVENTS] = 1
