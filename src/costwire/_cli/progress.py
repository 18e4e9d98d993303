"""A line on standard error that shows long work going on, and is gone when it ends."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from ..readers._record import Meter

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.25


def progress(writes_to_stdout: bool = False) -> AbstractContextManager[Meter | None]:
    """Only on a terminal, and not one that the work itself is writing to."""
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
