"""The warm process: it imports the library once, while Snakemake starts, and forks for each local job.

Importing takes longer than most jobs' work. A fork stands in for the launcher that asked for it: it uses the
launcher's input and output, hands it the exit status, and ends when the launcher or the run does.
"""

import marshal
import multiprocessing
import os
import select
import socket
import socketserver
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from gridshard.processes import end_after, end_with_parent, lasting_objects


@contextmanager
def warm_process() -> Iterator[str]:
    """Yield the path of its socket, which lies in a folder that only this user can enter."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            server = _Server(path := f"{folder}/socket", _Job)
        except OSError:  # TMPDIR is too long for a socket's name, so each job will start by itself
            yield path
            return
        with server:  # it listens from now on, and launchers wait until the imports are done
            process = multiprocessing.get_context("fork").Process(target=_serve, args=[server])
            process.start()
        try:
            yield path
        finally:
            process.kill()
            process.join()


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    request_queue_size = socket.SOMAXCONN
    max_children = sys.maxsize  # Snakemake decides how many jobs run at once


def _serve(server: _Server) -> None:
    end_with_parent()
    for descriptor in 1, 2:  # a job writes to those of its launcher
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    with lasting_objects():
        from gridshard.runner.preload import preload  # only here, so that Snakemake need not wait for it

        preload()
    server.serve_forever()


class _Job(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        from gridshard.runner.scripts import run_script

        for own, launchers in enumerate(socket.recv_fds(self.connection, 1, 3)[1]):
            os.dup2(launchers, own)
            os.close(launchers)
        command_line, folder, environment = marshal.load(self.rfile)
        run = multiprocessing.parent_process()
        assert run
        end_after(lambda: select.select([self.connection.fileno(), run.sentinel], [], []))
        try:
            os.chdir(folder)
            os.environ.update(environment)
            status = run_script(command_line)
        except Exception:
            traceback.print_exc()
            status = 1
        sys.stderr.flush()
        self.connection.sendall(bytes([status]))
