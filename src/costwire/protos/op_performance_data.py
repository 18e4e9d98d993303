"""Grappler's per-op performance records."""

from __future__ import annotations

from collections.abc import Mapping

from .. import DOUBLE, INT64, STRING, Message, field, mapping, message, repeated
from .attr_value import AttrValue
from .device_properties import DeviceProperties
from .tensor import TensorProto
from .tensor_shape import TensorShapeProto
from .types import DataType


@message("tensorflow.SessionInfo")
class SessionInfo(Message):
    """The session setting that affects an op's speed: threads per op."""

    intra_op_parallelism: int = field(1, INT64)


@message("tensorflow.OpInfo")
class OpInfo(Message):
    """All that decides an op's cost: type, attributes, tensors and device."""

    @message("tensorflow.OpInfo.TensorProperties")
    class TensorProperties(Message):
        """An input or output, with its value where that is known."""

        dtype: DataType = field(1, DataType)
        shape: TensorShapeProto | None = field(2, TensorShapeProto)
        value: TensorProto | None = field(3, TensorProto)

    op: str = field(1, STRING)
    attr: Mapping[str, AttrValue] = mapping(2, STRING, AttrValue)
    inputs: tuple[TensorProperties, ...] = repeated(3, TensorProperties)
    device: DeviceProperties | None = field(4, DeviceProperties)
    outputs: tuple[TensorProperties, ...] = repeated(5, TensorProperties)
    session_info: SessionInfo | None = field(6, SessionInfo)


@message("tensorflow.NormalDistribution")
class NormalDistribution(Message):
    """A normal distribution with mean `mu` and standard deviation `sigma`."""

    mu: float = field(1, DOUBLE)
    sigma: float = field(2, DOUBLE)


@message("tensorflow.LogNormalDistribution")
class LogNormalDistribution(Message):
    """A distribution whose logarithm is normal, with mean `mu` and deviation `sigma`."""

    mu: float = field(1, DOUBLE)
    sigma: float = field(2, DOUBLE)


@message("tensorflow.OpPerformance")
class OpPerformance(Message):
    """The cost of one op. Times are in nanoseconds, unlike `CostGraphDef`; sizes in bytes."""

    @message("tensorflow.OpPerformance.OpMemory")
    class OpMemory(Message):
        """The memory that one op takes, in bytes.

        Old files count device memory apart, in the deprecated fields.
        """

        output_memory: tuple[int, ...] = repeated(1, INT64)  # one size per output
        temp_memory: int = field(2, INT64)  # scratch space, freed when the op ends
        persistent_memory: int = field(4, INT64)  # kept from step to step
        device_temp_memory: int = field(3, INT64, deprecated=True)
        device_persistent_memory: int = field(5, INT64, deprecated=True)

    op: OpInfo | None = field(1, OpInfo)
    temporary_memory_size: int = field(2, INT64)
    compute_cost: int = field(3, INT64)  # the time that the op takes
    compute_efficiency: float = field(4, DOUBLE)  # percent of the device's peak
    node: str = field(5, STRING)  # the name of the graph node, if any
    compute_time: int = field(6, INT64)  # analytical estimate of the arithmetic
    memory_time: int = field(7, INT64)  # analytical estimate of the memory traffic
    memory_efficiency: float = field(8, DOUBLE)  # percent of the device's peak
    op_memory: OpMemory | None = field(9, OpMemory)
    execution_time_normal: NormalDistribution | None = field(
        10, NormalDistribution, oneof="execution_time"
    )
    execution_time_log_normal: LogNormalDistribution | None = field(
        11, LogNormalDistribution, oneof="execution_time"
    )
    session_info: SessionInfo | None = field(12, SessionInfo, deprecated=True)  # now in `op`


@message("tensorflow.OpPerformanceList")
class OpPerformanceList(Message):
    """The costs of many ops."""

    op_performance: tuple[OpPerformance, ...] = repeated(1, OpPerformance)
