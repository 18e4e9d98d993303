"""A computation graph."""

from __future__ import annotations

from .. import INT32, Message, field, message, repeated
from .function import FunctionDefLibrary
from .graph_debug_info import GraphDebugInfo
from .node_def import NodeDef
from .versions import VersionDef


@message("tensorflow.GraphDef")
class GraphDef(Message):
    """The nodes of a graph and the functions that they call."""

    node: tuple[NodeDef, ...] = repeated(1, NodeDef)
    library: FunctionDefLibrary | None = field(2, FunctionDefLibrary)
    versions: VersionDef | None = field(4, VersionDef)
    debug_info: GraphDebugInfo | None = field(5, GraphDebugInfo)
    version: int = field(3, INT32, deprecated=True)
