"""A process that imports the library once, while Snakemake starts, and forks for each job of a local run.

Importing takes longer than most jobs' work. The fork stands in for the launcher that asked for it: it uses
the launcher's input and output, gives it its exit status, and ends when the launcher or the run does.
"""

import gc
import importlib
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import get_args

from pydantic import BaseModel

from gridshard.config.datasets import AnyKind
from gridshard.config.normalize import Normalize
from gridshard.config.source import Source
from gridshard.digest import code_digest
from gridshard.layouts.describe import library_versions
from gridshard.layouts.manifest import Manifest
from gridshard.pipeline.scripts import run_script, script_path
from gridshard.processes import end_after

_SCRIPTS = "catalog store fit moments merge normalize sample shard describe manifest"
_IMPORTED_ON_DEMAND = (
    "layouts.memmap layouts.tfrecord sources.files.reader sources.formats.hdf5 sources.formats.netcdf3"
)
_FOR_TRANSFORMS = [
    "scipy.sparse",
    *(f"gridshard.transforms.{name}" for name in ("derive", "reader", "resample")),
]


def serve(listener: socket.socket, lifeline: int, with_transforms: bool) -> None:
    """Serves until the pipe `lifeline` closes. A job imports for itself whatever is not prepared here."""
    gc.disable()
    _prepare_for_jobs()
    for name in _FOR_TRANSFORMS if with_transforms else ():
        importlib.import_module(name)
    # Matplotlib takes as long again to import. Meanwhile a copy of this process serves the first jobs.
    relieved, relief = os.pipe()
    if not (stand_in := os.fork()):
        try:
            os.close(relief)
            _serve_until(relieved, listener, lifeline)
        finally:
            os._exit(0)
    _prepare_for_the_report()
    os.close(relief)
    os.waitpid(stand_in, 0)
    _serve_until(lifeline, listener, lifeline)


def _prepare_for_jobs() -> None:
    for name in _SCRIPTS.split():
        runpy.run_path(str(script_path(name)))  # not as __main__, so it only imports
    for name in _IMPORTED_ON_DEMAND.split():
        importlib.import_module(f"gridshard.{name}")
    models: list[type[BaseModel]] = [Source, Normalize, *get_args(AnyKind), Manifest]
    for model in models:  # pydantic would build their validators again in each fork
        model.model_rebuild()
    library_versions()
    code_digest()


def _prepare_for_the_report() -> None:
    runpy.run_path(str(script_path("report")))
    templates = importlib.import_module("gridshard.report.figures").templates()
    for name in templates.list_templates():
        templates.get_template(name)
    importlib.import_module("gridshard.predictions.metadata").Description.model_rebuild()
    importlib.import_module("PIL.Image").preinit()


def _serve_until(closing_pipe: int, listener: socket.socket, lifeline: int) -> None:
    gc.freeze()  # or the collector would touch, and so copy, every page in each fork
    gc.enable()
    signal.signal(signal.SIGCHLD, _reap)
    while closing_pipe not in select.select([listener.fileno(), closing_pipe], [], [])[0]:
        with listener.accept()[0] as connection:
            if not os.fork():
                try:
                    listener.close()
                    connection.sendall(bytes([_do_job(connection, lifeline)]))
                finally:
                    os._exit(0)


def _do_job(connection: socket.socket, lifeline: int) -> int:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for own, theirs in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(theirs, own)
        os.close(theirs)
    command_line, folder, environment = marshal.load(connection.makefile("rb"))
    end_after(lambda: select.select([connection.fileno(), lifeline], [], []))
    try:
        os.chdir(folder)
        os.environb.update(environment)
        return run_script(command_line)
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stderr.flush()
        os.close(1)  # whoever reads it waits for all who hold it


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
