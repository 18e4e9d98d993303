"""Keeping the newest run, of those that were saved in a log directory.

People record again into the same directory after a change, so the older runs are of another
program. The profiler writes each run to `plugins/profile/RUN/HOST.xplane.pb`, and a summary writer
opens a new event file beside the old ones.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import takewhile
from math import inf
from pathlib import Path
from typing import NamedTuple

from .. import protos
from .._errors import Error
from .._iterate import iter_decode
from .._notes import Note, counted, listed
from ._detect.identify import peek
from ._file_bytes import open_file
from ._inputs import InputFile
from ._record import IdentifiedFile

_ANY_HOST = ""  # of a profile whose name has no host
_PROFILE = re.compile(r"(?:(.*)\.(?:xplane\.pb|trace\.json)|perfetto_trace\.json)(?:\.gz)?")
_DATE = re.compile(r"[0-9]{4}(?:[-_][0-9]{2}){5}")
YEAR_2001_NS = 10**18

_Runs = dict[Path, list[InputFile]]  # by the run's folder


def newest_runs(parts: list[InputFile]) -> list[InputFile]:
    """`parts` were found in one directory. Those that are in no run stay."""
    by_folder: defaultdict[Path, _Runs] = defaultdict(dict)
    for part in parts:
        if run := run_of(part):
            by_folder[run.parent].setdefault(run, []).append(part)
    newest: dict[InputFile, Path] = {}
    older: dict[InputFile, Path] = {}
    for folder, runs in by_folder.items():
        for part, run, is_newest in _profiles(folder, runs):
            (newest if is_newest else older)[part] = run
    note = _note({os.path.dirname(str(part.name)) for part in newest}, len(set(older.values())))
    passed_over = set(older.values()) - set(newest.values())
    return [
        part._replace(is_newest_run=True, note=note) if part in newest else part
        for part in dict.fromkeys([*parts, *newest])
        if part not in older and run_of(part) not in passed_over
    ]


def run_of(part: InputFile) -> Path | None:
    """None also if the user named the run's own folder."""
    if not isinstance(part.input, str):
        return None
    run, searched = Path(os.path.abspath(part.input)).parent, Path(os.path.abspath(part.directory))
    return run if run.parts[-3:-1] == ("plugins", "profile") and run != searched else None


def _profiles(folder: Path, runs: _Runs) -> list[tuple[InputFile, Path, bool]]:
    """Each profile and its run, and whether that is the newest run of its host."""
    hosts = {run: _hosts(run, parts) for run, parts in runs.items()}
    in_order = _newest_first({run: list(own) for run, own in hosts.items() if own})
    if in_order and (failed := _newer_empty_run(folder, in_order[0])):
        sample = runs[in_order[0]][0]
        name = os.path.join(os.path.dirname(os.path.dirname(str(sample.name))), failed.name, "")
        hosts[failed] = {InputFile(b"", name, sample.directory): _ANY_HOST}
        in_order.insert(0, failed)
    found, seen, together = [], set[str](), _recorded_together(in_order, hosts)
    for run in in_order:
        for part, host in hosts[run].items():
            is_older = run not in together and (host == _ANY_HOST or bool(seen & {host, _ANY_HOST}))
            found.append((part, run, not is_older))
        seen |= set(hosts[run].values()) - ({_ANY_HOST} if seen else set())
    return found


def _recorded_together(in_order: list[Path], hosts: dict[Path, dict[InputFile, str]]) -> list[Path]:
    """The newest run, and those that overlap it. A process names its folder by when it stops."""
    if len(in_order) < 2:
        return in_order
    newest, *older = in_order
    start = min(_dates(next(iter(hosts[newest])), dates_in), default=inf)

    def overlaps(run: Path) -> bool:
        stops = _dates(next(iter(hosts[run])), partial(dates_in, stat="profile_stop_time"))
        return any(stop > start for stop in stops)

    return [newest, *takewhile(overlaps, older)]


def _hosts(run: Path, parts: list[InputFile]) -> dict[InputFile, str]:
    """The host of each profile. If a dated run has no file with a usual name, any may be one."""
    names = {part: _PROFILE.fullmatch(os.path.basename(str(part.name))) for part in parts}
    hosts = {part: found[1] or _ANY_HOST for part, found in names.items() if found}
    return hosts or dict.fromkeys(parts if _date(run) else (), _ANY_HOST)


def _newer_empty_run(folder: Path, newest: Path) -> Path | None:
    """A profiler that fails leaves its dated folder without a profile."""
    latest = max((run for run in folder.iterdir() if run.is_dir()), key=_date)
    return latest if _date(latest) > _date(newest) > "" else None


def _newest_first(runs: _Runs) -> list[Path]:
    """A copy of a directory has new file times, so those come last as evidence."""
    if len(runs) == 1 or all(map(_date, runs)):
        return sorted(runs, key=lambda run: (_date(run), run), reverse=True)
    return sorted(runs, key=lambda run: (max(map(_recorded_ns, runs[run])), run), reverse=True)


def _date(run: Path) -> str:
    found = _DATE.match(run.name)
    return found[0].replace("-", "_") if found else ""


def _recorded_ns(part: InputFile) -> int:
    """When a profile began, by the dates inside it, or else when its file was written."""
    dates = _dates(part, lambda data: [*dates_in(data), *line_dates_in(data)])
    return min(dates, default=os.stat(str(part.input)).st_mtime_ns)


def _dates(part: InputFile, read: Callable[[bytes], list[int]]) -> list[int]:
    with suppress(Error, OSError), open_file(str(part.input)) as data:
        return read(data.read_one_message())
    return []


def dates_in(profile: bytes, stat: str = "profile_start_time") -> list[int]:
    """The values that a stat has in the planes."""
    times: list[int] = []
    for plane in iter_decode(
        protos.XSpace, profile, "planes", only=("stats", "stat_metadata.name")
    ):
        ids = {id for id, known in plane.stat_metadata.items() if known.name == stat}
        times += (s.uint64_value or s.int64_value or 0 for s in plane.stats if s.metadata_id in ids)
    return [time for time in times if time > YEAR_2001_NS]


def line_dates_in(profile: bytes) -> list[int]:
    """An old profile has its date only here. This is slow, as it walks over the events."""
    times = iter_decode(protos.XSpace, profile, "planes.lines.timestamp_ns")
    return [time for time in times if time > YEAR_2001_NS]


def _note(read: set[str], passed_over: int) -> Note | None:
    if len(read) < 2 and not passed_over:
        return None
    what = "Read the newest run"
    if len(read) > 1:
        what = f"Pooled {len(read):,} runs, each the newest of its host, process and log directory"
    older = f" Passed over {counted(passed_over, 'older run')}." if passed_over else ""
    return Note(
        f"{what}: {listed(sorted(read), 'and')}.{older} To choose runs, name their folders.",
        shareable=f"{what}.{older}",
    )


class _EventFile(NamedTuple):
    first: float  # the times of its run metadata
    last: float
    labels: set[tuple[int | None, str | None]]  # their steps and tags
    part: InputFile


def newest_event_files(parts: list[InputFile]) -> list[InputFile]:
    """An event file is of an older run if a later one in its folder has any of its steps again.

    Workers write the same steps too, but at the same time.
    """
    by_folder: defaultdict[str, list[InputFile]] = defaultdict(list)
    for part in parts:
        if "tfevents" in os.path.basename(str(part.name)):
            by_folder[os.path.dirname(str(part.name))].append(part)
    older: set[InputFile] = set()
    for in_folder in (found for found in by_folder.values() if len(found) > 1):
        written: dict[object, float] = {}  # for each label, when the last file with it began
        read = (peek(str(part.input), partial(_event_file, part)) for part in in_folder)
        files = sorted(filter(None, read), key=lambda file: file.first)
        for file in files:
            written.update(dict.fromkeys(file.labels, file.first))
        older.update(f.part for f in files if any(written[label] > f.last for label in f.labels))
    if not older:
        return parts
    text = f"Passed over {counted(len(older), 'event file')} whose steps a later run wrote again"
    names = listed(sorted(str(part.name) for part in older), "and")
    note = Note(f"{text}: {names}. To choose files, name them.", shareable=f"{text}.")
    return [part._replace(note=part.note or note) for part in parts if part not in older]


def _event_file(part: InputFile, file: IdentifiedFile) -> _EventFile | None:
    times, labels = [], set()
    for entry in file.entries:
        times.append(entry.time or 0)
        labels.add((entry.step, entry.tag))
    return _EventFile(min(times), max(times), labels, part) if times else None
