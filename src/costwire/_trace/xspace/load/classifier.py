"""What an event of a profile is, going by its name and stats. See docs/method/profiles.md."""

from __future__ import annotations

from collections.abc import Callable

from ...._notes import Note, detail, loss
from ....protos import XEvent
from ...events import EventType, Role, Stats
from ...model import PS_PER_US
from ...ops import Kind, Op
from ...requirements import Requirements
from ...vocabulary import profiles, python
from ...vocabulary.activities import Activity, matched_activity
from ...vocabulary.ops import (
    BOOKKEEPING,
    COLLECTIVE_KERNELS,
    LEFT_OUT_BOOKKEEPING,
    STAGE_PREFIX,
    activity_of,
    copied_bytes,
    copy_type,
    gets_input,
    is_function_call,
    registered_types,
)
from .event_reader import EventReader
from .op_details import add_work, shapes_of, xla_op
from .plane import WORK_DETAILS, Plane

SHORTEST_FRAME = 50 * PS_PER_US  # a shorter frame's time counts for its caller

NO_START = loss("Left out {} with no start time, or one over 30 days from the rest.", "event")
_UNNAMED = loss("Left out {} whose name is missing from the profile.", "event")
_EAGER = detail("The time of an eager call includes dispatch, as its kernel is not recorded apart.")
_NOT_OPS = Note(
    "Left out {} on devices, with no sign of being a kernel or a copy; "
    "costwire ops --kind runtime has them.",
    "event",
)
_LINK_ENDS = ((Role.PRODUCER, "_p"), (Role.CONSUMER, "_c"))

Classify = Callable[[str, Stats], "EventType | None"]


class Classifier:
    """Gives types to the events of one plane. It has a method for each kind of line."""

    def __init__(self, plane: Plane, requirements: Requirements, follows_links: bool) -> None:
        self._plane, self._device, self._requirements = plane, plane.device, requirements
        self._follows_links = follows_links and plane.has_stat("step_num", "step_name", "_r")
        # Any annotation with a colon looks like `name:Type`. In a JAX program, few are ops.
        self._is_only_jax = any(map(profiles.JAX_CALL.fullmatch, plane.event_names)) and not any(
            name.startswith(profiles.TENSORFLOW_RUNS) for name in plane.event_names
        )

    def host_reader(self) -> EventReader[EventType]:
        self._plane.ignore("level 0", *WORK_DETAILS)
        if not self._requirements.memory_records and not self._plane.has_stat("hlo_op"):
            self._plane.ignore("tf_op")
        return self.reader(self.on_host, self._is_minor if self._requirements.causes else None)

    def _is_minor(self, found: EventType) -> bool:
        """Tell whether the short events of a type can do without a row in the table."""
        requirements = self._requirements
        if found.roles != (Role.RUNTIME,) or requirements.trimming or requirements.runtime_events:
            return False
        return (
            bool(found.op and found.op.activity is Activity.FRAME) and not found.keeps_short_calls
        )

    def reader(
        self, classify: Classify, is_minor: Callable[[EventType], bool] | None = None
    ) -> EventReader[EventType]:
        """`classify` is one of the methods whose names start with `on_`."""

        def type_of(event: XEvent) -> EventType | None:
            name, stats = self._plane.describe(event)
            if name is None:
                return EventType("", {}, note=_UNNAMED)
            found = classify(name, stats)
            if found and event.num_occurrences is not None:  # a sum of several events
                return EventType(name, stats, note=NO_START)
            return found

        keeps_minor = bool(is_minor and self._requirements.all_frames_up_to)
        return self._plane.reader(type_of, is_minor, keeps_minor)

    def on_host(self, name: str, stats: Stats) -> EventType | None:
        requirements = self._requirements
        if name in (profiles.ALLOCATION, profiles.DEALLOCATION):
            return EventType(name, stats, Role.MEMORY) if requirements.memory_records else None
        if name.startswith(profiles.END_PREFIX):
            found = self._runtime(name, stats)
            found.roles += (Role.OP_END,)
            return found
        function = profiles.called_jax_function(name)
        if function is None and ("tf_function_call" in stats or name in profiles.UNNAMED_CALLS):
            function = name
        is_root = stats.get("_r") and not name.startswith(profiles.RUNTIME_ROOTS)
        if is_root or "step_num" in stats or "step_name" in stats:
            found = EventType(name, stats, Role.MARK)
        elif op := self._host_op(name, stats):
            found = self._op(op, name, stats, _EAGER if op.activity is Activity.EAGER_OP else None)
        elif requirements.causes and function is None:
            found = self._runtime(name, stats, self._runtime_op(name, stats))
        else:
            found = self._runtime(name, stats)
        self._add_roles_from_stats(found)
        self._add_role_from_name(found, function)
        chosen = requirements.step_function
        if chosen and function is None and python.is_named(name, chosen):
            found.shortest = min(found.shortest, 1)
            found.roles += (Role.CHOSEN,)
        return found if found.roles or found.note else None

    def _add_roles_from_stats(self, found: EventType) -> None:
        name, stats = found.name, found.stats
        if "correlation_id" in stats:
            found.roles += (Role.LAUNCH,)
        # A thread pool's events take no time, so nothing inside them could be followed.
        if self._follows_links and not name.startswith(profiles.THREAD_POOL):
            found.roles += tuple(role for role, stat in _LINK_ENDS if stat in stats)
        if name == profiles.TASK_START and self._plane.has_stat("hlo_op"):
            found.roles += (Role.TASK,)
        if "run_id" in stats and Role.OP not in found.roles:
            found.roles += (Role.RUN_ID,)

    def _add_role_from_name(self, found: EventType, called_function: str | None) -> None:
        name, wants_causes = found.name, self._requirements.causes
        if "::" in name and profiles.JAX_DISPATCH.fullmatch(name):
            role = Role.DISPATCH
        elif called_function is not None:
            role, found.function = Role.CALL, called_function
        elif wants_causes and name.startswith(profiles.EAGER_PREFIX):
            role, found.function = Role.EAGER_CALL, name.removeprefix(profiles.EAGER_PREFIX)
        elif wants_causes and name.endswith(profiles.AWAIT):
            role = Role.AWAIT
        elif wants_causes and python.COLLECTOR_HOOK.match(name):
            role = Role.COLLECTOR_HOOK
        elif edge := python.PROFILER_EDGE.match(name):
            role, found.function = Role.PROFILER, edge[1]
        elif python.JAX_TRACING.match(name):
            role = Role.TRACING
        else:
            return
        found.roles += (role,)

    def on_step_line(self, name: str, stats: Stats) -> EventType:
        return EventType(name, stats, Role.MARK)

    def on_side_line(self, name: str, stats: Stats) -> EventType | None:
        return EventType(name, stats, Role.LOSS) if name == profiles.LOSS_EVENT else None

    def on_module_line(self, name: str, stats: Stats) -> EventType:
        return EventType(name, stats, Role.MODULE)

    def on_stream(self, name: str, stats: Stats) -> EventType:
        """A kernel or copy is named after its XLA op, else its framework op, else itself."""
        annotation = stats.get("tf_op") or stats.get("level 0") or ""
        found = profiles.FRAMEWORK_OP.fullmatch(annotation or name)
        hlo_op, op_name, op_type = stats.get("hlo_op", ""), name, None
        if found and not hlo_op and not is_function_call(found[2]):
            op_name, op_type = found.groups()
        elif not (found or hlo_op or annotation.startswith(profiles.MODULE_ANNOTATION)):
            op_name = annotation.partition("#")[0].rstrip(":") or name
        op = Op(op_name, op_type, self._device, Kind.KERNEL, kernel=name)
        # A command buffer replays many kernels under one name. A pass finds their ops later.
        if hlo_op and not hlo_op.rpartition("::")[2].startswith(profiles.COMMAND_BUFFER):
            op = xla_op(hlo_op, stats, self._device, Kind.KERNEL, name)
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
        """For an unknown line beside known ones. It may repeat their ops, so a name is no proof."""
        if any(key in stats for key in WORK_DETAILS):
            return self.on_stream(name, stats)
        return self._runtime(name, stats, note_if_left_out=_NOT_OPS)

    def on_plugin_line(self, name: str, stats: Stats) -> EventType:
        """For a device with only unknown lines. There, any sign of an op is enough."""
        signs = (*WORK_DETAILS, "correlation_id", "tf_op", "level 0", "hlo_op")
        is_named_like_an_op = profiles.FRAMEWORK_OP.fullmatch(name) or copy_type(name, "")
        if is_named_like_an_op or any(key in stats for key in signs):
            return self.on_stream(name, stats)
        return self._runtime(name, stats, note_if_left_out=_NOT_OPS)

    def on_xla_line(self, name: str, stats: Stats) -> EventType:
        """On a TPU, an event's name is its whole HLO instruction."""
        short, is_instruction, rest = name.partition(" = ")
        short = short.lstrip("%") if is_instruction else stats.get("display_name", name)
        op = xla_op(short, stats, self._device, Kind.KERNEL)
        if not op.type and (call := profiles.HLO_CALL.search(rest)):
            op = op._replace(type=call[1])
        if profiles.BETWEEN_SLICES in rest and self._requirements.causes:
            op = op._replace(activity=Activity.COLLECTIVE)
        return self._op(op, name, stats)

    def _host_op(self, name: str, stats: Stats) -> Op | None:
        """None for an event of the runtime, which most events on a host are."""
        device = self._device
        if "hlo_op" in stats and "correlation_id" not in stats:  # with one, it launches a kernel
            return xla_op(stats["hlo_op"], stats, device, Kind.CPU)
        if name.startswith(profiles.STAGE_FUNCTION):  # the function's ops have separate events
            op = Op(name.partition("#")[0], "Dataset", device, Kind.WAIT)
            return op._replace(activity=Activity.INPUT_WORK, subject=profiles.STAGE_FUNCTION)
        if name.startswith(STAGE_PREFIX) or "_ipl_stage_name" in stats:
            return self._stage(name.partition("#")[0], stats)
        found = profiles.FRAMEWORK_OP.fullmatch(name)
        if found and (not self._is_only_jax or found[2] in registered_types()):
            return Op(found[1], found[2], device, Kind.WAIT if gets_input(found[2]) else Kind.CPU)
        if name.startswith(profiles.EAGER_PREFIX):
            return self._eager_op(name.removeprefix(profiles.EAGER_PREFIX))
        return None

    def _stage(self, name: str, stats: Stats) -> Op:
        grain_stage = stats.get("_ipl_stage_name", "")
        is_buffered = profiles.ASYNCHRONOUS_STAGE.search(grain_stage or name.rpartition("::")[2])
        return Op(
            name,
            stats.get("_ipl_stage_cat", "Dataset"),
            self._device,
            Kind.WAIT if is_buffered else Kind.CPU,
            activity=Activity.BUFFERED_STAGE if is_buffered else Activity.STAGE,
            subject=profiles.stage_subject(name, grain_stage),
            has_fixed_parallelism=stats.get("autotune") == "false",
        )

    def _eager_op(self, op_type: str) -> Op | None:
        """An eager call is not an op if it calls a function, or if its kernel has an event too."""
        if op_type.startswith("__") or f"{op_type}:{op_type}" in self._plane.event_names:
            return None
        kind = Kind.WAIT if gets_input(op_type) else Kind.CPU
        computes = activity_of(op_type, op_type, kind) is Activity.COMPUTE
        activity = Activity.EAGER_OP if computes else None
        return Op(op_type, op_type, self._device, kind, activity=activity)

    def _runtime_op(self, name: str, stats: Stats) -> Op | None:
        """An op with the activity and subject of a runtime event. None if it explains nothing."""
        if name.startswith((profiles.THREAD_POOL, profiles.EAGER_PREFIX)):
            return None
        activity, subject, line = Activity.FRAME, name, None
        if function := python.FUNCTION.fullmatch(name):
            line, subject = function.groups()
        elif name.startswith(python.PREFIX):
            subject = python.builtin_name(name)
        if known := matched_activity(profiles.RUNTIME_EVENT.match(name)):
            activity = known
            if activity is Activity.COMPILE:
                subject = stats.get("name", "").removeprefix(profiles.JIT_PREFIX)
        elif "correlation_id" in stats:
            activity = Activity.DEVICE_WAIT if profiles.SYNCHRONIZE in name else Activity.LAUNCH
            subject = ""
        device = self._device
        return Op(name, None, device, Kind.RUNTIME, None, line, activity=activity, subject=subject)

    def _op(self, op: Op, name: str, stats: Stats, note: Note | None = None) -> EventType:
        if op.name in BOOKKEEPING:
            return EventType(name, stats, note=LEFT_OUT_BOOKKEEPING)
        found = EventType(name, stats, Role.OP, note=note)
        found.op, found.program = op, self._plane.program(stats)
        if stats or " = " in name:  # most ops of a CPU have neither details nor an instruction
            if self._requirements.tensors:
                found.shapes = shapes_of(name, stats)
            if self._requirements.work:
                add_work(found, op)
        return found

    def _runtime(
        self, name: str, stats: Stats, op: Op | None = None, note_if_left_out: Note | None = None
    ) -> EventType:
        """Keep an event of the runtime if all are wanted, or if `op` gives it an activity."""
        wants_all = self._requirements.runtime_events
        if not wants_all and not op:
            return EventType(name, stats, note=note_if_left_out)
        found = EventType(name, stats, Role.RUNTIME)
        found.op = op or Op(name, None, self._device, Kind.RUNTIME)
        found.shortest = 1
        if found.op.activity is Activity.FRAME and not wants_all:
            found.shortest = SHORTEST_FRAME
            if self._requirements.counts_short_calls and not self._requirements.trimming:
                found.keeps_short_calls = python.needs_counting(found.op)
        return found


def _copy_type(name: str, stats: Stats) -> str | None:
    """A type such as `MemcpyH2D` for a copy. The name decides only if the stats do not."""
    if "memcpy_details" not in stats:
        return None if "kernel_details" in stats else copy_type(name, "")
    ends = profiles.COPY_ENDS.search(name)
    return copy_type(name, "") or (f"Memcpy{ends[1][0]}2{ends[2][0]}" if ends else "Memcpy")
