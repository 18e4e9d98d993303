"""What the names of lanes and executions in `StepStats` mean."""

from __future__ import annotations

import re
from enum import IntEnum
from typing import NamedTuple


class Role(IntEnum):
    """What a lane holds. A role can repeat or depend on those before it."""

    CPU = 0  # /job:localhost/replica:0/task:0/device:CPU:0
    LAUNCH = 1  # /job:localhost/replica:0/task:0/device:GPU:0
    STREAM = 2  # /device:GPU:0/stream:7, /gpu:0 (Tesla V100)/context#0/stream#1:Kernel
    ALL_STREAMS = 3  # /device:GPU:0/stream:all
    ALL_COPIES = 4  # /device:GPU:0/memcpy
    HOST_THREADS = 5  # /host:CPU
    WAITS = 6  # /device:GPU:0/sync


class Lane(NamedTuple):
    role: Role
    device: str  # the same for every stream of one GPU


_GPU = re.compile(r"/(?:device:)?(?:xla_)?gpu:(\d+)", re.IGNORECASE)
_LABEL_TYPE = re.compile(r" = ([^\s(]+)\(")
# name:Type, then perhaps #key=value,...# and ::kernel. Older copies are name::MemcpyHtoD.
_NAME_AND_TYPE = re.compile(r"([^\s:#]+):(?::(?=(?i:memcpy)))?([\w>]+)(?:[:#@]|\Z)")
_COPY_NAME = re.compile(r":memcpy", re.IGNORECASE)
_COPY_DIRECTION = re.compile(r"memcpy[a-z](?:to|2)[a-z]\b", re.IGNORECASE)


def parse_lane(name: str) -> Lane:
    gpu = _GPU.search(name)
    if not gpu:
        return Lane(Role.HOST_THREADS if "/host:CPU" in name else Role.CPU, name)
    view, device = name[gpu.end() :], f"{name[: gpu.start()]}/device:GPU:{gpu[1]}"
    if view.endswith("/stream:all"):
        return Lane(Role.ALL_STREAMS, device)
    if view.endswith("/memcpy"):
        return Lane(Role.ALL_COPIES, device)
    if view.endswith("/sync"):
        return Lane(Role.WAITS, device)
    return Lane(Role.STREAM, device) if "/stream" in view else Lane(Role.LAUNCH, name)


def type_in_label(name: str, label: str) -> str | None:
    """Read the type from `[memory notes] name = Type(inputs)`."""
    start = label.find(f"{name} = ")
    found = _LABEL_TYPE.search(label, start + len(name) if start >= 0 else 0)
    return found[1] if found else None


def split_event_name(event_name: str) -> tuple[str, str | None]:
    """Return the op's name and type. A bare kernel, `void ns::f<int>()`, stays whole."""
    found = _NAME_AND_TYPE.match(event_name)
    return (found[1], found[2]) if found else (event_name, None)


def copy_type(event_name: str, label: str) -> str | None:
    """Return a type such as `MemcpyHtoD` if the stream event is a copy."""
    # TensorFlow 2 names a copy after the op that asked for it, and says so only in the label.
    found = _COPY_DIRECTION.match(label) or _COPY_DIRECTION.match(event_name.rpartition(":")[2])
    if found:
        return found[0]
    return "Memcpy" if _COPY_NAME.search(event_name) else None
