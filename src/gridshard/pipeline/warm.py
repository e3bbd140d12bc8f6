"""A process that imports the library once, while the scheduler starts, and forks for each job of a local run.

Importing takes longer than most jobs' work. A job is its script's, for all that: it writes to the script's
output, gives it its status, and ends when the script does.
"""

import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress

from gridshard.pipeline.job import run_stage
from gridshard.pipeline.specs import VERSIONS
from gridshard.pipeline.stages.manifest import library_versions
from gridshard.processes import end_after
from gridshard.report.figures import templates


def serve(listener: socket.socket, lifeline: int) -> None:
    """Until the other end of the pipe `lifeline` closes."""
    _prepare()
    gc.freeze()
    signal.signal(signal.SIGCHLD, _reap)
    while lifeline not in select.select([listener.fileno(), lifeline], [], [])[0]:
        with listener.accept()[0] as connection:
            if not os.fork():
                try:
                    listener.close()
                    connection.sendall(bytes([_do_job(connection)]))
                finally:
                    os._exit(0)


def _prepare() -> None:
    """What jobs would do while the other cores wait, and behind their own writes if the files are cold."""
    for name in "catalog", *VERSIONS:
        importlib.import_module(f"gridshard.pipeline.stages.{name}")
    for name in "hdf5", "netcdf3":
        importlib.import_module(f"gridshard.sources.formats.{name}")
    library_versions()
    for name in templates().list_templates():
        templates().get_template(name)


def _do_job(connection: socket.socket) -> int:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for own, theirs in enumerate(socket.recv_fds(connection, 1, 2)[1], 1):
        os.dup2(theirs, own)
        os.close(theirs)
    stage, arguments, folder = json.loads(connection.makefile("rb").readline())
    end_after(lambda: connection.recv(1))
    try:
        os.chdir(folder)
        run_stage(stage, arguments)
    except SystemExit as stopped:
        return int(bool(stopped.code))
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stderr.flush()
        os.close(1)  # whoever reads it waits for all who hold it
    return 0


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))
