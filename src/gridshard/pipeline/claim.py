"""Claiming an output folder, for a run of gridshard's own Snakefile or for a command that changes it.

Snakemake's lock outlasts a kill and has to be removed by hand, so `gridshard run` and the profiles turn it
off. The system lets go of this one when its process ends, however it ends.
"""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gridshard.errors import GridshardError
from gridshard.files import PARTIAL, is_partial
from gridshard.ownership import keyed_files
from gridshard.pipeline.holder import Process, holding, live_holder
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.slurm_jobs import end_earlier_jobs, note_end_of_run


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
                raise _taken(paths, "another run") from None
        if holder := live_holder(paths.holder, _file_system_time(paths)):
            raise _taken(paths, f"another run, on {holder.host},")
        with holding(paths.holder, process := Process.current()):
            try:
                yield
            finally:
                note_end_of_run(paths, process)


def clear_up_after_earlier_run(paths: OutputPaths) -> int:
    """Call it with the lock held. Returns the size of the half-written files that it deleted."""
    end_earlier_jobs(paths)
    for path in *keyed_files(paths.errors), *keyed_files(paths.rider_notes, "*/*"):
        path.unlink()
    size, name = 0, f".*{PARTIAL}"
    folders = paths.work, paths.output / "sources", paths.output / "datasets"
    found = [*paths.output.glob(name), *(path for folder in folders for path in folder.rglob(name))]
    for path in filter(is_partial, found):
        size += path.lstat().st_size
        path.unlink()
    return size


def _file_system_time(paths: OutputPaths) -> float:
    """A file server's clock may differ from a node's."""
    with suppress(OSError):
        os.utime(paths.work)
        return paths.work.stat().st_mtime
    return time.time()


def _taken(paths: OutputPaths, run: str) -> GridshardError:
    return GridshardError(f"{run} is writing to {paths.output}. Wait for it, or set another `output`.")
