"""Tidying an output folder before and after a run, and for `gridshard clean`. The caller holds the lease."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gridshard.config.root import Config
from gridshard.errors import GridshardError
from gridshard.files import PARTIAL, is_partial, write_json
from gridshard.layouts.manifest import MANIFEST, read_manifest
from gridshard.ownership import DAMAGED, key_of, keyed_files
from gridshard.pipeline.cache import Cache
from gridshard.pipeline.catalog import Catalog, catalog_files, notes_file
from gridshard.pipeline.output import OutputFolder
from gridshard.pipeline.stage import JobId
from gridshard.pipeline.target import FORCED, Target
from gridshard.pipeline.targets import KINDS, targets_of
from gridshard.pipeline.targets.statistics import Statistics
from gridshard.records.entries import file_entries
from gridshard.remote.server import ServerFailure
from gridshard.sources.stamp import matching_files


def before_run(config: Config, forced: bool = False) -> None:
    """Clear away what earlier runs left. `forced` is --forceall, which distrusts all that was read so far."""
    output, targets = OutputFolder(Path(config.output)), targets_of(config).values()
    if forced:
        _outdate_all_made_from(output, targets)
        Cache(output).empty()
    for path in *partial_files(output), *other_catalogs(output, targets):
        path.unlink()
    write_json(output.last_run, {"datasets": list(config.datasets)})


def after_run(config: Config) -> None:
    """Remove what the run has made out of date."""
    output, targets = OutputFolder(Path(config.output)), targets_of(config).values()
    needed = jobs_of(Cache(output), unfinished(output, catalog_files(Cache(output))))
    for path in unused_blocks(output, needed):
        path.unlink()
    # A dataset that uses no statistics may have been rebuilt from new input. A user would then take the old
    # moments.json for the statistics of that input.
    for target in targets:
        if isinstance(target, Statistics) and _is_outdated_and_unused(target, targets):
            target.own_files(target.path.parent).remove()
            target.path.with_name(FORCED).unlink(missing_ok=True)


def _is_outdated_and_unused(statistics: Target, targets: Iterable[Target]) -> bool:
    if statistics.is_asked_for or not statistics.record or statistics.is_damaged:
        return False
    readers = (target for target in targets if target.is_asked_for and statistics.name in target.sources)
    is_built_without = (
        reader.record and statistics.name not in reader.record.statistics and not reader.why_stale()
        for reader in readers
    )
    return any(is_built_without) and bool(statistics.why_stale())


def partial_files(output: OutputFolder) -> Iterator[Path]:
    """The half-written files that a killed job leaves."""
    name, folders = f".*{PARTIAL}", [output.cache, *(output.path / kind.kind for kind in KINDS)]
    found = [
        *output.path.glob(name),
        *output.work.glob(name),
        *(path for folder in folders for path in folder.rglob(name)),
    ]
    return filter(is_partial, found)


def other_catalogs(output: OutputFolder, targets: Iterable[Target]) -> list[Path]:
    """The catalogs of other configs, with their notes. `clean` would take them for unfinished builds."""
    others = set(catalog_files(Cache(output))) - {target.catalog_path for target in targets}
    return [path for catalog in others for path in (catalog, notes_file(catalog)) if path.exists()]


def unfinished(output: OutputFolder, catalogs: Iterable[Path]) -> Iterator[Path]:
    """The catalogs whose targets are not published yet."""
    for path in catalogs:
        for kind in (kind for kind in KINDS if kind.kind == path.parts[-3]):
            record = kind.read_record(output.path / kind.kind / path.parts[-2] / kind.record_name)
            if (catalog := Catalog.read(path)) and (
                not record or record.lost or record.snapshot != catalog.snapshot
            ):
                yield path


def jobs_of(cache: Cache, catalogs: Iterable[Path]) -> set[JobId]:
    jobs: set[JobId] = set()
    for catalog in filter(None, map(Catalog.read, catalogs)):
        with suppress(GridshardError):  # part of its plan is lost, so it will be planned again
            jobs.update(job.id for job in catalog.jobs(cache))
    return jobs


def unused_blocks(output: OutputFolder, needed: Iterable[JobId]) -> list[Path]:
    """The memmap store's files that no `needed` job writes, and that no dataset reads, sound or damaged."""
    blocks, used = list(keyed_files(output.path, "sources/*/store/*.npy*")), {job.key for job in needed}
    for path in output.path.glob(f"datasets/*/{MANIFEST}*") if blocks else ():
        try:
            used |= {
                key_of(Path(entry.file))
                for entry in file_entries(read_manifest(path.parent, path.name).stores)
            }
        except GridshardError:
            return []  # it is not known which blocks that dataset reads
    is_replaced = {path: path.suffix == DAMAGED and path.with_suffix("").exists() for path in blocks}
    return [path for path in blocks if key_of(path) not in used or is_replaced[path]]


def _outdate_all_made_from(output: OutputFolder, targets: Iterable[Target]) -> None:
    """Mark all that was published from any of these targets' files, by any config, to be built again."""

    def files_of(patterns: Iterable[str]) -> set[str]:
        with suppress(ServerFailure):  # another config's URL, which this run has no keys for
            return {os.path.realpath(path) for pattern in set(patterns) for path in matching_files(pattern)}
        return set()

    distrusted = files_of(pattern for target in targets for pattern in target.patterns)
    for kind in KINDS:
        for path in output.path.glob(f"{kind.kind}/*/{kind.record_name}*"):  # `verify` may put one back
            record = kind.read_record(path)
            if record and record.snapshot and distrusted & files_of(record.snapshot.inputs):
                path.with_name(FORCED).touch()
