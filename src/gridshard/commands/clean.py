"""`gridshard clean`. It deletes only below `work`, and only files that are named as jobs name them."""

import re
from collections.abc import Iterator
from pathlib import Path

from gridshard.commands.places import find_output
from gridshard.files import read_checked_json
from gridshard.layouts.manifest import MANIFEST
from gridshard.pipeline.catalog import Catalog, latest_catalogs
from gridshard.pipeline.claim import clear_up_after_earlier_run, locked
from gridshard.pipeline.jobs import KEY, JobId
from gridshard.pipeline.paths import OutputPaths
from gridshard.units import size_text

# Sketches, specs and receipts stay: they are small, and spare a later run its passes.
_LARGE = "sample/*.pickle", "sample/*.spool", "shard/*/*.tfrecords", "shard/*/index/*.npy"


def clean(path: Path | None, dry_run: bool) -> int:
    paths = find_output(path)
    with locked(paths):
        freed = 0 if dry_run else clear_up_after_earlier_run(paths)
        unfinished = [
            each for file, each in latest_catalogs(paths).items() if not _is_published(paths, file, each)
        ]
        needed = {job for catalog in unfinished for job in catalog.jobs(paths) or ()}
        for file in list(_spare(paths, needed)):
            freed += file.lstat().st_size
            if not dry_run:
                file.unlink()
    kept = " What the unfinished build needs is kept." if unfinished else ""
    print(f"{'Would free' if dry_run else 'Freed'} {size_text(freed)} in {paths.work}.{kept}")
    return 0


def _is_published(paths: OutputPaths, catalog_file: Path, catalog: Catalog) -> bool:
    name = catalog_file.parent.name
    if catalog.last_job.stage == "merge":
        return (read_checked_json(paths.moments(name)) or {}).get("snapshot") == catalog.snapshot.model_dump()
    return (read_checked_json(paths.dataset(name) / MANIFEST) or {}).get("build") == catalog.last_job.key


def _spare(paths: OutputPaths, needed: set[JobId]) -> Iterator[Path]:
    reads_input = any(
        job.stage in ("moments", "sample", "store") and not paths.result(job).exists() for job in needed
    )
    for pattern in _LARGE if reads_input else (*_LARGE, "copies/*.npy"):
        for file in paths.work.glob(pattern):
            stage, name, *_ = file.relative_to(paths.work).parts
            if re.fullmatch(KEY, key := name.partition(".")[0]) and JobId(stage, key) not in needed:
                yield file
