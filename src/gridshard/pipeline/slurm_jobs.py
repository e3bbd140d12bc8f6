"""The jobs that an earlier run left in Slurm's queue. They are cancelled only if it is known to be dead."""

import getpass
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.files import read_checked_json, write_checked_json
from gridshard.pipeline.holder import Process
from gridshard.pipeline.paths import OutputPaths

_PATIENCE = 120  # seconds, for Slurm to end the jobs
_RUN_NAME = r"[\w-]*[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def note_slurm_run(paths: OutputPaths, logs: Iterable[str], process: Process) -> None:
    """Saves the name of this run's jobs, which only Snakemake's log has."""
    for log in logs:
        if found := re.search(r"^SLURM run ID: (\S+)", Path(log).read_text(errors="replace"), re.MULTILINE):
            write_checked_json(
                paths.slurm_run, {"name": found[1], "process": asdict(process), "ended": False}
            )


def note_end_of_run(paths: OutputPaths, process: Process) -> None:
    """A run's own word that it has ended holds on every node."""
    if (run := read_checked_json(paths.slurm_run)) and Process(**run["process"]) == process:
        with suppress(OSError):
            write_checked_json(paths.slurm_run, run | {"ended": True})


def end_earlier_jobs(paths: OutputPaths) -> None:
    if not shutil.which("squeue"):
        return
    if run := read_checked_json(paths.slurm_run):
        process = Process(**run["process"])
        if run["ended"] or process.is_known_dead():
            _cancel(run["name"])
        else:
            _refuse_if_queued(run["name"], f"a run on {process.host} (process {process.pid})")
        paths.slurm_run.unlink()
    earlier = paths.work / "slurm-name"  # of release 1.0, which did not say where it ran
    if earlier.is_file() and re.fullmatch(_RUN_NAME, name := earlier.read_text(errors="replace")):
        _refuse_if_queued(name, "an earlier run")
        earlier.unlink()


def _refuse_if_queued(name: str, run: str) -> None:
    if jobs := _queued(name):
        raise GridshardError(
            f"Slurm has {len(jobs)} job(s) of {run}, which may still be going. Wait for it. "
            f"If it was killed, end them with `scancel --name={name}`."
        )


def _cancel(name: str) -> None:
    if not (jobs := _queued(name, _this_user())):
        return
    print(f"Cancelling {len(jobs)} Slurm job(s) of a run that was killed.", file=sys.stderr)
    subprocess.run(["scancel", f"--name={name}", _this_user()], capture_output=True)
    deadline = time.monotonic() + _PATIENCE
    while _queued(name, _this_user()):
        if time.monotonic() > deadline:
            raise GridshardError(
                f"Slurm still has jobs named {name}, of an earlier run. Run again once they have ended."
            )
        time.sleep(1)


def _this_user() -> str:
    return f"--user={getpass.getuser()}"


def _queued(name: str, *filters: str) -> list[str]:
    command = ["squeue", "--noheader", "--format=%i", f"--name={name}", *filters]
    return subprocess.run(command, capture_output=True, text=True).stdout.split()
