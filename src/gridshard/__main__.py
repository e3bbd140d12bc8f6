"""The program behind `gridshard` and `python -m gridshard`."""

import atexit
import os
import sys
from typing import NoReturn

from gridshard.cli import main


def program() -> NoReturn:
    status: list[int] = []
    atexit.register(_end_at_once, status)  # before any other, so that it runs after them all
    status.append(main())
    sys.exit(status[0])


def _end_at_once(status: list[int]) -> None:
    """Python would take a tenth of a second to free Snakemake's modules one object at a time."""
    if status and "snakemake" in sys.modules:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status[0])


if __name__ == "__main__":
    program()
