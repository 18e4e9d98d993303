"""What a traced run returns. Only the result messages of `config.proto` are here."""

from __future__ import annotations

from .. import INT64, STRING, Message, field, message, repeated
from .cost_graph import CostGraphDef
from .graph import GraphDef
from .step_stats import StepStats


@message("tensorflow.SessionMetadata")
class SessionMetadata(Message):
    """The name and version that a user gave to a model."""

    name: str = field(1, STRING)
    version: int = field(2, INT64)


@message("tensorflow.RunMetadata")
class RunMetadata(Message):
    """The trace of one run. `RunOptions` decides which parts are filled in."""

    @message("tensorflow.RunMetadata.FunctionGraphs")
    class FunctionGraphs(Message):
        """The graphs of one `tf.function`, before and after optimization."""

        partition_graphs: tuple[GraphDef, ...] = repeated(1, GraphDef)
        pre_optimization_graph: GraphDef | None = field(2, GraphDef)
        post_optimization_graph: GraphDef | None = field(3, GraphDef)

    step_stats: StepStats | None = field(1, StepStats)
    cost_graph: CostGraphDef | None = field(2, CostGraphDef)
    partition_graphs: tuple[GraphDef, ...] = repeated(3, GraphDef)  # one per device, as executed
    function_graphs: tuple[FunctionGraphs, ...] = repeated(4, FunctionGraphs)
    session_metadata: SessionMetadata | None = field(5, SessionMetadata)
