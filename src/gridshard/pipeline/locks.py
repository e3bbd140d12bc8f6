"""One run at a time in an output folder, and none of a killed run's jobs beside it.

The system lets go of these locks when a process ends, however it ends. On a file system without locks,
a run must still be possible, so only a lock that someone holds is an error.
"""

import errno
import fcntl
import getpass
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

from gridshard.errors import GridshardError
from gridshard.files import write_bytes
from gridshard.pipeline.work import Work

_HELD = errno.EWOULDBLOCK, errno.EACCES
_PATIENCE = 120  # seconds, for Slurm to end the jobs


def lock_output(work: Work) -> int:
    """Returns the descriptor that holds the lock."""
    descriptor = _open(work, "lock")
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in _HELD:
            os.close(descriptor)
            raise GridshardError(
                f"another run is writing to {work.output}. Wait for it, or set another `output`."
            ) from None
    return descriptor


def announce_job(work: Work) -> None:
    """Until this process ends. Unlike `flock`, this kind of lock does not pass to its children."""
    with suppress(OSError):
        fcntl.lockf(_open(work, "jobs.lock"), fcntl.LOCK_SH)


def note_slurm_name(work: Work, name: str) -> None:
    """The name under which a run submits its jobs."""
    write_bytes(work.slurm_name, name.encode())


def end_earlier_jobs(work: Work, tell: Callable[[str], None]) -> None:
    """A run that was killed has left its jobs running. They would write over what the next one plans."""
    if work.slurm_name.exists() and shutil.which("squeue"):
        _cancel(work.slurm_name.read_text(), tell)
        work.slurm_name.unlink()
    descriptor = _open(work, "jobs.lock")
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in _HELD:
            tell("Waiting for the jobs of a run that was killed. Their work is kept.")
            fcntl.lockf(descriptor, fcntl.LOCK_EX)
    finally:
        os.close(descriptor)


def _cancel(name: str, tell: Callable[[str], None]) -> None:
    ours = [f"--name={name}", f"--user={getpass.getuser()}"]

    def queued() -> list[str]:
        return subprocess.run(
            ["squeue", "--noheader", "--format=%i", *ours], capture_output=True, text=True
        ).stdout.split()

    if not (jobs := queued()):
        return
    tell(f"Cancelling {len(jobs)} Slurm job(s) of a run that was killed.")
    subprocess.run(["scancel", *ours], capture_output=True)
    deadline = time.monotonic() + _PATIENCE
    while queued():
        if time.monotonic() > deadline:
            raise GridshardError(
                f"Slurm still has jobs named {name}, of an earlier run. Run again once they have ended."
            )
        time.sleep(1)


def _open(work: Work, name: str) -> int:
    work.root.mkdir(parents=True, exist_ok=True)
    return os.open(work.root / name, os.O_RDWR | os.O_CREAT, 0o666)
