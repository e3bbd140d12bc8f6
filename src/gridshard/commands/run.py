"""`gridshard run`: Snakemake on the shipped workflow, with its output cut down to what a user needs."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gridshard
from gridshard.errors import GridshardError

# These make Snakemake show or change something instead of building.
_SHOWS_THE_JOBS = re.compile(r"-[a-mo-z]*n[a-z]*|--(dry-?run|dag|rulegraph|filegraph|d3dag)(=.*)?")
_BUILDS_NOTHING = re.compile(
    r"--(report|lint|(detailed-)?summary|list.*|unlock|version|touch|delete-.*|cleanup-.*)(=.*)?"
)
_SETS_CORES = re.compile(r"-[cj](\d*|all)|--(cores|jobs|profile|executor)(=.*)?")
_PROGRESS = re.compile(r"(\d+) of (\d+) steps")


def project_folder() -> Path:
    """Holds the Snakefile: inside the package if that came from a wheel, else the clone."""
    package = Path(gridshard.__file__).parent
    return package / "project" if (package / "project").is_dir() else package.parent.parent


def run(config: Path, options: Sequence[str]) -> int:
    if any(option.startswith("--configfile") for option in options):
        raise GridshardError(
            "configs are not merged. Leave out --configfile, or change keys with --config KEY=VALUE."
        )
    if any(map(_SHOWS_THE_JOBS.fullmatch, options)):
        # The jobs are not known until the input has been catalogued.
        launch(config, ["--until", "catalog", *_config_options(options)], stdout=sys.stderr)
    elif not any(map(_BUILDS_NOTHING.fullmatch, options)):
        print(launch(config, options)["summary"], end="")
        return 0
    launch(config, options, verbose=True)
    return 0


def _config_options(options: Sequence[str]) -> list[str]:
    kept, keeping = [], False
    for option in options:
        if option.startswith("-"):
            keeping = option.partition("=")[0] in ("--config", "-C", "--directory", "-d")
        kept += [option] * keeping
    return kept


def launch(
    config: Path,
    options: Sequence[str],
    request: Mapping[str, Any] | None = None,
    verbose: bool = False,
    stdout: Any = None,
) -> dict[str, Any]:
    """Returns what the workflow wrote of its outcome, or raises its refusal."""
    verbose = verbose or "--verbose" in options
    command = [
        sys.executable,
        "-m",
        "snakemake",
        *_with_shipped_profiles([each for each in options if each != "--verbose"]),
    ]
    # gridshard has a lock of its own, which a killed run does not leave behind.
    command += ["--snakefile", str(project_folder() / "Snakefile"), "--nolock", "--rerun-incomplete"]
    command += [] if any(map(_SETS_CORES.fullmatch, options)) else ["--cores", "all"]
    command += [] if "--scheduler" in options else ["--scheduler", "greedy"]
    moved = any(each.partition("=")[0] in ("--directory", "-d") for each in options)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "outcome.json"
        told = {
            "config": str(config.absolute() if moved else config),
            "outcome": str(path),
            **(request or {}),
        }
        code, last_lines = _call(command, os.environ | {"GRIDSHARD_RUN": json.dumps(told)}, verbose, stdout)
        outcome = json.loads(path.read_bytes()) if path.exists() else {}
    if outcome.get("refusals"):
        raise GridshardError("\nError: ".join(outcome["refusals"]))
    if code:
        shown = (
            ""
            if verbose
            else f" The end of its output follows; --verbose shows all of it.\n{''.join(last_lines).rstrip()}"
        )
        raise GridshardError(f"Snakemake stopped with status {code}.{shown}")
    return {"summary": ""} | outcome


def _with_shipped_profiles(options: list[str]) -> list[str]:
    for n, option in enumerate(options[:-1]):
        shipped = project_folder() / "profiles" / options[n + 1]
        if option == "--profile" and not Path(options[n + 1]).exists() and shipped.is_dir():
            options[n + 1] = str(shipped)
    return options


def _call(
    command: list[str], environment: dict[str, str], verbose: bool, stdout: Any
) -> tuple[int, deque[str]]:
    last_lines: deque[str] = deque(maxlen=25)
    stderr = None if verbose else subprocess.PIPE
    with subprocess.Popen(
        command, env=environment, stdout=stdout, stderr=stderr, text=True, errors="replace"
    ) as child:
        # Snakemake cancels its jobs on SIGINT, but waits for them on SIGTERM. Ctrl-C reaches it by itself.
        handlers = {
            signal.SIGTERM: lambda *_: child.send_signal(signal.SIGINT),
            signal.SIGINT: lambda *_: None,
        }
        before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        try:
            for line in child.stderr or ():
                last_lines.append(line[:300].rstrip() + "\n")
                if sys.stderr.isatty() and (done := _PROGRESS.match(line)):
                    print(f"\033[K{done[1]} of {done[2]} jobs done", end="\r", file=sys.stderr, flush=True)
            child.wait()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
    if sys.stderr.isatty() and not verbose:
        print("\033[K", end="", file=sys.stderr, flush=True)
    return child.returncode, last_lines
