"""Reading the events of an `XSpace` that an analysis needs, and sorting them by role."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from operator import attrgetter

from ... import DecodeError, replace
from ..._limits import current_limits
from ..._notes import Note, detail, listed
from ...readers._record import PROVENANCE_NAME, Entry, Meter
from ..fields import items
from ..model import Process
from ..requirements import Requirements
from ..work.chips import chip_of
from .batches import device_clock_skew, line_start_ps, on_profile_clock, profile_start_ns
from .event_reader import EventReader
from .event_types import LOSS_EVENT, Classifier, Classify, EventType, Role
from .libraries import libraries_in
from .lines import (
    FRAMEWORK_OPS,
    HEADER_FIELDS,
    LINE_DEPTH,
    MODULES,
    XLA_OPS,
    DeviceLines,
    Line,
    lines_by_plane,
)
from .plane import PLANE_FIELDS, Plane, stat_names
from .profile import Profile, Recorded, Thread

DEVICE_PLANES = ("/device:", "/custom:", "GPU:")
PLANE_WITHOUT_LINES = ("id", "name", "event_metadata", "stat_metadata", "stats")
# Only a host that drives an accelerator has events with these in their names.
ACCELERATOR_CALLS = ("tpu::", "TpuExecute", "TpuLoadedExecutable", "LaunchKernel", "GraphLaunch")
CPU_RUNTIME = "ThunkExecutor::Execute"
LOSS_REMARK = "Detected GPU events dropped"

_LONGEST_REMARK = 300
# The profiler's own words can name folders and hosts.
_HAS_REMARK = "The profiler reported an error or a warning, which costwire ops shows."
_DERIVED = detail(
    "Left out {} such as name scopes and modules, whose time is that of the ops.", "device line"
)
_IDLE_DEVICES = detail("No ops are recorded on {}.", "device plane")


def load_profile(entry: Entry, requirements: Requirements) -> Profile:
    entry = entry._replace(content=entry.encoded())
    profile = _load_events(entry, requirements)
    trace = profile.trace
    host = next(items(entry, "hostnames"), "") or host_in_file_name(entry.file)
    trace.process = Process(host, profile.start_ns)
    for remark in chain(items(entry, "errors"), items(entry, "warnings")):
        text = f"The profiler says: {remark[:_LONGEST_REMARK]}"
        is_loss = remark.startswith(LOSS_REMARK)
        note = Note(text, shareable=_HAS_REMARK, is_loss=is_loss)
        trace.notes[note] = trace.memory.notes[note] = 1
        profile.reports_a_loss |= is_loss
    return profile


def _load_events(entry: Entry, requirements: Requirements) -> Profile:
    with located_errors(entry):
        lines = lines_by_plane(entry.content)
        stamps = _timestamps(lines)
        profile = _load_planes(entry, lines, requirements)
        if _timestamps(lines) != stamps:  # one follows its line's events, which is valid but rare
            profile = _load_planes(entry, lines, requirements)
        if not profile.having(Role.OP) and not requirements.runtime_events:  # they are all there is
            profile = _load_planes(entry, lines, requirements._replace(runtime_events=True))
    return profile


def host_in_file_name(file: str | None) -> str:
    host, suffix, _ = os.path.basename(file or "").partition(".xplane.pb")
    return host if suffix else ""


@contextmanager
def located_errors(entry: Entry) -> Iterator[None]:
    """Let the general decoder say where any damage is, which the event reader does not track."""
    if current_limits().max_depth < LINE_DEPTH + 2:  # too low for an event's stats
        _raise_first_error(entry)
    try:
        yield
    except DecodeError:
        _raise_first_error(entry)
        raise


def _raise_first_error(entry: Entry) -> None:
    entry, errors = entry._replace(meter=None), []
    around_events = (*PLANE_FIELDS, *(f"lines.{name}" for name in HEADER_FIELDS))
    for path, fields in (("planes.lines.events", None), ("planes", around_events)):
        try:
            deque(items(entry, path, fields), maxlen=0)
        except DecodeError as error:
            errors.append(error)
    if errors:  # the earliest, with the most exact path
        raise min(errors, key=lambda error: (error.offset, -error.path.count("."))) from None


def _timestamps(all_lines: list[list[Line]]) -> list[int]:
    return [line.header.timestamp_ns for line in chain(*all_lines)]


def _load_planes(entry: Entry, all_lines: list[list[Line]], requirements: Requirements) -> Profile:
    outlines = list(items(entry, "planes", ("name", "stats", "stat_metadata.name")))
    # Links lead from one plane's work to another's steps, and from an XLA op to its end.
    has_several_planes = sum(map(bool, all_lines)) > 1
    has_xla = any(s.name == "hlo_op" for plane in outlines for s in plane.stat_metadata.values())
    wanted = stat_names(requirements, with_links=has_several_planes or has_xla)
    start_ns = profile_start_ns(_timestamps(all_lines), (Plane(own, wanted) for own in outlines))
    marks = None
    if not entry.is_whole or any(outline.name == PROVENANCE_NAME for outline in outlines):
        from ...readers._provenance import provenance_in  # few profiles have any

        marks = provenance_in(outlines)
        if not entry.is_whole:
            marks = replace(marks, whole_until_ns=marks.whole_until_ns or 0)
        start_ns = marks.start_ns if marks.steps else start_ns
    del outlines
    loader = _Loader(entry, Profile(start_ns, marks), requirements)
    # One at a time, as the names in a plane can take more memory than its events.
    planes = (Plane(message, wanted) for message in items(entry, "planes", PLANE_FIELDS))
    for plane, lines in zip(planes, all_lines):
        classifier = Classifier(plane, requirements, follows_links=has_several_planes)
        add = loader.add_device if plane.name.startswith(DEVICE_PLANES) else loader.add_host
        add(plane, lines, classifier)
    if loader.side_lines:
        names = listed([repr(name) for name in loader.side_lines], "and")
        text = f"The time on the device lines {names} is not counted."
        loader.profile.trace.notes[detail(text)] = 1
    return loader.profile


class _Loader:
    def __init__(self, entry: Entry, profile: Profile, requirements: Requirements) -> None:
        self.data, self.meter, self.profile = entry.content, entry.meter or Meter(), profile
        self.requirements, self.notes = requirements, profile.trace.notes
        self.side_lines: dict[str, None] = {}

    def add_host(self, plane: Plane, lines: Sequence[Line], classifier: Classifier) -> None:
        for program, data in plane.hlo_protos():
            self.profile.compiled.append(program)
            for key in program:
                self.profile.hlo.setdefault(key, []).append(data)
        names = "\n".join(["", *plane.event_names])
        self.profile.runs_xla_on_cpu |= CPU_RUNTIME in names
        if self.requirements.causes:
            self.profile.trace.libraries |= libraries_in(names)
        self.profile.drives_a_device |= any(call in names for call in ACCELERATOR_CALLS)
        reader = classifier.host_reader()
        for line in lines:
            self._add_line(plane, line, reader, None).is_host = True

    def add_device(self, plane: Plane, all_lines: Sequence[Line], classifier: Classifier) -> None:
        """Count each piece of work once: from the kernels, or else from the best derived line."""
        for line in all_lines:  # their names decide which are read
            line.read_rest(self.data, line.first_event)
        profile, lines = self.profile, DeviceLines(all_lines)
        own_skew = device_clock_skew(self.data, plane, all_lines)
        profile.trace.chips[plane.name] = chip_of(plane.stats)
        profile.has_device_events |= any(line.first_event < line.end for line in all_lines)
        profile.has_device_planes |= any(unit in plane.name for unit in ("GPU:", "TPU:"))
        profile.reports_a_loss |= plane.stats.get("dropped_traces", 0) > 0
        self.side_lines.update(dict.fromkeys(line.header.name for line in lines.side))
        first_thread = len(profile.threads)

        def add(
            chosen: list[Line], classify: Classify, skew: int | None = own_skew
        ) -> list[Thread]:
            reader = classifier.reader(classify)
            return [self._add_line(plane, line, reader, skew) for line in chosen]

        def ops() -> Iterable[EventType]:
            found = (thread.events.get(Role.OP) for thread in profile.threads[first_thread:])
            return chain.from_iterable(own.types for own in found if own)

        add(lines.steps, classifier.on_step_line)
        add(lines.side if LOSS_EVENT in plane.event_names else [], classifier.on_side_line)
        for thread in add(lines.streams, classifier.on_stream):
            thread.is_stream = True
        xla_ops = lines.derived_named(XLA_OPS)
        has_known_lines = lines.streams or xla_ops
        add(
            lines.unknown,
            classifier.on_extra_line if has_known_lines else classifier.on_plugin_line,
        )

        used: list[Line] = []
        is_idle = not any(ops())
        if xla_ops and (is_idle or not (lines.streams or any(op.launcher for op in ops()))):
            # By the host's clock, on which an op is sure to be inside its module.
            add(lines.derived_named(MODULES), classifier.on_module_line, skew=None)
            for thread in add(used := xla_ops, classifier.on_xla_line):
                thread.is_in_modules = True
        elif is_idle and (used := lines.derived_named(FRAMEWORK_OPS)):
            add(used, classifier.on_stream)
        elif is_idle and (used := lines.derived_named(MODULES)):
            add(used, classifier.on_xla_line)
        self.notes[_DERIVED] += len(lines.derived) - len(used)
        self.notes[_IDLE_DEVICES] += not any(ops())

    def _add_line(
        self, plane: Plane, line: Line, reader: EventReader[EventType], skew: int | None
    ) -> Thread:
        profile = self.profile
        thread = Thread(len(profile.threads), plane.name, plane.device, line.place)
        thread.skew, line_start = skew, line_start_ps(line.header, profile.start_ns)
        for columns in reader.read(self.data, line):
            self.meter.records += len(columns.types)
            thread.size += len(columns.types)
            batch = on_profile_clock(columns, line_start, skew, self.notes)
            if any(map(attrgetter("note"), batch.distinct_types)):
                self.notes.update(own.note for own in batch.types if own.note)
            if self.requirements.causes:  # then all but a thread pool's events are read
                first = line_start + min(columns.offsets)
                last = line_start + max(columns.offsets) + max(columns.durations)
                thread.extents.append((columns.byte_range, (first, last)))
            for role, events in batch.by_role():
                thread.events.setdefault(role, Recorded()).add(events, role)
        name = line.header.display_name or line.header.name
        profile.trace.threads.append(f"{plane.part}: {name}" if plane.part else name)
        profile.threads.append(thread)
        return thread
