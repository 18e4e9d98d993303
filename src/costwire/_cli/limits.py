"""The options that raise or lower the limits on input."""

from __future__ import annotations

import argparse
import re
import sys
from functools import partial

from .._limits import ALLOWED, ENDLESS, frames_for

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
_HELP = {
    "max_depth": "levels of nested messages (default: 100)",
    "max_message_size": "bytes in a message, a record or a text (default: 2G)",
    "max_unzipped_size": "bytes that gzip data gives (default: 200 times its size, or 64M)",
    "max_line_length": "characters in a line of a log (default: 32M)",
    "max_number_length": "characters in a number (default: 4K)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("limits", "N may end in K, M, G or T").add_argument
    for name, purpose in _HELP.items():
        add(f"--{name.replace('_', '-')}", type=partial(_amount, name), metavar="N", help=purpose)


def chosen(arguments: argparse.Namespace) -> dict[str, int]:
    return {name: value for name in _HELP if (value := vars(arguments).get(name))}


def make_room(depth: int) -> None:
    """Let this process recurse as far as messages of this depth need."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), frames_for(depth)))


def _amount(name: str, text: str) -> int:
    found, allowed = re.fullmatch(r"([0-9]{1,19})([KMGT]?)", text.upper()), ALLOWED[name]
    amount = int(found[1]) * _UNITS[found[2]] if found else 0
    if amount not in allowed:
        end = "up" if allowed.stop == ENDLESS else f"to {allowed[-1]}"
        raise argparse.ArgumentTypeError(f"expected a number from {allowed[0]} {end}, got {text!r}")
    return amount
