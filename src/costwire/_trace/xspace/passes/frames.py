"""The pass that builds each thread's tree of calls. docs/why.md says whose code is whose."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple, Optional

from ...call_tree import CallTree, Frame, FrameKind, ThreadState
from ...events import NO_PARENT, Role, Thread
from ...intervals import Interval
from ...model import Trace
from ...nesting import nest_events
from ...ops import Op
from ...vocabulary import python
from ...vocabulary.activities import GARBAGE_COLLECTION, Activity
from ...vocabulary.profiles import without_last_number
from .input_waits import add_waits_for_input

_MOST_FILES = 32  # that a frame remembers as the user's. A limit keeps the time linear
# The runtime has several layers of these around and inside every call.
_INSIDE_CALLS = (Activity.DISPATCH, Activity.KERNEL_RUN, Activity.LAUNCH)
# The derived events that are frames. The others, such as compiles, start and end inside frames.
_DERIVED_FRAMES = (Activity.CALL, Activity.MARK, Activity.COLLECTION, Activity.DEVICE_WAIT)
_KINDS = {Activity.CALL: FrameKind.COMPILED, Activity.MARK: FrameKind.STEP}


class _Context(NamedTuple):
    """State that a frame passes to its callees."""

    file: str = ""
    is_library: bool = False
    is_loop: bool = True  # true if the nearest of the user's functions is a loop, or there is none
    user_files: frozenset[str] = frozenset()


def build_call_trees(trace: Trace) -> None:
    """Build a tree for each thread of the program, and add the waits for input that they show.

    Reads: activities, marks, `Trace.driving_threads`. Writes: `Trace.call_trees`, derived events,
    and `parents` for the trees' events.
    """
    _add_marks(trace)
    _add_collections(trace)
    by_thread = _events_by_thread(trace)
    in_order = zip(by_thread, nest_events(trace, by_thread.values(), keeps_order=True))
    trees = {thread: _tree_of(trace, thread, events) for thread, events in in_order}
    trace.call_trees = list(trees.values())
    for thread in trace.threads:
        thread.short_calls = {}
    add_waits_for_input(trace, trees)


def _add_marks(trace: Trace) -> None:
    for section in trace.sections_with(Role.MARK):
        if section.thread.is_host:
            by_name: defaultdict[str, list[Interval]] = defaultdict(list)
            for mark, span in zip(section.types, section.spans):
                by_name[without_last_number(mark.name) or "step"].append(span)
            for name, spans in by_name.items():
                trace.add_derived_events(section.thread, Activity.MARK, name, spans)


def _add_collections(trace: Trace) -> None:
    """Python calls JAX's hook just before each garbage collection, and again just after it."""
    for thread, sections in trace.sections_by_thread(Role.COLLECTOR_HOOK).items():
        hooks = sorted(span for section in sections for span in section.spans)
        spans = ((start, end) for (start, _), (_, end) in zip(hooks[0::2], hooks[1::2]))
        trace.add_derived_events(thread, Activity.COLLECTION, GARBAGE_COLLECTION, spans)


def _events_by_thread(trace: Trace) -> dict[Thread, array[int]]:
    """The events that become frames, for the threads that are not the runtime's."""
    events, found = trace.events, defaultdict[Thread, "array[int]"](lambda: array("I"))
    is_python = [op.name.startswith(python.PREFIX) for op in trace.ops]
    is_frame = [is_python[n] or op.activity not in _INSIDE_CALLS for n, op in enumerate(trace.ops)]
    for section in trace.sections_with(Role.RUNTIME):
        if Role.CALL in section.roles or Role.EAGER_CALL in section.roles:
            continue  # derived events stand for these, without the duplicates
        ops = events.ops[section.slice]
        section.thread.runs_python |= any(is_python[op] for op in set(ops))
        found[section.thread].extend(compress(section.rows, map(is_frame.__getitem__, ops)))
    for thread in trace.threads:
        thread.runs_python |= any(t.name.startswith(python.PREFIX) for t in thread.short_calls)
    calling = set()
    for event in range(events.supporting.stop, len(events)):
        if trace.op_of(event).activity in _DERIVED_FRAMES:
            calling.add(thread := trace.threads[events.threads[event]])
            found[thread].append(event)
    # The threads that Python starts all have the name of the process.
    names = {trace.threads[index].name for index in trace.driving_threads}
    return {
        thread: found[thread]
        for thread in trace.threads
        if found[thread] and (thread.runs_python or thread in calling or thread.name in names)
    }


def _tree_of(trace: Trace, thread: Thread, rows: Sequence[int]) -> CallTree:
    """`rows` must be in order of their starts, with each parent before its children."""
    events, tree = trace.events, CallTree(thread.name, thread.index in trace.driving_threads)
    starts, durations, ops, parents = events.starts, events.durations, events.ops, events.parents
    callees: dict[Frame | None, dict[int, Frame]] = {None: {}}  # by op
    open_events, open_frames = [NO_PARENT], list[Optional[Frame]]([None])
    for event in rows:
        while open_events[-1] != parents[event] and len(open_events) > 1:
            del open_events[-1], open_frames[-1]
        caller = open_frames[-1]
        if not (frame := callees[caller].get(ops[event])):
            op = trace.op_of(event)
            frame = callees[caller][ops[event]] = Frame(python.short_name(op), op, caller)
            callees[frame] = {}
            tree.frames.append(frame)
        frame.spans.starts.append(starts[event])
        frame.spans.ends.append(starts[event] + durations[event])
        open_events.append(event)
        open_frames.append(frame)
    while thread.short_calls:  # one at a time, as they can be large
        event_type, spans = thread.short_calls.popitem()
        assert event_type.op is not None
        tree.short_calls[event_type.op] = spans.shifted(-trace.facts.origin)
    _label(tree, trace)
    return tree


def _label(tree: CallTree, trace: Trace) -> None:
    for frame in reversed(tree.frames):
        op = frame.op
        is_main_call = op.activity is Activity.CALL and op.subject in trace.main_functions
        frame.is_loop |= is_main_call or op.activity is Activity.MARK
        if frame.caller:
            frame.caller.is_loop |= frame.is_loop
    contexts: dict[Frame | None, _Context] = {None: _Context()}
    for frame in tree.frames:
        contexts[frame] = _context_inside(frame, contexts[frame.caller])
        frame.kind = _kind(frame.op, contexts[frame])
        frame.state = _state(frame)


def _context_inside(frame: Frame, caller: _Context) -> _Context:
    op, file = frame.op, frame.op.source_file
    if op.activity is Activity.CALL:
        return caller._replace(file="", is_library=True)
    if not file or file in python.DECORATORS:
        return caller
    if op.activity is not Activity.FRAME or python.is_entry(file):
        is_users = False
    elif file in caller.user_files:
        is_users = True
    elif caller.is_library:
        siblings = python.CALLERS_OF_USER_CODE.get(caller.file)
        is_users = siblings is not None and file not in siblings and file != caller.file
    else:  # an unknown file is usually a library's, unless the loop itself calls it
        is_users = caller.is_loop
    if not is_users:
        return caller._replace(file=file, is_library=True)
    files = caller.user_files
    if len(files) < _MOST_FILES:
        files |= {file}
    return _Context(file, False, frame.is_loop, files)


def _kind(op: Op, context: _Context) -> FrameKind:
    if op.activity in _KINDS:
        return _KINDS[op.activity]
    if python.WRAPPER.match(op.name):
        return FrameKind.WRAPPER
    if context.is_library or op.activity is not Activity.FRAME:
        return FrameKind.LIBRARY
    if op.source_line:
        return FrameKind.FUNCTION
    return FrameKind.LIBRARY if python.NO_ANNOTATION.search(op.name) else FrameKind.ANNOTATION


def _state(frame: Frame) -> ThreadState:
    name = frame.op.name
    if python.BLOCKS.match(name):
        return ThreadState.BLOCKED
    if name == python.SLEEP:
        return ThreadState.ASLEEP
    may_be_python = frame.op.activity in (Activity.FRAME, Activity.COLLECTION)
    if may_be_python and python.INTERPRETED.match(name):
        return ThreadState.PYTHON
    return ThreadState.NATIVE
