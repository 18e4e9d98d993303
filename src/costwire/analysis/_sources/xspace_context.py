"""The events on a profile's host that are no ops, which a timeline shows around those."""

from __future__ import annotations

from array import array
from collections.abc import Iterable

from .._model import DAY_PS, Content, Kind, Op, Trace
from .xplane import Stats

_LEFT_OUT = ("Left out {} of the runtime without a duration, or over a day from the ops.", "event")


class Context:
    def __init__(self) -> None:
        self._events = Trace(Content.PROFILE, tick_ps=1)
        self._launch_of: dict[int, int] = {}  # by correlation id
        self._instants = 0

    def add(
        self, device: str, thread: int, name: str, start: int, duration: int, stats: Stats
    ) -> None:
        if not duration:
            self._instants += 1
            return
        events = self._events
        if "correlation_id" in stats:
            self._launch_of[stats["correlation_id"]] = len(events.starts)
        events.add(events.index_of(Op(name, None, device, Kind.CPU)), start, duration, thread)

    def fill_in(self, trace: Trace, origin: int, correlations: Iterable[int]) -> None:
        """`correlations` has the id of each of the trace's events."""
        events = self._events
        events.starts = array("q", (start - origin for start in events.starts))
        trace.time_caveats[_LEFT_OUT] = self._instants
        for event, (start, duration) in enumerate(zip(events.starts, events.durations)):
            if start < -DAY_PS or start + duration > trace.span + DAY_PS:
                events.starts[event] = events.durations[event] = 0
                trace.time_caveats[_LEFT_OUT] += 1
        trace.context = events
        trace.launches = [
            (self._launch_of[launch], event)
            for event, launch in enumerate(correlations)
            if launch in self._launch_of
        ]
