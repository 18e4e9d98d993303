"""What the events of a host's runtime do, going by their names. docs/why.md gives the rules."""

from __future__ import annotations

import re

from ..model import Activity, Kind, Op
from ..vocabulary import CALLBACK_NAME, GRAIN
from .plane import Stats

EAGER_PREFIX, STAGE_FUNCTION = "EagerLocalExecute: ", "InstantiatedCapturedFunction::Run"
EXECUTOR = "ExecutorState::Process"

_DEEPEST_STAGE = 64
# Each pattern is matched at the start of an event's name.
_BY_NAME = {
    Activity.INPUT_WAIT: r"IteratorGetNext\w*Op::DoCompute",
    Activity.INPUT_WORK: r"MakeIterator::",
    Activity.COMPILE: r"backend_compile|lower_(?:sharding|mesh|parallel)_|tf\.function-graph_b"
    r"|\w*(?:Compiler|Client)::(?:Compile|RunBackend|RunHloPasses)|XlaCompile",
    Activity.KERNEL_RUN: r"EagerKernelExecute",
    Activity.DISPATCH: r"TFE_Py_\w*Execute|EagerExecute|PJRT_LoadedExecutable_Execute"
    r"|\w*LoadedExecutable::(?:Execute|Enqueue)|ExecuteReplicated"
    r"|\$compilation\.py:[0-9]+ (?:__call__|jit_wrapper)$",  # Flax NNX, around the call
    Activity.LAUNCH: r"ExecutorState::Process|ThunkExecutor::Execute|GpuExecutable::Execute",
    Activity.HOST_COPY: r"(?:Batched)?DevicePut|batched_device_put|[HD]2[HD] Dispatch|Memcpy"
    r"|(?:\w+::)*(?:Transfer(?:To|From)Device|BufferFromHostBuffer)"
    r"|XlaLinearize|XlaDelinearize|BufferSequencingEvent::Execute$",
    Activity.READ_BACK: r"np\.asarray\(jax\.Array\)|\$(?:array|ops)\.py:[0-9]+ (?:_value|_numpy)$",
    Activity.DEVICE_WAIT: r"\$(?:api\.py:[0-9]+|<unknown>) block_until_ready$",
    Activity.CALLBACK: rf"\$callback\.py:[0-9]+ _wrapped_callback$|{CALLBACK_NAME.pattern}",
}
KNOWN_EVENT = re.compile("|".join(f"(?P<{key.name}>{text})" for key, text in _BY_NAME.items()))
# These are frames, so they keep their files and lines.
FETCHES = re.compile(
    r"\$(?:builtins next|[^:]+:[0-9]+ __next__|queues?\.py:[0-9]+ get"
    r"|_base\.py:[0-9]+ result(?:_iterator)?|pool\.py:[0-9]+ next)$"
)
FUTURE = "result"  # it feeds the loop only if most steps wait for one
BLOCKS = re.compile(
    r"\$(?:<unknown>|_thread|_queue|select|(?:poll|selectors)\.py:[0-9]+)"
    r" (?:acquire|acquire_lock|get|join|poll|select)$"
)
# Built-in functions, and the runtime's own events. Any other name can be the user's annotation.
NO_ANNOTATION = re.compile(r"^\$|^TFE_|^convert_to_tensor$|\.|::")
TRACES = re.compile(r"\$partial_eval\.py:[0-9]+ trace_to_jaxpr(?:_dynamic)?$")
PROFILER_EDGE = re.compile(r"\$profiler(?:_v2)?\.py:[0-9]+ (start|stop)(?:_trace)?$")
PYTHON_FUNCTION = re.compile(r"\$([^:]+:[0-9]+) (.+)", re.DOTALL)
# The index in `Interleave[3]` is that of an element, but in `Zip[1]` it is that of a dataset.
_ELEMENT_INDEX = re.compile(r"(?<!Zip)(?<!Concatenate)\[[0-9]+\]")


def runtime_activity(name: str, stats: Stats, device: str) -> Op | None:
    """An op that has the event's activity and subject, or None if the event explains nothing."""
    if name.startswith(("ThreadpoolListener", EAGER_PREFIX)):
        return None
    activity, subject, source_line = Activity.FRAME, name, None
    if (found := KNOWN_EVENT.match(name)) and found.lastgroup:
        activity = Activity[found.lastgroup]
        if activity is Activity.COMPILE:
            subject = stats.get("name", "").removeprefix("jit_")
        elif name.startswith("$"):
            subject = name.rpartition(" ")[2]
    elif "correlation_id" in stats:
        activity, subject = Activity.DEVICE_WAIT if "Synchronize" in name else Activity.LAUNCH, ""
    elif function := PYTHON_FUNCTION.fullmatch(name):
        source_line, subject = function.groups()
    elif name.startswith("$"):  # a built-in function is named like `$time sleep`
        subject = name[1:].removeprefix("<unknown> ").replace(" ", ".")
    return Op(
        name, None, device, Kind.RUNTIME, None, source_line, activity=activity, subject=subject
    )


def is_named(event: str, name: str) -> bool:
    """A Python function also goes by `file.py:12 name`, and an annotation may end in a number."""
    if function := PYTHON_FUNCTION.fullmatch(event):
        return name in (function[2], event[1:])
    return name in (event, event.rstrip("0123456789").rstrip(" _"))


def stage_subject(name: str, stats: Stats) -> str:
    if not name.startswith("Iterator::"):
        return f"{GRAIN}::{stats['_ipl_stage_name'].replace('::', ':')}"
    return "::".join(_ELEMENT_INDEX.sub("", name).split("::")[1 : _DEEPEST_STAGE + 1])
