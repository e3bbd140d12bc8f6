"""`gridshard audit`: look for damage in every step of some files, without a config."""

import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gridshard.audit.outlier import LEAST_STEPS
from gridshard.audit.result import Audit, audit_source, joined
from gridshard.audit.table import with_steps_before
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.files import write_bytes
from gridshard.processes import keep_freed_memory
from gridshard.report.page import draw_sources, render_page
from gridshard.report.text import audit_lines
from gridshard.runner.progress import LOGGED_EVERY
from gridshard.sampling.splits import SplitSource
from gridshard.sources.files.copies import copy_slice, slice_of_copy, slices_to_copy
from gridshard.sources.files.series import FileSeries
from gridshard.stats.measure import measure
from gridshard.stats.sketch import SketchOptions
from gridshard.survey.sources import survey
from gridshard.threads import usable_cores

FOUND_DAMAGE = 3  # the exit status; 1 is a failure, and 2 a wrong argument
_BLOCK_BYTES = 500_000_000  # for each core, between two moves of the progress bar
_MOST_TRACES = 2_000_000  # in a block


def audit(files: Sequence[str], output: Path, as_json: bool, storage_options: Sequence[str]) -> int:
    if output.exists() and not _is_own_page(output):
        raise GridshardError(f"{output} exists, and gridshard did not write it. Choose another name with -o.")
    keep_freed_memory()
    surveys, audits = survey(files, storage_options), dict[str, Audit]()
    problems = [problem for found in surveys for problem in found.problems]
    readable = [found.series for found in surveys if found.series is not None]
    for n, series in enumerate(readable, 1):
        name = "input" + str(n) * (len(readable) > 1)
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".gridshard-", dir=output.parent) as scratch:
            series = _in_time_order(series, Path(scratch))
            source = SplitSource(name, series, (), np.full(len(series), -1), by_time=True)
            audits[name] = audit_source(source, _traces(series), Path(scratch))
    whole = joined(list(audits.values()))
    if audits:
        shown = {name: (result.summary, result.overviews) for name, result in audits.items()}
        page = render_page({}, {}, shown, draw_sources(shown), {}, digest(whole.summary))
        write_bytes(output, page.encode(errors="replace"))
    if as_json:
        print(json.dumps(whole.to_json() | {"errors": problems}, indent=1))
    elif audits:
        count, steps = len(whole.findings) + whole.unlisted, sum(map(len, readable))
        found = f"{count:,} finding{'s' * (count > 1)}" if count else "Nothing found"
        caveat = ", which is too few to judge" * (steps < LEAST_STEPS)
        print(
            *audit_lines(whole.summary, "--json"),
            f"{found} in {steps:,} step{'s' * (steps > 1)}{caveat}. Pictures are in {output}",
            sep="\n",
        )
    for problem in problems:
        print(f"Error: {problem}", file=sys.stderr)
    return 1 if problems else FOUND_DAMAGE if whole.findings else 0


def _is_own_page(path: Path) -> bool:
    """A page that gridshard drew names its build in its first tag."""
    with path.open("rb") as page:
        return page.read(100).startswith(b'<!doctype html>\n<html lang="en" data-build="')


def _in_time_order(series: FileSeries, scratch: Path) -> FileSeries:
    """Files whose chunks run along time are copied first, as the workflow does."""
    slices = list(series.slices)
    for n in tqdm(
        slices_to_copy(series, _BLOCK_BYTES * usable_cores()), "copying", leave=False, disable=None
    ):
        copy_slice(slices[n], scratch / f"{n}.npy")
        slices[n] = slice_of_copy(slices[n], scratch / f"{n}.npy")
    return replace(series, slices=tuple(slices))


def _traces(series: FileSeries) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    frames = series.present.shape[1] * len(series.channels)
    length = max(1, min(_BLOCK_BYTES * usable_cores() // series.step_bytes, _MOST_TRACES // frames))
    quiet = {} if sys.stderr.isatty() else {"delay": LOGGED_EVERY, "mininterval": LOGGED_EVERY}
    with tqdm(total=len(series), unit=" steps", leave=False, **quiet) as bar:  # type: ignore[call-overload]
        for start in range(0, len(series), length):
            part, steps = with_steps_before(series, np.arange(start, min(start + length, len(series))))
            yield steps, measure(part, 0, SketchOptions(sketches=False), usable_cores()).traces
            bar.update(np.count_nonzero(steps >= 0))
