"""`costwire vendor`: copy the parts of costwire that a project needs into it.

The command never harms a file that it did not write. The copy's folder has a record with a digest
of each file that was written, and a file is replaced or removed only while it has that digest.
Everything is checked before the first change.
"""

from __future__ import annotations

import argparse
import json
import keyword
import os
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from .. import Error, __version__
from .._errors import quoted
from .._notes import counted, listed, printable
from ..export._output import whole_file
from .inputs import unreadable
from .vendor_parts import PARTS, AttrsRelease, VendorChoice, attrs_release, files_for

EXAMPLES = """\
  costwire vendor shop/_vendor/costwire StepStats          decode and encode step stats
  costwire vendor shop/perf RunMetadata --with streams     and read them as they arrive
  costwire vendor shop/perf --with command --attrs         the command, with nothing to install
  costwire vendor shop/perf                                upgrade that copy, with the same parts

parts:
""" + "".join(f"  {name:<12}{part.purpose}\n" for name, part in PARTS.items())

_RECORD = "vendored.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DEST", help="the new package's folder")
    add("messages", nargs="*", default=[], metavar="MESSAGE", help="(default: all of TensorFlow's)")
    add(
        "--with",
        dest="parts",
        action="extend",
        default=[],
        type=_parts,
        help="parts to add, as in a,b",
    )
    add("--attrs", action="store_true", help="copy attrs too, so that nothing need be installed")


def run(arguments: argparse.Namespace) -> None:
    path = Path(os.path.abspath(arguments.folder))
    if not path.name.isidentifier() or keyword.iskeyword(path.name):
        arguments.refuse(f"Python cannot import a package that is called {quoted(path.name)}")
    choice = VendorChoice(
        sorted({*arguments.messages}), sorted({*arguments.parts}), arguments.attrs
    )
    lines = _vendor_or_explain(path, choice)
    print(f"{printable(arguments.folder)}: {lines[0]}", *lines[1:], sep="\n")


def _vendor_or_explain(path: Path, choice: VendorChoice) -> list[str]:
    try:
        return _vendor(_VendorFolder(path), choice)
    except OSError as error:
        raise unreadable(error) from None


def _vendor(folder: _VendorFolder, choice: VendorChoice) -> list[str]:
    """Return the lines that say what the folder now holds."""
    if folder.choice and not any(choice):
        choice = folder.choice
    attrs = attrs_release() if choice.attrs else None
    files = files_for(choice, attrs)
    removed = folder.fill(files, choice, attrs)
    size = f"{counted(len(files), 'file')}, {sum(map(len, files.values())) / 1000:,.0f} kB"
    contents = listed([*(choice.messages or ["all messages"]), *choice.parts], "and")
    lines = [f"costwire {__version__} with {contents}; {size}"]
    if removed:
        lines.append(f"Removed {counted(removed, 'file')} of the earlier copy.")
    if attrs:
        lines.append(f"It holds attrs {attrs.version}, and runs on Python {attrs.python} or later.")
    else:
        lines.append("It needs attrs 22.2 or later; --attrs copies that too.")
    return lines


def _parts(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in PARTS:
            known = listed(list(PARTS), "and")
            raise argparse.ArgumentTypeError(f"no part is called {quoted(name)}; there are {known}")
    return names


class _VendorFolder:
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._digests: dict[str, str] = {}
        self.choice: VendorChoice | None = None  # what the earlier run copied
        if self._path.exists() and not self._path.is_dir():
            raise Error("this is a file, and DEST is the new package's folder")
        if (self._path / _RECORD).exists():
            self._read_record()

    def _read_record(self) -> None:
        try:
            record = json.loads((self._path / _RECORD).read_bytes())
            self._digests, self.choice = dict(record["files"].items()), _choice_in(record)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Error(f"{_RECORD} is damaged, or is not costwire's; restore it") from None

    def fill(
        self, files: Mapping[str, bytes], choice: VendorChoice, attrs: AttrsRelease | None
    ) -> int:
        """Make `files` the copy's files. Return how many of the earlier ones were removed."""
        stale = [name for name in self._digests if name not in files]
        self._check([*files, *stale], files)
        record: dict[str, Any] = {"costwire": __version__}
        record |= {"messages": choice.messages, "with": choice.parts}
        if attrs:
            record |= {"attrs": attrs.version, "oldest_python": attrs.python}
        if self.choice is None:  # so that an interrupted first run can be repeated
            self._write_record({**record, "files": {}})
        for name, content in files.items():
            self._write(name, content)
        removed = sum(map(self._remove, stale))
        digests = {name: _digest(files[name]) for name in sorted(files)}
        self._write_record({**record, "files": digests})
        return removed

    def _check(self, names: list[str], files: Mapping[str, bytes]) -> None:
        if outside := [name for name in (_RECORD, *names) if not self._is_plain_path(name)]:
            raise Error(f"a link or a file is in the way of {listed(outside, 'and')}")
        harmed = [name for name in sorted(names) if not self._may_change(name, files.get(name))]
        if edited := [name for name in harmed if name in self._digests]:
            advice = "save your changes elsewhere, and delete the changed files"
            raise Error(f"{listed(edited, 'and')} changed after vendoring; {advice}")
        if harmed:
            advice = "give the copy a folder of its own"
            raise Error(f"this would replace your own {listed(harmed, 'and')}; {advice}")

    def _is_plain_path(self, name: str) -> bool:
        """Neither a link nor a `..` in the record may lead out of the folder."""
        path = self._path / name
        is_inside = "\0" not in name and self._path in path.parents and path.resolve() == path
        return is_inside and not any(parent.is_file() for parent in path.parents)

    def _may_change(self, name: str, content: bytes | None) -> bool:
        path = self._path / name
        if not path.is_file():
            return not path.exists()
        digest = _digest(path.read_bytes())
        is_from_interrupted_run = self.choice and content is not None and digest == _digest(content)
        return bool(is_from_interrupted_run) or digest == self._digests.get(name)

    def _write_record(self, record: dict[str, Any]) -> None:
        self._write(_RECORD, f"{json.dumps(record, indent=1)}\n".encode())

    def _write(self, name: str, content: bytes) -> None:
        path = self._path / name
        if path.is_file() and _digest(path.read_bytes()) == _digest(content):
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(str(path)) as file:
            file.write(content)
        _remove_bytecode(path)

    def _remove(self, name: str) -> bool:
        path = self._path / name
        existed = path.exists()
        path.unlink(missing_ok=True)
        _remove_bytecode(path)
        # Python would import a folder that is left empty as a package.
        for folder in (path.parent / "__pycache__", *list(path.parents)[: name.count("/")]):
            _remove_if_empty(folder)
        return existed


def _choice_in(record: dict[str, Any]) -> VendorChoice:
    messages, parts = list(map(str, record["messages"])), list(map(str, record["with"]))
    return VendorChoice(messages, parts, "attrs" in record)


def _digest(content: bytes) -> str:
    """Ignore line endings, as Git may change them."""
    return sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:8]


def _remove_bytecode(source: Path) -> None:
    """Python does not notice a changed source if the bytecode was compiled as unchecked."""
    cache = source.parent / "__pycache__"
    if source.suffix == ".py" and not cache.is_symlink():
        for bytecode in cache.glob(f"{source.stem}.*.pyc"):
            bytecode.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
