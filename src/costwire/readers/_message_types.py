"""The message types to try when a file does not say which it holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from .. import protos
from .._errors import Error
from .._message import Message
from .._notes import listed
from ._diagnose import AdvisedError

LOG_LABEL = "__LOG_MEMORY__"  # TensorFlow prints this before each message of a memory log
# A compiled XLA program. `load` refuses it, because only a part of its schema is declared.
PROGRAM = "HloProto"
PROGRAM_REFUSAL = (
    "this is a program that XLA compiled (HloProto), which has no times",
    "`costwire memory`, `costs` and `diff` read it, and `dump --raw` lists its fields",
)
MEMORY_LOG_NAMES = (
    "MemoryLogStep",
    "MemoryLogTensorAllocation",
    "MemoryLogTensorDeallocation",
    "MemoryLogTensorOutput",
    "MemoryLogRawAllocation",
    "MemoryLogRawDeallocation",
)
_TRACES = (
    "RunMetadata",
    "StepStats",
    "DeviceStepStats",
    "CostGraphDef",
    "OpPerformanceList",
    "XSpace",
)


def trace_types() -> list[type[Message]]:
    return [protos.by_name(name) for name in _TRACES]


def memory_log_types() -> tuple[type[Message], ...]:
    return tuple(map(protos.by_name, MEMORY_LOG_NAMES))


def usual_types() -> list[type[Message]]:
    """The types to try first. `GraphDef` is among them so that it is not taken for a cost graph."""
    return [*trace_types(), protos.GraphDef]


def all_types() -> list[type[Message]]:
    others = _with_nested(getattr(protos, name) for name in dir(protos) if name[0].isupper())
    return list(dict.fromkeys([*usual_types(), *others]))


def _with_nested(values: Iterable[object]) -> Iterator[type[Message]]:
    for value in values:
        if isinstance(value, type) and "_schema" in vars(value) and issubclass(value, Message):
            yield value
            yield from _with_nested(vars(value).values())


def ambiguous(candidates: Sequence[type[Message]]) -> Error:
    names = listed([cls.__qualname__ for cls in dict.fromkeys(candidates)], "or")
    return AdvisedError(
        "the content does not settle its type", f"it could be {names}; choose with --type"
    )
