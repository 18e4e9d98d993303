"""TensorFlow's messages and enums, one module per `.proto` file, each loaded on first use."""

# mypy: disable-error-code="import-not-found"
from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from .._errors import Error, quoted
from .._lazy import import_attribute
from .._message import Message

_NAMES_BY_MODULE = {
    "allocation_description": "AllocationDescription",
    "attr_value": "AttrValue NameAttrList",
    "config": "SessionMetadata RunMetadata",
    "cost_graph": "CostGraphDef",
    "device_properties": "DeviceProperties",
    "event": "LogMessage SessionLog SourceMetadata TaggedRunMetadata Event",
    "full_type": "FullTypeId FullTypeDef",
    "function": "FunctionDef GradientDef RegisteredGradient FunctionDefLibrary",
    "graph": "GraphDef",
    "graph_debug_info": "GraphDebugInfo",
    "histogram": "HistogramProto",
    "log_memory": (
        "MemoryLogStep MemoryLogTensorAllocation MemoryLogTensorDeallocation "
        "MemoryLogTensorOutput MemoryLogRawAllocation MemoryLogRawDeallocation"
    ),
    "node_def": "NodeDef",
    "op_def": "OpDeprecation OpDef",
    "op_performance_data": (
        "SessionInfo OpInfo NormalDistribution LogNormalDistribution OpPerformance "
        "OpPerformanceList"
    ),
    "resource_handle": "ResourceHandleProto",
    "step_stats": (
        "AllocationRecord AllocatorMemoryUsed NodeOutput MemoryStats NodeExecStats "
        "DeviceStepStats StepStats"
    ),
    "summary": "DataClass SummaryMetadata Summary",
    "tensor": "TensorProto VariantTensorDataProto",
    "tensor_description": "TensorDescription",
    "tensor_shape": "TensorShapeProto",
    "types": "DataType",
    "versions": "VersionDef",
    "xplane": "XStat XStatMetadata XEvent XEventMetadata XLine XPlane XSpace",
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}

if TYPE_CHECKING:
    # ruff: noqa: F403
    from .allocation_description import *
    from .attr_value import *
    from .config import *
    from .cost_graph import *
    from .device_properties import *
    from .event import *
    from .full_type import *
    from .function import *
    from .graph import *
    from .graph_debug_info import *
    from .histogram import *
    from .log_memory import *
    from .node_def import *
    from .op_def import *
    from .op_performance_data import *
    from .resource_handle import *
    from .step_stats import *
    from .summary import *
    from .tensor import *
    from .tensor_description import *
    from .tensor_shape import *
    from .types import *
    from .versions import *
    from .xplane import *
else:

    def __getattr__(name: str) -> object:
        if name == "__all__":  # a vendored copy may lack some of the modules
            return ["by_name", *filter(_find, _MODULE_OF)]
        return import_attribute(__name__, name, _MODULE_OF)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})


def by_name(name: str) -> type[Message]:
    """Return the message class with this full name. The package may be left out."""
    short_name = name.removeprefix(".").removeprefix("tensorflow.").removeprefix("profiler.")
    outermost, *nested = short_name.split(".")
    found: object = _find(outermost)
    for part in nested:
        found = getattr(found, part, None)
    if (
        isinstance(found, type)
        and "_schema" in vars(found)
        and issubclass(found, Message)
        and f".{found._schema.full_name}".endswith(f".{name.removeprefix('.')}")
    ):
        return found
    raise Error(f"no message is called {quoted(name)}")


def _find(name: str) -> object:
    return getattr(sys.modules[__name__], name, None) if name in _MODULE_OF else None
