"""What the names and types of ops, kernels, copies and input stages mean."""

from __future__ import annotations

import pkgutil
import re
from functools import lru_cache

from ..._notes import detail
from ..ops import Kind, Launch, Op, Tensor
from .activities import (
    JAX_CALLBACK,
    OP_TYPES,
    XLA_COLLECTIVE,
    Activity,
    as_one_pattern,
    matched_activity,
)

BOOKKEEPING = ("_SOURCE", "_SINK")  # TensorFlow adds these nodes to every graph
LEFT_OUT_BOOKKEEPING = detail("Left out {} of _SOURCE and _SINK, which are bookkeeping.", "record")
INPUT_REQUEST = "IteratorGetNext"  # the start of the type of an op that fetches a batch

_OP_TYPE = as_one_pattern(OP_TYPES)
# "__" starts the name of a `tf.function`.
_FUNCTION_CALLS = ("__", "_XlaRun", "XlaLaunch", "PartitionedCall", "StatefulPartitionedCall")
# These types do not say what an op does, so its name must.
_BROAD_TYPE = re.compile(r"async-|custom-call|host (?:send|recv)")
ASYNCHRONOUS_PARTS = ("start", "update", "done")  # as in `copy-start`
_ASYNCHRONOUS = re.compile(rf".*-({'|'.join(ASYNCHRONOUS_PARTS)})|(send|recv)")
# XLA can name an instruction after the JAX function that it is made from.
COLLECTIVE_NAME = re.compile(
    rf"{XLA_COLLECTIVE}|(?:p(?:sum|mean|max|min|permute|broadcast)|reduce_scatter"
    r"|(?:ragged_)?all_(?:reduce|gather|to_all))(?:_invariant|_scatter)?(?![^.-])"
)
CALLBACK_NAME = re.compile(JAX_CALLBACK)
TENSORFLOW_ALL_REDUCE = re.compile(r"CollectiveReduce(?:V[0-9])?|NcclAllReduce|HorovodAllreduce")

_OVERHEADS = {
    "casts": "convert|Cast",
    "copies": "copy",
    "transposes": r"transpose|data formatting|\w*Transpose",
    "logging": r"\w*Summary(?:Writer|V2)?|PrintV2|Print|StringFormat",
}
_OVERHEAD = re.compile("|".join(f"(?P<{name}>{text})" for name, text in _OVERHEADS.items()))
# XLA names a fusion after its last ops, and also wraps a single op in a fusion.
_FUSION_THAT_ONLY_MOVES = re.compile(
    r"(?:wrapped_|loop_|input_|bitcast_)*(convert|copy|transpose)"
    r"(?:_(?:convert|copy|bitcast|transpose|fusion))*(?:\.\w+)*"
)
_FLOAT = re.compile(r"(?:b?float|bf|f)([0-9]{1,2})")

COLLECTIVE_KERNELS = ("nccl", "rccl", "void nccl", "mscclKernel")
AUTOTUNING_KERNEL = re.compile(r"(?i:redzone_?(?:checker|allocator))")
COPY_KERNEL = "__amd_rocclr_copyBuffer"
# Whether a kernel with this in its name uses tensor cores. The first match counts.
_TENSOR_CORE_SIGNS = (
    (False, re.compile(r"_ffma|simt")),
    (
        True,
        re.compile(
            r"16816|[chs]1688|[dhs]884|[hx]mma|wgmma|i16832|i8816|tensorop|nvjet|warpgroupsize"
            r"|conv1x1|conv2d_c1_k1|dgrad_1x1_stride_2x2|direct_group|first_layer_wgrad_kernel"
        ),
    ),
    (
        False,
        re.compile(
            r"[sdcz]gemm|gemv|scudnn|^(?:loop|input|wrapped)_|Eigen::|tensorflow::|_GPU_DT_|cub::"
        ),
    ),
)
_LAUNCH_DETAIL = re.compile(r"\b(regs|grid|block):([0-9]{1,18}(?:,[0-9]{1,18}){0,2})\b")
_MOST_REGISTERS = 512  # old versions of ROCm record an address in place of their number

_COPY_NAME = re.compile(r":memcpy", re.IGNORECASE)
_COPY_DIRECTION = re.compile(r"memcpy[a-z](?:to|2)[a-z]\b", re.IGNORECASE)
_COPY_SIZE = re.compile(r"\bsize:([0-9]{1,18})\b|\b([0-9]{1,18}) bytes")
_TO_DEVICE = re.compile(r"(?i)H(2|to)D|DevicePut|device_put|ToDevice|FromHost")
_TO_HOST = re.compile(r"(?i)D(2|to)H|FromDevice|Delinearize")
_COPIED_TENSOR = re.compile(r"\(([a-z0-9]{1,20})\[([0-9]{1,18}(?:,[0-9]{1,18}){0,30})\]\)$")

STAGE_PREFIX = "Iterator::"  # of the events of tf.data's stages
# Grain does not record which stage feeds which, so all its stages get this as their parent.
GRAIN = "Grain"
_READS_FILES = r"(Record|TextLine|CSV|Csv)[^:]*$"
# The first pattern that is found in a stage's path, such as "Root::Prefetch::Map", gives its job.
_STAGE_JOBS = {
    "threaded loader": rf"^{GRAIN}.*num_threads=",
    "loader": rf"^{GRAIN}",
    "parallel map": r"(ParallelMap|MapAndBatch|ParseExample)[^:]*$",
    "parallel": r"Parallel[^:]*$",
    "parallel file": rf"ParallelInterleave.*{_READS_FILES}",
    "file": _READS_FILES,
    **{job: rf"(^|:){job.title()}[^:]*$" for job in ("map", "generator", "filter")},
    "service": r"DataService[^:]*$",
}
_PASSES_ON = re.compile(rf"Root|Model|{GRAIN}|MaxIntraOp|PrivateThreadPool|\w*Prefetch")

StagePath = tuple[str, ...]  # a stage's name, after the names of the stages that it feeds


def with_activity(op: Op) -> Op:
    if op.activity or op.kind is Kind.RUNTIME:
        return op
    if op.name.startswith(STAGE_PREFIX):
        return op._replace(activity=Activity.INPUT_WORK)
    return op._replace(activity=activity_of(op.name, op.type, op.kind))


def activity_of(
    name: str, op_type: str | None, kind: Kind, made_from: str | None = None
) -> Activity:
    """Go by the op's type, and by its name if the type is too broad to tell."""
    activity, may_name_tell = _activity_of_kind_and_type(kind, op_type)
    if not may_name_tell:
        return activity
    unscoped = name.rpartition("/")[2]
    if COLLECTIVE_NAME.match(unscoped) or (name.startswith(COLLECTIVE_KERNELS) and "/" not in name):
        return Activity.COLLECTIVE
    if CALLBACK_NAME.match(unscoped) or CALLBACK_NAME.match((made_from or "").rpartition("/")[2]):
        return Activity.CALLBACK
    return Activity.COPY if name.startswith(COPY_KERNEL) else activity


@lru_cache(maxsize=1024)
def _activity_of_kind_and_type(kind: Kind, op_type: str | None) -> tuple[Activity, bool]:
    """Return the activity, and whether the op's name could show a different one."""
    activity = activity_of_type(op_type)
    if kind is Kind.COPY:
        return (Activity.RECEIVE if activity is Activity.RECEIVE else Activity.COPY), False
    if kind is Kind.LAUNCH and activity not in (Activity.INPUT_WAIT, Activity.RECEIVE):
        return Activity.LAUNCH, False
    if kind is Kind.WAIT and activity in (None, Activity.CONTAINER):
        return Activity.KERNEL_RUN, False
    is_broad = not op_type or bool(_BROAD_TYPE.match(op_type))
    return activity or Activity.COMPUTE, is_broad or (kind is Kind.KERNEL and not activity)


def activity_of_type(op_type: str | None) -> Activity | None:
    if is_function_call(op_type):
        return Activity.CONTAINER
    return matched_activity(_OP_TYPE.match((op_type or "")[:200]))


def is_function_call(op_type: str | None) -> bool:
    """Tell whether an op of this type runs a function or an XLA cluster."""
    return (op_type or "").startswith(_FUNCTION_CALLS)


def gets_input(op_type: str | None) -> bool:
    return (op_type or "").startswith(INPUT_REQUEST)


def waits_on_a_pool(function: str) -> bool:
    """Tell whether a function hands out the results of a pool's `map`."""
    return function in ("next", "result_iterator")


def fetches_an_item(function: str) -> bool:
    """Tell whether a wait is on a queue, a future or an iterator, and not on a socket, say."""
    return function in ("get", "result", "builtins.next", "__next__") or waits_on_a_pool(function)


def starts_an_iterator(op_type: str) -> bool:
    return op_type == "MakeIterator"


def is_a_keras_loop(function: Op) -> bool:
    """Each call of such a function makes a new iterator, and sets up its callbacks."""
    is_in_trainer = function.source_file == "trainer.py"
    return is_in_trainer and function.subject in ("fit", "evaluate", "predict")


def is_folded_constant(name: str) -> bool:
    return "__cf__" in name


@lru_cache(maxsize=1)
def registered_types() -> frozenset[str]:
    """The types of the ops that TensorFlow 2.22 registers."""
    return frozenset((pkgutil.get_data(__name__, "op_types.txt") or b"").decode().split())


def asynchronous_part(op: Op) -> str | None:
    """Return "start" if the op only starts a transfer, and "done" if it only waits for one.

    An op with a GPU kernel is neither, as that kernel does the transfer itself.
    """
    found = None if op.kernel else _ASYNCHRONOUS.fullmatch((op.type or "")[:100])
    if not found:
        return None
    return "done" if found[1] == "done" else "start"


def overhead_of(op: Op) -> str | None:
    """What an op spends its time on, such as "casts". None if it does arithmetic."""
    op_type = op.type or ""
    if op.program_and_name and (work := op.whole_work) and 4 * work.flops <= (work.bytes or 0):
        fusion = _FUSION_THAT_ONLY_MOVES.fullmatch(op.program_and_name[1])
        op_type = fusion[1] if fusion else op_type
    found = _OVERHEAD.fullmatch(op_type[:100])
    return found.lastgroup if found else None


def float_bits(dtype: str | None) -> int:
    """The width of a floating-point type, or 0 for any other type."""
    found = _FLOAT.match(dtype or "")
    return int(found[1]) if found else {"half": 16, "float": 32, "double": 64}.get(dtype or "", 0)


def is_autotuning(op: Op) -> bool:
    """Tell whether the op is a redzone check, which XLA runs after each kernel that it tries."""
    return bool(op.kernel and AUTOTUNING_KERNEL.search(op.kernel))


@lru_cache(maxsize=4096)
def uses_tensor_cores(kernel: str) -> bool | None:
    """None if the name does not tell, as with XLA's generated matrix products."""
    return next((is_used for is_used, sign in _TENSOR_CORE_SIGNS if sign.search(kernel)), None)


def launch_of(kernel: str, details: str) -> Launch | None:
    """Read how a kernel was started from text like `regs:16 shm:0 grid:4,1,1 block:1024,1,1`."""
    found = {key: tuple(map(int, text.split(","))) for key, text in _LAUNCH_DETAIL.findall(details)}
    if not found:
        return None
    registers = next((n for n in found.get("regs", ()) if n <= _MOST_REGISTERS), None)
    return Launch(found.get("grid"), found.get("block"), registers, uses_tensor_cores(kernel))


def copy_type(event_name: str, label: str) -> str | None:
    """Return a type such as `MemcpyHtoD` if an event on a GPU's stream is a copy."""
    # TensorFlow 2 names a copy after the op that asked for it. Only the label shows the copy.
    found = _COPY_DIRECTION.match(label) or _COPY_DIRECTION.match(event_name.rpartition(":")[2])
    if found:
        return found[0]
    return "Memcpy" if _COPY_NAME.search(event_name) else None


def copied_bytes(details: str) -> int | None:
    """Read a copy's size from `8 bytes` in its label, or from `size:8` in its details."""
    found = _COPY_SIZE.search(details)
    return int(found[1] or found[2]) if found else None


def copies_to_a_device(name: str) -> bool:
    return bool(_TO_DEVICE.search(name))


def copies_to_the_host(name: str) -> bool:
    return bool(_TO_HOST.search(name))


def copied_tensor(event_name: str) -> Tensor | None:
    """Read the tensor in a name such as `BufferFromHostBuffer(f32[8,4])`."""
    found = _COPIED_TENSOR.search(event_name)
    return Tensor(found[1], tuple(map(int, found[2].split(",")))) if found else None


def waits_for_a_copy(op: Op) -> bool:
    return asynchronous_part(op) == "done" and (op.type or "").startswith("copy")


def is_on_a_tpu(op: Op) -> bool:
    return "TPU:" in op.device


def is_inside_a_program(copy: str) -> bool:
    """Tell whether the compiler added this copy, as it did `copy-done.4`."""
    return activity_of_type(copy.rpartition("/")[2].partition(".")[0]) is Activity.COPY


def stage_path(subject: str) -> StagePath:
    return tuple(subject.split("::"))


def stage_name(path: StagePath) -> str:
    """The last name, without an index as in `Zip[1]`, and without the settings that Grain adds."""
    return re.split(r"[\[(]", path[-1], maxsplit=1)[0]


def job_of_stage(path: StagePath) -> str | None:
    text = "::".join(name[:100] for name in path)
    return next((job for job, pattern in _STAGE_JOBS.items() if re.search(pattern, text)), None)


def only_passes_on(path: StagePath) -> bool:
    """Tell whether a stage only hands elements on, so that it cannot be what is slow."""
    is_device_queue = path == ("Prefetch", "Generator")  # it takes from the host's pipeline
    is_grain_stage = path[0] == GRAIN and len(path) > 1  # nothing is recorded below one of these
    return is_device_queue or (not is_grain_stage and bool(_PASSES_ON.match(path[-1])))
