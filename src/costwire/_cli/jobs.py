"""`--jobs`: the processes that read files at once."""

from __future__ import annotations

import argparse
import gc
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from .. import Error
from .inputs import raise_recursion_limit

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MOST_JOBS = 61  # the limit on Windows


def executor(
    arguments: argparse.Namespace, files: list[str]
) -> AbstractContextManager[Executor | None]:
    count = min(arguments.jobs, _MOST_JOBS if os.name == "nt" else 4 * (os.cpu_count() or 1))
    if count > len(files) and not any(map(os.path.isdir, files)):
        count = len(files)
    return nullcontext() if count == 1 else _pool(count, arguments.max_depth or 0)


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
        try:
            # A fork would copy the locks of the thread that shows progress.
            self._pool = ProcessPoolExecutor(count, get_context("spawn"), _prepare, settings)
            _start(self._pool, count)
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


def _prepare(objects_per_collection: int, max_depth: int) -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the command stops its workers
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
