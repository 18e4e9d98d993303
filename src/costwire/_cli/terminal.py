"""What a terminal adds to plain output: its width, colour and symbols."""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "cyan": 36}
_EIGHTHS = " ▏▎▍▌▋▊▉█"
BAR_WIDTH = 10


class Terminal(NamedTuple):
    width: int
    has_colour: bool
    has_symbols: bool

    @property
    def ellipsis(self) -> str:
        return "…" if self.has_symbols else "..."

    def styled(self, text: str, style: str | None) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and text and self.has_colour else text

    def wrapped(self, text: str) -> list[str]:
        """All lines but the first are indented."""
        from textwrap import wrap  # slow to import

        return wrap(text, self.width, subsequent_indent="  ")

    def bar(self, share: float) -> str:
        cells = min(max(share, 0), 1) * BAR_WIDTH
        if not self.has_symbols:
            return "#" * round(cells)
        whole, eighths = divmod(round(cells * 8), 8)
        return (_EIGHTHS[-1] * whole + _EIGHTHS[eighths]).rstrip()


def terminal() -> Terminal | None:
    """None where standard output is a pipe or a file, which get whole names and plain text."""
    if not sys.stdout.isatty():
        return None
    from shutil import get_terminal_size  # slow to import

    has_colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    has_symbols = sys.stdout.encoding.lower().startswith("utf")
    return Terminal(get_terminal_size().columns, has_colour, has_symbols)
