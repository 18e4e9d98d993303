"""Keeping each host's newest run, of those that the profiler saved in a log directory.

The profiler writes each run to `plugins/profile/RUN/HOST.xplane.pb`. People record again into the
same directory after a change, so the older runs are of another program.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .. import protos
from .._errors import Error
from .._iterate import iter_decode
from .._notes import Note, counted, listed
from ._file_bytes import open_file
from ._inputs import Part

_ANY_HOST = ""  # of a profile whose name has no host
_PROFILE = re.compile(r"(?:(.*)\.(?:xplane\.pb|trace\.json)|perfetto_trace\.json)(?:\.gz)?")
_DATE = re.compile(r"[0-9]{4}(?:[-_][0-9]{2}){5}")
_YEAR_2001_NS = 10**18

_Runs = dict[Path, list[Part]]  # by the run's folder


def newest_runs(parts: list[Part]) -> list[Part]:
    """`parts` were found in one directory. Those that are in no run stay."""
    by_folder: defaultdict[Path, _Runs] = defaultdict(dict)
    for part in parts:
        if run := _run_of(part):
            by_folder[run.parent].setdefault(run, []).append(part)
    newest: dict[Part, Path] = {}
    older: dict[Part, Path] = {}
    for folder, runs in by_folder.items():
        for part, run, is_newest in _profiles(folder, runs):
            (newest if is_newest else older)[part] = run
    note = _note({os.path.dirname(str(part.name)) for part in newest}, len(set(older.values())))
    passed_over = set(older.values()) - set(newest.values())
    return [
        part._replace(is_newest_run=True, note=note) if part in newest else part
        for part in dict.fromkeys([*parts, *newest])
        if part not in older and _run_of(part) not in passed_over
    ]


def _run_of(part: Part) -> Path | None:
    """None also if the user named the run's own folder."""
    if not isinstance(part.input, str):
        return None
    run, searched = Path(os.path.abspath(part.input)).parent, Path(os.path.abspath(part.directory))
    return run if run.parts[-3:-1] == ("plugins", "profile") and run != searched else None


def _profiles(folder: Path, runs: _Runs) -> list[tuple[Part, Path, bool]]:
    """Each profile and its run, and whether that is the newest run of its host."""
    hosts = {run: _hosts(run, parts) for run, parts in runs.items()}
    in_order = _newest_first({run: list(own) for run, own in hosts.items() if own})
    if in_order and (failed := _newer_empty_run(folder, in_order[0])):
        sample = runs[in_order[0]][0]
        name = os.path.join(os.path.dirname(os.path.dirname(str(sample.name))), failed.name, "")
        hosts[failed] = {Part(b"", name, sample.directory): _ANY_HOST}
        in_order.insert(0, failed)
    found, seen = [], set[str]()
    for run in in_order:
        for part, host in hosts[run].items():
            is_older = bool(seen) and (host == _ANY_HOST or bool(seen & {host, _ANY_HOST}))
            found.append((part, run, not is_older))
        seen |= set(hosts[run].values()) - ({_ANY_HOST} if seen else set())
    return found


def _hosts(run: Path, parts: list[Part]) -> dict[Part, str]:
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


def _recorded_ns(part: Part) -> int:
    """When a profile began, by the dates inside it, or else when its file was written."""
    path, dates = str(part.input), list[int]()
    with suppress(Error, OSError), open_file(path) as data:
        dates.extend(_timestamps(data.read_one_message()))
    dates = [date for date in dates if date > _YEAR_2001_NS]
    return min(dates, default=os.stat(path).st_mtime_ns)


def _timestamps(profile: bytes) -> Iterator[int]:
    only = ("lines.timestamp_ns", "stats", "stat_metadata.name")
    for plane in iter_decode(protos.XSpace, profile, "planes", only=only):
        yield from (line.timestamp_ns for line in plane.lines)
        ids = {id for id, s in plane.stat_metadata.items() if s.name == "profile_start_time"}
        yield from (s.uint64_value or 0 for s in plane.stats if s.metadata_id in ids)


def _note(read: set[str], passed_over: int) -> Note | None:
    if len(read) < 2 and not passed_over:
        return None
    what = "Read the newest run"
    if len(read) > 1:
        what = f"Pooled {len(read):,} runs, each the newest of its host and log directory"
    older = f" Passed over {counted(passed_over, 'older run')}." if passed_over else ""
    return Note(
        f"{what}: {listed(sorted(read), 'and')}.{older} To choose runs, name their folders.",
        shareable=f"{what}.{older}",
    )
