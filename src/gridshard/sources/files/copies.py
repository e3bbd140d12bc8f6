"""Copies of input as `.npy` files, in physical units and in time order."""

import functools
import itertools
import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridshard.sources.files.gather import AXES, gather
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.files.series import FileSeries, FileSlice
from gridshard.sources.files.watched import WatchedFile
from gridshard.sources.formats.npy import shape_in_chunks, writing_planes
from gridshard.sources.indexing import outer_index
from gridshard.sources.stamp import FileStamp

_MOST_HELD_BYTES = 256_000_000  # the most that a reader should hold to decode each chunk once
_TILE_BYTES = 64_000_000
_LEAST_CHECKED_VALUES = 256


def slices_to_copy(series: FileSeries, block_size: int) -> list[int]:
    """Return the positions of the file slices whose chunks are too long in time to be read in place.

    Every job would decode such chunks again, or could not hold them in memory. A table is one such chunk,
    and is slow to parse at any size.
    """
    steps_per_block = max(1, block_size // series.step_bytes)
    found = []
    for n, file_slice in enumerate(series.slices):
        depth = min(file_slice.stored.chunk_length("time"), len(file_slice.take["time"]))
        is_too_long = depth > 2 * steps_per_block or depth * series.step_bytes > _MOST_HELD_BYTES
        if depth > 1 and (is_too_long or file_slice.stored.table_settings):
            found.append(n)
    return found


def slice_of_copy(file_slice: FileSlice, path: Path) -> FileSlice:
    """The slice as it is read once `copy_slice` has written it to `path`."""
    shape = tuple(len(file_slice.take[role]) for role in AXES)
    depth = _steps_per_checksum(shape)
    stored = StoredVariable(
        FileStamp(str(path), 0, 0),
        "npy",
        file_slice.stored.path,
        AXES,
        shape,
        (depth, *shape[1:]) if depth > 1 else None,
        parts=(file_slice.stored.file, *file_slice.stored.parts),
    )
    take = {role: _counting(size) for role, size in zip(AXES, shape, strict=True)}
    return replace(file_slice, stored=stored, take=take, scale=(), offset=())


def copy_slice(file_slice: FileSlice, path: Path) -> None:
    """Copy a file slice to `path`, in tiles that follow the file's chunks so that each is decoded once."""
    shape = tuple(len(file_slice.take[role]) for role in AXES)
    depth = _steps_per_checksum(shape)
    in_file = shape_in_chunks(shape, depth) if depth > 1 else shape
    with writing_planes(path, in_file) as mapped, closing(WatchedFile(file_slice.stored)) as file:
        for tile in itertools.product(*_tiles(file_slice)):
            part = file_slice.with_layers(tile[2], tile[3])
            values = gather(
                file, part, {role: file_slice.take[role][at] for role, at in zip(AXES, tile, strict=True)}
            )
            at_once = max(1, _TILE_BYTES // (4 * int(np.prod(shape[1:]))))
            for start in range(0, len(values), at_once):
                steps = slice(start, start + at_once)
                mapped().reshape(-1, *shape[1:])[outer_index((tile[0][steps], *tile[1:]))] = values[steps]


def _steps_per_checksum(shape: tuple[int, ...]) -> int:
    """Return how many steps share a checksum.

    For a single station, a checksum per step would take far longer than reading the values.
    """
    is_one_row = math.prod(shape[1:-1]) == 1
    return max(1, _LEAST_CHECKED_VALUES // shape[-1]) if is_one_row else 1


@functools.lru_cache(maxsize=16)
def _counting(size: int) -> np.ndarray:
    """Return a shared `np.arange(size)`, so that many slices store it once in memory and in a job's spec."""
    return np.arange(size)


def _tiles(file_slice: FileSlice) -> list[list[np.ndarray]]:
    """Return each axis's positions in the copy, grouped by tile.

    Tiles grow along x first, for long writes.
    """
    stored = file_slice.stored
    depths = {role: stored.chunk_length(role) for role in AXES}
    room = max(1, _TILE_BYTES // (4 * int(np.prod(list(depths.values())))))
    groups = {}
    for role in reversed(AXES):
        chunk = file_slice.take[role] // depths[role]
        _, rank = np.unique(chunk, return_inverse=True)
        together = min(room, int(rank.max()) + 1)
        room //= together
        order = np.argsort(rank // together, kind="stable")
        groups[role] = np.split(order, np.flatnonzero(np.diff(rank[order] // together)) + 1)
    return [groups[role] for role in AXES]
