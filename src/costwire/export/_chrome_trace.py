"""Writing timelines as a Chrome trace for Perfetto. docs/exports.md says what goes where.

Times are in picoseconds until they are written.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache, cached_property, partial
from itertools import count
from typing import IO, TYPE_CHECKING, Any

from .._notes import FileLabels, Note, shareable
from .._trace.model import DAY_PS, PS_PER_NS, PS_PER_US
from .._trace.ops import Kind, Op, Shapes

if TYPE_CHECKING:
    from ..analysis._timelines.timeline import Timeline

_FARTHEST_PS = 30 * DAY_PS
_LATEST_PS = 2**52 * PS_PER_US  # viewers hold microseconds in doubles

_MOVED = Note("Moved {} in time, whose clock overlaps the one before or is far from it.", "trace")

_OPENING = b'{"displayTimeUnit":"ns","traceEvents":['
# How an exported trace starts, with events and without. No profiler starts a file like this.
EXPORT_STARTS = (_OPENING + b'\n{"ph":"M","name":"process_name"', _OPENING + b'\n],"otherData"')


class ChromeTraceWriter:
    """Puts timelines on one clock. Its first timeline replaces whatever `out` held."""

    def __init__(self, out: IO[bytes]) -> None:
        self.notes: Counter[Note] = Counter()
        self._out, self._labels = out, FileLabels()
        self._zero = 0  # the output's time 0, by the clock of the recording
        self._first_start = 0  # of the first timeline, in the output
        self._ends: dict[str, int] = {}  # of each file's last timeline, in the output

    @cached_property
    def _events(self) -> _EventWriter:
        self._out.seek(0)
        self._out.truncate()
        return _EventWriter(self._out)

    def write(self, timeline: Timeline) -> None:
        shift = self._place(timeline)
        label = self._labels.of(timeline.file)
        suffix = "" if timeline.file == next(iter(self._ends)) else f" in {label}"
        for lane, start, end, number in timeline.steps:
            thread = self._thread(f"Steps{suffix}", "steps", lane)
            description = _members(name=f"step {number}", cat="step")
            self._events.slice(description, thread, shift + start, shift + end)
        middles = self._write_tracks(timeline, shift, suffix)
        for first, second, kind in timeline.arrows:
            if first in middles and second in middles:
                (thread, time), (other_thread, later) = middles[first], middles[second]
                if time < later and (thread != other_thread or kind != "dependency"):
                    self._events.arrow(kind, middles[first], middles[second])
        for allocator, points in timeline.curves:
            name = _members(name=allocator, pid=self._events.process(f"Memory{suffix}"))
            for time, level in points:
                self._events.counter(name, shift + time, level)

    def close(self, notes: Sequence[Note]) -> None:
        self._events.close(shareable(notes))

    def _place(self, timeline: Timeline) -> int:
        """Return where a timeline starts in the output.

        Single steps keep their dates, as in TensorFlow's timeline. A whole run starts at 0.
        """
        first = timeline.start_ps
        if not self._ends:
            keeps_date = not timeline.is_whole_run and 0 <= first < _LATEST_PS
            self._zero, self._first_start = (0, first) if keeps_date else (first, 0)
        start, earliest = first - self._zero, self._ends.get(timeline.file, 0)
        if start < earliest or abs(start - self._first_start) > _FARTHEST_PS:
            self.notes[_MOVED] += 1
            start = max(earliest, self._first_start)
        self._ends[timeline.file] = start + timeline.length
        return start

    def _write_tracks(
        self, timeline: Timeline, shift: int, suffix: str
    ) -> dict[int, tuple[str, int]]:
        """Return the thread and the middle of each slice that an arrow needs.

        An arrow ends in the middle of a slice, so that a viewer cannot bind it to a neighbour.
        """
        with_arrows = {id for first, second, _ in timeline.arrows for id in (first, second)}
        describe = cache(partial(_description, timeline))
        middles = {}
        namesakes: Counter[tuple[str, str]] = Counter()
        for device, name, slices in timeline.tracks:
            namesakes[device, name] += 1
            process = (device or "device") + suffix
            for lane, start, end, id, op, is_critical in slices:
                thread = self._thread(process, name or "ops", lane, namesakes[device, name])
                self._events.slice(describe(op, is_critical), thread, shift + start, shift + end)
                if id in with_arrows and end - start > PS_PER_NS:
                    middles[id] = thread, shift + (start + end) // 2
        return middles

    def _thread(self, process: str, name: str, lane: int, namesake: int = 0) -> str:
        title = f"{name} ({lane + 1})" if lane else name
        return self._events.thread(process, title, (lane, namesake))


def _description(timeline: Timeline, op: Op, is_critical: bool) -> str:
    if op.kind is Kind.RUNTIME:
        return _members(name=op.name, cat=op.kind.value)
    inputs, outputs = timeline.shapes.get(op.name, Shapes()).as_text()
    facts = {
        "type": op.type,
        "made from": op.made_from,
        "source": op.source_line,
        "inputs": " ".join(inputs or ()),
        "outputs": " ".join(outputs or ()),
        "on critical path": is_critical,
    }
    return _members(name=op.name, cat=op.kind.value, args={k: v for k, v in facts.items() if v})


def _members(**values: Any) -> str:
    """Encode some members of a JSON object, once for all the events that share them."""
    return json.dumps(values, separators=(",", ":"))[1:-1]


class _EventWriter:
    """Writes Chrome's trace event JSON, one event at a time."""

    def __init__(self, out: IO[bytes]) -> None:
        self._out, self._comma = out, ""
        # Processes and threads share one series of ids, as Perfetto takes a thread with the same id
        # as its process for the main thread.
        self._ids = count(1)
        self._processes: dict[str, int] = {}
        self._threads: dict[tuple[int, str, Hashable], str] = {}
        out.write(_OPENING)

    def close(self, notes: Sequence[str]) -> None:
        self._out.write(f"\n],{_members(otherData={'notes': notes})}}}\n".encode())

    def process(self, name: str) -> int:
        if name not in self._processes:
            self._processes[name] = next(self._ids)
            self._name("process", name, pid=self._processes[name])
        return self._processes[name]

    def thread(self, process: str, name: str, key: Hashable = None) -> str:
        """Return the JSON members that name a thread. `key` tells threads of one name apart."""
        pid = self.process(process)
        if (pid, name, key) not in self._threads:
            tid = next(self._ids)
            self._name("thread", name, pid=pid, tid=tid)
            self._threads[pid, name, key] = _members(pid=pid, tid=tid)
        return self._threads[pid, name, key]

    def slice(self, description: str, thread: str, start: int, end: int) -> None:
        # Perfetto rounds "ts" and "dur" separately, and drops the slices that then overlap.
        times = f'"ts":{_micros(start)},"dur":{_micros(_rounded(end) - _rounded(start))}'
        self._write(f'"ph":"X",{description},{thread},{times}')

    def counter(self, description: str, time: int, level: int) -> None:
        self._write(f'"ph":"C",{description},"ts":{_micros(time)},"args":{{"bytes":{level}}}')

    def arrow(self, kind: str, tail: tuple[str, int], head: tuple[str, int]) -> None:
        """Each end is a thread and a time, and binds to the slice around that."""
        identity = _members(name=kind, cat=kind, id=next(self._ids))
        for phase, (thread, time) in (('"s"', tail), ('"f","bp":"e"', head)):
            self._write(f'"ph":{phase},{identity},{thread},"ts":{_micros(time)}')

    def _name(self, what: str, name: str, **ids: int) -> None:
        for key, value in (("name", name), ("sort_index", max(ids.values()))):
            self._write(_members(ph="M", name=f"{what}_{key}", **ids, args={key: value}))

    def _write(self, event: str) -> None:
        self._out.write(f"{self._comma}\n{{{event}}}".encode())
        self._comma = ","


def _rounded(picoseconds: int) -> int:
    """To whole nanoseconds, which is as fine as viewers go."""
    return (picoseconds + PS_PER_NS // 2) // PS_PER_NS * PS_PER_NS


def _micros(picoseconds: int) -> str:
    whole, rest = divmod(_rounded(picoseconds), PS_PER_US)
    return f"{whole}.{rest:06}".rstrip("0") if rest else str(whole)
