"""Files of regridding weights: SCRIP's, which cdo writes, and ESMF's, which xESMF does."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from gridshard.errors import GridshardError, about
from gridshard.grids.grid import Grid, circles_the_globe, geographic_grid, unit_vectors
from gridshard.grids.matching import match_cells, without_repeat
from gridshard.grids.points import point_grid
from gridshard.grids.rings import with_rings
from gridshard.sources.files.header import Array, attribute_text
from gridshard.sources.formats import open_listing
from gridshard.sources.stamp import FileStamp, stamp
from gridshard.transforms.regrid.weights import Weights, sparse


@dataclass(frozen=True)
class _Side:
    """The names of the variables that describe one of the two grids."""

    cells: str  # of each weight, counted from 1
    shape: str
    latitude: str
    longitude: str
    areas: str


_SCRIP = tuple(
    _Side(
        f"{side}_address",
        f"{side}_grid_dims",
        f"{side}_grid_center_lat",
        f"{side}_grid_center_lon",
        f"{side}_grid_area",
    )
    for side in ("src", "dst")
)
_ESMF = (
    _Side("col", "src_grid_dims", "yc_a", "xc_a", "area_a"),
    _Side("row", "dst_grid_dims", "yc_b", "xc_b", "area_b"),
)


@contextmanager
def _opened(path: str) -> Iterator[tuple[dict[str, Array], dict[str, str], tuple[_Side, ...]]]:
    """Yield the arrays, the global attributes, and the names of the source's and the target's arrays."""
    with about(path), open_listing(path) as contents:
        arrays = {array.path: array for array in contents.arrays}
        sides = _SCRIP if "remap_matrix" in arrays else _ESMF
        if not all(side.cells in arrays for side in sides) or arrays.keys().isdisjoint(["S", "remap_matrix"]):
            raise GridshardError("it holds no SCRIP or ESMF weights. Make them, as with `cdo gencon`.")
        yield arrays, {key: attribute_text(value).lower() for key, value in contents.attrs.items()}, sides


def target_of(path: str, source: Grid, target: Grid | None) -> Grid:
    """Check a file against the grids. Return the config's target, or else the file's."""
    with _opened(path) as (arrays, attrs, (old, new)):
        _check_method(arrays, attrs)
        target = target or _grid(arrays, new)
        if target is None:
            raise GridshardError(
                "the weights file does not describe its target grid. Name that grid with `to`."
            )
        _positions(arrays, old, source, "the source's")
        places = _positions(arrays, new, target, "the new")
        if _grid(arrays, old) is None:
            old_cells, new_cells = (arrays[side.cells].load(...) - 1 for side in (old, new))
            _check_distances(source, target, old_cells, places[new_cells])
    return target


def read_weights(file: FileStamp, source: Grid, target: Grid) -> Weights:
    with _opened(file.path) as (arrays, attrs, (old, new)):
        shares = arrays.get("S", arrays.get("remap_matrix")).load(...).astype(np.float64).ravel()  # type: ignore[union-attr]
        new_cells = arrays[new.cells].load(...) - 1
        # These weights add up to 1 however little of a new cell is covered, and the share is beside them.
        covered = arrays.get("dst_grid_frac", arrays.get("frac_b"))
        is_average = "conserv" in attrs.get("map_method", "conservative")
        if is_average and covered and attrs.get("normalization") == "fracarea":
            shares *= covered.load(...)[new_cells]
        cells = (
            _positions(arrays, new, target, "the new")[new_cells],
            _positions(arrays, old, source, "the source's")[arrays[old.cells].load(...) - 1],
        )
    if stamp(file.path) != file:
        raise GridshardError(f"{file.path} has changed since it was catalogued. Run again.")
    # xESMF marks a cell outside the source with a weight of NaN, and the cell is missing either way.
    matrix = sparse(np.nan_to_num(shares), *cells, (math.prod(target.shape), math.prod(source.shape)))
    return Weights((matrix,), needs_all_cells=not is_average)


def _check_method(arrays: Mapping[str, Array], attrs: Mapping[str, str]) -> None:
    method, matrix = attrs.get("map_method", ""), arrays.get("remap_matrix")
    if matrix and math.prod(matrix.shape[1:]) > 1:
        raise GridshardError(
            f"its weights ('{method}') are of second order or more, and need each field's gradients. "
            "Make first-order weights, with `cdo gencon` or `genbil`."
        )
    if ("conserv" in method and attrs.get("normalization") == "none") or "largest" in method:
        raise GridshardError(
            f"its method, '{method}', is not a weighted mean of the values. Make weights with `cdo gencon` "
            "or `genbil`."
        )


def _check_distances(source: Grid, target: Grid, old_cells: np.ndarray, new_cells: np.ndarray) -> None:
    """For a file that names no grid: most old cells must lie next to a new cell that they go into."""
    if source.latitude is None or target.latitude is None or source.points or target.points:
        return
    old, new = (unit_vectors(*grid.coordinates("regridding")).astype(np.float32) for grid in (source, target))
    sides = (np.linalg.norm(np.diff(points, axis=axis), axis=-1) for points in (old, new) for axis in (0, 1))
    reach = np.sort([np.nanmax(lengths, initial=0) for lengths in sides])[-2:].sum()
    nearest = np.full(math.prod(source.shape), np.nan, np.float32)
    apart = np.linalg.norm(old.reshape(-1, 3)[old_cells] - new.reshape(-1, 3)[new_cells], axis=-1)
    np.fmin.at(nearest, old_cells, apart)
    if np.count_nonzero(nearest > reach) > 0.1 * np.count_nonzero(np.isfinite(nearest)):
        raise GridshardError(
            f"it was not made for these grids: it would take values from far away. Make it from {source} to "
            f"{target}, in that order of cells."
        )


def _grid(arrays: Mapping[str, Array], side: _Side) -> Grid | None:
    if not {side.shape, side.latitude, side.longitude} <= arrays.keys():
        return None
    sizes = arrays[side.shape].load(...).tolist()
    # Older ESMF gives every mesh the size 1.
    nx, ny = sizes if len(sizes) == 2 else (math.prod(arrays[side.latitude].shape), 1)
    latitude, longitude = (
        np.asarray(array.load(...), np.float64).reshape(ny, nx)
        * (180 / np.pi if "rad" in array.text("units") else 1)
        for array in (arrays[side.latitude], arrays[side.longitude])
    )
    if ny == 1:
        areas = np.asarray(arrays[side.areas].load(...)) if side.areas in arrays else np.zeros(1)
        return with_rings(point_grid(nx, latitude, longitude, areas if areas.any() else None))
    grid = geographic_grid((ny, nx), latitude.round(10), longitude.round(10))
    if grid.is_regular and grid.longitude is not None:  # cdo brings them all to between 0 and 360
        longitude = np.unwrap(grid.longitude, period=360)
        grid = replace(grid, longitude=longitude - 360 * (longitude.max() >= 360))
    return replace(grid, periodic=circles_the_globe(grid))


def _positions(arrays: Mapping[str, Array], side: _Side, grid: Grid, what: str) -> np.ndarray:
    """For each cell as the file numbers them, its position in `grid`, which may be flipped or rolled."""
    stated, cells = _grid(arrays, side), np.arange(math.prod(grid.shape))
    try:
        if stated and grid.latitude is not None:
            rows, cols = match_cells(stated if stated.shape == grid.shape else without_repeat(stated), grid)
            return cells.reshape(grid.shape)[np.ix_(rows, np.resize(cols, stated.shape[1]))].ravel()
        used = arrays[side.cells].load(...)
        if (
            (stated and stated.shape != grid.shape)
            or used.min(initial=1) < 1
            or used.max(initial=1) > len(cells)
        ):
            raise ValueError(f"it has {grid}")
    except ValueError as error:
        raise GridshardError(
            f"it was not made for {what} grid: {error}. Make it from that grid, after any `crop`."
        ) from None
    return cells
