"""Starting Snakemake on the shipped workflow, with its output cut down to what a user needs."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import gridshard
from gridshard.commands.progress import Progress
from gridshard.errors import GridshardError
from gridshard.pipeline.entry import ADDRESS, JOB_ENVIRONMENT
from gridshard.pipeline.work import Work

_SETS_CORES = re.compile(r"-[cj](\d*|all)|--(cores|jobs|profile|executor)(=.*)?")
# With any of these, jobs may run on another machine or in another environment.
_ELSEWHERE = re.compile(
    r"-e.*|--(profile|workflow-profile|executor|sdm|software-deploy.*|deploy.*|use-.*)(=.*)?"
)
_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded")
_FAILURE = re.compile(r"SLURM-job .* failed.*|SLURM sbatch failed.*")


def project_folder() -> Path:
    """Holds the Snakefile: inside the package if that came from a wheel, else the clone."""
    package = Path(gridshard.__file__).parent
    return package / "project" if (package / "project").is_dir() else package.parent.parent


def launch(
    config: Path,
    options: Sequence[str],
    request: Mapping[str, Any] | None = None,
    verbose: bool = False,
    stdout: TextIO | None = None,
) -> dict[str, Any]:
    """Returns what the workflow wrote of its outcome, or raises its refusal.

    What its jobs say goes to `stdout`, and without that is dropped, unless it is `verbose`.
    """
    verbose = verbose or "--verbose" in options
    command = [
        sys.executable,
        "-Pm",
        "gridshard.commands.scheduler",
        *(each for each in options if each != "--verbose"),
    ]
    command += ["--snakefile", str(project_folder() / "Snakefile")]
    command += [] if any(map(_SETS_CORES.fullmatch, options)) else ["--cores", "all"]
    command += [] if "--scheduler" in options else ["--scheduler", "greedy"]
    moved = any(each.partition("=")[0] in ("--directory", "-d") for each in options)
    warm = (
        sys.platform == "linux"
        and not any(map(_ELSEWHERE.fullmatch, options))
        and "SNAKEMAKE_PROFILE" not in os.environ
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "outcome.json"
        told = {
            "config": str(config.absolute() if moved else config),
            "outcome": str(path),
            **(request or {}),
        }
        code, last_lines = _call(command, told, verbose, stdout, warm)
        outcome = _read_outcome(path)
    if outcome.get("refusals"):
        raise GridshardError("\nError: ".join(outcome["refusals"]))
    if code:
        raise GridshardError(_why_it_stopped(code, last_lines))
    return {"summary": ""} | outcome


def _read_outcome(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _why_it_stopped(code: int, last_lines: Sequence[str]) -> str:
    again = "Run the same command again: finished work is kept."
    text = "".join(last_lines)
    if _NO_ROOM.search(text):
        return f"there is no room left on the disk. Free some, perhaps with `gridshard clean`. {again}"
    if usage := re.search(r"^snakemake: error: (.*)", text, re.MULTILINE):
        return f"{usage[1]}. `snakemake --help` lists the options."
    if code < 0:
        return f"the run was ended by {signal.Signals(-code).name}. {again}"
    if failures := _FAILURE.findall(text):
        return f"{failures[-1]}\nSee .snakemake/slurm_logs, and work/logs in the output. {again}"
    shown = "".join(last_lines[-25:]).rstrip()
    tail = f" The end of its output follows; --verbose shows all of it.\n{shown}" if shown else ""
    return f"Snakemake stopped with status {code}.{tail}"


def _start_warm_process(address: Path, lifeline: int, stack: ExitStack) -> dict[str, str]:
    """Returns what tells jobs of it. Its socket lies in a folder that only this user can enter."""
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(str(address))
        except OSError:  # as for a very long TMPDIR; jobs then start by themselves
            return {}
        listener.listen(socket.SOMAXCONN)
        passed = listener.fileno(), lifeline
        command = [sys.executable, "-Pm", "gridshard.pipeline.warm", *map(str, passed)]
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            command, env=os.environ | JOB_ENVIRONMENT, pass_fds=passed, stdout=quiet, stderr=quiet
        )
    stack.enter_context(process)
    stack.callback(process.kill)
    return {ADDRESS: str(address)}


def _call(
    command: list[str], told: dict[str, Any], verbose: bool, stdout: TextIO | None, warm: bool
) -> tuple[int, list[str]]:
    last_lines: deque[str] = deque(maxlen=200)
    interrupted = threading.Event()

    def find_work() -> Work | None:
        output = _read_outcome(Path(told["outcome"])).get("output")
        return Work(Path(output)) if output else None

    with ExitStack() as stack:
        # The run reads this pipe, and ends when it closes: it must not outlive us and keep the lock.
        lifeline, held = os.pipe()
        stack.callback(os.close, held)
        stack.callback(os.close, lifeline)
        environment = os.environ | {"GRIDSHARD_RUN": json.dumps(told | {"lifeline": lifeline})}
        if warm:
            environment |= _start_warm_process(Path(told["outcome"]).with_name("socket"), lifeline, stack)
        piped = None if verbose else subprocess.PIPE
        child = stack.enter_context(
            subprocess.Popen(
                command,
                env=environment,
                stdout=piped or stdout,
                stderr=piped,
                pass_fds=[lifeline],
                text=True,
                errors="replace",
            )
        )

        def stop(number: int, _: object) -> None:
            # Snakemake cancels its jobs on SIGINT, but waits for them on SIGTERM. Ctrl-C reaches it anyway.
            interrupted.set()
            if number == signal.SIGTERM:
                child.send_signal(signal.SIGINT)

        for number in signal.SIGTERM, signal.SIGINT:
            stack.callback(signal.signal, number, signal.signal(number, stop))
        if child.stdout and child.stderr:
            progress = stack.enter_context(Progress(find_work))
            keeper = threading.Thread(
                target=last_lines.extend, args=[(line[:300].rstrip() + "\n" for line in child.stderr)]
            )
            keeper.start()
            for line in child.stdout:  # what jobs say to the user
                if stdout:
                    progress.clear()
                    print(line, end="", file=stdout, flush=True)
                else:
                    last_lines.append(line[:300])
            keeper.join()
        child.wait()
    if interrupted.is_set() and child.returncode:
        print("Stopped. Run the same command again: finished work is kept.", file=sys.stderr)
        raise KeyboardInterrupt
    return child.returncode, list(last_lines)
