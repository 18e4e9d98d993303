"""Turning a Chrome trace back into the message that it was made from.

TensorFlow's `timeline.json` is made from a `StepStats`, and the profiler's `trace.json.gz` from an
`XSpace`. Traces from other programs are refused.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from ... import protos
from ..._errors import ParseError
from ..._limits import too_deep
from ..._notes import Note, counted, loss
from ...text._common import located
from ...text._parse import parse
from .._diagnose import AdvisedError, DamageError, TooLargeError
from .._record import CHROME_FORMAT, Entry, IdentifiedFile, ReadOptions
from .log import DEBUG_MARKER

_OPENING = re.compile(r'\s*(?:\{.*?"traceEvents"\s*:\s*\[|\[(?=\s*\{[^\]]*?"ph"\s*:))', re.DOTALL)
_IN_A_STRING = re.compile(r'\s*"(?:\s|\\[nrt])*\{.*?\\"traceEvents\\"', re.DOTALL)
_SEPARATOR = re.compile(r"\s*(,?)\s*")
_SEARCHED = 1 << 16  # how many characters may come before the list of events
_LATEST_US = 2**62 // 1000

_EventArguments = tuple[tuple[str, str], ...]

_PLANE_NAME = re.compile(r"/(?:host|device|custom):.*", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_TFPROF_PROCESSES = ("Scope:", "Op execution threads: ", "Op scheduling threads: ")
_MOST_PROFILER_EVENTS = 1_000_000
_LONGEST_OFFSET_US = 2**62 // 10**6

_TIMELINE_LACKS = Note(
    "A Chrome trace lacks the allocations, real thread ids and cost graph of the RunMetadata "
    "that it was made from."
)
_PROFILE_LACKS = Note(
    "A Chrome trace lacks the allocations, HLO and links between threads of the .xplane.pb "
    "file that it was made from."
)
_CAPPED = loss("The profiler stops a Chrome trace at a million events, so the end may be missing.")

_Snapshots = dict[tuple[str, str, int], dict[int, str]]  # by device, op and time; then by slot


class _ChromeEvent(NamedTuple):
    """An event with a duration. Times are in microseconds."""

    process: str
    thread: str
    name: str
    start: float
    duration: float
    arguments: _EventArguments
    category: str


class _ChromeTrace:
    """The parts of a Chrome trace's JSON that are needed to rebuild its message."""

    def __init__(self) -> None:
        self.spans: list[_ChromeEvent] = []
        self.snapshots: list[tuple[str, str, float, str]] = []  # process, tensor, time, its text
        self.process_names: dict[str, str] = {}
        self.thread_names: dict[tuple[str, str], str] = {}
        self.unpaired = 0  # events that only begin or end something
        self.is_whole = True
        self._shared: dict[Any, Any] = {}  # stores equal values once, to save memory

    def add(self, event: Any) -> None:
        """Raise `ValueError` or `TypeError` if the event is malformed."""
        if type(event) is not dict:
            raise TypeError
        phase, name = event.get("ph"), _text(event.get("name", ""))
        arguments = event.get("args") or {}
        process, thread = _text(event.get("pid")), _text(event.get("tid"))
        if phase == "X":
            pairs = tuple((_text(key), _text(value)) for key, value in dict(arguments).items())
            texts = process, thread, name, pairs, _text(event.get("cat", ""))
            process, thread, name, pairs, category = map(self._shared.setdefault, texts, texts)
            times = _time(event.get("ts")), _time(event.get("dur", 0))
            self.spans.append(_ChromeEvent(process, thread, name, *times, pairs, category))
        elif phase == "M" and name == "process_name":
            self.process_names[process] = _text(dict(arguments).get("name", ""))
        elif phase == "M" and name == "thread_name":
            self.thread_names[process, thread] = _text(dict(arguments).get("name", ""))
        elif phase == "O" and event.get("cat") == "Tensor":
            description = dict(dict(arguments).get("snapshot", ())).get("tensor_description", "")
            self.snapshots.append((process, name, _time(event.get("ts")), _text(description)))
        elif phase in ("B", "E"):
            self.unpaired += 1

    def covered_until(self) -> float:
        """In a trace that is cut off, the time up to which every thread has its events.

        The profiler names all threads first, and then lists the events of one after the other.
        """
        threads = [(span.process, span.thread) for span in self.spans]
        last_starts = dict(zip(threads, (span.start for span in self.spans)))
        if self.thread_names.keys() - last_starts.keys():
            return 0
        is_by_thread = sum(1 for _ in groupby(threads)) == len(last_starts)
        return self.spans[-1].start if is_by_thread else min(last_starts.values())


def is_chrome_trace(text: str) -> bool:
    return bool(_OPENING.match(text, 0, _SEARCHED) or _IN_A_STRING.match(text, 0, _SEARCHED))


def _read_trace(text: str, options: ReadOptions) -> _ChromeTrace:
    """Parse the events one at a time, as the whole JSON tree takes ten times the text's size."""
    trace = _ChromeTrace()
    damage = _add_events(trace, text)
    if damage is None:
        return trace
    reason, text, start = damage
    problem = str(located(ParseError(f"the Chrome trace {reason}"), text, start))
    if not options.salvage or not trace.spans:
        advice = "--salvage reads the events before that" if trace.spans else ""
        raise DamageError(problem, advice, offset=start)
    options.notes.append(loss(f"Lost the rest of the file: {problem}."))
    trace.is_whole = False
    return trace


def _add_events(trace: _ChromeTrace, text: str) -> tuple[str, str, int] | None:
    """If there is damage, return what it is, the text that has it, and its offset."""
    start = 0
    try:
        if text.lstrip().startswith('"'):  # `json.dump` of a JSON string quotes it again
            text = json.loads(text)
        for start, event in _events(text):  # noqa: B007 - the error below uses it
            trace.add(event)
    except json.JSONDecodeError as error:
        return _reason(error, text), text, error.pos
    except (TypeError, ValueError):
        return "has a malformed event", text, start
    except RecursionError:
        raise TooLargeError(f"bad Chrome trace: {too_deep()}") from None
    return None


def _reason(error: json.JSONDecodeError, text: str) -> str:
    is_cut_off = "}" not in text[error.pos :] or error.msg.startswith("Unterminated")
    return "is cut off" if is_cut_off else f"is malformed ({error.msg})"


def _events(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each event with its offset."""
    opening, decoder = _OPENING.match(text, 0, _SEARCHED), json.JSONDecoder()
    if not opening:
        raise json.JSONDecodeError("Expecting a list of events", text, 0)
    end = opening.end()
    while (start := _next_event(text, end, opening)) is not None:
        event, end = decoder.raw_decode(text, start)
        yield start, event
    if more := re.compile(r'"traceEvents"\s*:').search(text, end):
        raise json.JSONDecodeError("a second trace follows the first", text, more.start())


def _next_event(text: str, pos: int, opening: re.Match[str]) -> int | None:
    """Where the event after `pos` starts, or None at the end of the list."""
    gap: Any = _SEPARATOR.match(text, pos)
    start: int = gap.end()
    # The format lets a bare list go without its closing bracket.
    if text.startswith("]", start) or (start == len(text) and opening[0].lstrip() == "["):
        return None
    if not gap[1] and pos != opening.end():
        raise json.JSONDecodeError("Expecting ',' delimiter", text, start)
    return start


def _text(value: Any) -> str:
    """Convert any JSON value to text. Lone surrogates are replaced, as protobuf refuses them."""
    if value is None:
        return ""
    text = value if type(value) is str else str(value)
    return text if text.isascii() else text.encode(errors="replace").decode()


def _time(value: Any) -> float:
    time: float = value if type(value) in (int, float) else float(value)
    if not abs(time) < _LATEST_US:  # true for NaN too
        raise ValueError
    return time


def identify_chrome_trace(text: str, options: ReadOptions) -> IdentifiedFile:
    trace = _read_trace(text, options)
    categories = Counter(span.category for span in trace.spans)
    names = [trace.process_names.get(id, "") for id in {span.process for span in trace.spans}]
    if not trace.spans and not trace.unpaired:
        raise AdvisedError("this Chrome trace has no events with a duration")
    if "Op" in categories and any(name.endswith(" Compute") for name in names):
        if others := len(trace.spans) - categories["Op"]:
            options.notes.append(Note(f"Left out {counted(others, 'event')} other than ops."))
            trace.spans = [span for span in trace.spans if span.category == "Op"]
        steps, outputs = list(_steps(trace)), _snapshots_by_op(trace)
        entries: Iterator[Entry] = (
            Entry(protos.StepStats, _step_stats(trace, spans, outputs), is_whole=trace.is_whole)
            for spans in steps
        )
        file = IdentifiedFile(
            (protos.StepStats,), entries, len(steps) > 1, CHROME_FORMAT, (_TIMELINE_LACKS,)
        )
    elif "" in categories and any(map(_PLANE_NAME.search, names)):  # the profiler sets no category
        if len(trace.spans) == _MOST_PROFILER_EVENTS:
            options.notes.append(_CAPPED)
        entries = map(_profile_entry, [trace])
        file = IdentifiedFile((protos.XSpace,), entries, False, CHROME_FORMAT, (_PROFILE_LACKS,))
    elif "Op" in categories and any(name.startswith(_TFPROF_PROCESSES) for name in names):
        raise AdvisedError(
            "this Chrome trace is from tfprof, which rearranges the ops",
            "save the RunMetadata that tfprof was given, or its timeline.Timeline(step_stats)",
        )
    else:
        raise AdvisedError(
            f"this Chrome trace is from {_other_producer(set(categories))}, "
            "and not from TensorFlow's timeline or the profiler of TensorFlow or JAX",
            "ui.perfetto.dev shows it",
        )
    if trace.unpaired:
        events = counted(trace.unpaired, "event")
        options.notes.append(loss(f"Left out {events} that only begin or end something."))
    return file.only(options.cls)


def _other_producer(categories: set[str]) -> str:
    if categories & {"cpu_op", "python_function", "cuda_runtime", "user_annotation", "Operator"}:
        return "PyTorch"
    is_export = categories & {"cpu", "launch", "copy", "step"}
    return "costwire's own export" if is_export else "another program"


def _steps(trace: _ChromeTrace) -> Iterator[list[_ChromeEvent]]:
    """Split a timeline into steps, as people merge the timelines of several.

    A step starts when a device runs `_SOURCE` again while nothing else is running.
    """
    step: list[_ChromeEvent] = []
    started: set[str] = set()
    busy_until = 0.0
    for span in sorted(trace.spans, key=lambda span: span.start):
        if ("name", "_SOURCE") in span.arguments:
            if span.process in started and span.start > busy_until:
                yield step
                step, started = [], set()
            started.add(span.process)
        step.append(span)
        busy_until = max(busy_until, span.start + span.duration)
    yield step


def _snapshots_by_op(trace: _ChromeTrace) -> _Snapshots:
    found: _Snapshots = {}
    for process, tensor, time, description in trace.snapshots:
        device = trace.process_names.get(process, "").removesuffix(" Tensors")
        numbered = re.fullmatch(r"(.*):([0-9]{1,9})", tensor, re.DOTALL)
        name, slot = (numbered[1], int(numbered[2])) if numbered else (tensor, 0)
        found.setdefault((device, name, round(time)), {})[slot] = description
    return found


def _step_stats(
    trace: _ChromeTrace, spans: Iterable[_ChromeEvent], snapshots: _Snapshots
) -> protos.StepStats:
    lanes: defaultdict[str, list[protos.NodeExecStats]] = defaultdict(list)
    for span in spans:
        device = trace.process_names.get(span.process, "").removesuffix(" Compute")
        arguments = dict(span.arguments)
        name, op_type, label = arguments.get("name", span.name), arguments.get("op", ""), ""
        start, duration = round(span.start), round(span.duration)
        # A snapshot of each output is taken one microsecond before its op ends.
        outputs = snapshots.get((device, name, start + duration - 1), {})
        if op_type not in ("", "unknown") and name != "RecvTensor":
            if "/stream:" in device or "/memcpy" in device:
                name = f"{name}:{op_type}"
            else:
                inputs = (arguments.get(f"input{index}") for index in range(len(arguments)))
                label = f"{name} = {op_type}({', '.join(filter(None, inputs))})"
        lanes[device].append(
            protos.NodeExecStats(
                node_name=name,
                all_start_micros=start,
                all_end_rel_micros=duration,
                timeline_label=label,
                thread_id=int(span.thread) if re.fullmatch("[0-9]{1,9}", span.thread) else 0,
                output=tuple(_outputs(outputs)),
            )
        )
    devices = (
        protos.DeviceStepStats(device=name, node_stats=tuple(nodes))
        for name, nodes in lanes.items()
    )
    return protos.StepStats(dev_stats=tuple(devices))


def _outputs(descriptions: dict[int, str]) -> Iterator[protos.NodeOutput]:
    """Parse snapshots. Each is a `TensorDescription` in text format, less its quotation marks."""
    for slot, text in sorted(descriptions.items()):
        quoted = re.sub(r"(allocator_name: )(.*)", r'\1"\2"', re.sub(DEBUG_MARKER, "", text))
        try:
            description = parse(protos.TensorDescription, quoted, set())
        except ParseError:
            description = None  # the output then has no recorded shape
        yield protos.NodeOutput(slot=slot, tensor_description=description)


def _profile_entry(trace: _ChromeTrace) -> Entry:
    if not trace.is_whole:
        until = trace.covered_until()
    elif len(trace.spans) == _MOST_PROFILER_EVENTS:  # the profiler keeps those that start first
        until = max(span.start for span in trace.spans)
    else:
        return Entry(protos.XSpace, _xspace(trace))
    from .._provenance import Provenance, with_provenance  # declaring its messages is slow

    space = with_provenance(_xspace(trace), Provenance(whole_until_ns=max(round(until * 1000), 0)))
    return Entry(protos.XSpace, space, is_whole=False)


def _xspace(trace: _ChromeTrace) -> protos.XSpace:
    by_process: defaultdict[str, defaultdict[str, list[_ChromeEvent]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for span in trace.spans:
        by_process[span.process][span.thread].append(span)
    return protos.XSpace(planes=tuple(_plane(trace, *item) for item in by_process.items()))


def _plane(
    trace: _ChromeTrace, process: str, threads: dict[str, list[_ChromeEvent]]
) -> protos.XPlane:
    event_ids: dict[tuple[str, str], int] = {}  # by name and display name
    stat_ids: dict[str, int] = {}

    @cache
    def stat(key: str, value: str) -> protos.XStat:
        id = stat_ids.setdefault(key, len(stat_ids) + 1)
        if _WHOLE_NUMBER.fullmatch(value) and key not in ("step_name", "name", "hlo_op"):
            return protos.XStat(metadata_id=id, int64_value=int(value))
        return protos.XStat(metadata_id=id, str_value=value)

    @cache
    def id_and_stats(name: str, arguments: _EventArguments) -> tuple[int, tuple[protos.XStat, ...]]:
        stats = dict(arguments)
        names = (stats.pop("long_name"), name) if "long_name" in stats else (name, "")
        if "annotation" in stats:  # the export drops this stat, which is the outermost annotation
            stats["level 0"] = re.split("#|::", stats["annotation"], maxsplit=1)[0]
        id = event_ids.setdefault(names, len(event_ids) + 1)
        return id, tuple(stat(*item) for item in stats.items())

    def event(span: _ChromeEvent, line_start: int) -> protos.XEvent:
        id, stats = id_and_stats(span.name, span.arguments)
        offset, duration = _picoseconds(span.start - line_start), _picoseconds(span.duration)
        duration = 0 if duration == 1 else duration  # the export gives an instant one picosecond
        return protos.XEvent(metadata_id=id, offset_ps=offset, duration_ps=duration, stats=stats)

    lines = []
    for thread, spans in threads.items():
        # A date is too large to count in picoseconds, so it becomes the line's timestamp.
        start = int(spans[0].start) if spans[0].start > _LONGEST_OFFSET_US else 0
        name = trace.thread_names.get((process, thread), thread)
        events = tuple(event(span, start) for span in spans)
        lines.append(protos.XLine(name=name, timestamp_ns=start * 1000, events=events))
    name = trace.process_names.get(process, process)
    if found := _PLANE_NAME.search(name):  # the host's name may come before the plane's
        name = found[0]
    return protos.XPlane(
        name=name,
        lines=tuple(lines),
        event_metadata={
            id: protos.XEventMetadata(id=id, name=name, display_name=shown)
            for (name, shown), id in event_ids.items()
        },
        stat_metadata={id: protos.XStatMetadata(id=id, name=key) for key, id in stat_ids.items()},
    )


def _picoseconds(micros: float) -> int:
    """Clamp a time that is too large for an int64. The result is still rejected later."""
    return round(max(min(micros, _LONGEST_OFFSET_US), -_LONGEST_OFFSET_US) * 10**6)
