"""The jobs that an earlier run left in Slurm's queue. They are cancelled only if that run is surely over."""

import getpass
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.files import read_checked_json, write_checked_json
from gridshard.pipeline.output import OutputFolder

_PATIENCE = 120  # seconds, for Slurm to end the jobs


def note_run(output: OutputFolder, name: str, has_ended: bool = False) -> None:
    """Save the name that a run's jobs have in the queue."""
    write_checked_json(_note(output), {"name": name, "host": socket.gethostname(), "ended": has_ended})


def note_end_of_run(output: OutputFolder, name: str) -> None:
    """Record that the run is over, so that a run on any node may cancel the jobs that it leaves."""
    note_run(output, name, has_ended=True)
    if not _queued(name):
        _note(output).unlink()


def end_earlier_jobs(output: OutputFolder) -> None:
    """Call it with the lease held. The note stays until the queue has been seen to be free of its jobs."""
    if not (run := read_checked_json(_note(output))) or not shutil.which("squeue"):
        return
    name = run["name"]
    if jobs := _queued(name):
        # A run on this node keeps the lease until it dies. One on another node may only be suspended.
        if not run["ended"] and run["host"] != socket.gethostname():
            raise GridshardError(
                f"Slurm has {len(jobs)} job(s) of a run that was started on {run['host']}, and that run may "
                "still be going. Wait until it ends. If it was killed, end its jobs with "
                f"`scancel --name={name}`."
            )
        print(f"Cancelling {len(jobs)} Slurm job(s) of a run that was killed.", file=sys.stderr)
        subprocess.run(["scancel", f"--name={name}", f"--user={getpass.getuser()}"], capture_output=True)
        deadline = time.monotonic() + _PATIENCE
        while _queued(name):
            if time.monotonic() > deadline:
                raise GridshardError(
                    "Slurm has not yet ended the cancelled jobs of an earlier run. "
                    f"Run again once `squeue --name={name}` lists none."
                )
            time.sleep(1)
    _note(output).unlink()


def _note(output: OutputFolder) -> Path:
    return output.work / "gridshard-slurm-jobs.json"


def _queued(name: str) -> list[str]:
    answer = subprocess.run(
        ["squeue", "--noheader", "--format=%i", f"--name={name}"], capture_output=True, text=True
    )
    if answer.returncode:
        raise GridshardError(
            f"an earlier run may have left jobs named {name} in Slurm's queue, and `squeue` fails: "
            f"{answer.stderr.strip()[:200]}. Try again when Slurm answers."
        )
    return answer.stdout.split()
