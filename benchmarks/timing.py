"""Timing whole processes, and their memory."""

import compileall
import json
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

import gridshard as package

# A process inherits its parent's peak, so a small launcher stands between the benchmark and the command.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
if done.returncode:
    sys.exit(done.stdout[-3000:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - start, peak / 1e6]))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak of the largest single process

    def __str__(self) -> str:
        return f"{self.seconds:6.1f} s {self.megabytes:7.0f} MB"


def measure(command: list[str], folder: Path) -> Cost:
    launcher = [sys.executable, "-c", _LAUNCHER, *command]
    return Cost(*json.loads(subprocess.run(launcher, cwd=folder, stdout=subprocess.PIPE, check=True).stdout))


def gridshard(config: dict, folder: Path, *options: str, clean: bool = True) -> Cost:
    """The whole `gridshard run`."""
    for name in ("results", ".snakemake") if clean else ():
        shutil.rmtree(folder / name, ignore_errors=True)
    # As in any installed package, even where the environment forbids writing bytecode.
    compileall.compile_dir(Path(package.__file__).parent, quiet=1)
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return measure([sys.executable, "-m", "gridshard", "run", "config.yaml", *options], folder)


def median(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(each.seconds for each in costs), max(each.megabytes for each in costs))
