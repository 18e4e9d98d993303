"""One pass over an input, which hands each trace to an analysis."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, Union

from .. import Error, Message, protos
from ..readers._candidates import MEMORY_LOG_NAMES
from ..readers._meter import Meter
from ..readers._reader import Origin, Reader
from ..readers._record import Entry, Loaded, Wanted
from ..readers._wording import counted, listed
from ._model import Content, Needs, Trace

RECORD_STEP_STATS = "RunOptions(trace_level=RunOptions.FULL_TRACE)"
RECORD_PROFILE = "tf.profiler.experimental.start or jax.profiler.trace"
RECORD_COST_GRAPH = "ConfigProto(graph_options=GraphOptions(build_cost_model=1))"
RECORD_MEMORY_LOG = "TF_CPP_VMODULE=log_memory=2"

_MESSAGES = {
    Content.STEP_STATS: ("RunMetadata", "StepStats", "DeviceStepStats", "NodeExecStats"),
    Content.PROFILE: ("XSpace",),
    Content.COST_GRAPH: ("CostGraphDef",),
    Content.OP_PERFORMANCE: ("OpPerformanceList", "OpPerformance"),
    Content.MEMORY_LOG: MEMORY_LOG_NAMES,
}
_CONTENT_OF = {name: content for content, names in _MESSAGES.items() for name in names}
_RANK = {content: rank for rank, content in enumerate(Content)}
_WITH_OWN_STEPS = (Content.PROFILE, Content.MEMORY_LOG)
_MOST_STEPS_LISTED = 1000


class SideError(Error):
    """Trouble with one of the two inputs."""

    def __init__(self, is_before: bool, reason: str) -> None:
        super().__init__(is_before, reason)
        self.is_before, self.reason = is_before, reason

    def __str__(self) -> str:
        return f"{'before' if self.is_before else 'after'}: {self.reason}"


class Request(NamedTuple):
    """An input with the options that the commands have for reading it."""

    origin: Origin | Message | Loaded
    type: type[Message] | None = None
    format: str | None = None
    salvage: bool = False
    meter: Meter | None = None


Source = Union[Origin, Message, Loaded, Request]


class Goal(NamedTuple):
    """What an analysis reads, and what it says where that is missing."""

    data: str  # as in "no op times found"
    files: str  # as in "this is GraphDef, not a trace"
    advice: str
    contents: Iterable[Content]
    needs: Needs = Needs.TIMES


TIMES = Goal(
    "op times",
    "a trace, profile or cost model",
    f"record step stats with {RECORD_STEP_STATS}, or a profile with {RECORD_PROFILE}",
    [content for content in Content if content is not Content.MEMORY_LOG],
)
ANYTHING = TIMES._replace(
    data="op times or memory records",
    files="a trace, profile, cost model or memory log",
    contents=list(Content),
    needs=Needs.PEAKS,
)


EVERYTHING = ANYTHING._replace(needs=Needs.MEMORY)


class Collector(Protocol):
    def add(self, trace: Trace) -> bool:
        """Take what is needed from a trace, and return whether it had any."""


C = TypeVar("C", bound=Collector)


class Gathered(Generic[C]):
    """What a collector has taken from the traces of one kind of content."""

    def __init__(self, collector: C, content: Content) -> None:
        self.collector, self.content = collector, content
        self.format: str | None = None
        self.message = ""  # the name of its type
        self.files: dict[str, None] = {}
        self.notes: list[str] = []


def gather(
    source: Source, step: int | None, tag: str | None, goal: Goal, make: Callable[[], C]
) -> Gathered[C]:
    """Contents measure different things, so only the first kind in `Content` is kept."""
    reader = _reader(source, step, tag, goal)
    best: Gathered[C] | None = None
    left_out: dict[Content, dict[str | None, None]] = {}
    other_steps: dict[int | None, None] = {}
    empty = 0
    for (file, content, message), entries in groupby(reader, key=_run_of):
        if best and _RANK[content] > _RANK[best.content]:
            left_out.setdefault(content, {}).update(dict.fromkeys(e.file for e in entries))
            continue
        for trace in _traces(content, entries, goal.needs, step):
            trace.files = trace.files or ([file] if file else [])
            if best and _RANK[trace.content] > _RANK[best.content]:
                empty += 1
                continue
            found = (
                best if best and best.content is trace.content else Gathered(make(), trace.content)
            )
            if not found.collector.add(trace):
                empty += 1
                other_steps.update(dict.fromkeys(trace.other_steps[:_MOST_STEPS_LISTED]))
                continue
            if best and best is not found:
                left_out[best.content] = dict.fromkeys(best.files)
            best, found.message = found, message
            found.files.update(dict.fromkeys(trace.files))
    if best is None:
        if step is not None and other_steps:
            steps = listed([str(number) for number in other_steps], "and")
            raise reader.failure(
                f"no {goal.data} found in step {step}; the other steps are {steps}"
            )
        chosen = "" if step is None else f" in step {step}"
        raise reader.failure(f"no {goal.data} found{chosen}; {goal.advice}")
    best.format = reader.format
    best.notes = [*reader.notes, *(_left_out(*item) for item in left_out.items())]
    if empty:
        best.notes.append(f"Left out {counted(empty, 'trace')} without {goal.data}.")
    if best.files:
        best.notes.append(f"The figures are from {listed(list(best.files), 'and')}.")
    return best


def gather_sides(
    sources: Iterable[Source], step: int | None, tag: str | None, make: Callable[[], C]
) -> list[Gathered[C]]:
    """Read all there is in the inputs of a comparison. An error says which one it is about."""
    sides: list[Gathered[C]] = []
    for source in sources:
        try:
            sides.append(gather(source, step, tag, EVERYTHING, make))
        except Error as error:
            raise SideError(not sides, str(error)) from error
    return sides


def worded(caveats: Mapping[tuple[str, str], int]) -> list[str]:
    """Turn (sentence, noun) and its count into a note. A sentence without a noun is whole."""
    return [
        sentence.replace("{}", counted(count, noun)) if noun else sentence
        for (sentence, noun), count in sorted(caveats.items())
        if count
    ]


class _Types:
    """The messages with these contents. It loads no class that it is not asked about."""

    def __init__(self, contents: Iterable[Content]) -> None:
        self._names = {name for content in contents for name in _MESSAGES[content]}

    def __contains__(self, cls: Any) -> bool:
        return cls.__qualname__ in self._names and getattr(protos, cls.__qualname__) is cls


def _reader(source: Source, step: int | None, tag: str | None, goal: Goal) -> Reader:
    origin, cls, format, salvage, meter = source if isinstance(source, Request) else Request(source)
    with_own_steps = _Types(content for content in goal.contents if content in _WITH_OWN_STEPS)
    wanted = Wanted(goal.files, _Types(goal.contents), f"; {goal.advice}", with_own_steps)
    return Reader(
        origin,
        type=cls,
        format=format,
        step=step,
        tag=tag,
        salvage=salvage,
        wanted=wanted,
        meter=meter,
    )


def _run_of(entry: Entry) -> tuple[str | None, Content, str]:
    name = entry.cls.__qualname__
    content = _CONTENT_OF[name]
    if content is Content.PROFILE:  # the hosts of a run share a folder
        return entry.file and os.path.dirname(entry.file), content, name
    return entry.file, content, "MemoryLog" if content is Content.MEMORY_LOG else name


def _traces(
    content: Content, entries: Iterable[Entry], needs: Needs, step: int | None
) -> Iterator[Trace]:
    # Imported here, as a run needs only one, and start-up is much of a short run.
    if content is Content.STEP_STATS:
        from ._sources.step_stats import step_traces

        yield from step_traces(entries, needs)
    elif content is Content.PROFILE:
        from ._sources.xspace_hosts import profile_traces

        yield from profile_traces(entries, needs, step)
    elif content is Content.MEMORY_LOG:
        from ._sources.memory_log import log_trace

        yield log_trace(entries, step)
    else:
        from ._sources.cost_models import cost_graph_trace, op_performance_traces

        is_graph = content is Content.COST_GRAPH
        yield from map(cost_graph_trace, entries) if is_graph else op_performance_traces(entries)


def _left_out(content: Content, files: Iterable[str | None]) -> str:
    names = [file for file in files if file]
    if names:
        return f"Left out the {content.value} in {listed(names, 'and')}; name that file to read it."
    return f"Left out a {content.value}, which measures something else; --type picks a message."
