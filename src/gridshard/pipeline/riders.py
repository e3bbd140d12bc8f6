"""Cutting patches during the statistics pass, so that the input is decoded once.

Targets share a `moments` job, so its spec cannot name any dataset. A dataset's catalog leaves it a note
instead, which lists the `sample` jobs that want patches of its steps. This only saves work: a `sample` job
cuts whatever it does not find.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.files import read_checked_json, replacing, write_checked_json
from gridshard.ownership import keyed_files
from gridshard.pipeline.intermediates import load_spec, save_result
from gridshard.pipeline.jobs import Job, JobId
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.specs import MomentsSpec
from gridshard.sampling.cuts import list_cuts
from gridshard.sampling.patch_writer import PatchWriter
from gridshard.sampling.plan import Block, make_plan
from gridshard.stats.measure import Measured, measure_with_riders

MOST_CUTS = 400_000  # that ride on one job, which bounds its memory
_MOST_WRITTEN = 2  # times what the job reads, which bounds its time

Riders = Mapping[JobId, Sequence[tuple[str, JobId]]]  # per `moments` job: its source, and a `sample` job


def leave_notes(paths: OutputPaths, dataset: str, riders: Riders, due: Iterable[Job]) -> None:
    """They replace those of the dataset's earlier catalog."""
    folder, pending = paths.rider_notes / dataset, {job.id for job in due}
    for path in keyed_files(folder):
        path.unlink()
    for job in pending.intersection(riders):
        if wanted := [(source, each.key) for source, each in riders[job] if each in pending]:
            write_checked_json(folder / f"{job.key}.json", {"riders": wanted})


def measure_and_cut(paths: OutputPaths, job: JobId, spec: MomentsSpec, threads: int) -> Measured:
    times = spec.series.times[spec.first :]
    cuts_left, bytes_left = MOST_CUTS, _MOST_WRITTEN * len(times) * spec.series.decoded_step_bytes
    writers: dict[Path, PatchWriter] = {}
    with ExitStack() as files:
        for source, rider, block in _noted(paths, job):
            plan = make_plan(block)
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
                (partial := files.enter_context(replacing(path))).touch()
                writers[path] = PatchWriter(block, plan, cuts, chosen, partial)
        measured, taken = measure_with_riders(
            spec.series, spec.first, spec.options, threads, [*writers.values()]
        )
    for (path, writer), parts in zip(writers.items(), taken, strict=True):
        save_result(path.with_suffix(".pickle"), (writer.end, writer.finished(parts)))
    return measured


def _noted(paths: OutputPaths, job: JobId) -> Iterator[tuple[str, JobId, Block]]:
    for path in sorted(paths.rider_notes.glob(f"*/{job.key}.json")):
        for source, key in (read_checked_json(path) or {}).get("riders", ()):
            if not paths.result(rider := JobId("sample", key)).exists():
                with suppress(GridshardError):  # that job will say so itself
                    yield source, rider, load_spec(paths.spec(rider))[2].block
