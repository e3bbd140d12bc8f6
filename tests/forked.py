"""`python -m MODULE`, in a fork of a process that has done the imports, which take longer than most runs.

The tests of kills, of the wheel and of Slurm start their commands afresh.
"""

import atexit
import gc
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [
        "smart_open",
        "snakemake.cli",
        "snakemake.report.html_reporter",
        "gridshard.runner.target_inputs",
        "gridshard.runner.preload",
        "gridshard.runner.workflow",
        "gridshard.report.page",
        "gridshard.sources.formats.hdf5",
    ]
)
_TIMEOUT = 300  # seconds


def run_module(module, *arguments):
    """Returns what `subprocess.run` would, with the output as text."""
    command_line = [module, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = _SERVER.Process(target=_run, args=[command_line, dict(os.environ), outputs])
        process.start()
        process.join(_TIMEOUT)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(command_line, _TIMEOUT)
        return subprocess.CompletedProcess(command_line, process.exitcode, *map(Path.read_text, outputs))


def _run(command_line, environment, outputs):
    gc.freeze()
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    sys.argv = command_line
    try:
        runpy.run_module(command_line[0], run_name="__main__", alter_sys=True)
    finally:
        atexit._run_exitfuncs()  # a child of multiprocessing would skip them
