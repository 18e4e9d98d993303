"""What an analysis needs from its inputs, and what to tell the user if they lack it."""

from __future__ import annotations

from enum import Flag, auto
from math import inf
from typing import NamedTuple

from .model import Trace

RECORD_STEP_STATS = "RunOptions(trace_level=RunOptions.FULL_TRACE)"
RECORD_PROFILE = "tf.profiler.experimental.start or jax.profiler.trace"
RECORD_COST_GRAPH = "ConfigProto(graph_options=GraphOptions(build_cost_model=1))"
RECORD_MEMORY_LOG = "TF_CPP_VMODULE=log_memory=2"


class Data(Flag):
    """What a kind of recording can hold. `_collect/sources.py` says which kind holds what."""

    OP_TIMES = auto()
    START_TIMES = auto()
    GRAPH = auto()
    COSTS = auto()
    MEMORY = auto()
    PLANNED_RUNS = auto()
    CALLS = auto()


class Requirements(NamedTuple):
    data: Data  # a recording is useful if it can hold any of these
    data_name: str  # as in "no op times found"
    file_name: str  # as in "this is GraphDef, not a trace"
    advice: str

    # Optional parts of a trace. They are decoded only if they are asked for.
    peaks: bool = False  # the allocators and memory plans, without what was live at each peak
    tensors: bool = False  # what was live at each peak, the ops' footprints and `Trace.shapes`
    runtime_events: bool = False  # all events of `Kind.RUNTIME`, and `Trace.launches`
    causes: bool = False  # `Op.activity`, the runtime's events that have one, and memory in use
    counts_short_calls: bool = True  # with `causes`: `CallTree.short_calls`, for findings
    # With `causes`: `Trace.whole_call_trees`. A thread has even its shortest calls there, unless
    # its events take more bytes than this.
    all_frames_up_to: float = 0
    work: bool = False  # `Op.work` and the fields after it, `Trace.chips` and `Trace.planned_runs`
    # Of the work and tensors in step stats, keep the shapes, and leave out FLOPs and bytes.
    only_shapes: bool = False
    comparison: bool = False  # `Trace.calls` and `open_loops`, and step stats' `Op.signature`
    trimming: bool = False  # `Thread.extents`, and all that the last pass would otherwise drop

    step_function: str | None = None  # the user's choice: each of its calls is one step
    preferred_function: str = ""  # makes the steps of an unmarked profile, if it is called twice

    def with_work(self) -> Requirements:
        return self._replace(work=True, tensors=True)

    def with_steps_of(self, function: str | None) -> Requirements:
        return self._replace(step_function=function)

    @property
    def memory_records(self) -> bool:
        return self.peaks or self.tensors or self.causes

    def are_met_by(self, trace: Trace) -> bool:
        found = {
            Data.OP_TIMES: lambda: trace.steps,
            Data.START_TIMES: lambda: trace.has_start_times,
            Data.GRAPH: lambda: trace.steps and trace.read_graph,
            Data.MEMORY: lambda: trace.memory,
            Data.PLANNED_RUNS: lambda: trace.planned_runs,
            Data.CALLS: lambda: trace.process and trace.steps,
            Data.COSTS: trace.cost_model,
        }
        return any(found[data]() for data in found if data & self.data)


OP_TIMES = Requirements(
    Data.OP_TIMES,
    "op times",
    "a trace, profile or cost model",
    f"record step stats with {RECORD_STEP_STATS}, or a profile with {RECORD_PROFILE}",
)
START_TIMES = OP_TIMES._replace(
    data=Data.START_TIMES, data_name="start times", file_name="step stats or a profile"
)
CAUSES = START_TIMES._replace(causes=True).with_work()
CALLS = Requirements(
    Data.CALLS,
    "calls",
    "a profile",
    f"only a profile has them, so record one with {RECORD_PROFILE}",
    causes=True,
    counts_short_calls=False,
    all_frames_up_to=inf,
)
TIMES_OR_PEAKS = OP_TIMES._replace(
    data=Data.OP_TIMES | Data.MEMORY,
    data_name="op times or memory records",
    file_name="a trace, profile, cost model or memory log",
    peaks=True,
    causes=True,
)
TIMES_OR_MEMORY = TIMES_OR_PEAKS._replace(tensors=True)
COMPARISON = TIMES_OR_MEMORY._replace(
    data=TIMES_OR_MEMORY.data | Data.PLANNED_RUNS, comparison=True
).with_work()
MEMORY = TIMES_OR_MEMORY._replace(
    data=Data.MEMORY,
    data_name="memory records",
    causes=False,
    advice=f"record step stats with {RECORD_STEP_STATS}, a log with {RECORD_MEMORY_LOG}, "
    "or the .xplane.pb of a GPU, a TPU or a program that XLA compiled",
)
GRAPH = Requirements(
    Data.GRAPH,
    "op times",
    "step stats or a cost graph",
    f"a path needs the edges between ops, so record step stats with {RECORD_STEP_STATS} "
    f"and {RECORD_COST_GRAPH}",
)
ESTIMATES = Requirements(
    Data.COSTS,
    "costs",
    "a cost graph or op performance list",
    f"record a cost graph with {RECORD_COST_GRAPH} and {RECORD_STEP_STATS}",
).with_work()
COSTS = OP_TIMES._replace(data=Data.OP_TIMES | Data.COSTS | Data.PLANNED_RUNS).with_work()
