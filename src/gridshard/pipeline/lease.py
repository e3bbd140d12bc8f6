"""Lease: which process may write to an output folder.

The lease is a file that names its holder, and it never has to be removed by hand. The holder shows in two
ways that it is alive. It keeps a kernel lock on the file, which lasts even while it is suspended. And it
touches the file every few seconds, because on GPFS, or on Lustre with `localflock`, other nodes cannot see
that lock.
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

from gridshard.errors import GridshardError, is_disk_full
from gridshard.pipeline.output import OutputFolder

HEARTBEAT = 15.0  # seconds between touches
EXPIRY = 60.0  # seconds without a sign of life, after which another process may take over


@contextmanager
def lease(output: OutputFolder) -> Iterator[None]:
    """Hold the output folder, or raise GridshardError if another process does."""
    path = output.work / "gridshard-lease"
    lock = SoftFileLease(path, lease_duration=EXPIRY, heartbeat_interval=HEARTBEAT, thread_local=False)
    with ExitStack() as stack:
        stack.callback(lock.release)
        try:
            output.work.mkdir(parents=True, exist_ok=True)
            _acquire(lock, path, output)
        except OSError as error:
            # `clean` must work on a full disk. Another holder would have been noticed before this error.
            if not is_disk_full(error):
                reason = f"cannot write to {output.path} ({error.strerror}). Check it, or set `output`."
                raise GridshardError(reason) from None
        with suppress(OSError):  # some file systems have no locks
            fcntl.flock(stack.enter_context(path.open("r+b")), fcntl.LOCK_EX)
        yield


def _acquire(lock: SoftFileLease, path: Path, output: OutputFolder) -> None:
    """filelock takes over at once from a process that this node knows to be gone, or else after EXPIRY."""
    first_touch = _last_touch(path)
    while True:
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return
        if (holder := lock.owner) and (_is_locked(path) or _last_touch(path) != first_touch):
            host = holder.hostname.partition("?")[0]  # in a container, filelock adds a suffix
            raise GridshardError(
                f"another run (process {holder.pid} on {host}) is writing to {output.path}. "
                "Wait for it, or set another `output`."
            )
        time.sleep(HEARTBEAT / 30)


def _is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _last_touch(path: Path) -> int | None:
    with suppress(FileNotFoundError), path.open("rb"):  # opening it makes NFS ask the server
        return path.stat().st_mtime_ns
    return None
