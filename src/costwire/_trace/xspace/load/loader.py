"""Reading the events of an `XSpace` that an analysis needs, plane by plane and line by line."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from .... import DecodeError, replace
from ...._limits import current_limits
from ...._notes import Note, detail, listed
from ....protos import XPlane
from ....readers._record import PROVENANCE_NAME, Entry, Meter
from ...events import EventType, Role, ShortFrames, Thread
from ...fields import items
from ...model import Content, Process, ProfileFacts, Trace
from ...requirements import Requirements
from ...vocabulary import profiles
from ...vocabulary.python import libraries_in
from ...work.model import chip_of
from .classifier import Classifier, Classify
from .event_reader import EventReader
from .lines import HEADER_FIELDS, LINE_DEPTH, DeviceLines, Line, lines_by_plane
from .plane import PLANE_FIELDS, Plane, stat_names
from .sections import (
    ThreadSections,
    device_clock_skew,
    line_start_ps,
    profile_start_ns,
)

PLANE_WITHOUT_LINES = ("id", "name", "event_metadata", "stat_metadata", "stats")
LEFT_OUT_RUNTIME = detail(
    "Left out {} of the runtime without a duration, or over a day from the ops.", "event"
)

_LONGEST_REMARK = 300
# The profiler's remarks can name folders and hosts, so written files get this in their place.
_HAS_REMARK = "The profiler reported an error or a warning, which costwire ops shows."
_DERIVED = detail(
    "Left out {} such as name scopes and modules, whose time is that of the ops.", "device line"
)
_IDLE_DEVICES = detail("No ops are recorded on {}.", "device plane")


def load_events(
    entry: Entry, requirements: Requirements, lines: list[list[Line]] | None = None
) -> Trace:
    """Return a trace for `build_trace` to finish. `lines` is from `find_lines`, if that has run.

    Writes: `Trace.sections`, `Trace.threads`, `Trace.process`, `facts`, the programs' HLO.
    """
    entry = entry._replace(content=entry.encoded())
    trace = _load_until_settled(entry, lines or find_lines(entry), requirements)
    host = next(items(entry, "hostnames"), "") or host_in_file_name(entry.file)
    trace.process = Process(host, trace.facts.start_ns)
    for remark in chain(items(entry, "errors"), items(entry, "warnings")):
        text = f"The profiler says: {remark[:_LONGEST_REMARK]}"
        is_loss = remark.startswith(profiles.LOSS_REMARK)
        note = Note(text, shareable=_HAS_REMARK, is_loss=is_loss)
        trace.notes[note] = trace.memory.notes[note] = 1
        trace.facts.reports_a_loss |= is_loss
    return trace


def find_lines(entry: Entry) -> list[list[Line]]:
    with located_errors(entry):
        return lines_by_plane(entry.content)


def _load_until_settled(entry: Entry, lines: list[list[Line]], requirements: Requirements) -> Trace:
    """Two rare cases show only once the events are read, and need a second reading."""
    with located_errors(entry):
        headers = _names_and_timestamps(lines)
        trace = _load_planes(entry, lines, requirements)
        if _names_and_timestamps(lines) != headers:  # one is stored after its line's events
            trace = _load_planes(entry, lines, requirements)
        # Without ops, the runtime's events are all that there is to show.
        if not trace.sections_with(Role.OP) and not requirements.runtime_events:
            trace = _load_planes(entry, lines, requirements._replace(runtime_events=True))
    return trace


def host_in_file_name(file: str | None) -> str:
    host, suffix, _ = os.path.basename(file or "").partition(".xplane.pb")
    return host if suffix else ""


@contextmanager
def located_errors(entry: Entry) -> Iterator[None]:
    """The event reader does not track where it is, so let the general decoder locate damage."""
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


def _names_and_timestamps(all_lines: list[list[Line]]) -> list[tuple[str, int]]:
    return [(line.header.name, line.header.timestamp_ns) for line in chain(*all_lines)]


def _load_planes(entry: Entry, all_lines: list[list[Line]], requirements: Requirements) -> Trace:
    trace = Trace(Content.PROFILE, resolution=1)
    trace.facts.counts_runtime = requirements.runtime_events
    outlines = list(items(entry, "planes", ("name", "stats", "stat_metadata.name")))
    # Links lead from one plane's work to another's steps, and from an XLA op to its end.
    has_several_planes = sum(map(bool, all_lines)) > 1
    has_xla = any(s.name == "hlo_op" for plane in outlines for s in plane.stat_metadata.values())
    wanted = stat_names(requirements, with_links=has_several_planes or has_xla)
    planes = (Plane(outline, wanted) for outline in outlines)
    stamps = (line.header.timestamp_ns for line in chain(*all_lines))
    trace.facts.start_ns = profile_start_ns(stamps, planes)
    _read_provenance(trace.facts, entry, outlines)
    del outlines

    loader = _Loader(entry, trace, requirements)
    # One at a time, as the names in a plane can take more memory than its events.
    planes = (Plane(message, wanted) for message in items(entry, "planes", PLANE_FIELDS))
    for plane, lines in zip(planes, all_lines):
        classifier = Classifier(plane, requirements, follows_links=has_several_planes)
        if plane.name.startswith(profiles.DEVICE_PLANES):
            loader.add_device(plane, lines, classifier)
            for line in lines:  # also of those that were not read
                line.read_rest(entry.content, line.first_event)
        else:
            loader.add_host(plane, lines, classifier)
    loader.finish()
    return trace


def _read_provenance(facts: ProfileFacts, entry: Entry, planes: list[XPlane]) -> None:
    if entry.is_whole and not any(plane.name == PROVENANCE_NAME for plane in planes):
        return
    from ....readers._provenance import provenance_in  # few profiles have any

    provenance = provenance_in(planes)
    if not entry.is_whole:
        provenance = replace(provenance, whole_until_ns=provenance.whole_until_ns or 0)
    facts.provenance = provenance
    if facts.is_trimmed:
        facts.start_ns = provenance.start_ns


class _Loader:
    def __init__(self, entry: Entry, trace: Trace, requirements: Requirements) -> None:
        self._data, self._meter = entry.content, entry.meter or Meter()
        self._trace, self._requirements = trace, requirements
        self._side_lines: dict[str, None] = {}  # their names, in order
        self._short_events = 0

    def add_host(self, plane: Plane, lines: Sequence[Line], classifier: Classifier) -> None:
        trace, facts = self._trace, self._trace.facts
        for program, hlo in plane.hlo_protos():
            trace.programs.add_hlo(program, hlo)
        names = "\n".join(["", *plane.event_names])
        facts.runs_xla_on_cpu |= profiles.CPU_RUNTIME in names
        facts.calls_an_accelerator |= any(call in names for call in profiles.ACCELERATOR_CALLS)
        if self._requirements.causes:
            trace.libraries |= libraries_in(names)
        reader = classifier.host_reader()
        for line in lines:
            self._add_line(plane, line, reader, None, is_host=True)

    def add_device(self, plane: Plane, all_lines: Sequence[Line], classifier: Classifier) -> None:
        """Count each piece of work once: from the kernels, or else from the best derived line."""
        trace, facts, lines = self._trace, self._trace.facts, DeviceLines(all_lines)
        device_skew = device_clock_skew(self._data, plane, all_lines)
        trace.chips[plane.name] = chip_of(plane.stats)
        facts.has_device_events |= any(line.first_event < line.end for line in all_lines)
        facts.has_accelerator_planes |= any(unit in plane.name for unit in profiles.ACCELERATORS)
        facts.reports_a_loss |= plane.stats.get("dropped_traces", 0) > 0
        self._side_lines.update(dict.fromkeys(line.header.name for line in lines.side))
        first_section = len(trace.sections)

        def add(
            chosen: list[Line], classify: Classify, skew: int | None = device_skew
        ) -> list[Thread]:
            reader = classifier.reader(classify)
            return [self._add_line(plane, line, reader, skew) for line in chosen]

        def ops() -> Iterator[EventType]:
            for section in trace.sections[first_section:]:
                if Role.OP in section.roles:
                    yield from section.events.types

        add(lines.steps, classifier.on_step_line)
        if profiles.LOSS_EVENT in plane.event_names:
            add(lines.side, classifier.on_side_line)
        for thread in add(lines.streams, classifier.on_stream):
            thread.is_stream = True
        xla_ops = lines.derived_named(profiles.XLA_OP_LINES)
        modules = lines.derived_named(profiles.MODULE_LINES)
        if lines.streams or xla_ops:
            add(lines.unknown, classifier.on_extra_line)
        else:
            add(lines.unknown, classifier.on_plugin_line)

        used: list[Line] = []  # the derived lines that stand in for kernels
        is_idle = not any(ops())
        if xla_ops and (is_idle or not (lines.streams or any(op.launcher for op in ops()))):
            # Only by the host's clock is an op sure to be inside its module.
            add(modules, classifier.on_module_line, skew=None)
            used = xla_ops
            for thread in add(used, classifier.on_xla_line):
                thread.has_modules = True
        elif is_idle and (used := lines.derived_named(profiles.FRAMEWORK_OP_LINES)):
            add(used, classifier.on_stream)
        elif is_idle and (used := modules):
            add(used, classifier.on_xla_line)
        trace.notes[_DERIVED] += len(lines.derived) - len(used)
        trace.notes[_IDLE_DEVICES] += not any(ops())

    def finish(self) -> None:
        trace = self._trace
        if self._side_lines:
            names = listed([repr(name) for name in self._side_lines], "and")
            trace.notes[detail(f"The time on the device lines {names} is not counted.")] = 1
        if trace.facts.counts_runtime:
            trace.notes[LEFT_OUT_RUNTIME] = self._short_events

    def _add_line(
        self,
        plane: Plane,
        line: Line,
        reader: EventReader[EventType],
        skew: int | None,
        is_host: bool = False,
    ) -> Thread:
        trace = self._trace
        thread = trace.add_thread("", plane.device)
        thread.plane, thread.position, thread.skew = plane.name, line.position, skew
        thread.is_host = is_host
        line_start = line_start_ps(line.header, trace.facts.start_ns)
        found, extents = (
            ThreadSections(trace, thread, line_start),
            [],
        )
        if is_host and line.end - line.first_event <= self._requirements.all_frames_up_to:
            thread.short_frames = ShortFrames(line_start, {}, [])
        reader.left_out = 0
        reader.minor_events = thread.short_frames.batches if thread.short_frames else None
        for batch in reader.read(self._data, line):
            self._meter.records += len(batch.types)
            thread.size += len(batch.types)
            found.add(batch)
            if self._requirements.trimming:
                last = max(batch.offsets) + max(batch.durations)
                times = line_start + min(batch.offsets), line_start + last
                extents.append((batch.byte_range, times))
        if thread.short_frames and reader.left_out:
            thread.short_frames.types.update(reader.minor_types.items())
        thread.size += reader.left_out
        self._meter.records += reader.left_out
        trace.sections += found.sections.values()
        self._short_events += found.short_events
        name = line.header.display_name or line.header.name  # it can follow the events
        thread.name, thread.extents = f"{plane.part}: {name}" if plane.part else name, extents
        return thread
