"""Chrome's trace event JSON, which Perfetto reads. docs/exports.md says what goes where."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from ..analysis._executions import TooManyLinksError
from ..analysis._model import PS_PER_US, Content, Interval, Needs, Trace
from ..analysis._reading import TIMES, Source, gather, worded
from ..analysis._schedule import Schedule
from ..analysis._timeline import Lanes, Placed, extent, in_lanes, threads

_TIMELINE = TIMES._replace(
    files="step stats or a profile",
    data="start times",
    contents=(Content.STEP_STATS, Content.PROFILE),
    needs=Needs.MEMORY | Needs.CONTEXT,
)
_KEPT_IN_MEMORY = 1 << 23
_FIRST_THREAD = 1001
_FARTHEST_PS = 30 * 86_400 * 10**12
_LATEST_PS = 2**52 * PS_PER_US  # viewers hold microseconds in doubles

_MOVED = ("Moved {} in time, whose clock overlaps the one before or is far from it.", "trace")


def chrome_trace(source: Source, step: int | None, tag: str | None) -> tuple[IO[bytes], list[str]]:
    """Return the JSON in a temporary file for the caller to close, and the notes.

    It cannot go straight out, as a directory may yet turn out to hold something better.
    """
    with ExitStack() as on_failure:
        spool = on_failure.enter_context(SpooledTemporaryFile(_KEPT_IN_MEMORY))
        found = gather(source, step, tag, _TIMELINE, lambda: _Writer(spool))
        notes = [*found.notes, *worded(found.collector.caveats)]
        spool.write(f'\n],"otherData":{json.dumps({"notes": notes})}}}\n'.encode())
        spool.seek(0)
        on_failure.pop_all()
    return spool, notes


class _Writer:
    def __init__(self, spool: IO[bytes]) -> None:
        self.caveats: Counter[tuple[str, str]] = Counter()
        self._spool = spool
        self._processes: dict[tuple[str | None, str], int] = {}
        self._threads: dict[tuple[int, str, int, int], int] = {}
        self._arrows, self._comma = 0, ""
        self._first_origin: int | None = None
        self._ends: dict[str | None, int] = {}  # of each file's last trace
        self._shift = 0  # from the current trace's time to the output's, in picoseconds

    def add(self, trace: Trace) -> bool:
        if not trace.steps or trace.steps[0].wall is None:
            return False
        if self._first_origin is None:
            self._spool.seek(0)
            self._spool.truncate()
            self._spool.write(b'{"displayTimeUnit":"ns","traceEvents":[')
        self._trace, shown = trace, extent(trace, with_context=True)
        self._file = trace.files[0] if trace.files else None
        self._align(shown)
        self.caveats.update(trace.time_caveats)
        for event in self._events(shown):
            self._spool.write(f"{self._comma}\n{event}".encode())
            self._comma = ","
        return True

    def _align(self, shown: Interval) -> None:
        """Step stats keep their dates, as in TensorFlow's timeline. A profile starts at 0."""
        trace = self._trace
        first, last = (trace.origin_ps + time * trace.tick_ps for time in shown)
        if self._first_origin is None:
            keeps_date = trace.tick_ps == PS_PER_US and 0 <= first < _LATEST_PS
            self._first_origin = 0 if keeps_date else first
            self._start = first - self._first_origin
        start = first - self._first_origin
        earliest = self._ends.get(self._file, 0)
        if start < earliest or abs(start - self._start) > _FARTHEST_PS:
            self.caveats[_MOVED] += 1
            start = max(earliest, self._start)
        self._shift = start - shown[0] * trace.tick_ps
        self._ends[self._file] = start + last - first

    def _events(self, shown: Interval) -> Iterator[str]:
        trace = self._trace
        schedule = self._schedule()
        critical = schedule.events_on_path() if schedule else set()
        arrows = [
            *(schedule.arrows() if schedule else ()),
            *((~a, b, "launch") for a, b in trace.launches),
        ]
        places: dict[int, tuple[str, Placed] | None] = {
            e: None for arrow in arrows for e in arrow[:2]
        }
        yield from self._steps()
        descriptions: dict[tuple[int, bool], str] = {}
        repeats: Counter[tuple[str, str]] = Counter()  # threads can share a name
        for device, name, events in threads(trace, with_context=True):
            repeats[device, name] += 1
            lanes: dict[int, str] = {}
            for placed in in_lanes(trace, events, shown, may_nest=True):
                if placed.lane not in lanes:
                    lanes[placed.lane] = yield from self._lane(
                        device, name, repeats[device, name], placed.lane
                    )
                event = placed.event
                op = (
                    trace.op_indexes[event]
                    if event >= 0
                    else ~(trace.context or trace).op_indexes[~event]
                )
                key = op, event in critical
                if key not in descriptions:
                    descriptions[key] = self._description(*key)
                if event in places:
                    places[event] = lanes[placed.lane], placed
                yield self._slice(descriptions[key], lanes[placed.lane], placed.start, placed.end)
        for source, target, kind in arrows:
            yield from self._arrow(places[source], places[target], kind)
        yield from self._counters(shown)

    def _schedule(self) -> Schedule | None:
        graph = self._trace.read_graph(self._trace)
        try:
            return Schedule(graph, self._trace) if graph else None
        except TooManyLinksError as error:
            self.caveats[f"No arrows: {error}.", ""] = 1
            return None

    def _description(self, op_index: int, is_critical: bool) -> str:
        trace = self._trace
        if op_index < 0:
            return _members(name=(trace.context or trace).ops[~op_index].name, cat="runtime")
        op = trace.ops[op_index]
        inputs, outputs = trace.shapes.get(op.name, (None, None))
        facts = {
            "type": op.type,
            "made from": op.origin,
            "inputs": " ".join(inputs or ()),
            "outputs": " ".join(outputs or ()),
            "on critical path": is_critical,
        }
        return _members(name=op.name, cat=op.kind.value, args={k: v for k, v in facts.items() if v})

    def _steps(self) -> Iterator[str]:
        numbered = [step for step in self._trace.steps if step.number is not None]
        spans = sorted((s.windows[None][0][0], s.windows[None][-1][1], s.number) for s in numbered)
        lanes = Lanes()
        for start, end, number in spans:
            place = yield from self._lane("Steps", "steps", 1, lanes.take(start, end))
            yield self._slice(_members(name=f"step {number}", cat="step"), place, start, end)

    def _counters(self, shown: Interval) -> Iterator[str]:
        for allocator in self._trace.allocators:
            if allocator.times:
                pid = yield from self._process("Memory")
                name = _members(name=allocator.name, pid=pid)
                for time, level in zip(allocator.times, allocator.levels):
                    at = self._time(min(max(int(time), shown[0]), shown[1]))
                    yield f'{{"ph":"C",{name},"ts":{at},"args":{{"bytes":{int(level)}}}}}'

    def _arrow(
        self, source: tuple[str, Placed] | None, target: tuple[str, Placed] | None, kind: str
    ) -> Iterator[str]:
        """Its ends bind to the slices around them, so they lie in the middle of those."""
        if not source or not target or (source[0] == target[0] and kind == "dependency"):
            return
        middles = [(placed.start + placed.end) / 2 for _, placed in (source, target)]
        if middles[0] < middles[1] and all(p.end > p.start for _, p in (source, target)):
            self._arrows += 1
            for phase, (lane, _), middle in zip(('"s"', '"f","bp":"e"'), (source, target), middles):
                identity = _members(name=kind, cat=kind, id=self._arrows)
                yield f'{{"ph":{phase},{identity},{lane},"ts":{self._time(middle)}}}'

    def _slice(self, description: str, lane: str, start: int, end: int) -> str:
        duration = _micros((end - start) * self._trace.tick_ps)
        return f'{{"ph":"X",{description},{lane},"ts":{self._time(start)},"dur":{duration}}}'

    def _time(self, ticks: float) -> str:
        return _micros(self._shift + round(ticks * self._trace.tick_ps))

    def _process(self, device: str) -> Generator[str, None, int]:
        """Name it on first use. A file other than the first has processes of its own."""
        key = self._file, device
        if key not in self._processes:
            pid = self._processes[key] = len(self._processes) + 1
            is_first_file = key[0] == next(iter(self._processes))[0]
            name = (device or "device") + ("" if is_first_file else f" in {key[0]}")
            yield from _naming("process", name, pid=pid)
        return self._processes[key]

    def _lane(self, device: str, name: str, repeat: int, lane: int) -> Generator[str, None, str]:
        pid = yield from self._process(device)
        key = pid, name, repeat, lane
        if key not in self._threads:
            # Perfetto takes a thread whose id is its process's for the main one.
            tid = self._threads[key] = _FIRST_THREAD + len(self._threads)
            title = f"{name or 'ops'}{f' ({lane + 1})' if lane else ''}"
            yield from _naming("thread", title, pid=pid, tid=tid)
        return _members(pid=pid, tid=self._threads[key])


def _naming(what: str, name: str, **ids: int) -> Iterable[str]:
    rank = ids.get("tid", ids["pid"])
    for key, args in (("name", {"name": name}), ("sort_index", {"sort_index": rank})):
        yield f"{{{_members(ph='M', name=f'{what}_{key}', **ids, args=args)}}}"


def _members(**values: Any) -> str:
    return json.dumps(values, separators=(",", ":"))[1:-1]


def _micros(picoseconds: int) -> str:
    whole, rest = divmod(picoseconds, PS_PER_US)
    return f"{whole}.{rest:06}".rstrip("0") if rest else str(whole)
