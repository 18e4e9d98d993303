"""Building a trace from an `XSpace`: load its events, then run the passes.

docs/method/profiles.md describes the method. Each pass's docstring says what it reads and writes.
Their order follows these rules:

1. Times come first. Until `align_clocks`, they count from the profile's date and not from the
   trace's start, and a pass may still remove rows. After it, no op changes its row.
2. Ops are named before events are nested, as names break ties between events with equal times.
3. Events are nested by their recorded times. An asynchronous op is lengthened afterwards, so that
   the ops which run meanwhile do not count as its children.
4. Functions get their final names before steps are found, as calls can make the steps.
5. Steps come before whatever is counted by step. One step is chosen only near the end, so that its
   figures are those that it has in the whole profile.
6. A pass that only some analyses need may add events or fill in empty fields. It never changes a
   time, a step or an op's name, so every command gives the same figures.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

from ...readers._record import Entry
from ..model import Trace
from ..requirements import Requirements
from .load.loader import load_events
from .passes.activities import add_autotuning, label_activities
from .passes.command_buffers import name_kernels_in_command_buffers
from .passes.frames import build_call_trees
from .passes.instructions import find_programs_of_ops
from .passes.main_calls import add_pending_calls, keep_versions
from .passes.memory import add_plans, replay_memory
from .passes.namesakes import tell_namesakes_apart, tell_training_from_evaluation
from .passes.naming import (
    drop_work_of_containers,
    name_ops,
    split_copies_from_sorts,
)
from .passes.program_runs import ProgramRuns
from .passes.recording import note_cheap_ops, note_untraced_devices, set_recording
from .passes.steps import assign_steps, choose_steps
from .passes.table import (
    drop_pool_events,
    drop_supporting_events,
    join_sections,
    link_launches,
    nest,
)
from .passes.times import (
    align_clocks,
    end_kernels_in_turn,
    extend_asynchronous_ops,
    find_asynchronous_ends,
)


def profile_traces(
    entries: Iterable[Entry], requirements: Requirements, step: int | None
) -> Iterator[Trace]:
    """Each profile is one trace."""
    # Loading one profile ahead frees the bytes of the one before, so its passes need less memory.
    previous = None
    for loaded in map(partial(load_events, requirements=requirements), entries):
        if previous:
            yield build_trace(previous, requirements, step)
        previous = loaded
    if previous:
        yield build_trace(previous, requirements, step)


def build_trace(trace: Trace, requirements: Requirements, only_step: int | None) -> Trace:
    """Run the passes on what `load_events` returned. Nothing changes the trace after this."""
    join_sections(trace)
    note_untraced_devices(trace)
    end_kernels_in_turn(trace)
    align_clocks(trace)

    name_kernels_in_command_buffers(trace)
    find_programs_of_ops(trace)
    name_ops(trace, requirements)
    split_copies_from_sorts(trace)

    find_asynchronous_ends(trace)
    drop_pool_events(trace)
    nest(trace)
    extend_asynchronous_ops(trace)

    runs = ProgramRuns(trace)
    # A trimmed profile keeps one step's ops, so its other calls cannot be classified.
    if not trace.facts.is_trimmed:
        tell_training_from_evaluation(trace)
        tell_namesakes_apart(trace, runs)
    assign_steps(trace, runs, requirements)

    if requirements.memory_records:
        replay_memory(trace, requirements, only_step)
    if requirements.causes:
        label_activities(trace)
        build_call_trees(trace, wants_whole_trees=bool(requirements.all_frames_up_to))
        if not requirements.trimming:
            add_pending_calls(trace, runs)
        add_autotuning(trace)
        if trace.steps and only_step is None and not trace.facts.is_trimmed:
            set_recording(trace)
    del runs  # it has a column for every op
    if requirements.work:
        drop_work_of_containers(trace)
        note_cheap_ops(trace)
    if requirements.runtime_events:
        link_launches(trace)

    if only_step is not None:
        choose_steps(trace, only_step)
    if requirements.causes:
        keep_versions(trace)
    if requirements.peaks:
        add_plans(trace, requirements)
    if not requirements.trimming:
        drop_supporting_events(trace)
    return trace
