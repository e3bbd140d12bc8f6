"""A progress bar for the jobs of a run."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_FORMAT = "{desc}{percentage:3.0f}%|{bar:20}| {n:,} of {total:,} jobs in {elapsed}, about {remaining} left"
LOGGED_EVERY = 30  # seconds, where the output is a file


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function that moves the bar. Where the output is a file, it writes a line now and then."""
    terminal, started, logged = sys.stderr, time.monotonic(), time.monotonic()
    with tqdm(total=1, bar_format=_FORMAT, leave=False, smoothing=0, miniters=0, disable=None) as bar:

        def show(rule: str, done: int, total: int) -> None:
            nonlocal logged
            bar.desc, bar.total = f"{rule}: ", total  # the total grows as each catalog adds its jobs
            bar.update(done - bar.n)
            if bar.disable and time.monotonic() - logged >= LOGGED_EVERY:
                logged = time.monotonic()
                line = tqdm.format_meter(
                    done, total, logged - started, prefix=f"{rule}: ", bar_format=_FORMAT
                )
                print(line, file=terminal, flush=True)

        yield show
