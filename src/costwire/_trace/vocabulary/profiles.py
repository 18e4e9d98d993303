"""The names of a profile's planes, lines and events. See docs/method/profiles.md."""

from __future__ import annotations

import re

from .activities import RUNTIME_EVENTS, as_one_pattern
from .ops import GRAIN, STAGE_PREFIX

# Planes and hosts
DEVICE_PLANES = ("/device:", "/custom:", "GPU:")  # how their names start
ACCELERATORS = ("GPU:", "TPU:")  # anywhere in a plane's name
SPARSE_CORE = re.compile(r"(.*) (SparseCore [0-9]{1,5})")  # a further plane of a TPU
DEVICE_ALLOCATOR = re.compile(r"GPU_[0-9]+_bfc|[0-9]+")  # a TPU's is named by its ordinal
DEVICE_ORDINAL = re.compile(r":([0-9]{1,9})")
TPU_HOST = re.compile(r"t1v-n-\w+-w-[0-9]+")  # as Google Cloud names them
LOSS_REMARK = "Detected GPU events dropped"  # the start of one of the profiler's warnings

# Lines
STEP_LINE, STREAM_PREFIX = "Steps", "Stream #"
XLA_OP_LINES = ("XLA Ops", "Sparse Core Ops")
FRAMEWORK_OP_LINES = ("TensorFlow Ops", "Framework Ops")
MODULE_LINES = ("XLA Modules", "Sparse Core Modules")
SCOPE_LINES = ("TensorFlow Name Scope", "Framework Name Scope", "Source code", "Launch Stats")
# These repeat the time of the kernels, if the device has any.
DERIVED_LINES = (*XLA_OP_LINES, *FRAMEWORK_OP_LINES, *MODULE_LINES, *SCOPE_LINES)
# The time on these passes beside the ops, or between them.
SIDE_LINES = ("Async XLA Ops", "XLA TraceMe", "Overlay", "TC Overlay", "Sparse Core Steps")
KNOWN_LINES = (STEP_LINE, *DERIVED_LINES, *SIDE_LINES)
# tf.data's threads work only for the input pipeline, except the one that feeds the model.
INPUT_THREAD = re.compile(r"tf_data_(?!iterator_get_next)")

# Events on a device
MODULE = re.compile(r"(.*)\(([0-9]{1,20})\)", re.DOTALL)  # a program's name and id
JIT_PREFIX = "jit_"  # before the name of the function that JAX compiled a program from
MODULE_ANNOTATION = "XlaModule:"
COMMAND_BUFFER = "command_buffer"
MEMSET = "Memset"
LOSS_EVENT = "Trace Buffers Dropped"
BETWEEN_SLICES = "xla_megascale_runtime"  # in a send or receive that is part of a collective
COPY_ENDS = re.compile(r"(Host|Device|Peer)To(Host|Device|Peer)")
HLO_CALL = re.compile(r" ([a-z][a-z0-9-]*)\(")  # the opcode, in the text of an instruction
# XLA names an instruction after its opcode, and puts "fusion" in the name of most fusions.
TYPE_IN_NAME = re.compile(
    r".*(fusion).*|(custom-call|dot|convolution|copy|while|call|conditional|sort|gather|scatter"
    r"|transpose|broadcast|concatenate|reduce|reduce-window|select-and-scatter|dynamic-slice"
    r"|dynamic-update-slice|(?:all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)"
    r"(?:-start|-done)?)(?:\.\w+)*",
    re.DOTALL,
)

# Events on a host
FRAMEWORK_OP = re.compile(r"([^\s:#]+):([A-Z_][\w>]*)(?:#.*)?", re.DOTALL)  # name:Type
RUNTIME_EVENT = as_one_pattern(RUNTIME_EVENTS)
ALLOCATION, DEALLOCATION = "MemoryAllocation", "MemoryDeallocation"
END_PREFIX = "end: "  # before the name of an XLA op that has finished
THREAD_POOL = "ThreadpoolListener"
TASK_START = f"{THREAD_POOL}::StartRegion"
EAGER_PREFIX = "EagerLocalExecute: "  # before the type of an eager op
EXECUTOR = "ExecutorState::Process"
CPU_RUNTIME = "ThunkExecutor::Execute"
AWAIT = "Buffer::Await"
SYNCHRONIZE = "Synchronize"  # in the name of a call to the GPU's driver that waits for it
KERNEL_LAUNCHES = ("LaunchKernel", "GraphLaunch")
# Only a host that drives an accelerator has events with these in their names.
ACCELERATOR_CALLS = ("tpu::", "TpuExecute", "TpuLoadedExecutable", *KERNEL_LAUNCHES)
# The runtime flags these in the same way as a step's annotation, but they are not steps.
RUNTIME_ROOTS = ("FunctionRun", "SessionRun", "RunGraph", EXECUTOR)
TENSORFLOW_RUNS = (EXECUTOR, "EagerExecute", EAGER_PREFIX, STAGE_PREFIX)
JAX_CALL = re.compile(r"(?:Pjit|Pmap)Function\((.*)\)", re.DOTALL)
# These run a graph that has no name: that of a TensorFlow session, or of a step in PyTorch/XLA.
UNNAMED_CALLS = ("SessionRun", "StepMarker")
JAX_DISPATCH = re.compile(r"\w*Executable::Execute(?:Helper\w*|Sharded|Portable)?(?: \(.*)?")
LAST_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,18}\Z")  # as in the step mark "train 12"
_AHEAD_OF_TIME = re.compile(r"^jit\((.*)\)$", re.DOTALL)  # a call after `lower().compile()`
_SCOPED_NAME = re.compile(r"(?:[^:]*::(?=\w+/))*[^:]*")

# Input pipelines
STAGE_FUNCTION = "InstantiatedCapturedFunction::Run"  # a stage calls the user's function
# These stages hand out what their background threads have made, so their time is waiting.
ASYNCHRONOUS_STAGE = re.compile(r"Prefetch|Parallel|MapAndBatch|ParseExample|DataService")
# The index in `Interleave[3]` is that of an element, but in `Zip[1]` it is that of a dataset.
_ELEMENT_INDEX = re.compile(r"(?<!Zip)(?<!Concatenate)\[[0-9]+\]")
_DEEPEST_STAGE = 64


def stage_subject(event_name: str, grain_stage: str) -> str:
    """A stage's path from the consumer down, such as "Root::Map"."""
    if not event_name.startswith(STAGE_PREFIX):
        return f"{GRAIN}::{grain_stage.replace('::', ':')}"
    return "::".join(_ELEMENT_INDEX.sub("", event_name).split("::")[1 : _DEEPEST_STAGE + 1])


def split_scoped_name(text: str) -> tuple[str, str]:
    """Split `scope/name:Type` at the colon. A scope can contain "::", as `aten::add` does."""
    found = _SCOPED_NAME.match(text)
    assert found is not None
    return found[0], text[found.end() + 1 :]


def called_jax_function(event_name: str) -> str | None:
    call = JAX_CALL.fullmatch(event_name)
    return _AHEAD_OF_TIME.sub(r"\1", call[1]) if call else None


def function_key(function: str) -> str:
    """A function's name without punctuation, which XLA changes when it names the program."""
    return re.sub(r"[\W_]", "", function)


def program_key(program: str) -> str:
    """The `function_key` of the function that a program is compiled from: `jit_f` is from `f`."""
    return function_key(program.partition("_")[2])


def without_last_number(mark: str) -> str:
    """Turn `train 12` into `train`, which names all marks of that sort."""
    return LAST_NUMBER.sub("", mark).strip()
