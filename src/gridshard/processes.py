"""What a process may use, and process pools whose workers exit when their parent does."""

import ctypes
import gc
import multiprocessing
import os
import platform
import resource
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h


def process_pool(workers: int) -> ProcessPoolExecutor:
    """Return a pool that forks where that is safe, so that its workers need not import anything.

    Call it while no file is open.
    """
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    return ProcessPoolExecutor(workers, context, end_with_parent)


def keep_freed_memory() -> None:
    """glibc would give each large buffer back to the system, and fault it in again for the next frame."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**27)
        mallopt(_M_ARENA_MAX, 1)  # a thread's own arena is trimmed whatever those two say


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Keep the garbage collector away from what is made in here, such as imported modules.

    It would go through them again and again, also at exit, and in a fork it would copy their memory.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def most_open_files() -> int:
    """The limit for one cache of open files: a quarter of what a process may open."""
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 4096 if allowed == resource.RLIM_INFINITY else min(allowed // 4, 4096)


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
