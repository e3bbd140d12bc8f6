"""Putting the versions of a store's chunks into the keys of the jobs that read them.

A chunk that is rewritten on its server, or one that turns up late, then gives new keys to just those jobs.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from gridshard.config.root import Config
from gridshard.digest import number_digest
from gridshard.errors import collected_warnings
from gridshard.layouts.manifest import Snapshot
from gridshard.pipeline.inputs import add_to_snapshot
from gridshard.pipeline.plan.graph import JobGraph
from gridshard.pipeline.plan.sources import PlannedSources
from gridshard.pipeline.target import Target
from gridshard.remote.path import RemotePath, together
from gridshard.sampling.splits import SplitSource
from gridshard.sources.calendars import date_span
from gridshard.sources.files.series import FileSeries, FileSlice
from gridshard.sources.remote_chunks import Chunks
from gridshard.sources.remote_stores import allowing_growth, part_name
from gridshard.sources.series import Series
from gridshard.sources.stamp import FileStamp


class _TrialSources(PlannedSources):
    def check_files_for_markers(self, source: SplitSource, always: bool = False) -> None:
        """That fetches chunks, and the real plan does it."""


def look_up_chunks(
    target: Target, files: dict[str, FileSeries], snapshot: Snapshot
) -> tuple[dict[str, FileSeries], list[FileStamp]]:
    """Return the sources with the versions of their chunks, and stamps of those, which the snapshot gets too.

    It plans once on trial, since only the jobs' specs tell what the target reads of a store.
    """
    trial = _TrialSources(target.config, files, snapshot, JobGraph(target.cache), ())
    with collected_warnings():  # the real plan gives them
        target.plan(trial)
        sources = [trial.build(name).series for name in target.sources]
    for name in list(snapshot.inputs) if target.keeps_to_splits else ():
        if (wider := allowing_growth(name)) and _outlasts_splits(name, sources, target.config):
            del snapshot.inputs[name]
            add_to_snapshot(snapshot, [FileStamp(wider, 0, 1)])
    files, chunks = _with_versions(files, trial.graph.digested)
    add_to_snapshot(snapshot, chunks)
    return files, chunks


def _outlasts_splits(part: str, sources: list[Series], config: Config) -> bool:
    """Whether all that is made from a part's store has a step after the last date of the splits."""
    ends = [period.end for split in config.splits.values() if isinstance(split, list) for period in split]
    if not ends or None in ends:
        return False
    return all(
        series.calendar
        and all(series.middles[-1] >= date_span(end, series.calendar)[1] for end in ends if end)
        for series in sources
        if any(part.startswith(file.path) for file in series.input_files())
    )


def _with_versions(
    files: Mapping[str, FileSeries], specs: list[object]
) -> tuple[dict[str, FileSeries], list[FileStamp]]:
    """Ask the servers about the chunks that these specs read. Also returns a stamp for each array's."""
    times: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    for piece in _slices_in(specs):
        times[piece.stored.file.path, piece.stored.path].append(piece.take["time"])
    stamps = []

    def versioned(piece: FileSlice) -> FileSlice:
        stored, store = piece.stored, RemotePath.of(piece.stored.file.path)
        # The store's own stamp changes whenever its period grows, so only its address stays in the keys.
        stored = replace(stored, file=FileStamp(store.url, 0, number_digest(store.access.public_options)))
        if read := times.get((store.url, stored.path)):
            take = piece.take | {"time": np.intersect1d(piece.take["time"], np.concatenate(read))}
            # A staggered field is the mean of the faces on either side of each cell.
            take = {role: wanted for role, wanted in take.items() if role not in dict(stored.centred)}
            chunks = Chunks.holding(
                stored.path, stored.zarr_node, [take.get(role or "") for role in stored.roles]
            )
            stored = replace(stored, chunk_versions=chunks.look_up(store))
            stamps.append(FileStamp(part_name(store.url, chunks), 0, number_digest(stored.chunk_versions)))
        return replace(piece, stored=stored)

    remote = [piece for series in files.values() for piece in series.slices if piece.stored.zarr_metadata]
    found = dict(zip(map(id, remote), together(versioned, remote), strict=True))
    files = {
        name: replace(series, slices=tuple(found.get(id(piece), piece) for piece in series.slices))
        for name, series in files.items()
    }
    return files, sorted(set(stamps), key=lambda stamp: stamp.path)


def _slices_in(value: object) -> Iterator[FileSlice]:
    """A spec is plain data, so this finds whatever any kind of job reads."""
    if isinstance(value, FileSlice):
        yield value
    elif isinstance(value, FileSeries):
        yield from value.slices
    elif isinstance(value, Mapping):
        yield from _slices_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _slices_in(item)
    elif dataclasses.is_dataclass(value):
        yield from _slices_in([getattr(value, field.name) for field in dataclasses.fields(value)])
