"""The names and labels in step stats and graphs: of devices, lanes, nodes and kernels."""

from __future__ import annotations

import re
from enum import IntEnum
from typing import NamedTuple


class LaneType(IntEnum):
    """What a lane of `StepStats` holds. Later types repeat the records of earlier ones."""

    CPU = 0  # /job:localhost/replica:0/task:0/device:CPU:0
    LAUNCH = 1  # /job:localhost/replica:0/task:0/device:GPU:0
    STREAM = 2  # /device:GPU:0/stream:7, /gpu:0 (Tesla V100)/context#0/stream#1:Kernel
    ALL_STREAMS = 3  # /device:GPU:0/stream:all
    ALL_COPIES = 4  # /device:GPU:0/memcpy
    HOST_THREADS = 5  # /host:CPU
    WAITS = 6  # /device:GPU:0/sync


class Lane(NamedTuple):
    type: LaneType
    device: str  # the same for every stream of one GPU


SENDS, RECEIVES = ("_Send", "_HostSend"), ("_Recv", "_HostRecv")
NEXT_ITERATIONS, LOOP_EXITS = ("NextIteration", "RefNextIteration"), ("Exit", "RefExit")
SOURCE = "_SOURCE"  # the first node of each partition of a graph
WORKER_TRANSFER = "RecvTensor"  # the name of a transfer between workers
EDGE_TENSOR = re.compile(r"edge_\d+_(.*)", re.DOTALL)  # carries the output of the named node
# The time of an op with one of these types may include that of the function which it calls.
CALL_TYPES = frozenset(
    f"{prefix}{name}"
    for name in ("PartitionedCall", "While", "If", "Case")
    for prefix in ("", "Stateful", "Stateless")
)

_TASK = re.compile(r"/job:[^/]*(?:/replica:\d+)?(?:/task:\d+)?")
_UNIT = re.compile(r"/(?:device:)?(?:xla_)?([cgt]pu:\d+)", re.IGNORECASE)
_TRANSFERRED = re.compile(r" (\S+) from ")
_GPU = re.compile(r"/(?:device:)?(?:xla_)?gpu:(\d+)", re.IGNORECASE)
_LABEL_TYPE = re.compile(r" = ([^\s(]+)\(")
# name:Type, then perhaps #key=value,...# and ::kernel. Older copies are name::MemcpyHtoD.
_NAME_AND_TYPE = re.compile(r"([^\s:#]+):(?::(?=(?i:memcpy)))?([\w>]+)(?:[:#@]|\Z)")
_KERNEL = re.compile(r"(?:#[^#]*#)?(?:::|@@)(.+)", re.DOTALL)


def parse_lane(name: str) -> Lane:
    gpu = _GPU.search(name)
    if not gpu:
        return Lane(LaneType.HOST_THREADS if "/host:CPU" in name else LaneType.CPU, name)
    view, device = name[gpu.end() :], f"{name[: gpu.start()]}/device:GPU:{gpu[1]}"
    if view.endswith("/stream:all"):
        return Lane(LaneType.ALL_STREAMS, device)
    if view.endswith("/memcpy"):
        return Lane(LaneType.ALL_COPIES, device)
    if view.endswith("/sync"):
        return Lane(LaneType.WAITS, device)
    return Lane(LaneType.STREAM, device) if "/stream" in view else Lane(LaneType.LAUNCH, name)


def task_of(device: str) -> str:
    """Return the process that a device belongs to, or "" if its name does not say."""
    found = _TASK.match(device)
    return found[0] if found else ""


def unit_of(device: str) -> str:
    """Return what every spelling of a device's name has in common, such as `gpu:0`."""
    found = _UNIT.search(device)
    return found[1].lower() if found else device


def is_accelerator(device: str) -> bool:
    """`device` is a device's name, or only its type."""
    last_part = device.rpartition("/")[2].upper()
    return "GPU" in last_part or "TPU" in last_part


def is_named_next_iteration(node_name: str) -> bool:
    return "nextiteration" in node_name.replace("_", "").lower()


def is_unknown_kernel(name: str | None) -> bool:
    """Tell whether a memory log could not name the op that allocates, as for a constant."""
    return not name or name.startswith("Unknown")


def without_memory_notes(name: str, label: str) -> str:
    """Drop the start of `[memory notes] name = Type(inputs)`, which differs between executions."""
    return label[max(label.find(f"{name} = "), 0) :]


def inputs_in_label(name: str, label: str) -> list[str] | None:
    """Read the inputs from `[memory notes] name = Type(a, b:1, ^control)`."""
    found = _call_in_label(name, label)
    return label[found.end() :].rstrip(")").replace(",", " ").split() if found else None


def split_input(text: str) -> tuple[str, int | None]:
    """Return the node and the port of an input. A control input has no port."""
    if text.startswith("^"):
        return text[1:], None
    name, colon, port = text.rpartition(":")
    return (name, int(port)) if colon and _is_small_number(port) else (text, 0)


def split_transfer(name: str) -> tuple[str, int] | None:
    """Split `x/_12`, the name of a node that sends or receives the output of `x`."""
    producer, mark, number = name.rpartition("/_")
    return (producer, int(number)) if mark and _is_small_number(number) else None


def _is_small_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 10


def tensor_in_transfer(label: str) -> str | None:
    """Read the tensor's name from `[size] [rate] name from device to device`."""
    found = _TRANSFERRED.search(label)
    return found[1] if found else None


def type_in_label(name: str, label: str) -> str | None:
    """Read the type from `[memory notes] name = Type(inputs)`."""
    found = _call_in_label(name, label)
    return found[1] if found else None


def _call_in_label(name: str, label: str) -> re.Match[str] | None:
    start = label.find(f"{name} = ")
    return _LABEL_TYPE.search(label, start + len(name) if start >= 0 else 0)


def split_event_name(event_name: str) -> tuple[str, str | None]:
    """Return the op's name and type. A bare kernel, `void ns::f<int>()`, stays whole."""
    found = _NAME_AND_TYPE.match(event_name)
    return (found[1], found[2]) if found else (event_name, None)


def kernel_name(event_name: str, label: str) -> str | None:
    """Return the kernel of an event on a GPU's stream, if that is recorded.

    TensorFlow 1 writes `name:Type::kernel` or `name:Type@@kernel`. TensorFlow 2 starts the label
    with the kernel. An event that no op started is named by its kernel alone.
    """
    found = _NAME_AND_TYPE.match(event_name)
    if not found:
        return event_name
    if kernel := _KERNEL.match(event_name, found.end(2)):
        return kernel[1]
    before_details, has_details, _ = label.partition(" regs:")
    return before_details if has_details else None
