"""The coordinates of a grid, as CF writes them."""

import json
from typing import Any

import numpy as np
import xarray

from gridshard.grids.grid import Grid

_DEGREES = {"latitude": "degrees_north", "longitude": "degrees_east"}


def grid_coordinates(grid: Grid) -> tuple[list[str], dict[str, xarray.Variable]]:
    """The grid's two dimensions, or the one of stations, and its coordinates, which may include `crs`."""
    degrees = {} if grid.moving else {"latitude": grid.latitude, "longitude": grid.longitude}
    placed, is_plain = {}, grid.is_regular and grid.y is None  # Mercator's grid is regular, and projected
    for name, values in degrees.items():
        attributes = {"standard_name": name, "units": _DEGREES[name]}
        if values is not None and is_plain:
            placed[name] = xarray.Variable(name, _without_jump(values.ravel()), attributes)
        elif values is not None and grid.labels is not None:
            placed[name] = xarray.Variable("station", values[0], attributes)
        elif values is not None:
            placed[name] = xarray.Variable(("y", "x"), np.broadcast_to(values, grid.shape), attributes)
    if is_plain and placed:
        return list(placed), placed
    if grid.labels is not None:
        about = {"long_name": "station", "cf_role": "timeseries_id"}
        return ["station"], placed | {
            "station": xarray.Variable("station", grid.labels[0].astype(object), about)
        }
    if grid.points and grid.x is not None:
        numbers = xarray.Variable(
            "x", grid.x.astype(np.int32), {"long_name": "position in the source's files"}
        )
        return ["y", "x"], placed | {"x": numbers}
    described: dict[str, Any] = json.loads(grid.cf_attributes or "{}")
    if grid.projection:
        import pyproj

        crs = pyproj.CRS(grid.projection)
        axes = {axis["axis"].lower(): axis for axis in crs.cs_to_cf()}
        described = {"mapping": crs.to_cf(), **axes}
    for name, values in ("y", grid.y), ("x", grid.x):
        if values is not None:
            placed[name] = xarray.Variable(name, values, described.get(name, {}) | {"axis": name.upper()})
    if "mapping" in described and "y" in placed:
        # GDAL's GeoTransform is that of the files, before any crop or coarsening. It can go by `y` and `x`.
        mapping = {key: value for key, value in described["mapping"].items() if key != "GeoTransform"}
        placed["crs"] = xarray.Variable((), np.int32(0), mapping)
    return ["y", "x"], placed


def _without_jump(degrees: np.ndarray) -> np.ndarray:
    """A crop across the seam has 350, 355, 0, 5, which becomes -10, -5, 0, 5."""
    if not (np.abs(np.diff(degrees)) > 180).any():
        return degrees
    unwrapped = np.unwrap(degrees, period=360)
    return unwrapped - 360 * (unwrapped.max() >= 360)
