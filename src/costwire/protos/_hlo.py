"""The fields of XLA's `HloProto` that the analyses read. The rest is left out, so it is private."""

from __future__ import annotations

from collections.abc import Mapping

from .. import BOOL, BYTES, INT32, INT64, STRING, Message, field, mapping, message, repeated


@message("xla.ShapeProto")
class ShapeProto(Message):
    element_type: int = field(2, INT32)  # a PrimitiveType
    dimensions: tuple[int, ...] = repeated(3, INT64)
    tuple_shapes: tuple[ShapeProto, ...] = repeated(4, lambda: ShapeProto)


@message("xla.OpMetadata")
class OpMetadata(Message):
    op_name: str = field(2, STRING)
    source_file: str = field(3, STRING)
    source_line: int = field(4, INT32)
    stack_frame_id: int = field(15, INT32)


@message("xla.WindowDimension")
class WindowDimension(Message):
    size: int = field(1, INT64)
    stride: int = field(2, INT64)
    padding_low: int = field(3, INT64)
    window_dilation: int = field(5, INT64)
    base_dilation: int = field(6, INT64)


@message("xla.Window")
class Window(Message):
    dimensions: tuple[WindowDimension, ...] = repeated(1, WindowDimension)


@message("xla.ConvolutionDimensionNumbers")
class ConvolutionDimensionNumbers(Message):
    kernel_input_feature_dimension: int = field(3, INT64)
    output_batch_dimension: int = field(9, INT64)
    output_feature_dimension: int = field(10, INT64)
    input_spatial_dimensions: tuple[int, ...] = repeated(11, INT64)
    output_spatial_dimensions: tuple[int, ...] = repeated(12, INT64)


@message("xla.DotDimensionNumbers")
class DotDimensionNumbers(Message):
    lhs_contracting_dimensions: tuple[int, ...] = repeated(1, INT64)
    rhs_contracting_dimensions: tuple[int, ...] = repeated(2, INT64)
    rhs_batch_dimensions: tuple[int, ...] = repeated(4, INT64)


@message("xla.RaggedDotDimensionNumbers")
class RaggedDotDimensionNumbers(Message):
    dot_dimension_numbers: DotDimensionNumbers | None = field(1, DotDimensionNumbers)
    rhs_group_dimensions: tuple[int, ...] = repeated(3, INT64)


@message("xla.ReplicaGroup")
class ReplicaGroup(Message):
    replica_ids: tuple[int, ...] = repeated(1, INT64)


@message("xla.IotaReplicaGroupListProto")
class IotaReplicaGroupListProto(Message):
    num_devices_per_group: int = field(2, INT64)


@message("xla.CollectiveDeviceListProto")
class CollectiveDeviceListProto(Message):
    replica_groups: tuple[ReplicaGroup, ...] = repeated(1, ReplicaGroup)
    # XLA no longer declares this one, but it is in the profiles of TPUs.
    iota_replica_group_list: IotaReplicaGroupListProto | None = field(2, IotaReplicaGroupListProto)


@message("xla.MeshProto.MeshAxis")
class MeshAxis(Message):
    size: int = field(2, INT64)


@message("xla.MeshProto")
class MeshProto(Message):
    axes: tuple[MeshAxis, ...] = repeated(1, MeshAxis)


@message("xla.AxisRefProto.SubAxis")
class SubAxis(Message):
    size: int = field(2, INT64)


@message("xla.AxisRefProto")
class AxisRefProto(Message):
    mesh_axis_index: int = field(1, INT64)
    sub_axis_info: SubAxis | None = field(2, SubAxis)


@message("xla.MeshAxesReplicaGroupListProto")
class MeshAxesReplicaGroupListProto(Message):
    mesh: MeshProto | None = field(1, MeshProto)
    axes: tuple[AxisRefProto, ...] = repeated(2, AxisRefProto)


@message("xla.PrecisionConfig")
class PrecisionConfig(Message):
    operand_precision: tuple[int, ...] = repeated(1, INT32)  # one of PRECISIONS for each operand
    algorithm: int = field(2, INT32)  # counts ALGORITHMS from 1


@message("xla.Payload")
class Payload(Message):
    value: bytes | None = field(1, BYTES, oneof="payload_source")
    id: int | None = field(2, INT64, oneof="payload_source")  # an index into the module's payloads


@message("xla.HloInstructionProto")
class HloInstructionProto(Message):
    name: str = field(1, STRING)
    opcode: str = field(2, STRING)
    shape: ShapeProto | None = field(3, ShapeProto)
    metadata: OpMetadata | None = field(7, OpMetadata)
    fusion_kind: str = field(11, STRING)
    dimensions: tuple[int, ...] = repeated(14, INT64)
    window: Window | None = field(15, Window)
    convolution_dimension_numbers: ConvolutionDimensionNumbers | None = field(
        16, ConvolutionDimensionNumbers
    )
    channel_id: int = field(26, INT64)
    custom_call_target: str = field(28, STRING)
    dot_dimension_numbers: DotDimensionNumbers | None = field(30, DotDimensionNumbers)
    fft_length: tuple[int, ...] = repeated(32, INT64)
    id: int = field(35, INT64)
    operand_ids: tuple[int, ...] = repeated(36, INT64)
    called_computation_ids: tuple[int, ...] = repeated(38, INT64)
    backend_config: bytes = field(43, BYTES)
    replica_groups: tuple[ReplicaGroup, ...] = repeated(49, ReplicaGroup)
    precision_config: PrecisionConfig | None = field(51, PrecisionConfig)
    use_global_device_ids: bool = field(71, BOOL)
    collective_device_list: CollectiveDeviceListProto | None = field(87, CollectiveDeviceListProto)
    ragged_dot_dimension_numbers: RaggedDotDimensionNumbers | None = field(
        90, RaggedDotDimensionNumbers
    )
    iota_collective_device_list: IotaReplicaGroupListProto | None = field(
        92, IotaReplicaGroupListProto
    )
    mesh_axes_replica_group_list: MeshAxesReplicaGroupListProto | None = field(
        93, MeshAxesReplicaGroupListProto
    )
    backend_config_payload: Payload | None = field(99, Payload)


@message("xla.HloComputationProto")
class HloComputationProto(Message):
    instructions: tuple[HloInstructionProto, ...] = repeated(2, HloInstructionProto)
    id: int = field(5, INT64)
    root_id: int = field(6, INT64)


@message("xla.StackFrameIndexProto.FileLocation")
class FileLocation(Message):
    file_name_id: int = field(1, INT32)
    line: int = field(3, INT32)


@message("xla.StackFrameIndexProto.StackFrame")
class StackFrame(Message):
    file_location_id: int = field(1, INT32)
    parent_frame_id: int = field(2, INT32)


@message("xla.StackFrameIndexProto")
class StackFrameIndexProto(Message):
    """Every id in it counts from 1."""

    file_names: tuple[str, ...] = repeated(1, STRING)
    file_locations: tuple[FileLocation, ...] = repeated(3, FileLocation)
    stack_frames: tuple[StackFrame, ...] = repeated(4, StackFrame)


@message("xla.HloScheduleProto.InstructionSequence")
class InstructionSequence(Message):
    instruction_ids: tuple[int, ...] = repeated(1, INT64)


@message("xla.HloScheduleProto")
class HloScheduleProto(Message):
    sequences: Mapping[int, InstructionSequence] = mapping(1, INT64, InstructionSequence)


@message("xla.DeviceAssignmentProto")
class DeviceAssignmentProto(Message):
    replica_count: int = field(1, INT32)
    computation_count: int = field(2, INT32)


@message("xla.FrontendAttributes.MapEntry")
class FrontendAttribute(Message):
    key: str = field(1, STRING)


@message("xla.FrontendAttributes")
class FrontendAttributes(Message):
    map: tuple[FrontendAttribute, ...] = repeated(1, FrontendAttribute)


@message("xla.HloModuleProto")
class HloModuleProto(Message):
    name: str = field(1, STRING)
    computations: tuple[HloComputationProto, ...] = repeated(3, HloComputationProto)
    entry_computation_id: int = field(6, INT64)
    schedule: HloScheduleProto | None = field(7, HloScheduleProto)
    device_assignment: DeviceAssignmentProto | None = field(15, DeviceAssignmentProto)
    stack_frame_index: StackFrameIndexProto | None = field(17, StackFrameIndexProto)
    frontend_attributes: FrontendAttributes | None = field(19, FrontendAttributes)
    payloads: tuple[bytes, ...] = repeated(22, BYTES)


@message("xla.LogicalBufferProto.Location")
class Location(Message):
    instruction_name: str = field(2, STRING)  # in old files, in place of the id
    shape_index: tuple[int, ...] = repeated(3, INT64)
    instruction_id: int = field(4, INT64)


@message("xla.LogicalBufferProto")
class LogicalBufferProto(Message):
    id: int = field(1, INT64)
    size: int = field(2, INT64)
    defined_at: Location | None = field(3, Location)


@message("xla.BufferAllocationProto.Assigned")
class Assigned(Message):
    logical_buffer_id: int = field(1, INT64)


@message("xla.BufferAllocationProto")
class BufferAllocationProto(Message):
    size: int = field(2, INT64)
    is_thread_local: bool = field(3, BOOL)
    is_entry_computation_parameter: bool = field(5, BOOL)
    maybe_live_out: bool = field(7, BOOL)
    color: int = field(8, INT64)  # its memory space
    assigned: tuple[Assigned, ...] = repeated(9, Assigned)
    is_tuple: bool = field(11, BOOL)
    is_constant: bool = field(12, BOOL)


@message("xla.HeapSimulatorTrace.Event")
class HeapEvent(Message):
    kind: int = field(1, INT32)  # ALLOC, FREE or SHARE_WITH
    buffer_id: int = field(2, INT64)
    instruction_name: str = field(4, STRING)
    share_with_canonical_id: int = field(5, INT64)


@message("xla.HeapSimulatorTrace")
class HeapSimulatorTrace(Message):
    events: tuple[HeapEvent, ...] = repeated(1, HeapEvent)


@message("xla.BufferAssignmentProto")
class BufferAssignmentProto(Message):
    logical_buffers: tuple[LogicalBufferProto, ...] = repeated(1, LogicalBufferProto)
    buffer_allocations: tuple[BufferAllocationProto, ...] = repeated(3, BufferAllocationProto)
    heap_simulator_traces: tuple[HeapSimulatorTrace, ...] = repeated(4, HeapSimulatorTrace)


@message("xla.HloProto")
class HloProto(Message):
    hlo_module: HloModuleProto | None = field(1, HloModuleProto)
    buffer_assignment: BufferAssignmentProto | None = field(3, BufferAssignmentProto)


ALLOC, FREE, SHARE_WITH = range(3)
GPU_ATTRIBUTE = "fingerprint_before_lhs"  # only the compiler for GPUs adds this to a module
PRECISIONS = {1: "HIGH", 2: "HIGHEST"}
ALGORITHMS = (
    *("ANY_F8_ANY_F8_F32", "ANY_F8_ANY_F8_F32_FAST_ACCUM", "F16_F16_F16", "F16_F16_F32"),
    *("BF16_BF16_BF16", "BF16_BF16_F32", "BF16_BF16_F32_X3", "BF16_BF16_F32_X6", "TF32_TF32_F32"),
    *("TF32_TF32_F32_X3", "F32_F32_F32", "F64_F64_F64", "BF16_BF16_F32_X9"),
)
PRIMITIVE_TYPES = {
    1: "pred",
    2: "s8",
    3: "s16",
    4: "s32",
    5: "s64",
    6: "u8",
    7: "u16",
    8: "u32",
    9: "u64",
    10: "f16",
    11: "f32",
    12: "f64",
    13: "tuple",
    15: "c64",
    16: "bf16",
    17: "token",
    18: "c128",
    19: "f8e5m2",
    20: "f8e4m3fn",
    21: "s4",
    22: "u4",
    23: "f8e4m3b11fnuz",
    24: "f8e5m2fnuz",
    25: "f8e4m3fnuz",
    26: "s2",
    27: "u2",
    28: "f8e4m3",
    29: "f8e3m4",
    30: "s1",
    31: "u1",
    32: "f4e2m1fn",
    33: "f8e8m0fnu",
    34: "buffer",
    35: "f6e3m2fn",
    36: "f6e2m3fn",
    37: "f8e5m3fnu",
}
