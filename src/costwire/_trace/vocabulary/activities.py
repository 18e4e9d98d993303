"""What an event can be doing, and the names by which a framework shows each activity."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import IntEnum, auto


class Activity(IntEnum):  # an `IntEnum` hashes faster than an `Enum`
    """What a device or a thread is doing, as far as that explains why a step is slow."""

    COMPUTE = auto()
    EAGER_OP = auto()  # computes during the `KERNEL_RUN` inside it; the rest is dispatch
    CONTAINER = auto()  # a loop or a function, whose inner ops may be recorded too
    COLLECTIVE = auto()
    COPY = auto()
    HOST_COPY = auto()  # the host's side of a copy to or from a device
    RECEIVE = auto()  # a tensor is sent or received, which includes waiting for it to be made
    READ_BACK = auto()  # the program turns a result into a Python or NumPy value
    DEVICE_WAIT = auto()  # the program waits until its devices are done
    CALLBACK = auto()  # a compiled function calls back into Python

    INPUT_WAIT = auto()  # the model asks for its input
    INPUT_WORK = auto()  # an input pipeline works, whether or not anything waits for it
    STAGE = auto()  # an input stage makes an element
    BUFFERED_STAGE = auto()  # an input stage hands out what its background threads have made

    COMPILE = auto()  # a function is traced, lowered or compiled
    RECOMPILE = auto()  # the same, for a function that is known to have been called before
    AUTOTUNE = auto()  # a device tries kernels to find the fastest

    CALL = auto()  # the program calls a compiled function or an eager op
    DISPATCH = auto()  # the framework's work around such a call
    KERNEL_RUN = auto()  # the part of a call in which the op or function runs
    LAUNCH = auto()  # the runtime schedules ops or starts kernels
    PENDING = auto()  # from a call of a main function until its work is done

    FRAME = auto()  # a Python function, an annotation or any other event of a host
    MARK = auto()  # a step's annotation
    COLLECTION = auto()  # Python collects garbage


STAGES = (Activity.STAGE, Activity.BUFFERED_STAGE)
INPUT_PIPELINE = (Activity.INPUT_WORK, *STAGES)
COMPILING = (Activity.COMPILE, Activity.RECOMPILE)
WORK = (Activity.COMPUTE, Activity.EAGER_OP, Activity.CONTAINER)

GARBAGE_COLLECTION = "garbage collection"  # the subject of a `COLLECTION`

XLA_COLLECTIVE = (
    r"(?:ragged-)?all-(?:reduce|gather|to-all)|reduce-scatter|(?:async-)?collective-[a-z]"
)
JAX_CALLBACK = r"(?:(?:debug|pure|io)_callback|debug_print)(?![^.\[ ])"

# Each pattern is matched at the start of an op's type.
OP_TYPES = {
    Activity.COLLECTIVE: rf"{XLA_COLLECTIVE}|Collective|_?Nccl|Horovod|CrossReplicaSum|AllToAll",
    Activity.INPUT_WAIT: r"IteratorGetNext|MakeIterator|\w*QueueDequeue|(?:Ordered)?(?:Map)?Unstage"
    r"|MultiDeviceIterator(?:Init|GetNext)|InfeedDequeue|infeed",
    Activity.INPUT_WORK: r"\w*Dataset(?:V[0-9]+)?$|\w*QueueEnqueue|InfeedEnqueue|OutfeedDequeue",
    Activity.COPY: r"copy-(?:start|done)|(?:send|recv)(?:-done)?$|outfeed|host (?:send|recv)",
    Activity.RECEIVE: r"_(?:Host)?(?:Send|Recv)$|RecvTensor$",
    Activity.CALLBACK: r"(?:Eager)?PyFunc(?:Stateless)?$",
    Activity.CONTAINER: r"(?:Stateless)?(?:While|If|Case)$|RemoteCall|_XlaCompile"
    r"|(?:while|call|conditional)$",
}

# Each pattern is matched at the start of the name of a host's event that is not an op.
RUNTIME_EVENTS = {
    Activity.INPUT_WAIT: r"IteratorGetNext\w*Op::DoCompute",
    Activity.INPUT_WORK: r"MakeIterator::",
    Activity.COMPILE: r"backend_compile|lower_(?:sharding|mesh|parallel)_|tf\.function-graph_b"
    r"|\w*(?:Compiler|Client)::(?:Compile|RunBackend|RunHloPasses)|XlaCompile",
    Activity.KERNEL_RUN: r"EagerKernelExecute",
    Activity.DISPATCH: r"TFE_Py_\w*Execute|EagerExecute|PJRT_LoadedExecutable_Execute"
    r"|\w*LoadedExecutable::(?:Execute|Enqueue)|ExecuteReplicated|Sync(?:Live)?TensorsGraph"
    r"|\$compilation\.py:[0-9]+ (?:__call__|jit_wrapper)$",  # Flax NNX, around the call
    Activity.LAUNCH: r"ExecutorState::Process|ThunkExecutor::Execute|GpuExecutable::Execute",
    Activity.HOST_COPY: r"(?:Batched)?DevicePut|batched_device_put|[HD]2[HD] Dispatch|Memcpy"
    r"|(?:\w+::)*(?:Transfer(?:To|From)Device|BufferFromHostBuffer)"
    r"|XlaLinearize|XlaDelinearize|(?:BufferSequencingEvent|Transpose)::Execute$",
    Activity.READ_BACK: r"np\.asarray\(jax\.Array\)|\$(?:array|ops)\.py:[0-9]+ (?:_value|_numpy)$",
    Activity.DEVICE_WAIT: r"\$(?:api\.py:[0-9]+|<unknown>) block_until_ready$",
    Activity.CALLBACK: rf"\$callback\.py:[0-9]+ _wrapped_callback$|{JAX_CALLBACK}",
}


def as_one_pattern(patterns: Mapping[Activity, str]) -> re.Pattern[str]:
    """Join the patterns of a table. Pass a match of the result to `matched_activity`."""
    return re.compile("|".join(f"(?P<{key.name}>{text})" for key, text in patterns.items()))


def matched_activity(match: re.Match[str] | None) -> Activity | None:
    return Activity[match.lastgroup] if match and match.lastgroup else None
