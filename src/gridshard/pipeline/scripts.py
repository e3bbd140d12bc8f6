"""What the scripts of workflow/scripts share: their arguments, and how they warn and fail."""

import argparse
import errno
import os
import runpy
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import gridshard
from gridshard.digest import digest
from gridshard.errors import GridshardError, collected_warnings
from gridshard.files import write_bytes
from gridshard.ownership import keyed_files
from gridshard.pipeline.paths import OutputPaths
from gridshard.processes import keep_freed_memory

# In the environment of a run of gridshard's own Snakefile, which ends by showing its jobs' errors.
STANDALONE_OUTPUT = "GRIDSHARD_OUTPUT"
_ERRORS_SHOWN = 3  # blocks that meet one fault say much the same


def script_path(name: str) -> Path:
    return Path(gridshard.snakefile()).with_name("scripts") / f"{name}.py"


def parser_of(description: str | None, *paths: str, threads: bool = False) -> argparse.ArgumentParser:
    """For a script that takes these paths, in this order."""
    parser = argparse.ArgumentParser(description=description)
    for name in paths:
        parser.add_argument(name, type=Path)
    if threads:
        parser.add_argument("--threads", type=int, default=1)
    return parser


def run_script(command_line: Sequence[str]) -> int:
    """Returns its exit status. Standard output is the user's terminal, and standard error the job's log."""
    output = os.environ.get(STANDALONE_OUTPUT)
    error_file = OutputPaths(Path(output)).errors / f"{digest(command_line)}.txt" if output else None
    if error_file:
        error_file.unlink(missing_ok=True)  # of an earlier attempt
    keep_freed_memory()
    sys.argv = list(command_line)
    try:
        with collected_warnings() as messages:
            runpy.run_path(command_line[0], run_name="__main__")
    except GridshardError as error:
        _report_error(str(error), error_file)
        return 1
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        advice = "Free some, perhaps with `gridshard clean`, and run again: finished work is kept."
        _report_error(f"there is no room left in {output or 'the output folder'}. {advice}", error_file)
        return 1
    for message in messages:
        say(f"Warning: {message}")
    return 0


def job_errors(paths: OutputPaths) -> list[str]:
    """Why this run's jobs failed, the earliest first."""
    files = sorted(keyed_files(paths.errors), key=lambda path: path.stat().st_mtime_ns)
    return list(dict.fromkeys(path.read_text("utf-8") for path in files))[:_ERRORS_SHOWN]


def say(line: str) -> None:
    """To the log, and to the user if anyone is still listening."""
    for descriptor in 2, 1:
        with suppress(OSError):
            os.write(descriptor, f"{line}\n".encode(errors="replace"))


def _report_error(message: str, error_file: Path | None) -> None:
    with suppress(OSError):  # on a full disk, the terminal has to do
        if error_file:
            write_bytes(error_file, message.encode(errors="replace"))
            print(f"Error: {message}", file=sys.stderr, flush=True)
            return
    say(f"Error: {message}")
