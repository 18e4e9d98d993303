"""Functions that a graph can call."""

from __future__ import annotations

from collections.abc import Mapping

from .. import STRING, UINT32, Message, field, mapping, message, repeated
from .attr_value import AttrValue
from .node_def import NodeDef
from .op_def import OpDef


@message("tensorflow.FunctionDef")
class FunctionDef(Message):
    """A function: its signature, its body, and which nodes give its results."""

    @message("tensorflow.FunctionDef.ArgAttrs")
    class ArgAttrs(Message):
        """The attributes of one argument."""

        attr: Mapping[str, AttrValue] = mapping(1, STRING, AttrValue)

    signature: OpDef | None = field(1, OpDef)
    node_def: tuple[NodeDef, ...] = repeated(3, NodeDef)
    ret: Mapping[str, str] = mapping(4, STRING, STRING)  # output name to the tensor that gives it
    attr: Mapping[str, AttrValue] = mapping(5, STRING, AttrValue)
    control_ret: Mapping[str, str] = mapping(6, STRING, STRING)
    arg_attr: Mapping[int, ArgAttrs] = mapping(7, UINT32, ArgAttrs)  # by argument index
    resource_arg_unique_id: Mapping[int, int] = mapping(8, UINT32, UINT32)


@message("tensorflow.GradientDef")
class GradientDef(Message):
    """Names the function that computes another function's gradient."""

    function_name: str = field(1, STRING)
    gradient_func: str = field(2, STRING)


@message("tensorflow.RegisteredGradient")
class RegisteredGradient(Message):
    """Ties a gradient function to the op type it is registered under."""

    gradient_func: str = field(1, STRING)
    registered_op_type: str = field(2, STRING)


@message("tensorflow.FunctionDefLibrary")
class FunctionDefLibrary(Message):
    """The functions of a graph, with their gradients."""

    function: tuple[FunctionDef, ...] = repeated(1, FunctionDef)
    gradient: tuple[GradientDef, ...] = repeated(2, GradientDef)
    registered_gradients: tuple[RegisteredGradient, ...] = repeated(3, RegisteredGradient)
