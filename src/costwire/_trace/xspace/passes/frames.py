"""The pass that tells the user's functions from those of libraries. docs/why.md gives the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...events import NO_PARENT, Role, Section, Thread
from ...intervals import Interval, TimeSet
from ...model import Trace
from ...ops import Op
from ...vocabulary import python
from ...vocabulary.activities import COMPILING, Activity
from ..load.classifier import SHORTEST_FRAME

_MOST_FILES = 32  # that a frame remembers as the user's. A limit keeps the time linear


class _Context(NamedTuple):
    """State that a Python frame passes to its callees."""

    file: str = ""
    is_library: bool = False
    is_loop: bool = True  # a step starts inside the nearest of the user's frames
    user_files: frozenset[str] = frozenset()
    is_fetching: bool = False  # it is inside a wait for input


class _FrameLabel(NamedTuple):
    activity: Activity | None
    starts_fetching: bool
    context: _Context


def label_frames(trace: Trace) -> None:
    """Give each `FRAME` its final activity, and add the waits for Python's queues and iterators.

    Reads: `parents`, the calls and compiles, `Trace.driving_threads`. Writes: the column `ops`,
    derived events, `Thread.runs_python`.
    """
    events = trace.events
    is_python = [op.name.startswith(python.PREFIX) and op.activity is not None for op in trace.ops]
    is_frame = [op.activity is Activity.FRAME for op in trace.ops]
    found = list(events.with_ops([a or b for a, b in zip(is_python, is_frame)]))
    if not found:
        return
    by_thread: defaultdict[int, list[int]] = defaultdict(list)
    by_activity: defaultdict[Activity | None, list[int]] = defaultdict(list)
    # Most frames are the compiler's. Their time already has a cause, so they need no activity.
    compiling = trace.times_doing(*COMPILING)
    for event, time in zip(found, compiling.lengths_within(events.spans(found))):
        if events.durations[event] >= SHORTEST_FRAME and time < events.durations[event]:
            by_thread[events.threads[event]].append(event)
        elif is_frame[events.ops[event]]:
            by_activity[None].append(event)
    calls: defaultdict[int, list[int]] = defaultdict(list)
    for event in trace.events_doing(Activity.CALL):
        calls[events.threads[event]].append(event)
    marks = trace.sections_by_thread(Role.MARK)
    for index, frames in by_thread.items():
        thread = trace.threads[index]
        thread.runs_python = any(is_python[events.ops[event]] for event in frames)
        if thread.runs_python or index in trace.driving_threads:
            for event, activity in _activities(trace, thread, frames, calls[index], marks[thread]):
                by_activity[activity].append(event)
        else:  # a thread of the runtime
            by_activity[None] += frames
    by_activity.pop(Activity.FRAME, None)
    for activity, changed in by_activity.items():
        trace.set_activity(changed, activity)


def _activities(
    trace: Trace, thread: Thread, frames: list[int], calls: list[int], marks: Sequence[Section]
) -> Iterator[tuple[int, Activity | None]]:
    """Yield the activity of each `FRAME` on one thread, and then add its waits for input."""
    events, in_calls = trace.events, TimeSet.of(trace.events.spans(calls))
    main_calls = [event for event in calls if trace.op_of(event).subject in trace.main_functions]
    starts = [events.starts[call] for call in main_calls]
    starts += (start for section in marks for start in section.starts)
    step_starts = TimeSet.of_intervals((start, start + 1) for start in starts)
    contexts = {NO_PARENT: _Context()}
    labels: dict[tuple[int, _Context, bool, bool], _FrameLabel] = {}  # every step repeats them
    fetches: defaultdict[str, list[Interval]] = defaultdict(list)
    for event, caller in events.as_tree(frames):
        index, (start, end) = events.ops[event], events.span(event)
        op, is_loop = trace.ops[index], step_starts.length_within(start + 1, end) > 0
        key = index, contexts[caller], is_loop, start in in_calls
        label = labels.get(key) or labels.setdefault(key, _label(op, *key[1:]))
        contexts[event] = label.context
        if label.starts_fetching:
            fetches[op.subject].append((start, end))
        if op.activity is Activity.FRAME:
            yield event, label.activity
    if thread.index in trace.driving_threads:
        for subject, spans in fetches.items():
            # A future feeds the loop only if most steps wait for one.
            if subject != python.FUTURE or 2 * len(spans) > len(main_calls):
                trace.add_derived_events(thread, Activity.INPUT_WAIT, subject, spans)


def _label(op: Op, caller: _Context, is_loop: bool, is_in_call: bool) -> _FrameLabel:
    context = _context_inside(op, caller, is_loop, is_in_call)
    # A `with` statement also calls `next`, on the generator that its context manager is made of.
    may_fetch = not (is_loop or caller.is_fetching or caller.file == python.CONTEXT_MANAGERS)
    starts_fetching = may_fetch and not is_in_call and bool(python.FETCHES.match(op.name))
    if starts_fetching:
        context = context._replace(is_fetching=True)
    return _FrameLabel(_activity(op, context, is_loop), starts_fetching, context)


def _context_inside(op: Op, caller: _Context, is_loop: bool, is_in_call: bool) -> _Context:
    function = python.FUNCTION.fullmatch(op.name)
    if not function:  # a built-in function or an annotation, which has no file
        is_runtime = is_in_call and not caller.user_files
        return caller._replace(is_library=True) if is_runtime else caller
    file = function[1].rpartition(":")[0]
    if file in python.DECORATORS:  # they wrap the user's functions as well as a library's
        return caller
    if op.activity is not Activity.FRAME or python.is_entry(file):
        is_users = False
    elif caller.is_library:
        siblings = python.CALLERS_OF_USER_CODE.get(caller.file)
        is_users = siblings is not None and file not in siblings and file != caller.file
    else:  # an unknown file is usually a library's, unless the loop itself calls it
        is_users = caller.is_loop
    if is_users or (file in caller.user_files and op.activity is Activity.FRAME):
        files = caller.user_files
        files = files | {file} if len(files) < _MOST_FILES else files
        return _Context(file, False, is_loop, files, caller.is_fetching)
    return caller._replace(file=file, is_library=True)


def _activity(op: Op, context: _Context, is_loop: bool) -> Activity | None:
    if python.BLOCKS.match(op.name):
        return Activity.BLOCKED
    if (op.source_line or "").rpartition(":")[0] in python.WRAPPERS:
        return None
    if not context.is_library and (op.source_line or not python.NO_ANNOTATION.search(op.name)):
        return Activity.LOOP if is_loop else Activity.FRAME
    return None if is_loop else Activity.LIBRARY
