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
OUTSIDE = 254  # the shade of a pixel outside the grid
_PIXELS = 400  # along a picture's longer side
_MOST_DOTS = 2000  # more points than this are drawn as cells
_MOST_SEARCHED = 100_000  # a larger irregular grid is thinned before pixels are matched to its cells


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
        """A colour scale for these frames. It leaves out the extremes, or one storm would take it all."""
        some = np.concatenate([frame.ravel()[:: max(1, frame.size // 50_000) | 1] for frame in frames])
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
    mark: tuple[float, float] | None = None  # a place to circle
    pole: int = 0  # 1 or -1 for a view from above the North or the South Pole, as in `around_pole`


def around_pole(pole: int, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """x and y as seen from above a pole, in degrees from it. Greenwich is below the North Pole."""
    distance, angle = 90 - pole * latitude, np.radians(longitude)
    return distance * np.sin(angle), -pole * distance * np.cos(angle)


class Ground:
    """Which of a grid's cells each pixel of its pictures shows."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._dots, self._pole = grid, None, 0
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
        if has_cells and not grid.is_regular and east - west == 360 and south * north > 0:
            # In latitude and longitude, a polar grid would be a thin strip.
            self._pole = 1 if north > 0 else -1
            x, y = around_pole(self._pole, *np.broadcast_arrays(*grid.coordinates("a map")))
            west, east, south, north = (
                float(end(along)) for along in (x, y) for end in (np.nanmin, np.nanmax)
            )
            self._extent = west, east, south, north
        if has_cells:
            shape = np.rint(
                np.array([north - south, east - west]) * _PIXELS / max(north - south, east - west)
            )
            height, width = shape.clip(1).astype(int).tolist()
            y = north - (np.arange(height)[:, None] + 0.5) * (north - south) / height
            x = west + (np.arange(width)[None] + 0.5) * (east - west) / width
            if self._pole:  # back to latitude and longitude
                y, x = self._pole * (90 - np.hypot(x, y)), np.degrees(np.arctan2(x, -self._pole * y))
            found, inside = methods.nearest_cells(grid, Grid((height, width), y, x))
            self._cells = np.where(inside, cells.ravel()[found], -1).reshape(height, width)
        else:
            self._cells = cells.ravel()
            self._dots = np.array(self._places(self._cells), np.float32)

    @staticmethod
    def can_show(grid: Grid) -> bool:
        return not grid.points or grid.latitude is not None

    def map(self, frame: np.ndarray, title: str, units: str, scale: Scale, cell: int | None = None) -> Map:
        """The picture of a frame. `cell` is the flat index of a cell to circle."""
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
            in_degrees=self._in_degrees and not self._pole,
            pole=self._pole,
            dots=self._dots,
            mark=None if cell is None or np.isnan(x + y).any() else (x[0], y[0]),
        )

    def _places(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, cols = np.divmod(cells, self._grid.shape[1])
        if not self._in_degrees:
            return cols, rows
        latitude, longitude = np.broadcast_arrays(*self._grid.coordinates("a map"))
        if self._pole:
            return around_pole(self._pole, latitude[rows, cols], longitude[rows, cols])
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
