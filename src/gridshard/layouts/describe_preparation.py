"""Writing a dataset's Preparation."""

import io
import os
import shutil
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.files import json_bytes, replacing
from gridshard.grids.grid import Grid
from gridshard.layouts.preparation import (
    GRID_FILE_KEYS,
    STATISTICS,
    GridEntry,
    LearnedEntry,
    Preparation,
    SeriesEntry,
)
from gridshard.records.entries import FileEntry, measure_file, write_array, write_file
from gridshard.sources.formats.npy import writing_planes
from gridshard.sources.series import Series
from gridshard.transforms.fitted import Fitted, Learned

_ARRAYS = ("latitude", "longitude", "y", "x", "areas", "labels", "latitude_edges", "longitude_edges", "rings")


@dataclass(frozen=True)
class SeriesOutline:
    """A SeriesEntry whose files are still to be written."""

    entry: SeriesEntry
    grid: Grid
    constant: Series | None  # a constant source, whose values the dataset keeps
    corners: np.ndarray | None  # the grid's, so that a preprocessor can regrid new files to it


def outline_series(series: Series, is_of_files: bool) -> SeriesOutline:
    entry = SeriesEntry(
        channels=list(series.channels),
        grid=GridEntry(shape=series.grid.shape),
        calendar=series.calendar,
        step=series.step,
        even=bool((np.diff(series.times)[series.follows[1:]] == series.step).all()),
        span=series.span,
        last_time=int(series.times[-1]),
        members=series.present.shape[1],
        member_labels=series.members,
        constant=series.constant,
    )
    constant = series if is_of_files and series.constant else None
    return SeriesOutline(entry, series.grid, constant, series.grid.corners if is_of_files else None)


@dataclass(frozen=True)
class PreparationOutline:
    sources: dict[str, SeriesOutline]
    files: dict[str, SeriesOutline]
    learned: dict[str, dict[int, Learned]]
    fitted_on: dict[str, str]

    def fitted_files(self) -> list[Fitted]:
        fits = (fit for own in self.learned.values() for fit in own.values())
        return [file for fit in fits for file in (fit.file, *fit.exceptions.values()) if file]


def describe_preparation(
    outline: PreparationOutline, statistics: Mapping[str, Any], checksums: Mapping[str, int], staging: Path
) -> Preparation:
    """`checksums` has the CRC-32 that each fitted file had when it was written, by its name."""
    grids: dict[str, GridEntry] = {}

    def grid_entry(grid: Grid) -> GridEntry:
        if grid.fingerprint not in grids:
            grids[grid.fingerprint] = _write_grid(grid, staging, f"preparation/grid-{len(grids)}.npz")
        return grids[grid.fingerprint]

    def series_entry(name: str, own: SeriesOutline) -> SeriesEntry:
        values = {"values": _write_constant(own.constant, staging, name)} if own.constant else {}
        grid = grid_entry(own.grid)
        if own.corners is not None:
            corners = write_array(staging, f"preparation/{name}.corners.npy", own.corners)
            grid = grid.model_copy(update={"array_files": {"corners": corners}})
        return own.entry.model_copy(update={"grid": grid, **values})

    def learned_entry(name: str, place: int, own: Learned) -> LearnedEntry:
        def linked(fitted: Fitted, stem: str) -> FileEntry:
            return _link(Path(fitted.path), checksums, staging, f"{stem}.fit-{place}")

        return LearnedEntry(
            grid=grid_entry(own.grid),
            file=linked(own.file, name) if own.file else None,
            dates=own.dates,
            signs=dict(own.signs),
            exceptions={method: linked(file, f"{name}.{method}") for method, file in own.exceptions.items()},
        )

    return Preparation(
        sources={name: series_entry(name, series) for name, series in outline.sources.items()},
        files={name: series_entry(name, series) for name, series in outline.files.items()},
        learned={
            name: {n: learned_entry(name, n, fit) for n, fit in own.items()}
            for name, own in outline.learned.items()
            if own
        },
        statistics=write_file(staging, STATISTICS, json_bytes(statistics)),
        fitted_on=outline.fitted_on,
    )


def _write_grid(grid: Grid, staging: Path, name: str) -> GridEntry:
    keys = {
        key: value
        for key in GridEntry.model_fields
        if key not in GRID_FILE_KEYS and (value := getattr(grid, key))
    }
    if arrays := {key: values for key in _ARRAYS if (values := getattr(grid, key)) is not None}:
        np.savez(content := io.BytesIO(), **arrays)
        keys["coordinates"] = write_file(staging, name, content.getvalue())
    return GridEntry(**keys)


def _write_constant(series: Series, staging: Path, source: str) -> FileEntry:
    name, members = f"preparation/{source}.constant.npy", range(series.present.shape[1])
    with writing_planes(
        staging / name, (1, len(members), len(series.channels), *series.grid.shape)
    ) as mapped:
        for n in range(len(series.channels)):
            with closing(series.with_channels([n]).open()) as reader:
                mapped()[:, :, n] = reader.read(range(1), members)[:, :, 0]
    size, checksum = measure_file(staging / name)
    return FileEntry(file=name, bytes=size, crc32=checksum)


def _link(fitted: Path, checksums: Mapping[str, int], staging: Path, stem: str) -> FileEntry:
    """Hard-link a fitted file from the work folder into the dataset, since a climatology can be large."""
    name = f"preparation/{stem}{fitted.suffix}"
    size, checksum = measure_file(fitted)
    if checksum != checksums[fitted.name]:
        fitted.unlink()
        raise GridshardError(f"{fitted} is damaged. Run again, and it is made anew.")
    with replacing(staging / name) as partial:
        try:
            os.link(fitted, partial)
        except OSError:  # not every file system has hard links
            shutil.copyfile(fitted, partial)
    return FileEntry(file=name, bytes=size, crc32=checksum)
