"""Reading the JSON of a Chrome trace, and telling which program wrote it.

TensorFlow's `timeline.json` is made from step stats, and the profiler's `trace.json.gz` from an
`XSpace`. `_chrome_messages` turns each back into that message.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from .._errors import ParseError
from .._limits import too_deep
from .._notes import loss
from ..text._common import located
from ._diagnose import DamageError, TooLargeError
from ._record import ReadOptions

_OPENING = re.compile(r'\s*(?:\{.*?"traceEvents"\s*:\s*\[|\[(?=\s*\{[^\]]*?"ph"\s*:))', re.DOTALL)
_IN_A_STRING = re.compile(r'\s*"(?:\s|\\[nrt])*\{.*?\\"traceEvents\\"', re.DOTALL)
_SEPARATOR = re.compile(r"\s*(,?)\s*")
_SEARCHED = 1 << 16  # characters before the events
_LATEST_US = 2**62 // 1000

Arguments = tuple[tuple[str, str], ...]


class Span(NamedTuple):
    """An event with a duration. Times are in microseconds."""

    process: str
    thread: str
    name: str
    start: float
    duration: float
    arguments: Arguments
    category: str


class ChromeTrace:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.snapshots: list[tuple[str, str, float, str]] = []  # process, tensor, time, its text
        self.process_names: dict[str, str] = {}
        self.thread_names: dict[tuple[str, str], str] = {}
        self.unpaired = 0  # events that only begin or end something
        self.is_whole = True
        self._shared: dict[Any, Any] = {}  # equal values, of which a large trace has many

    def add(self, event: Any) -> None:
        """Raise `ValueError` or `TypeError` if the event is malformed."""
        if type(event) is not dict:
            raise TypeError
        phase, name, arguments = (
            event.get("ph"),
            _text(event.get("name", "")),
            event.get("args") or {},
        )
        process, thread = _text(event.get("pid")), _text(event.get("tid"))
        if phase == "X":
            pairs = tuple((_text(key), _text(value)) for key, value in dict(arguments).items())
            texts = process, thread, name, pairs, _text(event.get("cat", ""))
            process, thread, name, pairs, category = map(self._shared.setdefault, texts, texts)
            times = _time(event.get("ts")), _time(event.get("dur", 0))
            self.spans.append(Span(process, thread, name, *times, pairs, category))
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


def read_chrome_trace(text: str, options: ReadOptions) -> ChromeTrace:
    """Events are parsed one at a time, as the whole tree would take ten times the text's size."""
    trace = ChromeTrace()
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


def _add_events(trace: ChromeTrace, text: str) -> tuple[str, str, int] | None:
    """If there is damage, return what it is, the text that has it, and its offset."""
    start = 0
    try:
        if text.lstrip().startswith('"'):  # json.dump(text, file) encodes a second time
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
    """Any JSON value as text that protobuf can hold, which half a surrogate pair is not."""
    text = value if type(value) is str else "" if value is None else str(value)
    return text if text.isascii() else text.encode(errors="replace").decode()


def _time(value: Any) -> float:
    time: float = value if type(value) in (int, float) else float(value)
    if not abs(time) < _LATEST_US:  # true for NaN too
        raise ValueError
    return time
