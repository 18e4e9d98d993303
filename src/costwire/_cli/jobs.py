"""`--jobs`: the processes that read files at once."""

from __future__ import annotations

import argparse
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .. import Error
from . import limits

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MOST_JOBS = 61  # on Windows


@contextmanager
def executor(arguments: argparse.Namespace, files: list[str]) -> Iterator[Executor | None]:
    if arguments.jobs == 1 or (len(files) == 1 and not os.path.isdir(files[0])):
        yield None
        return
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    settings = gc.get_threshold()[0], arguments.max_depth or 0
    count = min(arguments.jobs, _MOST_JOBS if os.name == "nt" else 4 * (os.cpu_count() or 1))
    try:
        # A fork would copy the locks of the thread that shows progress.
        pool = ProcessPoolExecutor(count, get_context("spawn"), _prepare, settings)
    except (OSError, ImportError, NotImplementedError) as error:
        raise Error(f"cannot start processes here ({error}); leave out --jobs") from None
    try:
        yield pool
    except BrokenProcessPool:
        raise Error("a process was killed, perhaps for lack of memory; try fewer --jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _prepare(objects_per_collection: int, max_depth: int) -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback from each on Ctrl-C
    gc.set_threshold(objects_per_collection)
    limits.make_room(max_depth)
