"""What each analysis reads, and what it says where that is missing."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from .. import protos
from ..readers._candidates import MEMORY_LOG_NAMES
from ..readers._record import Wanted
from ._model import Content, Needs

RECORD_STEP_STATS = "RunOptions(trace_level=RunOptions.FULL_TRACE)"
RECORD_PROFILE = "tf.profiler.experimental.start or jax.profiler.trace"
RECORD_COST_GRAPH = "ConfigProto(graph_options=GraphOptions(build_cost_model=1))"
RECORD_MEMORY_LOG = "TF_CPP_VMODULE=log_memory=2"

_MESSAGES = {
    Content.STEP_STATS: ("RunMetadata", "StepStats", "DeviceStepStats", "NodeExecStats"),
    Content.PROFILE: ("XSpace",),
    Content.COST_GRAPH: ("CostGraphDef",),
    Content.OP_PERFORMANCE: ("OpPerformanceList", "OpPerformance"),
    Content.MEMORY_LOG: MEMORY_LOG_NAMES,
}
CONTENT_OF = {name: content for content, names in _MESSAGES.items() for name in names}
_WITH_OWN_STEPS = (Content.PROFILE, Content.MEMORY_LOG)


class Goal(NamedTuple):
    data: str  # as in "no op times found"
    files: str  # as in "this is GraphDef, not a trace"
    advice: str
    contents: Iterable[Content]
    needs: Needs = Needs.TIMES

    def wanted(self) -> Wanted:
        with_own_steps = _Types(content for content in self.contents if content in _WITH_OWN_STEPS)
        return Wanted(self.files, _Types(self.contents), f"; {self.advice}", with_own_steps)


TIMES = Goal(
    "op times",
    "a trace, profile or cost model",
    f"record step stats with {RECORD_STEP_STATS}, or a profile with {RECORD_PROFILE}",
    [content for content in Content if content is not Content.MEMORY_LOG],
)
ANYTHING = TIMES._replace(
    data="op times or memory records",
    files="a trace, profile, cost model or memory log",
    contents=list(Content),
    needs=Needs.PEAKS,
)
EVERYTHING = ANYTHING._replace(needs=Needs.MEMORY)


class _Types:
    """The messages with these contents. It loads no class that it is not asked about."""

    def __init__(self, contents: Iterable[Content]) -> None:
        self._names = {name for content in contents for name in _MESSAGES[content]}

    def __contains__(self, cls: Any) -> bool:
        return cls.__qualname__ in self._names and getattr(protos, cls.__qualname__) is cls
