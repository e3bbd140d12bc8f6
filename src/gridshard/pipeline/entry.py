"""Where every rule's script starts. It imports nothing heavy, since a warm process may do the job for it."""

import json
import os
import socket
import sys
from contextlib import suppress

ADDRESS = "GRIDSHARD_WARM"  # in the environment: the path of the warm process's socket
JOB_ENVIRONMENT = {
    # glibc would hand each large buffer back to the system, and fault its pages in again for the next frame.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    "MALLOC_ARENA_MAX": "1",  # it does so with a thread's own arena, whatever those two say
    "OPENBLAS_NUM_THREADS": "1",  # no job uses BLAS, whose threads spin as they start
}


def main(stage: str) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ[ADDRESS])
            socket.send_fds(connection, [b"\n"], [1, 2])
            connection.sendall(json.dumps([stage, sys.argv[1:], os.getcwd()]).encode() + b"\n")
        except (KeyError, OSError):
            pass
        else:
            with suppress(ConnectionResetError):  # the warm process has ended without taking the job
                status = connection.recv(1)
                sys.exit(status[0] if status else "The job was killed, perhaps for want of memory.")
    from gridshard.pipeline.job import run_stage

    run_stage(stage, sys.argv[1:])
