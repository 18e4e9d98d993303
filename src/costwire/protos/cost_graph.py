"""The graph of ops, with what each costs in time and memory."""

from __future__ import annotations

from .. import BOOL, FLOAT, INT32, INT64, STRING, Message, field, message, repeated
from .tensor_shape import TensorShapeProto
from .types import DataType


@message("tensorflow.CostGraphDef")
class CostGraphDef(Message):
    """The nodes of all partitions in one list, and optional totals."""

    @message("tensorflow.CostGraphDef.Node")
    class Node(Message):
        """One op with its edges and costs. Times are in microseconds, sizes in bytes.

        `id` is unique only within a partition, and edges refer to ids of the same partition. A
        measured `compute_cost` is the highest of all runs so far, warm-up included. Old files
        have the deprecated per-host and per-device sizes in place of the two current ones.
        """

        @message("tensorflow.CostGraphDef.Node.InputInfo")
        class InputInfo(Message):
            """A data edge: output number `preceding_port` of the node with id `preceding_node`."""

            preceding_node: int = field(1, INT32)
            preceding_port: int = field(2, INT32)

        @message("tensorflow.CostGraphDef.Node.OutputInfo")
        class OutputInfo(Message):
            """One output tensor."""

            size: int = field(1, INT64)  # bytes; -1 if unknown
            # The input whose buffer it reuses; negative if none.
            alias_input_port: int = field(2, INT64)
            shape: TensorShapeProto | None = field(3, TensorShapeProto)
            dtype: DataType = field(4, DataType)

        name: str = field(1, STRING)
        device: str = field(2, STRING)  # may be empty
        id: int = field(3, INT32)
        input_info: tuple[InputInfo, ...] = repeated(4, InputInfo)
        output_info: tuple[OutputInfo, ...] = repeated(5, OutputInfo)
        temporary_memory_size: int = field(6, INT64)  # scratch space, freed when the op ends
        is_final: bool = field(7, BOOL)  # the outputs are results and are never discarded
        control_input: tuple[int, ...] = repeated(8, INT32)  # ids of nodes that must finish first
        compute_cost: int = field(9, INT64)
        persistent_memory_size: int = field(12, INT64)  # kept from step to step
        compute_time: int = field(14, INT64)  # analytical estimate of the arithmetic
        memory_time: int = field(15, INT64)  # analytical estimate of the memory traffic
        inaccurate: bool = field(17, BOOL)  # the estimates are doubtful
        host_temp_memory_size: int = field(10, INT64, deprecated=True)
        device_temp_memory_size: int = field(11, INT64, deprecated=True)
        device_persistent_memory_size: int = field(16, INT64, deprecated=True)

    @message("tensorflow.CostGraphDef.AggregatedCost")
    class AggregatedCost(Message):
        """A total for the whole graph. `dimension` says of what, and implies the unit."""

        cost: float = field(1, FLOAT)
        dimension: str = field(2, STRING)

    node: tuple[Node, ...] = repeated(1, Node)
    cost: tuple[AggregatedCost, ...] = repeated(2, AggregatedCost)
