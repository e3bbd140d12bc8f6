"""Working on several processes."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress


def process_pool(workers: int) -> ProcessPoolExecutor:
    """Forked where that is safe, since the workers then import nothing. No file should be open."""
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    return ProcessPoolExecutor(workers, context, end_with_parent)


def end_after(wait: Callable[[], object]) -> None:
    """End this process as soon as `wait` returns: when the one that it works for has gone."""

    def watch() -> None:
        with suppress(OSError):
            wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def end_with_parent() -> None:
    """For a child process, which would otherwise go on after its parent was killed."""
    if parent := multiprocessing.parent_process():
        end_after(parent.join)
