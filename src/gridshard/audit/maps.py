"""A frame as a small picture in latitude and longitude, whatever its grid."""

import base64
import io
import zlib
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from gridshard.grids.axes import axes_of, eastward
from gridshard.grids.grid import Grid, circles_the_globe, wrap_degrees
from gridshard.records.entries import ManifestModel, array_bytes
from gridshard.transforms.regrid import methods

MISSING = 255  # the shade of a cell without a value
OUTSIDE = 254  # and that of ground that the grid does not cover
_PIXELS = 400  # along a picture's longer side
_MOST_DOTS = 2000  # more points than this are drawn as cells
_MOST_SEARCHED = 100_000


def _to_array(value: Any) -> np.ndarray:
    if isinstance(value, np.ndarray):
        return value
    return np.load(io.BytesIO(zlib.decompress(base64.b64decode(value))), allow_pickle=False)


def _to_text(array: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(array_bytes(array), 1)).decode()


StoredArray = Annotated[np.ndarray, PlainValidator(_to_array), PlainSerializer(_to_text, when_used="json")]


class Scale(ManifestModel):
    low: float
    high: float
    signed: bool = False  # 0 is in the middle

    @classmethod
    def of(cls, frames: Sequence[np.ndarray]) -> "Scale":
        """It leaves out the extremes, or one storm would have all the colours."""
        some = np.concatenate([each.ravel()[:: max(1, each.size // 50_000) | 1] for each in frames])
        finite = some[np.isfinite(some)].astype(np.float64)
        low, high = np.percentile(finite, [0.5, 99.5]) if len(finite) else (0, 1)
        if low == high:
            low, high = finite.min(), finite.max() if np.ptp(finite) else low + (abs(low) or 1)
        if min(-low, high) > 0.05 * (high - low):
            return cls(low=-max(-low, high), high=max(-low, high), signed=True)
        return cls(low=low * (abs(low) > 1e-6 * (high - low)) + 0.0, high=high)


class Map(ManifestModel):
    title: str
    units: str
    scale: Scale
    shades: StoredArray  # uint8: (y, x) with north on top, or one for each dot
    extent: tuple[float, float, float, float]  # west, east, south and north; or in columns and rows
    in_degrees: bool
    dots: StoredArray | None = None  # (2, point): longitudes and latitudes
    mark: tuple[float, float] | None = None


class Ground:
    """Which of a grid's cells each pixel of its pictures shows."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._dots = grid, None
        (ny, nx), cells = grid.shape, np.arange(grid.shape[0] * grid.shape[1]).reshape(grid.shape)
        self._in_degrees = grid.latitude is not None and not grid.moving
        if not self._in_degrees:
            stride, northward = -(-max(ny, nx) // _PIXELS), grid.y is not None and grid.y[0] < grid.y[-1]
            self._cells = cells[::stride, ::stride][:: -1 if northward else 1]
            bottom, top = (-0.5, ny - 0.5) if northward else (ny - 0.5, -0.5)
            self._extent = -0.5, nx - 0.5, bottom, top
            return
        has_cells = min(ny, nx) > 1 or (grid.points and nx > _MOST_DOTS)
        if not grid.is_regular and cells.size > _MOST_SEARCHED:
            stride = int(np.ceil(np.sqrt(cells.size / _MOST_SEARCHED)))
            rows, cols = np.arange(0, ny, stride), np.arange(0, nx, stride)
            if grid.points:
                cols = np.sort(np.random.default_rng(0).choice(nx, _MOST_SEARCHED, replace=False))
            grid, cells = grid.take(rows, cols), cells[np.ix_(rows, cols)]
        self._extent = west, east, south, north = _extent(grid, has_cells)
        if has_cells:
            shape = np.rint(
                np.array([north - south, east - west]) * _PIXELS / max(north - south, east - west)
            )
            height, width = shape.clip(1).astype(int).tolist()
            latitude = north - (np.arange(height) + 0.5) * (north - south) / height
            longitude = west + (np.arange(width) + 0.5) * (east - west) / width
            found, inside = methods.nearest_cells(
                grid, Grid((height, width), latitude[:, None], longitude[None])
            )
            self._cells = np.where(inside, cells.ravel()[found], -1).reshape(height, width)
        else:
            self._cells = cells.ravel()
            self._dots = np.array(self._places(self._cells), np.float32)

    @staticmethod
    def can_show(grid: Grid) -> bool:
        return not grid.points or grid.latitude is not None

    def map(self, frame: np.ndarray, title: str, units: str, scale: Scale, cell: int | None = None) -> Map:
        """`cell` is one to point out, counted row by row."""
        values = frame.ravel()[self._cells].astype(np.float64)
        shades = ((values - scale.low) / (scale.high - scale.low)).clip(0, 1) * (OUTSIDE - 1)
        shades = np.where(self._cells < 0, OUTSIDE, np.where(np.isfinite(values), np.rint(shades), MISSING))
        x, y = self._places(np.array([cell or 0]))
        return Map(
            title=title,
            units=units,
            scale=scale,
            shades=shades.astype(np.uint8),
            extent=self._extent,
            in_degrees=self._in_degrees,
            dots=self._dots,
            mark=None if cell is None or np.isnan(x + y).any() else (x[0], y[0]),
        )

    def _places(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, cols = np.divmod(cells, self._grid.shape[1])
        if not self._in_degrees:
            return cols, rows
        latitude, longitude = np.broadcast_arrays(*self._grid.coordinates("a map"))
        middle = (self._extent[0] + self._extent[1]) / 2
        return middle + wrap_degrees(longitude[rows, cols] - middle), latitude[rows, cols]


def _extent(grid: Grid, has_cells: bool) -> tuple[float, float, float, float]:
    latitude, longitude = grid.coordinates("a map")
    if grid.is_regular and has_cells:
        (south, north), (west, east) = (axis.edges[[0, -1]] for axis in axes_of(grid))
    else:
        west, east = eastward(np.unique(longitude[np.isfinite(longitude)].round(3)))[1][[0, -1]]
        south, north = np.nanmin(latitude), np.nanmax(latitude)
        margin = max(east - west, north - south, 0.01 if has_cells else 5) * (0.02 if has_cells else 0.08)
        west, east, south, north = west - margin, east + margin, south - margin, north + margin
    if east - west > 340 or circles_the_globe(grid):
        west, east = -180, 180
    turn = 360 * np.floor((west + 180) / 360)
    return float(west - turn), float(east - turn), float(max(south, -90)), float(min(north, 90))
