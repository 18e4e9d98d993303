"""TensorFlow's messages and enums, one module per `.proto` file, each loaded on first use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from .._errors import Error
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
    from .allocation_description import AllocationDescription as AllocationDescription
    from .attr_value import AttrValue as AttrValue
    from .attr_value import NameAttrList as NameAttrList
    from .config import RunMetadata as RunMetadata
    from .config import SessionMetadata as SessionMetadata
    from .cost_graph import CostGraphDef as CostGraphDef
    from .device_properties import DeviceProperties as DeviceProperties
    from .event import Event as Event
    from .event import LogMessage as LogMessage
    from .event import SessionLog as SessionLog
    from .event import SourceMetadata as SourceMetadata
    from .event import TaggedRunMetadata as TaggedRunMetadata
    from .full_type import FullTypeDef as FullTypeDef
    from .full_type import FullTypeId as FullTypeId
    from .function import FunctionDef as FunctionDef
    from .function import FunctionDefLibrary as FunctionDefLibrary
    from .function import GradientDef as GradientDef
    from .function import RegisteredGradient as RegisteredGradient
    from .graph import GraphDef as GraphDef
    from .graph_debug_info import GraphDebugInfo as GraphDebugInfo
    from .histogram import HistogramProto as HistogramProto
    from .log_memory import MemoryLogRawAllocation as MemoryLogRawAllocation
    from .log_memory import MemoryLogRawDeallocation as MemoryLogRawDeallocation
    from .log_memory import MemoryLogStep as MemoryLogStep
    from .log_memory import MemoryLogTensorAllocation as MemoryLogTensorAllocation
    from .log_memory import MemoryLogTensorDeallocation as MemoryLogTensorDeallocation
    from .log_memory import MemoryLogTensorOutput as MemoryLogTensorOutput
    from .node_def import NodeDef as NodeDef
    from .op_def import OpDef as OpDef
    from .op_def import OpDeprecation as OpDeprecation
    from .op_performance_data import LogNormalDistribution as LogNormalDistribution
    from .op_performance_data import NormalDistribution as NormalDistribution
    from .op_performance_data import OpInfo as OpInfo
    from .op_performance_data import OpPerformance as OpPerformance
    from .op_performance_data import OpPerformanceList as OpPerformanceList
    from .op_performance_data import SessionInfo as SessionInfo
    from .resource_handle import ResourceHandleProto as ResourceHandleProto
    from .step_stats import AllocationRecord as AllocationRecord
    from .step_stats import AllocatorMemoryUsed as AllocatorMemoryUsed
    from .step_stats import DeviceStepStats as DeviceStepStats
    from .step_stats import MemoryStats as MemoryStats
    from .step_stats import NodeExecStats as NodeExecStats
    from .step_stats import NodeOutput as NodeOutput
    from .step_stats import StepStats as StepStats
    from .summary import DataClass as DataClass
    from .summary import Summary as Summary
    from .summary import SummaryMetadata as SummaryMetadata
    from .tensor import TensorProto as TensorProto
    from .tensor import VariantTensorDataProto as VariantTensorDataProto
    from .tensor_description import TensorDescription as TensorDescription
    from .tensor_shape import TensorShapeProto as TensorShapeProto
    from .types import DataType as DataType
    from .versions import VersionDef as VersionDef
    from .xplane import XEvent as XEvent
    from .xplane import XEventMetadata as XEventMetadata
    from .xplane import XLine as XLine
    from .xplane import XPlane as XPlane
    from .xplane import XSpace as XSpace
    from .xplane import XStat as XStat
    from .xplane import XStatMetadata as XStatMetadata
else:
    __all__ = ["by_name", *_MODULE_OF]

    def __getattr__(name: str) -> type:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        found = globals()[name] = _load(name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULE_OF})


def by_name(name: str) -> type[Message]:
    """Return the message class with this full name. The package may be left out."""
    short_name = name.removeprefix(".").removeprefix("tensorflow.").removeprefix("profiler.")
    outermost, *nested = short_name.split(".")
    found: object = _load(outermost) if outermost in _MODULE_OF else None
    for part in nested:
        found = getattr(found, part, None)
    if (
        isinstance(found, type)
        and "_schema" in vars(found)
        and issubclass(found, Message)
        and f".{found._schema.full_name}".endswith(f".{name.removeprefix('.')}")
    ):
        return found
    raise Error(f"no message is called {name!r}")


def _load(name: str) -> object:
    return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
