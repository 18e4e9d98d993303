"""Choosing the newest of the runs that were saved in a log directory.

People record again into the same directory after a change, so the older runs measured different
code. The profiler writes each run to `plugins/profile/RUN/HOST.xplane.pb`, and a summary writer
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

_ANY_HOST = ""  # the host of a profile whose file name does not give one
# The names under which the profiler saves one profile, each with less in it than the one before.
# The group is the host's name.
_FORMS = [
    re.compile(rf"{name}(?:\.[gx]z)?")
    for name in (r"(.*)\.xplane\.pb", r"(.*)\.trace\.json", r"()perfetto_trace\.json")
]
_DATE = re.compile(r"[0-9]{4}(?:[-_][0-9]{2}){5}")
YEAR_2001_NS = 10**18  # a smaller time is an offset, and not a date

_FilesByRun = dict[Path, list[InputFile]]  # by the run's folder


class ProfileForm(NamedTuple):
    folder: str
    host: str
    rank: int  # the index in `_FORMS`


def profile_form(path: str) -> ProfileForm | None:
    """What a file's name says about it, if it is named like a profile."""
    folder, name = os.path.split(path)
    for rank, pattern in enumerate(_FORMS):
        if found := pattern.fullmatch(name):
            return ProfileForm(folder, found[1], rank)
    return None


def newest_runs(sources: list[InputFile]) -> list[InputFile]:
    """Drop the files of older runs from a directory's files. Files outside any run are kept."""
    by_folder: defaultdict[Path, _FilesByRun] = defaultdict(dict)
    for source in sources:
        if run := run_of(source):
            by_folder[run.parent].setdefault(run, []).append(source)
    newest: dict[InputFile, Path] = {}
    older: dict[InputFile, Path] = {}
    for folder, runs in by_folder.items():
        for source, run, is_newest in _profiles(folder, runs):
            if is_newest:
                newest[source] = run
            else:
                older[source] = run
    note = _note({os.path.dirname(str(source.name)) for source in newest}, len(set(older.values())))
    passed_over = set(older.values()) - set(newest.values())
    return [
        source._replace(is_newest_run=True, note=note) if source in newest else source
        for source in dict.fromkeys([*sources, *newest])
        if source not in older and run_of(source) not in passed_over
    ]


def run_of(source: InputFile) -> Path | None:
    """The folder of the file's run. None if it is in no run, or if the user named that folder."""
    if not isinstance(source.input, str):
        return None
    run = Path(os.path.abspath(source.input)).parent
    searched = Path(os.path.abspath(source.directory))
    return run if run.parts[-3:-1] == ("plugins", "profile") and run != searched else None


def _profiles(folder: Path, runs: _FilesByRun) -> list[tuple[InputFile, Path, bool]]:
    """List each profile with its run's folder, and whether that is its host's newest run."""
    hosts = {run: _hosts_of_profiles(run, sources) for run, sources in runs.items()}
    in_order = _newest_first({run: list(profiles) for run, profiles in hosts.items() if profiles})
    if in_order and (failed := _newer_empty_run(folder, in_order[0])):
        # An empty input stands for the missing profile, so that reading it reports the failure.
        sample = runs[in_order[0]][0]
        name = os.path.join(os.path.dirname(os.path.dirname(str(sample.name))), failed.name, "")
        hosts[failed] = {InputFile(b"", name, sample.directory): _ANY_HOST}
        in_order.insert(0, failed)
    together = _recorded_together(in_order, hosts)
    found = []
    seen: set[str] = set()  # the hosts of the newer runs
    for run in in_order:
        for source, host in hosts[run].items():
            is_older = run not in together and (host == _ANY_HOST or bool(seen & {host, _ANY_HOST}))
            found.append((source, run, not is_older))
        # A profile without a host replaces those of all hosts, but only from the newest run.
        seen |= {host for host in hosts[run].values() if host != _ANY_HOST or not seen}
    return found


def _recorded_together(in_order: list[Path], hosts: dict[Path, dict[InputFile, str]]) -> list[Path]:
    """The newest run, and the runs that overlap it in time.

    Each process names its folder after the time when it stops, so one job can have several.
    """
    if len(in_order) < 2:
        return in_order
    newest, *older = in_order
    start = min(_dates(next(iter(hosts[newest])), dates_in), default=inf)

    def overlaps(run: Path) -> bool:
        stops = _dates(next(iter(hosts[run])), partial(dates_in, stat="profile_stop_time"))
        return any(stop > start for stop in stops)

    return [newest, *takewhile(overlaps, older)]


def _hosts_of_profiles(run: Path, sources: list[InputFile]) -> dict[InputFile, str]:
    """Map each of a run's profiles to its host.

    If a dated folder has no file that is named like a profile, any file in it may be one.
    """
    hosts = {source: form.host for source in sources if (form := profile_form(str(source.name)))}
    if not hosts and _date(run):
        return dict.fromkeys(sources, _ANY_HOST)
    return hosts


def _newer_empty_run(folder: Path, newest: Path) -> Path | None:
    """Find a dated folder that is newer than `newest`. A profiler that fails leaves one."""
    latest = max((run for run in folder.iterdir() if run.is_dir()), key=_date)
    return latest if _date(newest) and _date(latest) > _date(newest) else None


def _newest_first(runs: _FilesByRun) -> list[Path]:
    """Order by the folders' names if all are dates, and else by when the profiles began."""
    if len(runs) == 1 or all(map(_date, runs)):
        return sorted(runs, key=lambda run: (_date(run), run), reverse=True)
    return sorted(runs, key=lambda run: (max(map(_recorded_ns, runs[run])), run), reverse=True)


def _date(run: Path) -> str:
    found = _DATE.match(run.name)
    return found[0].replace("-", "_") if found else ""


def _recorded_ns(source: InputFile) -> int:
    """When a profile began. Copying a file changes its time, so the dates inside it come first."""
    dates = _dates(source, lambda data: [*dates_in(data), *line_dates_in(data)])
    return min(dates, default=os.stat(str(source.input)).st_mtime_ns)


def _dates(source: InputFile, read: Callable[[bytes], list[int]]) -> list[int]:
    with suppress(Error, OSError), open_file(str(source.input)) as data:
        return read(data.read_one_message())
    return []


def dates_in(profile: bytes, stat: str = "profile_start_time") -> list[int]:
    """The dates that the planes of an encoded profile give as the value of `stat`."""
    times: list[int] = []
    only = "stats", "stat_metadata.name"
    for plane in iter_decode(protos.XSpace, profile, "planes", only=only):
        ids = {id for id, known in plane.stat_metadata.items() if known.name == stat}
        times += (s.uint64_value or s.int64_value or 0 for s in plane.stats if s.metadata_id in ids)
    return [time for time in times if time > YEAR_2001_NS]


def line_dates_in(profile: bytes) -> list[int]:
    """The lines' timestamps, which are an old profile's only dates. Finding them is slow."""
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
    first: float  # the earliest and the latest time of its run metadata
    last: float
    labels: set[tuple[int | None, str | None]]  # the step and tag of each
    source: InputFile


def newest_event_files(sources: list[InputFile]) -> list[InputFile]:
    """Drop each event file that a later file in its folder replaces, by repeating a step.

    The workers of one job also write the same steps, but their files overlap in time.
    """
    by_folder: defaultdict[str, list[InputFile]] = defaultdict(list)
    for source in sources:
        if "tfevents" in os.path.basename(str(source.name)):
            by_folder[os.path.dirname(str(source.name))].append(source)
    older: set[InputFile] = set()
    for in_folder in by_folder.values():
        if len(in_folder) < 2:
            continue
        written: dict[object, float] = {}  # for each label, when the last file with it began
        read = (peek(str(source.input), partial(_event_file, source)) for source in in_folder)
        files = sorted(filter(None, read), key=lambda file: file.first)
        for file in files:
            written.update(dict.fromkeys(file.labels, file.first))
        for file in files:
            if any(written[label] > file.last for label in file.labels):
                older.add(file.source)
    if not older:
        return sources
    text = f"Passed over {counted(len(older), 'event file')} whose steps a later run wrote again"
    names = listed(sorted(str(source.name) for source in older), "and")
    note = Note(f"{text}: {names}. To choose files, name them.", shareable=f"{text}.")
    return [source._replace(note=source.note or note) for source in sources if source not in older]


def _event_file(source: InputFile, file: IdentifiedFile) -> _EventFile | None:
    times, labels = [], set()
    for entry in file.entries:
        times.append(entry.time or 0)
        labels.add((entry.step, entry.tag))
    return _EventFile(min(times), max(times), labels, source) if times else None
