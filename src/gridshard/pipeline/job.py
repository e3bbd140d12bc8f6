"""What all jobs share: their arguments, and how they warn and fail."""

import argparse
import errno
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridshard.errors import GridshardError, collected_warnings
from gridshard.files import write_bytes
from gridshard.pipeline.locks import announce_job
from gridshard.pipeline.pickles import load
from gridshard.pipeline.work import LINKS, Work


@dataclass(frozen=True)
class Job:
    work: Work
    name: str  # stage/key
    threads: int = 1

    @property
    def key(self) -> str:
        return self.name.partition("/")[2]

    @property
    def result(self) -> Path:
        return self.work.result(self.name)

    @property
    def refusal(self) -> Path:
        return self.work.refusals / f"{self.name.replace('/', '-')}.txt"

    def spec(self) -> Any:
        return load(self.work, self.work.spec(self.name))


def run_stage(stage: str, command_line: Sequence[str]) -> None:
    with running(stage, command_line) as job:
        importlib.import_module(f"gridshard.pipeline.stages.{stage}").run(job)


@contextmanager
def running(stage: str, command_line: Sequence[str]) -> Iterator[Job]:
    """Standard output goes to the user's terminal, and standard error to the job's log."""
    parser = argparse.ArgumentParser(description=f"Run one {stage} job.")
    parser.add_argument("output", type=Path)
    parser.add_argument("key", nargs="?", default="")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args(command_line)
    # The scheduler knows an oddly named folder by a link, and messages should have its real name.
    output = arguments.output.readlink() if arguments.output.parent.name == LINKS else arguments.output
    job = Job(Work(output), f"{stage}/{arguments.key}", arguments.threads)
    announce_job(job.work)
    job.refusal.unlink(missing_ok=True)  # of an earlier attempt
    try:
        with collected_warnings() as messages:
            yield job
    except GridshardError as error:
        _refuse(job, str(error))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _refuse(
            job,
            f"there is no room left in {job.work.output}. "
            "Free some, perhaps with `gridshard clean`, and run again: finished work is kept.",
        )
    for message in messages:
        say(f"Warning: {message}")


def say(line: str) -> None:
    """To the log, and to the user if anyone is still listening."""
    print(line, file=sys.stderr)
    with suppress(OSError):
        os.write(1, f"{line}\n".encode(errors="replace"))


def _refuse(job: Job, message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    try:
        write_bytes(job.refusal, message.encode(errors="replace"))
    except OSError:
        say(f"Error: {message}")
    sys.exit(1)
