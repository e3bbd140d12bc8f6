"""Following a run through the events that Snakemake logs: which jobs start, end and fail."""

import functools
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.common import LogEvent
from tqdm import tqdm

from gridshard.ownership import has_key
from gridshard.runner.scripts import MESSAGE

_ERRORS_SHOWN = 3  # one fault in the input can fail many jobs, with much the same message
# The Slurm plugin makes up the name of a run's jobs, and tells it in no other way than by this message.
_SLURM_NAME = "SLURM run ID: "


class Events(logging.Handler):
    """It shows the warnings in each job's log once the job has ended, and keeps the errors for the end."""

    def __init__(self) -> None:
        super().__init__()
        self.started: list[tuple[str, dict[str, str]]] = []  # each job's rule and wildcards
        self.errors: list[str] = []  # gridshard's own, from outside any job
        self.snakemake_errors: list[Any] = []  # their log records
        self.slurm_name: str | None = None
        self.on_slurm_name: list[Callable[[str], None]] = []
        self.on_progress: Callable[[str, int, int], None] | None = None  # gets a rule, jobs done, all jobs
        self._terminal = sys.stdout
        self._running: dict[int, tuple[str, str]] = {}  # each job's rule and log, by Snakemake's number
        self._last_rule = ""
        self._said: set[str] = set()  # the datasets of one source give the same warnings

    def emit(self, record: Any) -> None:
        match getattr(record, "event", None):
            case LogEvent.JOB_INFO:
                self.started.append((record.rule_name, dict(record.wildcards)))
                self._running[record.jobid] = record.rule_name, next(filter(_is_own_log, record.log), "")
            case LogEvent.JOB_FINISHED if record.job_id in self._running:
                self._last_rule, log = self._running.pop(record.job_id)
                for message in _messages(log):
                    self.say(message)
            case LogEvent.PROGRESS if self.on_progress:
                self.on_progress(self._last_rule, record.done, record.total)
            case _ if record.levelno >= logging.ERROR:
                self.snakemake_errors.append(record)
            case None if str(record.msg).startswith(_SLURM_NAME):
                self.slurm_name = record.msg.removeprefix(_SLURM_NAME)
                for listener in self.on_slurm_name:
                    listener(record.msg.removeprefix(_SLURM_NAME))

    def take_errors(self) -> list[str]:
        """Call it when Snakemake has ended. Returns why gridshard's jobs failed, the earliest first."""
        failed = {getattr(record, "jobid", None) for record in self.snakemake_errors}
        for number, (_, log) in self._running.items():
            if number in failed:
                self.errors += [
                    text.removeprefix("Error: ") for text in _messages(log) if text.startswith("Error: ")
                ]
        errors, self.errors, self._running = list(dict.fromkeys(self.errors)), [], {}
        return errors[:_ERRORS_SHOWN]

    def say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            with suppress(OSError):  # no one is listening, as after `| head`
                tqdm.write(message, self._terminal)  # above the progress bar
                self._terminal.flush()


@functools.cache
def events() -> Events:
    """Start listening, once in a process. Snakemake clears its logger's handlers, so this uses the parent."""
    logging.getLogger("snakemake").addHandler(handler := Events())
    return handler


def _is_own_log(path: str) -> bool:
    return has_key(name := os.path.basename(path)) or name.endswith(".gridshard.log")


def _messages(log: str) -> list[str]:
    with suppress(OSError):
        return MESSAGE.findall(Path(log).read_text(errors="replace"))
    return []
