"""Listing the files to read, when the user names a directory or several inputs.

Files that would count a recording twice are left out: those that the profiler derives from a
profile (here), those of older runs (`_runs`), and copies (`_copies`).
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from .._notes import Importance, Note, counted, listed
from ._copies import without_copies
from ._diagnose import refusal_by_name
from ._dumps import dump_notes, with_dump_facts
from ._inputs import PATHS, Input, InputFile, Skipped
from ._runs import newest_event_files, newest_runs, profile_form


def list_files(given: list[Input], skipped: list[Skipped], notes: list[Note]) -> list[InputFile]:
    """Replace each directory among the inputs by the files in it that should be read."""
    files: list[InputFile] = []
    for number, item in enumerate(given, 1):
        if not isinstance(item, PATHS):
            name = getattr(item, "name", None) if hasattr(item, "read") else None
            files.append(InputFile(item, name if isinstance(name, str) else f"input {number}"))
        elif os.path.isdir(path := os.fspath(item)):
            found = list(_files_below(path, path if len(given) > 1 else "", skipped))
            found = _without_side_files(found, skipped)
            files += newest_event_files(without_copies(newest_runs(found), found, skipped))
        else:
            os.stat(path)  # report a mistyped name before reading the other files
            files.append(InputFile(path, path))
    files = _without_side_files(files, skipped)
    notes += dump_notes(files)
    if len(given) > 1:
        notes += _repeated_file_notes(files)
    return with_dump_facts(files)


def _repeated_file_notes(files: list[InputFile]) -> list[Note]:
    names: dict[str, list[str]] = {}
    for path in (file.input for file in files if isinstance(file.input, str)):
        names.setdefault(os.path.realpath(path), []).append(path)
    repeated = [first for first, *others in names.values() if others]
    if not repeated:
        return []
    text = "Named more than once, and counted each time: {}."
    count = counted(len(repeated), "file")
    return [Note(text.format(listed(repeated, "and")), shareable=text.format(count))]


def _files_below(root: str, prefix: str, skipped: list[Skipped]) -> Iterator[InputFile]:
    def name(path: str) -> str:
        return os.path.join(prefix, os.path.relpath(path, root))

    def skip(path: str, reason: str) -> None:
        skipped.append(Skipped(name(path), reason))

    paths = []
    walk = os.walk(root, onerror=lambda error: skip(error.filename, str(error.strerror)))
    for folder, folders, names in walk:
        for path in (os.path.join(folder, name) for name in (*folders, *names)):
            if os.path.isfile(path):
                paths.append(path)
            elif not os.path.isdir(path):  # reading a pipe could block for ever
                skip(path, "not a regular file")
            elif os.path.islink(path):
                skip(path, "a link to a directory")
    return (InputFile(path, name(path), root) for path in sorted(paths))


def _without_side_files(files: list[InputFile], skipped: list[Skipped]) -> list[InputFile]:
    """Skip the files that the profiler and XLA write beside the useful ones, going by name."""
    paths = [file.input if isinstance(file.input, str) else "" for file in files]
    forms = [profile_form(path) for path in paths]
    best_rank: dict[tuple[str, str], int] = {}  # by folder and host; "" stands for any host
    for folder, host, rank in filter(None, forms):
        for key in (folder, host), (folder, ""):
            best_rank[key] = min(rank, best_rank.get(key, rank))
    with_xplane = {folder for (folder, _), rank in best_rank.items() if rank == 0}
    kept = []
    for file, path, form in zip(files, paths, forms):
        is_derived = form and form.rank > best_rank[form.folder, form.host]
        if is_derived or (path.endswith(".hlo_proto.pb") and os.path.dirname(path) in with_xplane):
            reason = "the profiler makes it from an .xplane.pb file"
        elif refusal := refusal_by_name(path):
            reason = str(refusal)
        else:
            kept.append(file)
            continue
        skipped.append(Skipped(str(file.name), reason, Importance.EXPECTED))
    return kept
