"""Timing whole processes, and their memory."""

import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

import gridshard as package

PROGRAMS = Path(__file__).parent / "programs"

# A process inherits its parent's peak, so a small launcher stands between the benchmark and the command.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
if done.returncode:
    sys.exit(done.stdout[-2000:] + done.stderr[-3000:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - start, peak / 1e6, done.stdout[-100_000:]]))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak of the largest single process
    output: str = field(default="", repr=False)
    runs: tuple[float, ...] = ()  # the times of which `seconds` is the median

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:,.0f} MB"

    @property
    def said(self) -> Any:
        """The program's last line, as JSON."""
        return json.loads(self.output.splitlines()[-1])


def added(large: Cost, small: Cost) -> Cost:
    """The time that more input adds, which leaves out the program's start."""
    runs = tuple(more - less for more, less in zip(large.runs, small.runs, strict=True))
    return replace(large, seconds=statistics.median(runs), runs=runs)


@dataclass(frozen=True)
class Row:
    work: str
    against: str
    ours: Cost
    theirs: Cost

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds

    def __str__(self) -> str:
        ratio = f"{self.ratio:.3g}x"
        if turns := [theirs / ours for ours, theirs in zip(self.ours.runs, self.theirs.runs, strict=True)]:
            ratio += f" ({min(turns):.3g} to {max(turns):.3g})"
        return f"| {self.work} | {self.ours} | {self.against} | {self.theirs} | {ratio} |"


@dataclass(frozen=True)
class Setting:
    folder: Path  # empty, and deleted afterwards
    repeats: int
    originals: Path | None

    def alternate(self, *programs: Callable[[], Cost], inputs: Sequence[Path] = ()) -> list[Cost]:
        """Each one's median time, largest peak and last output."""

        def run(program: Callable[[], Cost]) -> Cost:
            warm(*inputs)
            return program()

        rounds = [list(map(run, programs)) for _ in range(self.repeats)]
        return [
            Cost(
                statistics.median(cost.seconds for cost in own),
                max(cost.megabytes for cost in own),
                own[-1].output,
                tuple(cost.seconds for cost in own),
            )
            for own in zip(*rounds, strict=True)
        ]


def measure(command: list[Any], folder: Path, project: Path | None = None) -> Cost:
    """With `project`, the command runs that copy of gridshard."""
    source = project / "src" if project else Path(package.__file__).parent.parent
    # With bytecode, as in any installed program, even where the environment forbids writing it.
    compileall.compile_dir(source / "gridshard", quiet=1)
    os.sync()  # or one program would pay for writing out the last one's files
    launcher = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    environment = os.environ | ({"PYTHONPATH": str(source)} if project else {})
    done = subprocess.run(launcher, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
    return Cost(*json.loads(done.stdout))


def program(
    name: str, folder: Path, *arguments: Any, python: Path | None = None, project: Path | None = None
) -> Cost:
    return measure([python or sys.executable, PROGRAMS / f"{name}.py", *arguments], folder, project)


def gridshard(
    config: dict,
    folder: Path,
    *options: str,
    clean: bool = True,
    cores: str = "",
    project: Path | None = None,
) -> Cost:
    """The whole `gridshard run`. `cores` is a list for `taskset`."""
    for name in (config.get("output", "results"), ".snakemake") if clean else ():
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    confined = ["taskset", "--cpu-list", cores] if cores else []
    return measure(
        [*confined, sys.executable, "-m", "gridshard", "run", "config.yaml", *options], folder, project
    )


def warm(*paths: Path) -> None:
    """Every program finds its input in the page cache, though another's memory may have pushed it out."""
    for path in paths:
        with path.open("rb") as file:
            while file.read(2**24):
                pass
