"""The pass that builds each thread's tree of calls. docs/method/why.md says whose code is whose."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, repeat
from operator import add, neg
from typing import Any, NamedTuple

from ...call_tree import CallTree, Frame, FrameKind, ThreadState
from ...events import Role, ShortFrames, Thread
from ...intervals import Interval
from ...model import DAY_PS, Trace
from ...nesting import Key, Part, in_order, parts_of
from ...ops import Kind, Op
from ...vocabulary import python
from ...vocabulary.activities import GARBAGE_COLLECTION, Activity
from ...vocabulary.profiles import without_last_number
from .input_waits import add_waits_for_input

_NEVER = 2**63
_CALLS_IN_LISTS = 20_000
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


def build_call_trees(trace: Trace, wants_whole_trees: bool) -> None:
    """Build a tree for each thread of the program, and add the waits for input that they show.

    Reads: activities, marks, `Trace.driving_threads`.
    Writes: `Trace.call_trees`, `Trace.whole_call_trees`, derived events.
    """
    _add_marks(trace)
    _add_collections(trace)
    by_thread, ranks = _events_by_thread(trace), _Ranks(trace)
    trees = {}
    for thread, rows in by_thread.items():
        tree = _tree_of(trace, thread, parts_of(trace.events, rows, ranks.by_index), ranks)
        for event_type, calls in reversed(thread.short_calls.items()):
            assert event_type.op is not None
            tree.short_calls[event_type.op] = calls.shifted(-trace.facts.origin)
        trees[thread] = tree
    trace.call_trees = list(trees.values())
    if wants_whole_trees:
        whole = (
            _whole_tree(trace, thread, by_thread.get(thread, ()), ranks) or trees.get(thread)
            for thread in trace.threads
        )
        trace.whole_call_trees = list(filter(None, whole))
    for thread in trace.threads:
        thread.short_calls, thread.short_frames = {}, None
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
        if found[thread]
        if thread.runs_python or thread in calling or thread.name in names
    }


class _Ranks:
    """Numbers the ops that can be frames. Of two calls with equal times, the first is outside."""

    def __init__(self, trace: Trace) -> None:
        tables = (thread.short_frames.types for thread in trace.threads if thread.short_frames)
        short = [each.op for types in tables for each in types.values() if each.op]
        frames = (op for op in dict.fromkeys(trace.ops + short) if op.kind is Kind.RUNTIME)
        self.ops = sorted(frames, key=lambda op: op.name)
        self.of: dict[Op | None, int] = {op: rank for rank, op in enumerate(self.ops)}
        self.by_index = {index: self.of[op] for index, op in enumerate(trace.ops) if op in self.of}


def _whole_tree(
    trace: Trace, thread: Thread, rows: Sequence[int], ranks: _Ranks
) -> CallTree | None:
    """The thread's tree with its short frames too, if those were kept."""
    if not (short := thread.short_frames):
        return None
    keys = (key for batch in short.batches for key in set(batch[0]))
    if not rows and not any(short.types[key].name.startswith(python.PREFIX) for key in keys):
        return None
    parts = parts_of(trace.events, rows, ranks.by_index)
    tree = _tree_of(trace, thread, chain(parts, _parts_of_short_frames(trace, short, ranks)), ranks)
    tree.has_all_frames = True
    return tree


def _parts_of_short_frames(trace: Trace, frames: ShortFrames, ranks: _Ranks) -> Iterator[Part]:
    """As in the table, a frame is left out if it takes no time, or is over a day from the ops."""
    line_start, types, batches = frames
    shift = line_start - trace.facts.origin
    by_key = {key: ranks.of[each.op] for key, each in types.items()}

    def keys(ids: Sequence[Any], offsets: Sequence[int], durations: Sequence[int]) -> Iterator[Key]:
        starts = map(add, offsets, repeat(shift))
        rows = zip(starts, map(neg, durations), map(by_key.__getitem__, ids), repeat(0))
        return compress(rows, durations)

    while batches:  # so that each is freed once it is in the tree
        ids, offsets, durations = batches.pop()
        if -DAY_PS <= (first := min(offsets) + shift) <= trace.span + DAY_PS:
            yield first, keys(ids, offsets, durations)


def _tree_of(trace: Trace, thread: Thread, parts: Iterable[Part], ranks: _Ranks) -> CallTree:
    """A call is inside the innermost earlier one that does not end before it."""
    tree = CallTree(thread.name, thread.index in trace.driving_threads)
    # This loop can run millions of times, so it keeps the innermost open call in local variables.
    callees: dict[int, Any] = {}  # by rank: the frame's callees, and its newest starts and ends
    newest: list[tuple[dict[int, Any], list[int], list[int]]] = []  # the same, for each frame
    callers: dict[int, Frame | None] = {id(callees): None}
    open_end, outer_calls, unstored = _NEVER, list[Any](), 0
    for keys in in_order(parts):
        for start, negated_duration, rank, _ in keys:
            end = start - negated_duration
            while open_end < end:
                open_end, callees = outer_calls.pop()
            outer_calls.append((open_end, callees))
            if rank not in callees:
                op = ranks.ops[rank]
                frame = Frame(python.short_name(op), op, callers[id(callees)])
                callees[rank] = {}, [], []
                newest.append(callees[rank])
                callers[id(callees[rank][0])] = frame
                tree.frames.append(frame)
            open_end = end
            callees, starts, ends = callees[rank]
            starts.append(start)
            ends.append(end)
        unstored += len(keys)
        if unstored > _CALLS_IN_LISTS + 4 * len(newest):  # this keeps the time linear
            _store_times(tree.frames, newest)
            unstored = 0
    _store_times(tree.frames, newest)
    _label(tree, trace)
    return tree


def _store_times(frames: list[Frame], newest: list[tuple[Any, list[int], list[int]]]) -> None:
    """Times gather in lists first, as adding them to an array one by one is far slower."""
    for frame, (_, starts, ends) in zip(frames, newest):
        if starts:
            frame.spans.starts.fromlist(starts)
            frame.spans.ends.fromlist(ends)
            starts.clear()
            ends.clear()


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
