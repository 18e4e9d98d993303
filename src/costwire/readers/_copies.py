"""Finding the files in a directory that only repeat others, so that each trace counts once.

An exact copy has the same bytes once it is unzipped. A file that `convert` wrote can have another
format, other names inside, or only one of the steps. But it keeps the recorded times, so it is
recognised by those.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import chain, islice
from typing import NamedTuple

from .. import Message, encode, iter_decode, protos
from .._errors import Error
from ._detect.identify import identify, peek
from ._file_bytes import HEAD_SIZE, open_file
from ._inputs import InputFile, Skipped
from ._message_types import PROGRAM
from ._provenance import provenance_in
from ._record import CHROME_FORMAT, PROVENANCE_NAME, Entry, IdentifiedFile, ReadOptions
from ._runs import YEAR_2001_NS, dates_in, line_dates_in, run_of

_NODES = {"RunMetadata": "step_stats.dev_stats.node_stats", "StepStats": "dev_stats.node_stats"}
_STAND_IN = re.compile(r"(?<![^\W_])n[0-9]+\b")  # redacting names things n1, n2 and so on
_MOST_COMPARED = 30  # nodes or events. Two recordings differ within the first few
_BY_FRAMEWORKS = ("binary", "events")  # the other formats are more likely to be made by `convert`


def without_copies(
    parts: list[InputFile], found: list[InputFile], skipped: list[Skipped]
) -> list[InputFile]:
    """A copy has the same bytes once unzipped, or is what `convert` made of other files.

    `found` also has the files of the older runs, which may be the originals.
    """
    originals = dict(_copies(parts, _head, _types, _content))
    parts = [part for part in parts if part not in originals]
    left_out = {part.name for part in originals}
    converted = conversions([part for part in found if part.name not in left_out], parts)
    for copy, original in (*originals.items(), *converted.items()):
        skipped.append(Skipped(str(copy.name), f"it is a copy of {original.name}"))
    return [part for part in parts if part not in converted]


def _copies(
    parts: list[InputFile], *tests: Callable[[str], Hashable]
) -> Iterator[tuple[InputFile, InputFile]]:
    """Yield (copy, original). Each test, the cheapest first, sees only files that are alike yet."""
    groups = [[part for part in parts if isinstance(part.input, str)]]
    for test in tests:
        groups = [alike for group in groups if len(group) > 1 for alike in _split(group, test)]
    for group in groups:
        original = min(group, key=lambda part: (not part.is_newest_run, len(str(part.name))))
        yield from ((part, original) for part in group if part is not original)


def _split(group: list[InputFile], test: Callable[[str], Hashable]) -> Iterable[list[InputFile]]:
    alike: defaultdict[Hashable, list[InputFile]] = defaultdict(list)
    for part in group:
        with suppress(Error, OSError):  # reading the file will report that
            alike[test(str(part.input))].append(part)
    return alike.values()


def _head(path: str) -> bytes:
    with open_file(path) as data:
        return sha256(data.head).digest()


def _types(path: str) -> frozenset[type]:
    """It raises for a file that has no messages, so large unrelated files stay unread."""
    with open_file(path) as data:
        return frozenset(identify(data, ReadOptions([])).types)


def _content(path: str) -> bytes:
    digest = sha256()
    with open_file(path) as data:
        for block in iter(partial(data.stream.read, HEAD_SIZE), b""):
            digest.update(block)
    return digest.digest()


class _Recording(NamedTuple):
    digest: bytes  # of how it starts
    origin: Hashable = None  # what redacting and trimming keep: a profile's date, or a step's times
    is_derived: bool = False  # by redacting or trimming

    def repeats(self) -> list[Hashable]:
        """It is a copy if another file holds any of these."""
        return [self, self.origin] if self.is_derived else [self]

    def holds(self) -> list[Hashable]:
        return [self] if self.is_derived else [self, self.origin]


class _File(NamedTuple):
    part: InputFile
    recordings: set[_Recording]
    rank: tuple[object, ...]  # of two files that repeat each other, the higher is the copy


def conversions(found: list[InputFile], candidates: list[InputFile]) -> dict[InputFile, InputFile]:
    """For each of the candidates that only repeats what other files hold, one of those."""
    read = (peek(str(part.input), partial(_file, part)) for part in _of_several_writers(found))
    files = sorted(filter(None, read), key=lambda file: file.rank)
    holders: defaultdict[Hashable, dict[InputFile, None]] = defaultdict(dict)
    for file in files:
        for key in (key for recording in file.recordings for key in recording.holds()):
            holders[key][file.part] = None
    by_name, originals = {part.name: part for part in candidates}, {}
    for part, recordings, _ in (file for file in reversed(files) if file.part.name in by_name):
        others = [
            next((p for key in recording.repeats() for p in holders[key] if p != part), None)
            for recording in recordings
        ]
        if all(others):
            originals[by_name[part.name]] = min(filter(None, others), key=lambda p: str(p.name))
            for key in (key for recording in recordings for key in recording.holds()):
                holders[key].pop(part, None)
    return originals


def _of_several_writers(parts: list[InputFile]) -> list[InputFile]:
    """The files of each type that more than one program wrote. The others need not be read.

    The files that one program writes have names that differ only in their numbers.
    """
    by_name: defaultdict[str, list[InputFile]] = defaultdict(list)
    for part in parts:
        by_name[re.sub(r"[0-9]+", "", os.path.basename(str(part.name)))].append(part)
    if len(by_name) < 2:
        return []
    by_type: defaultdict[str | None, list[list[InputFile]]] = defaultdict(list)
    for series in by_name.values():
        by_type[peek(str(series[0].input), _kind)].append(series)
    shared = (writers for name, writers in by_type.items() if name and len(writers) > 1)
    return [part for writers in shared for part in chain(*writers)]


def _kind(file: IdentifiedFile) -> str | None:
    name = min((cls.__qualname__ for cls in file.types), default=None)
    if file.format == CHROME_FORMAT or name == PROGRAM:  # `convert` writes no copies of these
        return None
    return "StepStats" if name in _NODES else name


def _file(part: InputFile, file: IdentifiedFile) -> _File | None:
    recordings, sizes, undated = set[_Recording](), list[int](), list[bytes]()
    for entry in file.entries:
        data = entry.encoded()
        sizes.append(len(data))
        if recording := _dated(entry, data):
            recordings.add(recording)
        else:
            undated.append(_digest([entry.message()]))
    if undated:  # equal messages can then be of different times, so only the whole file counts
        recordings.add(_Recording(b"".join(undated), 0 if protos.XSpace in file.types else None))
    # Redacting and trimming make a message smaller.
    mean_size, name = sum(sizes) / (len(sizes) or 1), str(part.name)
    rank = not run_of(part), -mean_size, file.format not in _BY_FRAMEWORKS, len(name), name
    return _File(part, recordings, rank) if sizes else None


def _dated(entry: Entry, data: bytes) -> _Recording | None:
    if path := _NODES.get(entry.cls.__qualname__):
        return _of_nodes(list(islice(iter_decode(entry.cls, data, path), _MOST_COMPARED)))
    return _of_profile(data) if entry.cls is protos.XSpace else None


def _of_nodes(nodes: list[protos.NodeExecStats]) -> _Recording | None:
    if not any(1000 * node.all_start_micros > YEAR_2001_NS for node in nodes):
        return None
    times = hash(tuple((node.all_start_micros, node.all_end_rel_micros) for node in nodes))
    stand_ins = sum(bool(_STAND_IN.search(node.node_name)) for node in nodes)
    return _Recording(_digest(nodes), times, 2 * stand_ins > len(nodes))


def _of_profile(data: bytes) -> _Recording | None:
    planes = list(iter_decode(protos.XSpace, data, "planes", only=("name", "stats")))
    is_marked = any(plane.name == PROVENANCE_NAME for plane in planes)
    start = min(dates_in(data), default=provenance_in(planes).start_ns)
    start = start or min(line_dates_in(data), default=0)
    events = islice(iter_decode(protos.XSpace, data, "planes.lines.events"), _MOST_COMPARED)
    hosts = protos.XSpace(hostnames=tuple(iter_decode(protos.XSpace, data, "hostnames")))
    return _Recording(_digest([hosts, *events]), start, is_marked) if start or is_marked else None


def _digest(messages: Iterable[Message]) -> bytes:
    return sha256(b"".join(map(encode, messages))).digest()
