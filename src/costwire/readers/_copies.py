"""Passing over the files that only repeat another one, so that each trace counts once."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256

from .._errors import Error
from .._notes import Importance
from ._conversions import conversions
from ._file_bytes import HEAD_SIZE, open_file
from ._identify import identify
from ._inputs import Part
from ._other_files import refusal_by_name
from ._record import ReadOptions
from ._skipped import Skipped

# One profile in each of its forms, the fullest first. The group is the host.
_FORMS = [
    re.compile(rf"{name}{suffix}")
    for name in (r"(.*)\.xplane\.pb", r"(.*)\.trace\.json", r"()perfetto_trace\.json")
    for suffix in ("", r"\.gz")
]


def without_side_files(parts: list[Part], skipped: list[Skipped]) -> list[Part]:
    """Go by the names that the profiler gives its files, so this works on a list of files too."""
    paths = [part.input if isinstance(part.input, str) else "" for part in parts]
    forms = list(map(_form, paths))
    fullest: dict[tuple[str, str], int] = {}  # by folder and host; "" stands for any host
    for folder, host, rank in filter(None, forms):
        for key in (folder, host), (folder, ""):
            fullest[key] = min(rank, fullest.get(key, rank))
    with_hlo = {folder for (folder, _), rank in fullest.items() if rank < 2}
    kept = []
    for part, path, form in zip(parts, paths, forms):
        # A profile beside its gzipped form may be another one, so its content decides.
        is_derived = form and form[2] // 2 > fullest[form[:2]] // 2
        if is_derived or (path.endswith(".hlo_proto.pb") and os.path.dirname(path) in with_hlo):
            reason = "the profiler makes it from an .xplane.pb file"
        elif refusal := refusal_by_name(path):
            reason = str(refusal)
        else:
            kept.append(part)
            continue
        skipped.append(Skipped(str(part.name), reason, Importance.EXPECTED))
    return kept


def _form(path: str) -> tuple[str, str, int] | None:
    folder, name = os.path.split(path)
    forms = enumerate(pattern.fullmatch(name) for pattern in _FORMS)
    return next(((folder, found[1], rank) for rank, found in forms if found), None)


def without_copies(parts: list[Part], found: list[Part], skipped: list[Skipped]) -> list[Part]:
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


def _copies(parts: list[Part], *tests: Callable[[str], Hashable]) -> Iterator[tuple[Part, Part]]:
    """Yield (copy, original). Each test, the cheapest first, sees only files that are alike yet."""
    groups = [[part for part in parts if isinstance(part.input, str)]]
    for test in tests:
        groups = [alike for group in groups if len(group) > 1 for alike in _split(group, test)]
    for group in groups:
        original = min(group, key=lambda part: (not part.is_newest_run, len(str(part.name))))
        yield from ((part, original) for part in group if part is not original)


def _split(group: list[Part], test: Callable[[str], Hashable]) -> Iterable[list[Part]]:
    alike: defaultdict[Hashable, list[Part]] = defaultdict(list)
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
