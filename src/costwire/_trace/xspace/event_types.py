"""What an event of a profile is, going by its name and stats. docs/profiles.md gives the rules."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from enum import IntEnum, auto

from ..._notes import Note, detail, loss
from ...protos import XEvent
from ..grouping import users_line
from ..model import PS_PER_US, UNKNOWN_TENSOR, Activity, Kind, Op, Shapes, Tensor
from ..names import (
    BOOKKEEPING,
    COLLECTIVE_KERNELS,
    LEFT_OUT_BOOKKEEPING,
    copied_bytes,
    copy_type,
    is_function_call,
)
from ..requirements import Requirements
from ..vocabulary import activity_of, gets_input, registered_types
from ..work.collectives import exchange_in_text
from ..work.kernels import launch_of
from .event_reader import EventReader
from .host_events import (
    EAGER_PREFIX,
    PROFILER_EDGE,
    STAGE_FUNCTION,
    TRACES,
    is_named,
    runtime_activity,
    stage_subject,
)
from .op_work import Arguments, recorded_work
from .plane import WORK_DETAILS, Plane, Program, Stats

ALLOCATION, DEALLOCATION = "MemoryAllocation", "MemoryDeallocation"

NO_START = loss("Left out {} with no start time, or one over 30 days from the rest.", "event")
_UNNAMED = loss("Left out {} whose name is missing from the profile.", "event")
_EAGER = detail("The time of an eager call includes dispatch, as its kernel is not recorded apart.")
_NOT_OPS = Note(
    "Left out {} on devices, with no sign of being a kernel or a copy; "
    "costwire ops --kind runtime has them.",
    "event",
)

FRAMEWORK_OP = re.compile(r"([^\s:#]+):([A-Z_][\w>]*)(?:#.*)?", re.DOTALL)
END_PREFIX, TASK_START = "end: ", "ThreadpoolListener::StartRegion"
COMMAND_BUFFER, LOSS_EVENT = "command_buffer", "Trace Buffers Dropped"
AWAIT = "Buffer::Await"
BETWEEN_SLICES = "xla_megascale_runtime"  # in a send or receive that is part of a collective
# The runtime flags these as roots too, but they are not steps.
RUNTIME_ROOTS = ("FunctionRun", "SessionRun", "RunGraph", "ExecutorState::Process")
TENSORFLOW_RUNS = ("ExecutorState::Process", "EagerExecute", EAGER_PREFIX, "Iterator::")
JAX_CALL = re.compile(r"(?:Pjit|Pmap)Function\((.*)\)", re.DOTALL)
JAX_DISPATCH = re.compile(r"\w*Executable::Execute(?:Helper\w*|Sharded|Portable)?(?: \(.*)?")
# These input stages hand out what their own threads have made, so their time is waiting.
ASYNCHRONOUS_STAGE = re.compile(r"Prefetch|Parallel|MapAndBatch|ParseExample|DataService")
COPY_ENDS = re.compile(r"(Host|Device|Peer)To(Host|Device|Peer)")
HLO_CALL = re.compile(r" ([a-z][a-z0-9-]*)\(")
_AHEAD_OF_TIME = re.compile(r"^jit\((.*)\)$", re.DOTALL)  # after `lower().compile()`
_HLO_ATTRIBUTE = re.compile(r"\), [a-z_]+=")
_HLO_SHAPE = re.compile(r"\b[a-z][a-z0-9]{1,15}\[[0-9,]*\]")
_SCOPED_NAME = re.compile(r"(?:[^:]*::(?=\w+/))*[^:]*")
_TENSOR = re.compile(r"([^\[]*)\[((?:[0-9]{1,18}(?:,[0-9]{1,18})*)?)\]")


SHORTEST_FRAME = 50 * PS_PER_US  # a shorter frame's time counts for its caller


class Role(IntEnum):  # which hashes faster than an `Enum`
    """What the passes use an event for. It can have several roles, or none."""

    OP = auto()
    RUNTIME = auto()
    MARK = auto()  # marks a step
    MODULE = auto()  # one run of a compiled program on a device
    MEMORY = auto()
    OP_END = auto()  # the end of an op that may have gone on after its own event
    TASK = auto()  # a thread of a pool starts a task
    LAUNCH = auto()  # starts the kernel with its `correlation_id`
    PRODUCER = auto()  # hands work to the consumer whose `_c` is its `_p`
    CONSUMER = auto()
    RUN_ID = auto()  # belongs to the run of a program that has its `run_id`
    DISPATCH = auto()  # puts one run of a program into a queue
    CALL = auto()  # calls the user's `function`
    EAGER_CALL = auto()  # calls the op whose type is its `function`
    CHOSEN = auto()  # a Python function or an annotation that `Requirements.step_function` names
    AWAIT = auto()  # a wait for a result starts, if it has `_p`, or else ends
    TRACING = auto()  # JAX runs a function's Python code to find its ops
    PROFILER = auto()  # starts or stops the profiler, as its `function` says
    LOSS = auto()  # a device's events are lost from its start on


class EventType:
    """What the events with one name and the same labels have in common."""

    # These defaults are on the class, as a profile has thousands of types that need few.
    op: Op | None = None
    op_index = -1  # set by `name_ops`
    program: Program | None = None
    shapes: Shapes | None = None
    arguments: Arguments | None = None
    launcher: str | None = None  # for a kernel, the name of the host's op that started it
    function = ""
    shortest = 0  # a runtime event that takes less time is of no use

    def __init__(self, name: str, stats: Stats, *roles: Role, note: Note | None = None) -> None:
        self.name, self.stats, self.roles = name, stats, roles
        self.note = note  # counted once for each event


Classify = Callable[[str, Stats], "EventType | None"]


class Classifier:
    """Gives types to the events of one plane. It has a method for each kind of line."""

    def __init__(self, plane: Plane, requirements: Requirements, follows_links: bool) -> None:
        self._plane, self._device, self._requirements = plane, plane.device, requirements
        self._follows_links = follows_links and plane.has_stat("step_num", "step_name", "_r")
        # Any annotation with a colon looks like an op and its type. Beside JAX, few are.
        self._is_only_jax = any(map(JAX_CALL.fullmatch, plane.event_names)) and not any(
            name.startswith(TENSORFLOW_RUNS) for name in plane.event_names
        )

    def host_reader(self) -> EventReader[EventType]:
        self._plane.ignore("level 0", *WORK_DETAILS)
        if not self._requirements.memory_records and not self._plane.has_stat("hlo_op"):
            self._plane.ignore("tf_op")
        return self.reader(self.on_host)

    def reader(self, classify: Classify) -> EventReader[EventType]:
        """`classify` is one of the methods below."""

        def type_of(event: XEvent) -> EventType | None:
            name, stats = self._plane.describe(event)
            if name is None:
                return EventType("", {}, note=_UNNAMED)
            found = classify(name, stats)
            if found and event.num_occurrences is not None:  # a sum of several events
                return EventType(name, stats, note=NO_START)
            return found

        return self._plane.reader(type_of)

    def on_host(self, name: str, stats: Stats) -> EventType | None:
        requirements = self._requirements
        if name in (ALLOCATION, DEALLOCATION):
            return EventType(name, stats, Role.MEMORY) if requirements.memory_records else None
        if name.startswith(END_PREFIX):
            found = self._runtime(name, stats)
            found.roles += (Role.OP_END,)
            return found
        is_root = stats.get("_r") and not name.startswith(RUNTIME_ROOTS)
        call = JAX_CALL.fullmatch(name)
        is_call = bool(call) or "tf_function_call" in stats
        if is_root or "step_num" in stats or "step_name" in stats:
            found = EventType(name, stats, Role.MARK)
        elif op := self._host_op(name, stats):
            found = self._op(op, name, stats, _EAGER if op.activity is Activity.EAGER_OP else None)
        elif requirements.causes and not is_call:
            found = self._runtime(name, stats, runtime_activity(name, stats, self._device))
        else:
            found = self._runtime(name, stats)

        roles = [Role.LAUNCH] if "correlation_id" in stats else []
        # A thread pool's events take no time, so nothing is inside them to follow.
        if self._follows_links and not name.startswith("ThreadpoolListener"):
            roles += [role for role, key in _LINK_ENDS if key in stats]
        if name == TASK_START and self._plane.has_stat("hlo_op"):
            roles.append(Role.TASK)
        if "run_id" in stats and Role.OP not in found.roles:
            roles.append(Role.RUN_ID)
        if "Executable::" in name and JAX_DISPATCH.fullmatch(name):
            roles.append(Role.DISPATCH)
        elif is_call:
            found.function = _AHEAD_OF_TIME.sub(r"\1", call[1]) if call else name
            roles.append(Role.CALL)
        elif requirements.causes and name.startswith(EAGER_PREFIX):
            found.function = name.removeprefix(EAGER_PREFIX)
            roles.append(Role.EAGER_CALL)
        elif requirements.causes and name.endswith(AWAIT):
            roles.append(Role.AWAIT)
        elif name.startswith("$p"):
            if edge := PROFILER_EDGE.match(name):
                found.function = edge[1]
                roles.append(Role.PROFILER)
            elif TRACES.match(name):
                roles.append(Role.TRACING)
        if (
            requirements.step_function
            and not is_call
            and is_named(name, requirements.step_function)
        ):
            found.shortest = 0
            roles.append(Role.CHOSEN)
        if roles:
            found.roles += tuple(roles)
        return found if found.roles or found.note else None

    def on_step_line(self, name: str, stats: Stats) -> EventType:
        return EventType(name, stats, Role.MARK)

    def on_side_line(self, name: str, stats: Stats) -> EventType | None:
        return EventType(name, stats, Role.LOSS) if name == LOSS_EVENT else None

    def on_module_line(self, name: str, stats: Stats) -> EventType:
        return EventType(name, stats, Role.MODULE)

    def on_stream(self, name: str, stats: Stats) -> EventType:
        """A kernel or copy counts under its XLA op, else its framework op, else its own name."""
        annotation = stats.get("tf_op") or stats.get("level 0") or ""
        found = FRAMEWORK_OP.fullmatch(annotation or name)
        xla_op, op_name, op_type = stats.get("hlo_op", ""), name, None
        if found and not xla_op and not is_function_call(found[2]):
            op_name, op_type = found.groups()
        elif not (found or xla_op or annotation.startswith("XlaModule:")):
            op_name = annotation.partition("#")[0].rstrip(":") or name
        op = Op(op_name, op_type, self._device, Kind.KERNEL, kernel=name)
        # A command buffer replays many kernels as one op.
        if xla_op and not xla_op.rpartition("::")[2].startswith(COMMAND_BUFFER):
            op = _xla_op(xla_op, stats, self._device, Kind.KERNEL, name)
        if copy := _copy_type(name, stats):
            size = copied_bytes(stats.get("memcpy_details", ""))
            op = op._replace(type=copy, kind=Kind.COPY, copied_bytes=size)
        elif name.startswith(COLLECTIVE_KERNELS):
            op = op._replace(activity=Activity.COLLECTIVE)
        event_type = self._op(op, name, stats)
        if op.kind is Kind.KERNEL:
            event_type.launcher = found[1] if found else op.name
        return event_type

    def on_extra_line(self, name: str, stats: Stats) -> EventType:
        """On an unknown line beside a device's ops, names and annotations may be repeats."""
        if any(key in stats for key in WORK_DETAILS):
            return self.on_stream(name, stats)
        return self._runtime(name, stats, note_if_left_out=_NOT_OPS)

    def on_plugin_line(self, name: str, stats: Stats) -> EventType:
        """On a device with only unknown lines, any sign of an op is enough."""
        signs = (*WORK_DETAILS, "correlation_id", "tf_op", "level 0", "hlo_op")
        is_named_like_an_op = FRAMEWORK_OP.fullmatch(name) or copy_type(name, "")
        if is_named_like_an_op or any(key in stats for key in signs):
            return self.on_stream(name, stats)
        return self._runtime(name, stats, note_if_left_out=_NOT_OPS)

    def on_xla_line(self, name: str, stats: Stats) -> EventType:
        """On a TPU, an event's name is its whole HLO instruction."""
        short, is_instruction, rest = name.partition(" = ")
        short = short.lstrip("%") if is_instruction else stats.get("display_name", name)
        op = _xla_op(short, stats, self._device, Kind.KERNEL)
        if not op.type and (call := HLO_CALL.search(rest)):
            op = op._replace(type=call[1])
        if BETWEEN_SLICES in rest and self._requirements.causes:
            op = op._replace(activity=Activity.COLLECTIVE)
        return self._op(op, name, stats)

    def _host_op(self, name: str, stats: Stats) -> Op | None:
        """None for the runtime's own events, which are most of those on a host."""
        device = self._device
        if "hlo_op" in stats and "correlation_id" not in stats:  # with one, it launches a kernel
            return _xla_op(stats["hlo_op"], stats, device, Kind.CPU)
        if name.startswith(STAGE_FUNCTION):  # its ops have events of their own
            op = Op(name.partition("#")[0], "Dataset", device, Kind.WAIT)
            return op._replace(activity=Activity.INPUT_WORK, subject=STAGE_FUNCTION)
        if name.startswith("Iterator::") or "_ipl_stage_name" in stats:
            name = name.partition("#")[0]
            op = Op(name, stats.get("_ipl_stage_cat", "Dataset"), device, Kind.CPU)
            op = op._replace(activity=Activity.STAGE, subject=stage_subject(name, stats))
            if stats.get("autotune") == "false":
                op = op._replace(has_fixed_parallelism=True)
            if ASYNCHRONOUS_STAGE.search(stats.get("_ipl_stage_name") or name.rpartition("::")[2]):
                return op._replace(kind=Kind.WAIT, activity=Activity.BUFFERED_STAGE)
            return op
        found = FRAMEWORK_OP.fullmatch(name)
        if found and (not self._is_only_jax or found[2] in registered_types()):
            return Op(found[1], found[2], device, Kind.WAIT if gets_input(found[2]) else Kind.CPU)
        op_type = name.removeprefix(EAGER_PREFIX)
        # An eager call is no op if it calls a function, or if its kernel has an event too.
        if (
            op_type == name
            or op_type.startswith("__")
            or f"{op_type}:{op_type}" in self._plane.event_names
        ):
            return None
        kind = Kind.WAIT if gets_input(op_type) else Kind.CPU
        computes = activity_of(op_type, op_type, kind) is Activity.COMPUTE
        return Op(op_type, op_type, device, kind, activity=Activity.EAGER_OP if computes else None)

    def _op(self, op: Op, name: str, stats: Stats, note: Note | None = None) -> EventType:
        if op.name in BOOKKEEPING:
            return EventType(name, stats, note=LEFT_OUT_BOOKKEEPING)
        found = EventType(name, stats, Role.OP, note=note)
        found.op, found.program = op, self._plane.program(stats)
        if not stats and " = " not in name:  # as for most ops of a CPU
            return found
        if self._requirements.tensors:
            found.shapes = shapes_of(name, stats)
        if self._requirements.work:
            work, launch = recorded_work(stats), launch_of(name, stats.get("kernel_details", ""))
            if work or launch:
                found.op = op._replace(work=work, launch=launch)
            if " = " in name and activity_of(op.name, op.type, op.kind) is Activity.COLLECTIVE:
                call, shapes = HLO_CALL.search(name), found.shapes or Shapes()
                exchange = exchange_in_text(call[1] if call else "", shapes, name)
                found.op = found.op._replace(exchange=exchange)
            if found.shapes and not found.program:
                found.arguments = Arguments(found.shapes.inputs, stats.get("equation"))
        return found

    def _runtime(
        self, name: str, stats: Stats, op: Op | None = None, note_if_left_out: Note | None = None
    ) -> EventType:
        """`op` is given if the event has an activity."""
        wants_all = self._requirements.runtime_events
        if not wants_all and not op:
            return EventType(name, stats, note=note_if_left_out)
        found = EventType(name, stats, Role.RUNTIME)
        found.op = op or Op(name, None, self._device, Kind.RUNTIME)
        if not wants_all and found.op.activity is Activity.FRAME:
            found.shortest = SHORTEST_FRAME
        return found


_LINK_ENDS = ((Role.PRODUCER, "_p"), (Role.CONSUMER, "_c"))


def parse_tensor(text: str) -> Tensor:
    """Read `half[4,1]` or `[4,1]`. Any other text is kept as the dtype."""
    found = _TENSOR.fullmatch(text)
    if not found:
        return Tensor(text) if text else UNKNOWN_TENSOR
    return Tensor(found[1] or None, tuple(map(int, found[2].replace(",", " ").split())))


def shapes_of(name: str, stats: Stats) -> Shapes | None:
    if stats.get("shape", "").startswith("("):  # (half[4,1];int32[])
        return Shapes(tuple(map(parse_tensor, stats["shape"][1:-1].split(";"))))
    instruction = name.partition(" = ")[2]
    call = HLO_CALL.search(instruction)
    if not call:
        return None
    operands = _HLO_ATTRIBUTE.split(instruction[call.end() :], maxsplit=1)[0]
    sides = operands, instruction[: call.start()]
    return Shapes(*(tuple(map(parse_tensor, _HLO_SHAPE.findall(side))) for side in sides))


def _copy_type(name: str, stats: Stats) -> str | None:
    """A type such as `MemcpyH2D` for a copy. The name decides only if the stats do not."""
    if "memcpy_details" not in stats:
        return None if "kernel_details" in stats else copy_type(name, "")
    ends = COPY_ENDS.search(name)
    return copy_type(name, "") or (f"Memcpy{ends[1][0]}2{ends[2][0]}" if ends else "Memcpy")


def _xla_op(name: str, stats: Stats, device: str, kind: Kind, kernel: str | None = None) -> Op:
    name = name.rpartition("::")[2] or name  # inside a loop it is `while.3::fusion.2`
    op = Op(name, stats.get("hlo_category"), device, kind, _made_from(stats), kernel=kernel)
    return op.with_source(_source(stats["source"], stats)) if "source" in stats else op


def _source(innermost: str, stats: Stats) -> str | None:
    """The stack has "path:line:column" for each frame, and can start at either end."""

    def frames() -> Iterator[str]:
        yield innermost
        stack = [frame.rpartition(":")[0] for frame in stats.get("source_stack", "").splitlines()]
        yield from stack if stack[:1] == [innermost] else reversed(stack)

    return users_line(frames())


def split_scoped_name(text: str) -> tuple[str, str]:
    """`scope/name:Type` in its two parts. A scope can have "::" in it, as `aten::add` has."""
    found = _SCOPED_NAME.match(text)
    assert found is not None
    return found[0], text[found.end() + 1 :]


def _made_from(stats: Stats) -> str | None:
    """On a GPU, it is `prefix` and `name`. `tf_op` is `scope/name:Type`, or `scope/name:`."""
    prefix, name = stats.get("prefix", ""), stats.get("name", "")
    if not name:
        name, op_type = split_scoped_name(stats.get("tf_op", ""))
        if is_function_call(op_type):  # the op that launched the whole program
            return None
    elif not name.startswith(prefix):
        name = f"{prefix}/{name}"
    return str(name).partition(";")[0] if "/" in name else None
