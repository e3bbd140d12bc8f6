"""A GRIB message's grid, and the order in which it stores its cells.

Rows and columns run as the message scans them, so the first value is at row 0 and column 0.
"""

import enum
import json
import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import eccodes
import numpy as np
from cfgrib import messages

from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid, check_frame, geographic_grid, wrap_degrees
from gridshard.grids.points import point_grid
from gridshard.grids.projection import project
from gridshard.grids.rings import with_rings
from gridshard.sources.conventions.meshes import MESH_ID
from gridshard.sources.formats.grib.library import opened
from gridshard.sources.formats.grib.messages import without_values

# Per projection, the keys of a cell's height and width in metres. On these grids, ecCodes' own latitudes and
# longitudes ignore the scanning mode.
_CELL_SIZES = {
    "lambert": ("DyInMetres", "DxInMetres"),
    "lambert_lam": ("DyInMetres", "DxInMetres"),
    "polar_stereographic": ("DyInMetres", "DxInMetres"),
    "mercator": ("DjInMetres", "DiInMetres"),
    "mercator_lam": ("DjInMetres", "DiInMetres"),
    "lambert_azimuthal_equal_area": ("yDirectionGridLengthInMetres", "xDirectionGridLengthInMetres"),
}
_POINT_GRIDS = ("reduced", "unstructured", "healpix")
_MOST_KEPT = 8
_grids: dict[str, Grid] = {}  # the files of an archive share a few grids, and placing a large one is slow


class CellOrder(enum.IntFlag):
    """How the order of a message's values differs from row by row."""

    BY_COLUMN = 1
    ALTERNATING = 2  # every second row, or column, runs backward


def grid_of(header: bytes, section: str) -> Grid:
    """`section` is ecCodes' digest of the header's grid section."""
    if not (grid := _grids.get(section)):
        if len(_grids) >= _MOST_KEPT:
            del _grids[next(iter(_grids))]
        with opened(without_values(header)) as message:
            grid = _grids[section] = _grid(message, section)
    return grid


def order_of(message: Any) -> CellOrder:
    by_column, alternating = (
        message.get(key, 0) for key in ("jPointsAreConsecutive", "alternativeRowScanning")
    )
    return CellOrder(by_column + 2 * alternating if _has_rows(message) else 0)


def as_rows(stored: np.ndarray, shape: tuple[int, ...], order: CellOrder) -> np.ndarray:
    """Arrange a message's values as (row, column), with all rows running the same way."""
    by_column = CellOrder.BY_COLUMN in order
    lines = stored.reshape(shape[::-1] if by_column else shape)
    if CellOrder.ALTERNATING in order:
        lines[1::2] = lines[1::2, ::-1].copy()
    return lines.T if by_column else lines


def _grid(message: Any, section: str) -> Grid:
    # In GRIB 1, `gridType` needs the values to show "sh".
    kind = "sh" if message.get("J") else message["gridType"]
    if kind.startswith(_POINT_GRIDS):
        return _points(message, section)
    if not _has_rows(message):
        raise GridshardError(
            f"its grid, {kind}, has neither rows nor points. Turn it into a grid, as with `cdo sp2gp`."
        )
    shape = message["Nj"], message["Ni"]
    check_frame(shape)
    placing = _projected if kind in _CELL_SIZES else _space_view if kind == "space_view" else _in_degrees
    try:
        grid = placing(message, shape)
    except (eccodes.GribInternalError, KeyError):  # ecCodes cannot place this kind of grid
        grid = None
    return grid or Grid(shape, place=(("grid definition", section),))


def _has_rows(message: Any) -> bool:
    rows, columns = message.get("Nj"), message.get("Ni")
    is_whole = rows and columns and rows * columns == message.get("numberOfDataPoints")
    return bool(is_whole) and not message["gridType"].startswith((*_POINT_GRIDS, "sh"))


def _points(message: Any, section: str) -> Grid:
    count, kind = message["numberOfDataPoints"], message["gridType"]
    check_frame((1, count))
    if kind == "unstructured_grid":
        mesh = str(message.get(MESH_ID, ""))
        return point_grid(count, place=((MESH_ID, mesh),) if mesh.strip("0") else ())
    # ecCodes places a reduced grid as if it were stored eastward from the north, whatever the message says.
    turned = ("iScansNegatively", "jScansPositively", "jPointsAreConsecutive", "alternativeRowScanning")
    with suppress(eccodes.GribInternalError):
        if not kind.startswith("reduced") or not any(map(message.get, turned)):
            degrees = [eccodes.codes_get_array(message.codes_id, key) for key in ("latitudes", "longitudes")]
            return with_rings(point_grid(count, degrees[0], degrees[1]))
    return point_grid(count, place=(("grid definition", section),))


def _signs(message: Any) -> tuple[int, int]:
    """Whether y grows with the row, and x with the column, as 1 or -1."""
    return 1 if message["jScansPositively"] else -1, -1 if message["iScansNegatively"] else 1


def _in_degrees(message: Any, shape: tuple[int, int]) -> Grid | None:
    """Get latitudes and longitudes from ecCodes, for a copy of the grid that is stored row by row.

    ecCodes gives wrong coordinates for the other scanning modes.
    """
    if not message["gridType"].endswith(("_ll", "_gg")) and _signs(message) != (1, 1):
        return None
    plain = messages.Message.from_message(message, errors="raise")
    for key in "jPointsAreConsecutive", "alternativeRowScanning":
        if plain.get(key):
            plain[key] = 0
    if message.get("alternativeRowScanning"):
        _move_last_point_to_far_corner(plain, shape)
    latitude, longitude = (
        eccodes.codes_get_array(plain.codes_id, key).reshape(shape) for key in ("latitudes", "longitudes")
    )
    grid = geographic_grid(shape, latitude, longitude)
    is_rotated = message["gridType"] == "rotated_ll" and not message.get("angleOfRotationInDegrees")
    return _with_rotated_axes(grid, plain) if is_rotated else grid


def _with_rotated_axes(grid: Grid, message: Any) -> Grid:
    ends = [
        [message[f"{name}Of{end}GridPointInDegrees"] for end in ("First", "Last")]
        for name in ("latitude", "longitude")
    ]
    first, sign = wrap_degrees(ends[1][0]), _signs(message)[1]
    x = first + sign * np.linspace(0, sign * (ends[1][1] - ends[1][0]) % 360, grid.shape[1])
    described = {
        "y": {"units": "degrees", "standard_name": "grid_latitude"},
        "x": {"units": "degrees", "standard_name": "grid_longitude"},
        "mapping": {
            "grid_mapping_name": "rotated_latitude_longitude",
            "grid_north_pole_latitude": -message["latitudeOfSouthernPoleInDegrees"],
            "grid_north_pole_longitude": wrap_degrees(message["longitudeOfSouthernPoleInDegrees"] + 180),
        },
    }
    y = np.linspace(ends[0][0], ends[0][1], grid.shape[0])
    return replace(grid, y=y, x=x, cf_attributes=json.dumps(described))


def _move_last_point_to_far_corner(message: Any, shape: tuple[int, int]) -> None:
    """Set the last grid point to the corner opposite the first, as it would be without alternating rows.

    After an even number of alternating rows, the last point stored is on the same side as the first.
    """
    for name, axis, size, sign in zip(("latitude", "longitude"), "ji", shape, _signs(message), strict=True):
        first = message[f"{name}OfFirstGridPointInDegrees"]
        if size > 1 and first == message[f"{name}OfLastGridPointInDegrees"]:
            span = (size - 1) * message[f"{axis}DirectionIncrementInDegrees"]
            message[f"{name}OfLastGridPointInDegrees"] = first + sign * span


def _projected(message: Any, shape: tuple[int, int]) -> Grid | None:
    projection = message["projString"]
    if "+lat_0=-90" in projection:  # PROJ would go by the sign of the true latitude, which GRIB 1 lacks
        projection = re.sub(r"\+lat_ts=(?!-)\+?", "+lat_ts=-", projection)
    first = project(
        projection, *([message[f"{name}OfFirstGridPointInDegrees"]] for name in ("longitude", "latitude"))
    )
    if first is None:
        return None
    y, x = (
        origin + sign * abs(message[key]) * np.arange(size)
        for origin, sign, key, size in zip(
            first[::-1, 0], _signs(message), _CELL_SIZES[message["gridType"]], shape, strict=True
        )
    )
    return Grid(shape, y=y, x=x, projection=projection, longitudes_from_zero=True)


def _space_view(message: Any, shape: tuple[int, int]) -> Grid | None:
    """A geostationary satellite's view, in which cells are evenly spaced in the angles of its scan."""
    distance = message["NrInRadiusOfEarth"]  # from the Earth's centre
    tilted = message["latitudeOfSubSatellitePoint"] or message["orientationOfTheGrid"]
    if tilted or not 1 < distance < 100 or not message["dx"] or not message["dy"]:
        return None
    major = message.get("earthMajorAxisInMetres") or message["radius"]
    minor = message.get("earthMinorAxisInMetres") or major
    height = (distance - 1) * major
    # `dx` and `dy` are the Earth's apparent diameters, in cells.
    across = 2 * math.asin(1 / distance) / message["dx"]
    down = 2 * math.atan(minor / major / math.sqrt(distance**2 - 1)) / message["dy"]
    y, x = (
        sign * angle * height * (message[f"{axis}o"] + np.arange(size) - message[f"{axis}pInGridLengths"])
        for axis, sign, angle, size in zip("YX", _signs(message), (down, across), shape, strict=True)
    )
    longitude = message["longitudeOfSubSatellitePointInDegrees"]
    projection = f"+proj=geos +lon_0={longitude} +h={height} +a={major} +b={minor}"
    return Grid(shape, y=y, x=x, projection=projection)
