"""What the scripts in workflow/scripts share: their arguments, and how they warn and fail.

A script's messages go to its log. The run reads them from there, so they also arrive from a cluster node.
"""

import argparse
import json
import re
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from types import UnionType

import gridshard
from gridshard.errors import NO_ROOM, GridshardError, collected_warnings, is_disk_full
from gridshard.pipeline.cache import Cache
from gridshard.pipeline.stage import Stage
from gridshard.processes import keep_freed_memory
from gridshard.runner import launcher

# In the environment of a run of gridshard's own Snakefile: its output folder.
STANDALONE_OUTPUT = "GRIDSHARD_OUTPUT"
MESSAGE = re.compile(r"^(?:Planned|Warning:|Error:) .*(?:\n .*)*", re.MULTILINE)  # in a log


def script_command(name: str, python: str = sys.executable) -> list[str]:
    script = Path(gridshard.snakefile()).with_name("scripts") / f"{name}.py"
    return [python, "-P", "-S", launcher.__file__, str(script)]


def arguments(*names: str) -> argparse.Namespace:
    """Parse a script's command line, which has `--threads` and then these values."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--threads", type=int, default=1)
    for name in names:
        parser.add_argument(name)
    return parser.parse_args()


def config_from_stdin() -> "gridshard.config.root.Config":
    """The rules pass the config as JSON, without its secrets. Those are in the environment."""
    from gridshard.config.load import validate
    from gridshard.config.root import Config

    with open(0, "rb", closefd=False) as stdin:
        return validate(Config, json.load(stdin))


def run_job(stage: type[Stage] | UnionType) -> None:
    """Run the job whose spec the command line names, and finish it with a receipt."""
    given = arguments("spec")
    cache, job = Cache.holding(Path(given.spec))
    spec = cache.spec(job)
    assert isinstance(spec, stage) and isinstance(spec, Stage)
    cache.run(job, spec, given.threads)


def run_script(command_line: Sequence[str]) -> int:
    """Run a script in this process, and return its exit status."""
    keep_freed_memory()
    sys.argv = list(command_line)
    try:
        with collected_warnings() as warnings:
            runpy.run_path(command_line[0], run_name="__main__")
    except GridshardError as error:
        say(f"Error: {error}")
        return 1
    except OSError as error:
        if not is_disk_full(error):
            raise
        say(f"Error: {NO_ROOM}")
        return 1
    for warning in warnings:
        say(f"Warning: {warning}")
    return 0


def say(message: str) -> None:
    """Write a message to the log. Its later lines are indented, which tells them from a library's output."""
    text = re.sub(r"\n(?! )", "\n  ", message)
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:  # the disk is too full for the log, so the terminal has to do
        print(text, flush=True)
