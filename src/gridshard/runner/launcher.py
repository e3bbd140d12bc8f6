"""`python -S launcher.py SCRIPT ARGUMENTS` runs a rule's script, in the warm process if there is one.

Every job starts with this, so it imports next to nothing until it knows that it must do the job itself.
"""

import marshal
import os
import socket
import sys

WARM_SOCKET = "GRIDSHARD_WARM"  # in the environment: the path of the warm process's socket


def main() -> None:
    if (status := _ask_warm_process()) is not None:
        sys.exit(status[0] if status else "Error: the job was killed, perhaps because memory ran out.")
    import site

    site.main()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # no job uses BLAS, whose threads spin as they start
    # A conda environment has the dependencies, and takes gridshard itself from this installation.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    from gridshard.runner.scripts import run_script

    sys.exit(run_script(sys.argv[1:]))


def _ask_warm_process() -> bytes | None:
    """Return the job's exit status as a byte, b"" if it was killed, or None if there is no warm process."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ[WARM_SOCKET])
            socket.send_fds(connection, [b"\n"], [0, 1, 2])
            connection.sendall(marshal.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]))
            return connection.recv(1)
        except (KeyError, OSError):
            return None


if __name__ == "__main__":
    main()
