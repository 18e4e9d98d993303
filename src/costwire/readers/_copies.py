"""Finding the files in a directory that only repeat others, so that each trace counts once.

An exact copy has the same bytes once it is unzipped. A file that `convert` wrote can have another
format, other names inside, or only one of the steps. But it keeps the recorded times, so it is
recognised by those.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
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
_MOST_COMPARED = 30  # nodes or events; two recordings differ within the first few
_BY_FRAMEWORKS = ("binary", "events")  # the other formats are more likely to be made by `convert`


def without_copies(
    sources: list[InputFile], found: list[InputFile], skipped: list[Skipped]
) -> list[InputFile]:
    """Skip the copies among `sources`.

    `found` also has the files of the older runs, as one of those may be the original.
    """
    originals = _exact_copies(sources)
    sources = [source for source in sources if source not in originals]
    left_out = {source.name for source in originals}
    converted = _conversions([source for source in found if source.name not in left_out], sources)
    for copy, original in (*originals.items(), *converted.items()):
        skipped.append(Skipped(str(copy.name), f"it is a copy of {original.name}"))
    return [source for source in sources if source not in converted]


def _exact_copies(sources: list[InputFile]) -> dict[InputFile, InputFile]:
    """Map each file that has the same bytes as another to the one that is kept."""
    groups = [[source for source in sources if isinstance(source.input, str)]]
    # The cheapest test comes first, and each reads only the files that are alike so far.
    for test in _head, _types, _content:
        groups = [alike for group in groups if len(group) > 1 for alike in _split(group, test)]
    originals = {}
    for group in groups:
        original = min(group, key=lambda source: (not source.is_newest_run, len(str(source.name))))
        originals.update({source: original for source in group if source is not original})
    return originals


def _split(group: list[InputFile], test: Callable[[str], Hashable]) -> Iterable[list[InputFile]]:
    alike: defaultdict[Hashable, list[InputFile]] = defaultdict(list)
    for source in group:
        with suppress(Error, OSError):  # the error is reported when the file is read
            alike[test(str(source.input))].append(source)
    return alike.values()


def _head(path: str) -> bytes:
    with open_file(path) as data:
        return sha256(data.head).digest()


def _types(path: str) -> frozenset[type]:
    """Raise for a file that has no messages, so that a large unrelated file is never hashed."""
    with open_file(path) as data:
        return frozenset(identify(data, ReadOptions([])).types)


def _content(path: str) -> bytes:
    digest = sha256()
    with open_file(path) as data:
        for block in iter(partial(data.stream.read, HEAD_SIZE), b""):
            digest.update(block)
    return digest.digest()


class _Fingerprint(NamedTuple):
    """What tells one recording from another, whatever its format."""

    digest: bytes  # of its first nodes or events
    origin: Hashable = None  # a profile's date or a step's times, which redacting and trimming keep
    is_derived: bool = False  # whether it was redacted or trimmed

    def keys_of_originals(self) -> list[Hashable]:
        """The recording is a copy if another file has any of these keys."""
        return [self, self.origin] if self.is_derived else [self]

    def offered_keys(self) -> list[Hashable]:
        """The keys by which copies of this recording find it."""
        return [self] if self.is_derived else [self, self.origin]


class _FingerprintedFile(NamedTuple):
    source: InputFile
    recordings: set[_Fingerprint]
    rank: tuple[object, ...]  # of two files that repeat each other, the higher is the copy

    def all_keys(self) -> list[Hashable]:
        return [key for recording in self.recordings for key in recording.offered_keys()]


def _conversions(found: list[InputFile], candidates: list[InputFile]) -> dict[InputFile, InputFile]:
    """Map each candidate whose recordings are all in other files to one of those files."""
    suspects = _of_several_writers(found)
    read = (peek(str(source.input), partial(_fingerprinted, source)) for source in suspects)
    files = sorted(filter(None, read), key=lambda file: file.rank)
    holders: defaultdict[Hashable, dict[InputFile, None]] = defaultdict(dict)  # by key
    for file in files:
        for key in file.all_keys():
            holders[key][file.source] = None

    def other_holder(recording: _Fingerprint, source: InputFile) -> InputFile | None:
        holding = (other for key in recording.keys_of_originals() for other in holders[key])
        return next((other for other in holding if other != source), None)

    by_name = {source.name: source for source in candidates}
    originals = {}
    for file in reversed(files):
        if file.source.name not in by_name:
            continue
        others = [other_holder(recording, file.source) for recording in file.recordings]
        if all(others):
            original = min(filter(None, others), key=lambda other: str(other.name))
            originals[by_name[file.source.name]] = original
            for key in file.all_keys():  # a skipped file cannot be the original of another
                holders[key].pop(file.source, None)
    return originals


def _of_several_writers(sources: list[InputFile]) -> list[InputFile]:
    """Keep the files whose type more than one program wrote, as only those can be conversions.

    Files whose names differ only in their numbers count as written by one program.
    """
    by_name: defaultdict[str, list[InputFile]] = defaultdict(list)
    for source in sources:
        by_name[re.sub(r"[0-9]+", "", os.path.basename(str(source.name)))].append(source)
    if len(by_name) < 2:
        return []
    by_type: defaultdict[str | None, list[list[InputFile]]] = defaultdict(list)
    for series in by_name.values():
        by_type[peek(str(series[0].input), _kind)].append(series)
    shared = (writers for name, writers in by_type.items() if name and len(writers) > 1)
    return [source for writers in shared for source in chain(*writers)]


def _kind(file: IdentifiedFile) -> str | None:
    name = min((cls.__qualname__ for cls in file.types), default=None)
    if file.format == CHROME_FORMAT or name == PROGRAM:  # `convert` writes no copies of these
        return None
    return "StepStats" if name in _NODES else name


def _fingerprinted(source: InputFile, file: IdentifiedFile) -> _FingerprintedFile | None:
    recordings = set()
    sizes, undated = [], []
    for entry in file.entries:
        data = entry.encoded()
        sizes.append(len(data))
        if recording := _fingerprint_if_dated(entry, data):
            recordings.add(recording)
        else:
            undated.append(_digest([entry.message()]))
    if undated:  # without dates, equal messages may be different steps, so compare whole files
        recordings.add(_Fingerprint(b"".join(undated), 0 if protos.XSpace in file.types else None))
    # The original is more likely to be in a run's folder, to have larger messages (redacting and
    # trimming shrink them), to be in a framework's format, and to have a short name.
    mean_size, name = sum(sizes) / (len(sizes) or 1), str(source.name)
    rank = not run_of(source), -mean_size, file.format not in _BY_FRAMEWORKS, len(name), name
    return _FingerprintedFile(source, recordings, rank) if sizes else None


def _fingerprint_if_dated(entry: Entry, data: bytes) -> _Fingerprint | None:
    if path := _NODES.get(entry.cls.__qualname__):
        return _of_nodes(list(islice(iter_decode(entry.cls, data, path), _MOST_COMPARED)))
    return _of_profile(data) if entry.cls is protos.XSpace else None


def _of_nodes(nodes: list[protos.NodeExecStats]) -> _Fingerprint | None:
    if not any(1000 * node.all_start_micros > YEAR_2001_NS for node in nodes):
        return None
    times = hash(tuple((node.all_start_micros, node.all_end_rel_micros) for node in nodes))
    stand_ins = sum(bool(_STAND_IN.search(node.node_name)) for node in nodes)
    return _Fingerprint(_digest(nodes), times, 2 * stand_ins > len(nodes))


def _of_profile(data: bytes) -> _Fingerprint | None:
    planes = list(iter_decode(protos.XSpace, data, "planes", only=("name", "stats")))
    is_marked = any(plane.name == PROVENANCE_NAME for plane in planes)
    start = min(dates_in(data), default=provenance_in(planes).start_ns)
    start = start or min(line_dates_in(data), default=0)
    events = islice(iter_decode(protos.XSpace, data, "planes.lines.events"), _MOST_COMPARED)
    hosts = protos.XSpace(hostnames=tuple(iter_decode(protos.XSpace, data, "hostnames")))
    return _Fingerprint(_digest([hosts, *events]), start, is_marked) if start or is_marked else None


def _digest(messages: Iterable[Message]) -> bytes:
    return sha256(b"".join(map(encode, messages))).digest()
