"""The signatures of ops and functions."""

from __future__ import annotations

from .. import BOOL, INT32, INT64, STRING, Message, field, message, repeated
from .attr_value import AttrValue
from .full_type import FullTypeDef
from .resource_handle import ResourceHandleProto
from .types import DataType


@message("tensorflow.OpDeprecation")
class OpDeprecation(Message):
    """The graph version from which an op is deprecated, and why."""

    version: int = field(1, INT32)
    explanation: str = field(2, STRING)


@message("tensorflow.OpDef")
class OpDef(Message):
    """The arguments, attributes and properties of an op type."""

    @message("tensorflow.OpDef.ArgDef")
    class ArgDef(Message):
        """An input or output. Its type is given directly or by naming an attribute."""

        name: str = field(1, STRING)
        description: str = field(2, STRING)
        type: DataType = field(3, DataType)
        type_attr: str = field(4, STRING)
        number_attr: str = field(5, STRING)
        type_list_attr: str = field(6, STRING)
        handle_data: tuple[ResourceHandleProto.DtypeAndShape, ...] = repeated(
            7, ResourceHandleProto.DtypeAndShape
        )
        is_ref: bool = field(16, BOOL)
        experimental_full_type: FullTypeDef | None = field(17, FullTypeDef)

    @message("tensorflow.OpDef.AttrDef")
    class AttrDef(Message):
        """An attribute, with its default and constraints."""

        name: str = field(1, STRING)
        type: str = field(2, STRING)
        default_value: AttrValue | None = field(3, AttrValue)
        description: str = field(4, STRING)
        has_minimum: bool = field(5, BOOL)
        minimum: int = field(6, INT64)
        allowed_values: AttrValue | None = field(7, AttrValue)

    name: str = field(1, STRING)
    input_arg: tuple[ArgDef, ...] = repeated(2, ArgDef)
    output_arg: tuple[ArgDef, ...] = repeated(3, ArgDef)
    attr: tuple[AttrDef, ...] = repeated(4, AttrDef)
    summary: str = field(5, STRING)
    description: str = field(6, STRING)
    deprecation: OpDeprecation | None = field(8, OpDeprecation)
    is_aggregate: bool = field(16, BOOL)
    is_stateful: bool = field(17, BOOL)
    is_commutative: bool = field(18, BOOL)
    allows_uninitialized_input: bool = field(19, BOOL)
    control_output: tuple[str, ...] = repeated(20, STRING)
    is_distributed_communication: bool = field(21, BOOL)
