"""Standard output and error: a terminal's width and colour, notes, and the line of progress."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import NamedTuple, TextIO

from .._notes import printable
from ..readers._record import Meter

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "cyan": 36}
_EIGHTHS = " ▏▎▍▌▋▊▉█"
BAR_WIDTH = 10

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.25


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
        """Wrap text to the width, and indent all lines but the first."""
        from textwrap import wrap  # slow to import

        return wrap(text, self.width, subsequent_indent="  ")

    def bar(self, share: float) -> str:
        cells = min(max(share, 0), 1) * BAR_WIDTH
        if not self.has_symbols:
            return "#" * round(cells)
        whole, eighths = divmod(round(cells * 8), 8)
        return (_EIGHTHS[-1] * whole + _EIGHTHS[eighths]).rstrip()


def terminal() -> Terminal | None:
    """Describe standard output. None for a pipe or a file, which get plain, uncut text."""
    if not sys.stdout.isatty():
        return None
    from shutil import get_terminal_size  # slow to import

    has_colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    has_symbols = sys.stdout.encoding.lower().startswith("utf")
    return Terminal(get_terminal_size().columns, has_colour, has_symbols)


def print_notes(notes: Iterable[str], out: TextIO) -> None:
    sys.stdout.flush()  # a closed pipe must end the run before the notes
    screen = terminal() if out is sys.stdout else None
    for note in notes:
        line = f"note: {printable(note)}"
        if out is sys.stderr:
            print_to_stderr(line)
        else:
            print(screen.styled(line, "dim") if screen else line, file=out)


def print_to_stderr(line: str) -> None:
    """Print a line. A failure to do so changes neither the output nor the exit status."""
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:
        discard_output(sys.stderr.fileno())


def discard_output(descriptor: int) -> None:
    """Send a descriptor to the null device, so that the flush at exit cannot fail or block."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def progress(writes_to_stdout: bool = False) -> AbstractContextManager[Meter | None]:
    """Show a line of progress on standard error during long work, and erase it at the end.

    Nothing is shown unless that is a terminal, or if the work itself writes to the terminal.
    """
    if not sys.stderr.isatty() or (writes_to_stdout and sys.stdout.isatty()):
        return nullcontext()
    return _showing(Meter(), threading.Event())


@contextmanager
def _showing(meter: Meter, done: threading.Event) -> Iterator[Meter]:
    thread = threading.Thread(target=_show, args=(meter, done), daemon=True)
    with suppress(RuntimeError):  # where no thread can start, the work goes on without one
        thread.start()
    try:
        yield meter
    finally:
        done.set()
        if thread.is_alive():
            thread.join()


def _show(meter: Meter, done: threading.Event) -> None:
    with suppress(OSError):  # a terminal that has gone away need not stop the work
        _refresh_until(done, meter)


def _refresh_until(done: threading.Event, meter: Meter) -> None:
    started, line = time.monotonic(), ""
    while not done.wait(_REFRESH_SECONDS if line else _QUIET_SECONDS):
        records = f", {meter.records:,} records read" if meter.records else ""
        line = f"costwire: {time.monotonic() - started:.0f} s{records}"
        print(f"\r{line}", end="", file=sys.stderr, flush=True)
    if line:
        print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)
