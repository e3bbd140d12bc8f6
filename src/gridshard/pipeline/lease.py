"""Lease: which process may write to an output folder.

The kernel's file locks do not reach other nodes on GPFS, or on Lustre with `localflock`. So the lease is a
file that names its holder, who touches it every few seconds. It never has to be removed by hand: it ends when
the holder's own node sees that the process is gone, or when another node has seen no touch for a minute.
"""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

from gridshard.errors import GridshardError, is_disk_full
from gridshard.pipeline.output import OutputFolder

HEARTBEAT = 5.0  # seconds between touches
EXPIRY = 60.0  # seconds without a touch, after which another node may take over


@contextmanager
def lease(output: OutputFolder) -> Iterator[None]:
    """Hold the output folder, or raise GridshardError if another process does."""
    path = output.work / "gridshard-lease"
    lock = SoftFileLease(path, lease_duration=EXPIRY, heartbeat_interval=HEARTBEAT, thread_local=False)
    try:
        output.work.mkdir(parents=True, exist_ok=True)
        _acquire(lock, path, output)
    except OSError as error:
        # On a full disk, `clean` must still work. A lease that was held would have been refused before this.
        if not is_disk_full(error):
            reason = f"cannot write to {output.path} ({error.strerror}). Check it, or set `output`."
            raise GridshardError(reason) from None
    try:
        yield
    finally:
        lock.release()


def _acquire(lock: SoftFileLease, path: Path, output: OutputFolder) -> None:
    first_touch = _last_touch(path)
    while True:
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return
        # filelock has taken over from a dead process of this node. On another node, only a touch shows life.
        if (holder := lock.owner) and (
            holder.hostname == socket.gethostname() or _last_touch(path) != first_touch
        ):
            raise GridshardError(
                f"another run (process {holder.pid} on {holder.hostname}) is writing to {output.path}. "
                "Wait for it, or set another `output`."
            )
        time.sleep(HEARTBEAT / 10)


def _last_touch(path: Path) -> int | None:
    with suppress(FileNotFoundError), path.open("rb"):  # opening it makes NFS ask the server
        return path.stat().st_mtime_ns
    return None
