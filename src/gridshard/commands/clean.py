"""`gridshard clean`. It deletes only files that have a job's key in their path."""

from collections.abc import Iterator
from pathlib import Path

from gridshard.commands.places import Output, find_output
from gridshard.files import read_checked_json
from gridshard.layouts.manifest import MANIFEST
from gridshard.ownership import DAMAGED, has_key, key_of, keyed_files
from gridshard.pipeline.catalog import Catalog, catalog_files, latest_catalogs
from gridshard.pipeline.claim import clear_up_after_earlier_run, locked
from gridshard.pipeline.jobs import JobId
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.publish import unused_blocks
from gridshard.pipeline.targets import targets_of
from gridshard.units import size_text

# Sketches and receipts stay: they are small, and spare a later run its passes.
_SAMPLES = "sample/*.pickle", "sample/*.spool"
_READING_STAGES = "moments", "sample", "store", "climatology"
_STAGED = "*.?????-of-?????.tfrecords", "index/*.npy"


def clean(path: Path | None, dry_run: bool) -> int:
    output = find_output(path)
    paths = output.paths
    with locked(paths):
        freed = 0 if dry_run else clear_up_after_earlier_run(paths)
        current, kept = _catalogs(output)
        unfinished = [each for file, each in current.items() if not _is_published(paths, file, each)]
        needed = {job for catalog in unfinished for job in catalog.jobs(paths) or ()}
        spare = {*_large_files(paths, needed), *unused_blocks(paths, needed)}
        spare.update(keyed_files(paths.work, f"**/*{DAMAGED}"))
        for file in spare | set(_unused_plans(paths, kept, spare)):
            freed += file.lstat().st_size
            if not dry_run:
                file.unlink()
    note = " What the unfinished build needs is kept." if unfinished else ""
    print(f"{'Would free' if dry_run else 'Freed'} {size_text(freed)} in {paths.output}.{note}")
    return 0


def _catalogs(output: Output) -> tuple[dict[Path, Catalog], dict[Path, Catalog]]:
    """Those of the config that was named, or else was run last; and all that are to stay."""
    on_disk = {path: each for path in catalog_files(output.paths) if (each := Catalog.read(path))}
    if not output.config:
        return latest_catalogs(output.paths), on_disk
    own = {target.catalog_path for target in targets_of(output.config).values()}
    current = {path: each for path, each in on_disk.items() if path in own}
    return current, current


def _is_published(paths: OutputPaths, catalog_file: Path, catalog: Catalog) -> bool:
    name = catalog_file.parent.name
    if catalog.last_job.stage == "merge":
        return (read_checked_json(paths.moments(name)) or {}).get("snapshot") == catalog.snapshot.model_dump()
    return (read_checked_json(paths.dataset(name) / MANIFEST) or {}).get("build") == catalog.last_job.key


def _large_files(paths: OutputPaths, needed: set[JobId]) -> Iterator[Path]:
    for pattern in _SAMPLES:
        yield from (each for each in keyed_files(paths.work, pattern) if JobId.of(each) not in needed)
    yield from (each for each in paths.left_for_riders() if JobId.of(each.parent) not in needed)
    for folder in paths.work.glob("shard/*"):
        if has_key(folder.name) and JobId.of(folder) not in needed:
            yield from (each for pattern in _STAGED for each in folder.glob(pattern))
    if all(paths.result(job).exists() for job in needed if job.stage in _READING_STAGES):
        yield from keyed_files(paths.work, "copies/*.np[yz]")


def _unused_plans(paths: OutputPaths, kept: dict[Path, Catalog], spare: set[Path]) -> Iterator[Path]:
    """The other catalogs, and the specs and logs of jobs that have no result and are in no catalog."""
    planned = {job for catalog in kept.values() for job in catalog.jobs(paths) or ()}
    yield from (path for path in catalog_files(paths) if path not in kept)
    for path in (*keyed_files(paths.work, "specs/*/*"), *keyed_files(paths.work, "logs/*/*.log")):
        result = paths.result(job := JobId.of(path))
        if path.suffix == ".pickle" or not (job in planned or (result.exists() and result not in spare)):
            yield path  # the pickled specs are of release 1.0
    keys = set(map(key_of, kept))
    yield from (path for path in keyed_files(paths.work, "logs/catalog/*/*/*") if key_of(path) not in keys)
    if not kept:
        yield from keyed_files(paths.headers, "**/*.pickle")
