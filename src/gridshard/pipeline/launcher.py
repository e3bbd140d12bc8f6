"""`python launcher.py SCRIPT ARGUMENTS` runs a rule's script, in the warm process if there is one.

It imports nothing heavy, not even `json`, before it knows that it has to do the job itself.
"""

import marshal
import os
import socket
import sys
from contextlib import suppress

WARM_SOCKET = "GRIDSHARD_WARM"  # in the environment: the path of the warm process's socket


def main() -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ[WARM_SOCKET])
            socket.send_fds(connection, [b"\n"], [0, 1, 2])
            connection.sendall(marshal.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]))
        except (KeyError, OSError):
            pass
        else:
            with suppress(ConnectionResetError):  # the warm process has ended without taking the job
                status = connection.recv(1)
                sys.exit(status[0] if status else "The job was killed, perhaps for want of memory.")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # no job uses BLAS, whose threads spin as they start
    # A conda environment has the dependencies, and takes gridshard itself from this installation.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    from gridshard.pipeline.scripts import run_script

    sys.exit(run_script(sys.argv[1:]))


if __name__ == "__main__":
    main()
