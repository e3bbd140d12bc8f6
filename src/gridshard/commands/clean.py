"""`gridshard clean`: free the cache's large files, and the memmap store's unused blocks."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gridshard.pipeline.cache import JOB, RECEIPT, RESULT, SPEC, Cache
from gridshard.pipeline.catalog import catalog_files
from gridshard.pipeline.finding import find_output
from gridshard.pipeline.housekeeping import jobs_of, other_catalogs, partial_files, unfinished, unused_blocks
from gridshard.pipeline.lease import lease
from gridshard.pipeline.stage import JobId
from gridshard.pipeline.stages.scan import Scan
from gridshard.pipeline.targets import targets_of
from gridshard.runner.slurm import end_earlier_jobs
from gridshard.units import size_text


def clean(path: Path | None, dry_run: bool) -> int:
    found = find_output(path)
    output, cache = found.output, Cache(found.output)
    with lease(output):
        if not dry_run:
            end_earlier_jobs(output)
        spare = set(other_catalogs(output, targets_of(found.config).values()) if found.config else ())
        catalogs = [path for path in catalog_files(cache) if path not in spare]
        planned, needed = jobs_of(cache, catalogs), jobs_of(cache, unfinished(output, catalogs))
        for job in set(cache.all_jobs()) - needed:
            spare.update(_spare_files(cache, job, job in planned))
        spare.update(partial_files(output), unused_blocks(output, needed))
        if not needed:
            spare.update(cache.copies.glob("*"))
        if not catalogs:
            spare.update(cache.headers.glob("*"), output.cache.glob(f"{Scan.rule}/*/*"))
        freed = sum(file.lstat().st_size for file in spare)
        if not dry_run:
            for file in spare:
                file.unlink()
            for job in list(cache.all_jobs()):
                _remove_empty_folders(cache.folder(job))
    note = " What the unfinished build needs is kept." if needed else ""
    print(f"{'Would free' if dry_run else 'Freed'} {size_text(freed)} in {output.path}.{note}")
    return 0


def _remove_empty_folders(top: Path) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):  # it is not empty
            os.rmdir(folder)


def _spare_files(cache: Cache, job: JobId, is_planned: bool) -> Iterator[Path]:
    """What `clean` deletes of a job. Sketches, and the receipts of published files, are small and stay."""
    folder = cache.folder(job)
    files = {path for path in folder.rglob("*") if not path.is_dir()}
    made = [cache.find(file) for file in cache.receipt(job)] if cache.is_done(job) else [None]
    stays_done = all(
        path and (path.name == RESULT or not path.is_relative_to(cache.output.cache)) for path in made
    )
    if stays_done:
        yield from (
            path for path in files if path.name not in (JOB, SPEC, RESULT) and not path.name.endswith(RECEIPT)
        )
    elif is_planned:  # Snakemake's report shows it
        yield from files - {folder / JOB, folder / SPEC}
    else:
        yield from files
        yield from filter(Path.exists, [cache.output.logs / f"{job}.log"])
