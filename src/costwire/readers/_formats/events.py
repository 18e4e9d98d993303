"""Run metadata in TensorBoard's event files.

TensorFlow 1 writes it as `Event.tagged_run_metadata`. TensorFlow 2 writes a summary that
holds it as a string tensor, under the name of a plugin.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ... import protos
from ..._decode import decode
from ..._encode import encode
from ..._errors import DecodeError, Error
from ..._notes import Importance, Note, counted, listed
from .._record import Entry, ReadOptions, Record
from .frames import CheckedFrames, FramedBytes, Writable, write_tfrecords

FILE_VERSION = "brain.Event:"

_PLUGINS = ("graph_run_metadata", "graph_run_metadata_graph", "graph_tagged_run_metadata")
# The fields that show what an event holds. Decoding just these avoids copying images and traces.
_OUTLINE = (
    "tagged_run_metadata.tag",
    "summary.value.tag",
    "summary.value.metadata.plugin_data.plugin_name",
    "summary.value.tensor.dtype",
    "summary.value.tensor.tensor_shape.dim.size",
)
# What else an event can hold, and what to call that.
_OTHER_CONTENT = {
    "graph_def": "graph",
    "meta_graph_def": "graph",
    "log_message": "log message",
    "session_log": "session log",
}
_OUTLINE_TO_CONVERT = (*_OUTLINE, *_OTHER_CONTENT)


def write_events(stream: Writable, records: Iterable[Record]) -> None:
    """Write an event file to a buffered binary stream.

    Each record holds an `Event`, a `RunMetadata` or a `StepStats`. By default the step is
    the record's position, the tag is `step<N>`, and the time is now.
    """
    write_tfrecords(stream, map(encode, _events(records)))


def _events(records: Iterable[Record]) -> Iterator[protos.Event]:
    events = (_event(record, position) for position, record in enumerate(records))
    first = next(events, None)
    if first is None or first.file_version is None:
        started = first.wall_time if first else time.time()
        yield protos.Event(wall_time=started, file_version=f"{FILE_VERSION}2")
    if first:
        yield first
        yield from events


def _event(record: Record, position: int) -> protos.Event:
    message = record.message
    if isinstance(message, protos.Event):
        return message
    if isinstance(message, protos.StepStats):
        message = protos.RunMetadata(step_stats=message)
    if not isinstance(message, protos.RunMetadata):
        name = type(message).__qualname__
        raise Error(f"an event file holds RunMetadata, StepStats or Event, not {name}")
    step = position if record.step is None else record.step
    tag = f"step{step}" if record.tag is None else record.tag
    return protos.Event(
        wall_time=time.time() if record.time is None else record.time,
        step=step,
        tagged_run_metadata=protos.TaggedRunMetadata(tag=tag, run_metadata=encode(message)),
    )


def all_events(frames: CheckedFrames) -> Iterator[Entry]:
    for frame in frames:
        if frames.check(frame):
            entry = Entry(protos.Event, frame.body, offset=frame.offset)
            event = _outline(frame, ("step", "wall_time"))
            yield entry._replace(step=event.step, time=event.wall_time) if event else entry


def _outline(frame: FramedBytes, only: tuple[str, ...]) -> Any:
    """Decode only some fields of an event.

    Return None if it is damaged. The damage is reported or salvaged when it is decoded in full.
    """
    try:
        return decode(protos.Event, frame.body, only=only)
    except DecodeError:
        return None


def run_metadata_entries(frames: CheckedFrames, options: ReadOptions) -> Iterator[Entry]:
    """Yield the run metadata in an event file, without fully decoding its other events."""
    only = _OUTLINE_TO_CONVERT if options.is_converting else _OUTLINE
    tags: set[str] = set()  # only the first summary of a tag has to name its plugin
    left_out: Counter[str] = Counter()
    has_runs = False
    for frame in frames:
        outline = _outline(frame, only)
        if _may_have_runs(outline, frame, frames, tags):
            runs = _runs_in(frame, tags, options)
            has_runs |= bool(runs)
            yield from runs
        if outline and options.is_converting:
            left_out.update(_other_content(outline, tags))
    options.notes.extend(_closing_notes(left_out, has_runs, frames.count))


def _may_have_runs(outline: Any, frame: FramedBytes, frames: CheckedFrames, tags: set[str]) -> bool:
    """Tell whether to decode the event in full.

    This also verifies the checksum of any event that holds a run, or that may have held one before
    it was damaged.
    """
    values = _summary_values(outline)
    if not outline or outline.tagged_run_metadata or any(_is_run(v, tags) for v in values):
        return frames.check(frame)
    if not values or any(map(_could_be_a_damaged_run, values)):
        frames.check(frame, is_needed=False)
    return False


def _other_content(outline: Any, tags: set[str]) -> list[str]:
    """Name each thing in the event that is not run metadata."""
    nouns = ["summary value" for value in _summary_values(outline) if not _is_run(value, tags)]
    return nouns + [noun for name, noun in _OTHER_CONTENT.items() if getattr(outline, name)]


def _closing_notes(left_out: Counter[str], has_runs: bool, event_count: int) -> list[Note]:
    if left_out:
        what = listed([counted(count, noun) for noun, count in sorted(left_out.items())], "and")
        return [Note(f"Left out {what}; --type Event keeps them.")]
    if has_runs:
        return []
    events = counted(event_count, "event")
    text = f"The file has no run metadata in its {events}; --type Event reads those."
    return [Note(text, importance=Importance.EXPECTED)]


def _runs_in(frame: FramedBytes, tags: set[str], options: ReadOptions) -> list[Entry]:
    entry = Entry(protos.Event, frame.body, offset=frame.offset)
    sound = entry.salvaged(options.notes) if options.salvage else entry
    if sound is None:
        return []
    event: Any = sound.message()
    runs = []
    if event.tagged_run_metadata:
        runs.append((event.tagged_run_metadata.tag, event.tagged_run_metadata.run_metadata))
    for value in _summary_values(event):
        if value.tensor and _is_run(value, tags):
            tags.add(value.tag)
            runs += [(value.tag, data) for data in value.tensor.string_val]
    return [
        Entry(protos.RunMetadata, data, event.step, tag, event.wall_time, None, frame.offset)
        for tag, data in runs
    ]


def _summary_values(event: Any) -> tuple[Any, ...]:
    return event.summary.value if event and event.summary else ()


def _is_run(value: Any, tags: set[str]) -> bool:
    if value.metadata and value.metadata.plugin_data:
        return value.metadata.plugin_data.plugin_name in _PLUGINS
    return value.tag in tags


def _could_be_a_damaged_run(value: Any) -> bool:
    tensor = value.tensor
    is_string = tensor is not None and tensor.dtype == protos.DataType.DT_STRING
    return is_string and not (tensor.tensor_shape and tensor.tensor_shape.dim)
