"""One node of a graph."""

from __future__ import annotations

from collections.abc import Mapping

from .. import STRING, Message, field, mapping, message, repeated
from .attr_value import AttrValue
from .full_type import FullTypeDef


@message("tensorflow.NodeDef")
class NodeDef(Message):
    """An op with its inputs, placement and attributes."""

    @message("tensorflow.NodeDef.ExperimentalDebugInfo")
    class ExperimentalDebugInfo(Message):
        """The nodes and functions that an optimizer made this node from."""

        original_node_names: tuple[str, ...] = repeated(1, STRING)
        original_func_names: tuple[str, ...] = repeated(2, STRING)

    name: str = field(1, STRING)
    op: str = field(2, STRING)  # the op's type, or a function's name
    # "node", "node:port", or "^node" for a control edge.
    input: tuple[str, ...] = repeated(3, STRING)
    device: str = field(4, STRING)
    attr: Mapping[str, AttrValue] = mapping(5, STRING, AttrValue)
    experimental_debug_info: ExperimentalDebugInfo | None = field(6, ExperimentalDebugInfo)
    experimental_type: FullTypeDef | None = field(7, FullTypeDef)
