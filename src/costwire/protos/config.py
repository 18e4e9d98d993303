"""What a traced run returns. Only the result messages of `config.proto` are here."""

from __future__ import annotations

from .. import INT64, STRING, Message, field, message, protos, repeated
from .cost_graph import CostGraphDef
from .step_stats import StepStats


def _graph() -> type[Message]:
    """Graphs take half of the schema to declare, and a trace has none unless asked to."""
    return protos.GraphDef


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

        partition_graphs: tuple[protos.GraphDef, ...] = repeated(1, _graph)
        pre_optimization_graph: protos.GraphDef | None = field(2, _graph)
        post_optimization_graph: protos.GraphDef | None = field(3, _graph)

    step_stats: StepStats | None = field(1, StepStats)
    cost_graph: CostGraphDef | None = field(2, CostGraphDef)
    partition_graphs: tuple[protos.GraphDef, ...] = repeated(
        3, _graph
    )  # one per device, as executed
    function_graphs: tuple[FunctionGraphs, ...] = repeated(4, FunctionGraphs)
    session_metadata: SessionMetadata | None = field(5, SessionMetadata)
