"""Process pools whose workers exit when their parent does."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress


def process_pool(workers: int) -> ProcessPoolExecutor:
    """Return a pool that forks where that is safe, so that its workers need not import anything.

    Call it while no file is open.
    """
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    return ProcessPoolExecutor(workers, context, end_with_parent)


def end_after(wait: Callable[[], object]) -> None:
    """Exit as soon as `wait` returns. `wait` should block until the process that this one serves is gone."""

    def watch() -> None:
        with suppress(OSError):
            wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def end_with_parent() -> None:
    """Make this child process exit with its parent. Otherwise it would go on if the parent is killed."""
    if parent := multiprocessing.parent_process():
        end_after(parent.join)
