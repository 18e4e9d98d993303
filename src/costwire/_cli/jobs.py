"""The processes that read files at once: those of `--jobs`, or a comparison's helper."""

from __future__ import annotations

import argparse
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from .. import Error
from .inputs import raise_recursion_limit

if TYPE_CHECKING:
    from concurrent.futures import Executor

STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]

_MOST_JOBS = 61  # the limit on Windows
_LEAST_FOR_A_HELPER = 2 << 20  # bytes of each side. Less is read before a process has started
_USUAL_COMPRESSION = 8


def executor(
    arguments: argparse.Namespace, files: list[str]
) -> AbstractContextManager[Executor | None]:
    count = min(arguments.jobs or 1, _MOST_JOBS if os.name == "nt" else 4 * (os.cpu_count() or 1))
    if count > len(files) and not any(map(os.path.isdir, files)):
        count = len(files)
    return nullcontext() if count == 1 else _pool(count, arguments.max_depth or 0)


def are_worth_a_helper(sides: Sequence[list[str]]) -> bool:
    """Tell whether there are two large sides, and a core for each."""
    if len(sides) != 2 or "-" in sides[1]:
        return False
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return cores > 1 and all(_size_of(side) >= _LEAST_FOR_A_HELPER for side in sides)


def _size_of(side: list[str]) -> int:
    """Roughly how many bytes there are to read. It is 0 if any input could be read only once."""
    if not all(os.path.isfile(path) or os.path.isdir(path) for path in side):
        return 0
    walks = (walk for path in side for walk in os.walk(path))
    below = (os.path.join(folder, name) for folder, _, names in walks for name in names)
    return sum(
        os.path.getsize(file) * (_USUAL_COMPRESSION if file.endswith((".gz", ".xz")) else 1)
        for file in filter(os.path.isfile, [*side, *below])
    )


@contextmanager
def helper(arguments: argparse.Namespace) -> Iterator[Executor | None]:
    """One more process, or None where none can start."""
    workers, pool = None, None
    try:
        with suppress(Error, ImportError):
            workers = _Workers()
            pool = workers.start(1, arguments.max_depth or 0)
        yield pool
    finally:
        if workers:
            workers.kill()  # its answer has been taken, or is not needed
            workers.shut_down()


@contextmanager
def _pool(count: int, max_depth: int) -> Iterator[Executor]:
    from concurrent.futures.process import BrokenProcessPool

    workers = _Workers()
    try:
        yield workers.start(count, max_depth)
    except KeyboardInterrupt:
        workers.kill()  # or each would first finish its file
        raise
    except BrokenProcessPool:
        raise Error("a process was killed, perhaps for lack of memory; try fewer --jobs") from None
    finally:
        workers.shut_down()


class _Workers:
    def __init__(self) -> None:
        from multiprocessing import active_children

        self._children, self._others = active_children, set(active_children())
        self._pool: Executor | None = None

    def start(self, count: int, max_depth: int) -> Executor:
        from concurrent.futures.process import ProcessPoolExecutor
        from multiprocessing import get_context

        settings = gc.get_threshold()[0], max_depth
        # A fork starts far sooner, but is safe only on Linux, and only without other threads.
        can_fork = sys.platform == "linux" and threading.active_count() == 1
        method, start = ("fork", _start_forks) if can_fork else ("spawn", _start)
        try:
            self._pool = ProcessPoolExecutor(count, get_context(method), _prepare, settings)
            start(self._pool, count)
        except (OSError, ImportError, RuntimeError) as error:
            self.kill()
            raise Error(f"cannot start processes here ({error}); leave out --jobs") from None
        return self._pool

    def kill(self) -> None:
        for worker in set(self._children()) - self._others:
            worker.kill()

    def shut_down(self) -> None:
        if self._pool:
            with suppress(RuntimeError):  # it waits for its thread even if that never started
                self._pool.shutdown(cancel_futures=True)


def _start_forks(pool: Executor, workers: int) -> None:
    """A fork has the command's signal handlers until `_prepare`, and must not run them."""
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        _start(pool, workers)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def _start(pool: Executor, workers: int) -> None:
    """Start the workers, and raise if the pool cannot start its threads.

    The pool starts one thread from another. If that fails unnoticed, no task ever ends.
    """
    from queue import SimpleQueue

    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
    usual_hook = threading.excepthook
    threading.excepthook = lambda failure: outcomes.put(failure.exc_value)
    try:
        for _ in range(workers):
            pool.submit(int).add_done_callback(lambda task: outcomes.put(task.exception()))
        if error := outcomes.get():
            raise error
    finally:
        threading.excepthook = usual_hook


def _set_signals_of_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the command stops its workers
    if sys.platform == "linux":
        for number in STOP_SIGNALS:
            if callable(signal.getsignal(number)):  # the command's handler
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def _prepare(objects_per_collection: int, max_depth: int) -> None:
    _set_signals_of_worker()
    with suppress(RuntimeError):  # no thread can start
        threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.set_threshold(objects_per_collection)
    raise_recursion_limit(max_depth)


def _end_with_parent() -> None:
    """Exit when the command does, as a command that is killed cannot stop its workers."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)
