"""`python -S launcher.py SCRIPT ARGUMENTS` runs a rule's script, in the warm process if there is one.

A build waits for it about ten times in a row. So it imports next to nothing, not even `site` or the Python
halves of `os` and `socket`, before it knows that it has to do the job itself.
"""

import _socket
import marshal
import posix
import sys

WARM_SOCKET = "GRIDSHARD_WARM"  # in the environment: the path of the warm process's socket


def main() -> None:
    if (status := _ask_warm_process()) is not None:
        sys.exit(status[0] if status else "The job was killed, perhaps for want of memory.")
    import os
    import site

    site.main()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # no job uses BLAS, whose threads spin as they start
    # A conda environment has the dependencies, and takes gridshard itself from this installation.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    from gridshard.pipeline.scripts import run_script

    sys.exit(run_script(sys.argv[1:]))


def _ask_warm_process() -> bytes | None:
    """The job's exit status, no byte if it was killed, or None if no warm process has taken it."""
    connection = _socket.socket(_socket.AF_UNIX)
    descriptors = b"".join(each.to_bytes(4, sys.byteorder) for each in (0, 1, 2))
    try:
        connection.connect(posix.environ[WARM_SOCKET.encode()])
        connection.sendmsg([b"\n"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
        connection.sendall(marshal.dumps([sys.argv[1:], posix.getcwd(), posix.environ]))
        return connection.recv(1)
    except (KeyError, OSError):
        return None
    finally:
        connection.close()


if __name__ == "__main__":
    main()
