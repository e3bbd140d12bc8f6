"""Forgetting all that was read from some input files, when their sizes and times cannot be trusted."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from gridshard.errors import GridshardError
from gridshard.files import read_checked_json
from gridshard.layouts.manifest import MANIFEST, Snapshot, read_manifest
from gridshard.ownership import keyed_files
from gridshard.pipeline.intermediates import read_job
from gridshard.pipeline.jobs import VERSIONS, JobId
from gridshard.pipeline.paths import OUTDATED, RIDING_STAGES, OutputPaths
from gridshard.remote.server import ServerFailure
from gridshard.sources.stamp import matching_files


def forget_headers(*caches: Path) -> None:
    for cache in caches:
        for path in keyed_files(cache):
            path.unlink()


def forget_results(paths: OutputPaths, files: Collection[str]) -> None:
    """Deletes the result of each job that read one of these files, or follows one that did, in any config."""
    is_meant = _is_one_of(files)
    jobs = {JobId.of(path): read_job(path) for path in keyed_files(paths.work, "specs/*/*.spec")}
    results = {JobId.of(path) for stage in VERSIONS for path in keyed_files(paths.work / stage, "*.pickle")}
    results |= {JobId.of(path.parent) for path in paths.left_for_riders()}
    followers: dict[JobId, list[JobId]] = defaultdict(list)
    for job in filter(None, jobs.values()):
        for each in job.upstream:
            followers[each].append(job.id)
    # Without its spec, it is not known what a job has read.
    pending = [each for each in {*results, *followers} if not jobs.get(each)]
    pending += [job.id for job in jobs.values() if job and any(map(is_meant, (*job.files, *job.origins)))]
    while pending:
        job_id = pending.pop()
        left = keyed_files(paths.staging(job_id)) if job_id.stage in RIDING_STAGES else ()
        for path in *paths.outputs(job_id), *left:
            path.unlink(missing_ok=True)
        pending += followers.pop(job_id, [])


def outdate_targets(paths: OutputPaths, files: Collection[str]) -> None:
    """Marks each target that was made from one of these files. The next run that wants it builds it again."""
    is_meant = _is_one_of(files)
    for folder, snapshot in _published(paths):
        with suppress(ServerFailure):  # another config's URL, which this run has no keys for
            if any(is_meant(path) for pattern in snapshot.inputs for path in matching_files(pattern)):
                (folder / OUTDATED).touch()


def _published(paths: OutputPaths) -> Iterator[tuple[Path, Snapshot]]:
    for path in paths.output.glob(f"datasets/*/{MANIFEST}*"):  # `verify` may put back one that is set aside
        with suppress(GridshardError):
            if snapshot := read_manifest(path.parent, path.name).provenance.snapshot:
                yield path.parent, snapshot
    for path in paths.output.glob("sources/*/moments.json*"):
        if moments := read_checked_json(path):
            yield path.parent, Snapshot.model_validate(moments["snapshot"])


def _is_one_of(files: Collection[str]) -> Callable[[str], bool]:
    """Another config may spell a path another way."""
    real = set(map(os.path.realpath, files))
    return functools.cache(lambda path: os.path.realpath(path) in real)
