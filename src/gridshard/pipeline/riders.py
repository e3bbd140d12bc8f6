"""Cutting patches and writing the memmap store during the statistics pass, so the input is decoded once.

Targets share a `moments` job, so its spec cannot name any dataset. A dataset's catalog leaves it a note
instead, which lists the `sample` and `store` jobs that want its steps. This only saves work: such a job
reads for itself whatever it does not find.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.files import read_checked_json, replacing, write_checked_json
from gridshard.layouts.memmap.block_writer import BlockWriter
from gridshard.ownership import keyed_files
from gridshard.pipeline.intermediates import load_result, load_spec, save_result
from gridshard.pipeline.jobs import Job, JobId
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.specs import MomentsSpec
from gridshard.sampling.cuts import list_cuts
from gridshard.sampling.patch_writer import PatchWriter
from gridshard.sampling.plan import make_plan
from gridshard.stats.measure import Measured, measure_with_riders

MOST_CUTS = 400_000  # that ride on one job, which bounds its memory
_MOST_WRITTEN = 2  # times what the job reads, which bounds its time

Riders = Mapping[JobId, Sequence[tuple[str, JobId]]]  # per `moments` job: its source, and a job that rides


def leave_notes(paths: OutputPaths, dataset: str, riders: Riders, due: Iterable[Job]) -> None:
    """They replace those of the dataset's earlier catalog."""
    folder, pending = paths.rider_notes / dataset, {job.id for job in due}
    for path in keyed_files(folder):
        path.unlink()
    for job in pending.intersection(riders):
        if wanted := [(source, *each) for source, each in riders[job] if each in pending]:
            write_checked_json(folder / f"{job.key}.json", {"riders": wanted})


def measure_and_carry(paths: OutputPaths, job: JobId, spec: MomentsSpec, threads: int) -> Measured:
    with ExitStack() as files:

        def partial_of(path: Path) -> Path:
            (partial := files.enter_context(replacing(path))).touch()
            return partial

        writers = _block_writers(paths, job, partial_of) | _patch_writers(paths, job, spec, partial_of)
        measured, taken = measure_with_riders(
            spec.series, spec.first, spec.options, threads, [*writers.values()]
        )
    for (path, writer), parts in zip(writers.items(), taken, strict=True):
        save_result(path.with_suffix(".pickle"), (writer.end, writer.finished(parts)))
    return measured


def left_by_riders(folder: Path, suffix: str) -> Iterator[tuple[Path, np.ndarray]]:
    """Each file in a job's staging folder, with its table. One that is damaged or lost is left out."""
    for table_file in sorted(keyed_files(folder, "*.pickle")):
        with suppress(GridshardError, FileNotFoundError):
            (size, table), path = load_result(table_file), table_file.with_suffix(suffix)
            if path.stat().st_size == size:
                yield path, table


def _block_writers(
    paths: OutputPaths, job: JobId, partial_of: Callable[[Path], Path]
) -> dict[Path, BlockWriter]:
    writers = {}
    for _, rider, spec in _noted(paths, job, "store"):
        if (path := paths.staging(rider) / f"{job.key}.npy") not in writers:
            writers[path] = BlockWriter(spec.series, spec.precision, partial_of(path))
            writers[path].create()
    return writers


def _patch_writers(
    paths: OutputPaths, job: JobId, spec: MomentsSpec, partial_of: Callable[[Path], Path]
) -> dict[Path, PatchWriter]:
    times = spec.series.times[spec.first :]
    cuts_left, bytes_left = MOST_CUTS, _MOST_WRITTEN * len(times) * spec.series.decoded_step_bytes
    writers = {}
    for source, rider, sample in _noted(paths, job, "sample"):
        plan = make_plan(block := sample.block)
        cuts = list_cuts(block, plan).ravel()
        chosen = np.flatnonzero(cuts["source"] == list(block.series).index(source))
        chosen = chosen[np.isin(block.series[source].times, times)[cuts["step"][chosen]]]
        cuts_left -= len(chosen)
        bytes_left -= int(
            np.array([each.nbytes for each in block.recipe.fields])[cuts["field"][chosen]].sum()
        )
        if min(cuts_left, bytes_left) < 0:
            break
        path = paths.staging(rider) / f"{digest(chosen)}.spool"
        if len(chosen) and path not in writers:
            writers[path] = PatchWriter(block, plan, cuts, chosen, partial_of(path))
    return writers


def _noted(paths: OutputPaths, job: JobId, stage: str) -> Iterator[tuple[str, JobId, Any]]:
    """The riders of this stage that have yet to run, each with its source and its spec."""
    for path in sorted(paths.rider_notes.glob(f"*/{job.key}.json")):
        for source, *name in (read_checked_json(path) or {}).get("riders", ()):
            if (rider := JobId(*name)).stage == stage and not paths.result(rider).exists():
                with suppress(GridshardError):  # that job will say so itself
                    _, planned, spec = load_spec(paths.spec(rider))
                    # A dataset that fits nothing may have planned a shared job anew, not to wait.
                    if stage == "sample" or job in planned.upstream:
                        yield source, rider, spec
