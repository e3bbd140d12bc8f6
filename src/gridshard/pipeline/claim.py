"""Claiming an output folder, for a run of gridshard's own Snakefile or for a command that changes it.

Snakemake's lock outlasts a kill and has to be removed by hand, so `gridshard run` and the profiles turn it
off. The system lets go of this one when its process ends, however it ends.
"""

import errno
import fcntl
import getpass
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.files import PARTIAL, write_bytes
from gridshard.pipeline.paths import OutputPaths

_PATIENCE = 120  # seconds, for Slurm to end the jobs


@contextmanager
def locked(paths: OutputPaths) -> Iterator[None]:
    try:
        paths.work.mkdir(parents=True, exist_ok=True)
        lock = (paths.work / "lock").open("a")
    except OSError as error:
        raise GridshardError(
            f"cannot write to {paths.output} ({error.strerror}). Check it, or set `output`."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # On a file system without locks, a run must still be possible.
            if error.errno in (errno.EWOULDBLOCK, errno.EACCES):
                raise GridshardError(
                    f"another run is writing to {paths.output}. Wait for it, or set another `output`."
                ) from None
        yield


def clear_up_after_earlier_run(paths: OutputPaths) -> int:
    """Call it with the lock held. Returns the size of the half-written files that it deleted."""
    if paths.slurm_name.exists() and shutil.which("squeue"):
        _cancel_slurm_jobs(paths.slurm_name.read_text())
        paths.slurm_name.unlink()
    shutil.rmtree(paths.errors, ignore_errors=True)
    size, name = 0, f".*{PARTIAL}"
    folders = paths.work, paths.output / "sources", paths.output / "datasets"
    for path in [*paths.output.glob(name), *(path for folder in folders for path in folder.rglob(name))]:
        size += path.lstat().st_size
        path.unlink()
    return size


def note_slurm_name(paths: OutputPaths, logs: Iterable[str]) -> None:
    """Saves the name of this run's Slurm jobs, so that the next run can cancel them if this one is killed."""
    for log in logs:
        if found := re.search(r"^SLURM run ID: (\S+)", Path(log).read_text(errors="replace"), re.MULTILINE):
            write_bytes(paths.slurm_name, found[1].encode())


def _cancel_slurm_jobs(name: str) -> None:
    ours = [f"--name={name}", f"--user={getpass.getuser()}"]

    def queued() -> list[str]:
        return subprocess.run(
            ["squeue", "--noheader", "--format=%i", *ours], capture_output=True, text=True
        ).stdout.split()

    if not (jobs := queued()):
        return
    print(f"Cancelling {len(jobs)} Slurm job(s) of a run that was killed.", file=sys.stderr)
    subprocess.run(["scancel", *ours], capture_output=True)
    deadline = time.monotonic() + _PATIENCE
    while queued():
        if time.monotonic() > deadline:
            raise GridshardError(
                f"Slurm still has jobs named {name}, of an earlier run. Run again once they have ended."
            )
        time.sleep(1)
