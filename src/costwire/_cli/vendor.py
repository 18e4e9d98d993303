"""`costwire vendor`: copy the parts of costwire that a project needs into it."""

from __future__ import annotations

import argparse
import keyword
import os
from pathlib import Path

from .. import __version__
from .._errors import quoted
from .._notes import counted, listed, printable
from .inputs import unreadable
from .vendor_folder import Folder
from .vendor_parts import PARTS, Choice, attrs_release, files_for

EXAMPLES = """\
  costwire vendor shop/_vendor/costwire StepStats          decode and encode step stats
  costwire vendor shop/perf RunMetadata --with streams     and read them as they arrive
  costwire vendor shop/perf --with command --attrs         the command, with nothing to install
  costwire vendor shop/perf                                upgrade that copy, with the same parts

parts:
""" + "".join(f"  {name:<12}{part.purpose}\n" for name, part in PARTS.items())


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
    choice = Choice(sorted({*arguments.messages}), sorted({*arguments.parts}), arguments.attrs)
    lines = _vendor_or_explain(path, choice)
    print(f"{printable(arguments.folder)}: {lines[0]}", *lines[1:], sep="\n")


def _vendor_or_explain(path: Path, choice: Choice) -> list[str]:
    try:
        return _vendor(Folder(path), choice)
    except OSError as error:
        raise unreadable(error) from None


def _vendor(folder: Folder, choice: Choice) -> list[str]:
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
