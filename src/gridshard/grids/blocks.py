"""Blocks of cells, and the coarser grid that they make."""

from dataclasses import replace

import numpy as np

from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid, wrap_degrees
from gridshard.grids.outlines import block_corners


def coarser_grid(grid: Grid, factors: tuple[int, int]) -> Grid:
    """Return the grid of blocks of cells. Each block lies at the plain mean of its cells' coordinates."""
    grid.check_has_rows("a coarser grid")
    _check_divides(grid.shape, factors)

    def own_factors(values: np.ndarray) -> tuple[int, int]:
        return min(factors[0], values.shape[0]), min(factors[1], values.shape[1])

    def mean(values: np.ndarray) -> np.ndarray:
        return block_sums(values, own_factors(values)) / np.prod(own_factors(values))

    latitude = longitude = longitude_edges = None
    if grid.latitude is not None and grid.longitude is not None:
        down, across = own_factors(grid.longitude)
        # Count from each block's first cell, since a block may lie across the seam.
        first = grid.longitude[::down, ::across]
        east = wrap_degrees(grid.longitude - first.repeat(down, 0).repeat(across, 1))
        latitude, longitude = mean(grid.latitude), first + mean(east)
        if grid.longitude_edges is not None:
            longitude_edges = _outermost(east.T + grid.longitude_edges, across) - mean(east).T
    return replace(
        grid,
        shape=(grid.shape[0] // factors[0], grid.shape[1] // factors[1]),
        latitude=latitude,
        longitude=longitude,
        y=None if grid.y is None else mean(grid.y[:, None])[:, 0],
        x=None if grid.x is None else mean(grid.x[None])[0],
        areas=None if grid.areas is None else block_sums(grid.areas, factors),
        corners=block_corners(grid, factors),
        latitude_edges=None if grid.latitude_edges is None else _outermost(grid.latitude_edges, factors[0]),
        longitude_edges=longitude_edges,
    )


def _outermost(edges: np.ndarray, factor: int) -> np.ndarray:
    by_block = edges.reshape(-1, 2 * factor)
    return np.column_stack([by_block.min(1), by_block.max(1)])


def _check_divides(shape: tuple[int, int], factors: tuple[int, int]) -> None:
    blocks = f"its {shape[0]} x {shape[1]} cells do not divide into blocks of {factors[0]} x {factors[1]}."
    if shape[0] < factors[0] or shape[1] < factors[1]:
        raise GridshardError(f"{blocks} Choose a smaller factor.")
    sides = zip(("rows", "cols"), shape, factors, strict=True)
    if crops := [f"{key}: [0, {size - size % factor}]" for key, size, factor in sides if size % factor]:
        raise GridshardError(f"{blocks} They would with `crop: {{{', '.join(crops)}}}`.")


def block_sums(values: np.ndarray, factors: tuple[int, int]) -> np.ndarray:
    """Sum each block in a fixed order, which NumPy's sum over several axes does not promise."""
    down, across = factors
    rows = sum((values[..., n::down, :] for n in range(1, down)), values[..., ::down, :])
    return sum((rows[..., n::across] for n in range(1, across)), rows[..., ::across])


def average_pool(values: np.ndarray, factor: int) -> np.ndarray:
    """Average (..., y, x) as TensorFlow's SAME pooling does.

    Padding does not count towards a mean. If it is uneven, the smaller part comes first.
    """
    counts = np.ones(1)
    for axis in values.ndim - 2, values.ndim - 1:
        size = values.shape[axis]
        starts = np.arange(-(-size % factor // 2), size, factor).clip(0)
        values = _sum_between(values, starts, axis, factor)
        counts = np.multiply.outer(counts, np.diff(starts, append=size))
    return values / counts


def _sum_between(values: np.ndarray, starts: np.ndarray, axis: int, factor: int) -> np.ndarray:
    if values.shape[axis] % factor:
        return np.add.reduceat(values, starts, axis, np.float64)
    # The factor usually divides the size, and then this is several times as fast as `reduceat`.
    every = (values[(slice(None),) * axis + (slice(n, None, factor),)] for n in range(factor))
    return sum(every, np.zeros(1))
