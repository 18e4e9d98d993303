"""The table of sources: each kind of recording, its messages, and the builder of its traces.

To support a new kind of recording, add a `Content`, a row here and a builder.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from .. import Message, protos
from .._trace.model import Content, Trace
from .._trace.requirements import Data, Requirements
from ..readers._message_types import MEMORY_LOG_NAMES, PROGRAM
from ..readers._record import Entry, TypeFilter

if TYPE_CHECKING:  # the builders, for tools such as PyInstaller
    from .._trace import cost_models, memory_log  # noqa: F401
    from .._trace.hlo import build as _hlo  # noqa: F401
    from .._trace.stepstats import build as _step_stats  # noqa: F401
    from .._trace.xspace import build as _xspace  # noqa: F401


class Source(NamedTuple):
    content: Content
    messages: tuple[str, ...]
    # "module:function" in `_trace`. It is imported on first use, as imports are slow.
    builder: str
    holds: Data
    has_own_steps: bool = False  # whether the builder applies `step`, rather than the reader
    shared_name: str | None = None  # for notes, if one recording mixes several message types

    def build(
        self, entries: Iterable[Entry], requirements: Requirements, step: int | None
    ) -> Iterator[Trace]:
        module, function = self.builder.split(":")
        builder = getattr(import_module(f".._trace.{module}", __spec__.parent), function)
        traces: Iterator[Trace] = builder(entries, requirements, step)
        return traces


SOURCES = (
    Source(
        Content.STEP_STATS,
        ("RunMetadata", "StepStats", "DeviceStepStats", "NodeExecStats"),
        "stepstats.build:step_traces",
        Data.OP_TIMES | Data.START_TIMES | Data.GRAPH | Data.COSTS | Data.MEMORY,
    ),
    Source(
        Content.PROFILE,
        ("XSpace",),
        "xspace.build:profile_traces",
        Data.OP_TIMES | Data.START_TIMES | Data.MEMORY | Data.CALLS,
        has_own_steps=True,
    ),
    Source(
        Content.COST_GRAPH,
        ("CostGraphDef",),
        "cost_models:cost_graph_traces",
        Data.OP_TIMES | Data.GRAPH | Data.COSTS | Data.MEMORY,
    ),
    Source(
        Content.OP_PERFORMANCE,
        ("OpPerformanceList", "OpPerformance"),
        "cost_models:op_performance_traces",
        Data.OP_TIMES | Data.COSTS | Data.MEMORY,
    ),
    Source(
        Content.MEMORY_LOG,
        MEMORY_LOG_NAMES,
        "memory_log:log_traces",
        Data.MEMORY,
        has_own_steps=True,
        shared_name="MemoryLog",
    ),
    Source(
        Content.PROGRAM, (PROGRAM,), "hlo.build:program_traces", Data.PLANNED_RUNS | Data.MEMORY
    ),
)
_BY_MESSAGE = {name: source for source in SOURCES for name in source.messages}


def source_of(cls: type[Message]) -> Source | None:
    source = _BY_MESSAGE.get(cls.__qualname__)
    return source if source and cls.__module__.startswith(f"{protos.__name__}.") else None


def has_own_steps(cls: type[Message]) -> bool:
    source = source_of(cls)
    return bool(source and source.has_own_steps)


def type_filter(requirements: Requirements) -> TypeFilter:
    def accepts(cls: type[Message]) -> bool:
        source = source_of(cls)
        return bool(source and source.holds & requirements.data)

    return TypeFilter(requirements.file_name, accepts, requirements.advice)
