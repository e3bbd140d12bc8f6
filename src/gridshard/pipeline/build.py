"""The two steps that every target goes through: `catalog` before its jobs run, and publishing after them."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gridshard import serial
from gridshard.errors import about
from gridshard.layouts.manifest import Snapshot, check_given_constants
from gridshard.pipeline.catalog import Catalog, notes_file
from gridshard.pipeline.inputs import (
    add_to_snapshot,
    changed_while_read,
    check_stores_unchanged,
)
from gridshard.pipeline.plan.chunk_versions import look_up_chunks
from gridshard.pipeline.plan.graph import JobGraph
from gridshard.pipeline.plan.sources import PlannedSources
from gridshard.pipeline.publish import publish
from gridshard.pipeline.target import FORCED, Target
from gridshard.remote.urls import is_url
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_source
from gridshard.sources.files.series import FileSeries
from gridshard.sources.remote_files import as_last_seen
from gridshard.sources.stamp import FileStamp, change_mark, is_zarr


def make_catalog(target: Target, threads: int = 1) -> Catalog:
    """Scan the target's input, check its settings against that, and save the spec of each of its jobs."""
    given_marks = {path: change_mark(path) for path in target.given_files}
    for path in target.given_files:
        check_given_constants(Path(path))
    own = target.own_files(target.path.parent)
    own.check_free(target.reserved_names())
    own.add()  # put the record's files on the hidden list, since Snakemake deletes the record to replace it

    # The snapshot comes before the scan, so that a file which changes in between shows as changed next time.
    snapshot = target.inputs.snapshot(target.key, target.patterns, target.given_files)
    files = _scan(target, snapshot, threads)
    unwatched = _unwatched(files.values())
    if any(piece.stored.zarr_metadata for series in files.values() for piece in series.slices):
        files, chunks = look_up_chunks(target, files, snapshot)
        unwatched += chunks
    graph = JobGraph(target.cache)
    sources = PlannedSources(target.config, files, snapshot, graph, tuple(unwatched))
    plan = target.plan(sources)
    if changed := [path for path, mark in given_marks.items() if change_mark(path) != mark]:
        raise changed_while_read(changed)

    graph.save(plan.last_jobs, target.catalog_path)
    serial.save(notes_file(target.catalog_path), plan.notes)
    unchecked = () if plan.checks_zarr_stores else sources.zarr_stores
    catalog = Catalog(snapshot, replace(plan, notes=None), unchecked)
    target.catalog_path.unlink(missing_ok=True)  # so that it gets a new time even if its content is the same
    serial.save(target.catalog_path, catalog)
    return catalog


def publish_target(target: Target) -> None:
    """Put the results of the target's jobs together, and move them into place."""
    catalog: Catalog = target.cache.load(target.catalog_path)
    check_stores_unchanged(catalog.zarr_stores)
    staging = target.cache.staging / target.kind / target.name
    shutil.rmtree(staging, ignore_errors=True)
    files = target.assemble(catalog, target.cache.load(notes_file(target.catalog_path)), staging)
    publish(target.own_files(target.path.parent), files)
    target.path.with_name(FORCED).unlink(missing_ok=True)


def _scan(target: Target, snapshot: Snapshot, threads: int) -> dict[str, FileSeries]:
    """Read the headers of each source that has files."""
    files = {}
    for name in target.needed_sources:
        if (source := target.config.sources[name]).files:
            # The stamp of a store on a server does not cover its coordinates, so its header is not cached.
            on_servers = (file for url in filter(is_url, source.files) for file in target.inputs.stamps(url))
            cache = None if any(is_zarr(file.path) for file in on_servers) else target.cache.headers
            with about(f"source '{name}'"):
                files[name] = merge_headers(headers := scan_source(source, cache, threads), source)
            add_to_snapshot(snapshot, (part for piece in files[name].slices for part in piece.stored.parts))
            add_to_snapshot(snapshot, (part for header in headers for part in header.scanned_parts))
    return files


def _unwatched(sources: Iterable[FileSeries]) -> list[FileStamp]:
    """Input whose changes a reader cannot see: local Zarr stores, and files without an ETag or a date."""
    stored = (piece.stored for series in sources for piece in series.slices)
    unwatched = (
        own.file
        for own in stored
        if (as_last_seen(own.file.path).is_known_by_content if own.is_remote else own.format == "zarr")
    )
    return list(dict.fromkeys(unwatched))
