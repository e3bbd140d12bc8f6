"""A progress bar that follows Snakemake's count of finished jobs."""

import re
import sys
import time
from collections.abc import Iterable, Iterator

from tqdm import tqdm

_FORMAT = "{desc}{percentage:3.0f}%|{bar:20}| {n:,} of {total:,} jobs in {elapsed}, about {remaining} left"
LOGGED_EVERY = 30  # seconds, where the output is a file


def follow_progress(log: Iterable[str]) -> Iterator[str]:
    """Passes on the lines of Snakemake's log. Meanwhile it shows a bar or, in a file, a line now and then."""
    stage, started, logged = "", time.monotonic(), time.monotonic()
    with tqdm(total=1, bar_format=_FORMAT, leave=False, smoothing=0, miniters=0, disable=None) as bar:
        for line in log:
            if rule := re.match(r"Finished jobid: \d+ \(Rule: (\w+)\)", line):
                stage = f"{rule[1]}: "
            elif count := re.match(r"(\d+) of (\d+) steps", line):
                done, total = map(int, count.groups())  # the total grows as each catalog adds its jobs
                bar.desc, bar.total = stage, total
                bar.update(done - bar.n)
                if bar.disable and time.monotonic() - logged >= LOGGED_EVERY:
                    logged = time.monotonic()
                    meter = tqdm.format_meter(done, total, logged - started, prefix=stage, bar_format=_FORMAT)
                    print(meter, file=sys.stderr, flush=True)
            yield line[:300].rstrip() + "\n"


def print_above_bar(line: str) -> None:
    tqdm.write(line, end="")
    sys.stdout.flush()
