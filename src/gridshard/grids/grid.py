"""A grid's coordinates, and what follows from them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from gridshard import limits
from gridshard.digest import fields_digest
from gridshard.errors import GridshardError

TOLERANCE = 0.02  # how far two coordinates may differ and still match, as a fraction of a cell
_BOUND_TOLERANCE = 1e-4  # in degrees, so that a float32 coordinate on a bound counts as inside it

JUMP = 3.5  # a step this many times as long as the steps beside it is a gap in the grid
Place = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, int]
    # (y, 1) and (1, x) on a latitude-longitude grid, (y, x) on any other, None if unknown.
    latitude: np.ndarray | None = None
    longitude: np.ndarray | None = None
    # Projected or rotated axes, where the file has them.
    y: np.ndarray | None = None
    x: np.ndarray | None = None
    periodic: bool = False
    moving: bool = False  # the grid moves with time, and these are the first step's coordinates
    projection: str = ""  # PROJ's definition of `y` and `x`, if the latitudes and longitudes come from it
    longitudes_from_zero: bool = False  # the projection's longitudes run from 0 to 360, as GRIB's do
    # Without latitudes: whatever else the file says of where the grid lies. Files of one source must agree.
    place: Place = ()
    # For writing only, as JSON: the attributes of the file's CF grid `mapping`, and of its `y` and `x`.
    cf_attributes: str = ""
    degrees_from_mapping: bool = False  # the file has no latitudes and longitudes, only that grid mapping
    # A mesh, a reduced grid or stations, as one row. `x` then has each point's position in its file.
    points: bool = False
    labels: np.ndarray | None = None  # (1, x): the names or numbers of stations, as text
    # What the file says of its cells' sizes. Without these, edges lie halfway between centres.
    areas: np.ndarray | None = None  # (y, x), of points and of curvilinear cells, in any units
    latitude_edges: np.ndarray | None = None  # (y, 2), of a latitude-longitude grid: south and north
    longitude_edges: np.ndarray | None = None  # (x, 2): west and east, in degrees from the cell's centre
    # (y, x, corner, 2), of points and of curvilinear cells: latitudes and longitudes, with NaN for unused
    # corners. They are large, so no fingerprint has them and no job gets them. A spec that needs them has
    # them in a field of its own.
    corners: np.ndarray | None = field(default=None, compare=False)
    rings: np.ndarray | None = None  # (ring, 3), of a reduced grid: south, north, and a cell's width
    healpix_side: int = 0  # of a HEALPix grid: the cells along the side of each of its twelve faces
    cosine_areas: bool = False  # a preprocessor of format 1 weighs each row by the cosine of its latitude
    # The columns run against the file's order, in which a wind's x component points.
    columns_reversed: bool = False

    @cached_property
    def fingerprint(self) -> str:
        return fields_digest(self)

    @property
    def is_regular(self) -> bool:
        """Whether latitude follows from the row alone, and longitude from the column."""
        if self.points or self.degrees_from_mapping or self.latitude is None or self.longitude is None:
            return False
        return self.latitude.shape[1] == 1 and self.longitude.shape[0] == 1

    def as_stated(self) -> Self:
        """Return the grid without any latitudes and longitudes that were computed from a grid mapping.

        Grids that match by what their files state must not be refused because of computed degrees.
        """
        if not self.degrees_from_mapping:
            return self
        return replace(self, latitude=None, longitude=None, degrees_from_mapping=False)

    def check_has_rows(self, purpose: str) -> None:
        if self.points:
            raise GridshardError(
                f"{purpose} needs rows and columns, and the source has {self}. "
                "Give it the transform `regrid`, as in `regrid: {resolution: 1, method: nearest}`."
            )

    def why_no_areas(self, purpose: str) -> GridshardError:
        if self.points:
            return GridshardError(
                f"{purpose} needs cell areas, and the files give neither areas nor corners for their points. "
                "Set the source's `grid` to a mesh file that has them."
            )
        return GridshardError(f"{purpose} needs a fixed latitude and longitude for every cell. Remove it.")

    def coordinates(self, purpose: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the latitudes and longitudes, or raise an error that says that `purpose` needs them."""
        if self.moving:
            raise GridshardError(
                f"{purpose} needs fixed coordinates, but this grid moves with time. Remove it."
            )
        if self.latitude is None or self.longitude is None:
            fix = (
                "name the mesh's file with `grid`"
                if self.points
                else "give the source an `extent` if it is a bare array"
            )
            raise GridshardError(
                f"{purpose} needs latitudes and longitudes, which this grid lacks. Remove it, or {fix}."
            )
        return self.latitude, self.longitude

    def within(
        self, latitude: tuple[float, float] | None, longitude: tuple[float, float] | None, purpose: str
    ) -> np.ndarray:
        """Which cells lie in a box. Broadcasts to (y, x)."""
        lat, lon = self.coordinates(purpose)
        inside = np.ones((1, 1), bool)
        if latitude:
            inside = (
                inside & (lat >= latitude[0] - _BOUND_TOLERANCE) & (lat <= latitude[1] + _BOUND_TOLERANCE)
            )
        if longitude:
            west, east = longitude
            width = east - west if east >= west else (east - west) % 360
            inside = inside & (east_of(lon, west) <= width + _BOUND_TOLERANCE)
        return inside

    def take(self, rows: np.ndarray, cols: np.ndarray) -> Self:
        def cells(values: np.ndarray | None) -> np.ndarray | None:
            if values is None:
                return None
            values = values[rows] if values.shape[0] == self.shape[0] else values
            return values[:, cols] if values.shape[1] == self.shape[1] else values

        return replace(
            self,
            shape=(len(rows), len(cols)),
            latitude=cells(self.latitude),
            longitude=cells(self.longitude),
            areas=cells(self.areas),
            corners=cells(self.corners),
            labels=cells(self.labels),
            y=None if self.y is None else self.y[rows],
            x=None if self.x is None else self.x[cols],
            latitude_edges=None if self.latitude_edges is None else self.latitude_edges[rows],
            longitude_edges=None if self.longitude_edges is None else self.longitude_edges[cols],
            columns_reversed=self.columns_reversed != bool(np.sign(np.diff(cols)).sum() < 0),
        )

    def check_unbroken(self, purpose: str) -> None:
        """Refuse a latitude-longitude grid whose neighbouring rows or columns lie far apart on the ground."""
        if self.latitude is None or self.longitude is None or not self.is_regular:
            return
        for name, degrees in ("latitude", self.latitude[:, 0]), ("longitude", self.longitude[0]):
            steps = np.abs(wrap_degrees(np.diff(degrees)))
            beside = np.maximum(np.r_[0, steps[:-1]], np.r_[steps[1:], 0]) if len(steps) > 1 else steps
            for at in np.flatnonzero(steps > JUMP * beside)[:1]:
                raise GridshardError(
                    f"{purpose} needs cells that lie side by side, and the {name}s jump from "
                    f"{degrees[at]:g} to {degrees[at + 1]:g}. Keep one side of that with `crop`."
                )

    def __str__(self) -> str:
        text = f"{self.shape[1]} points" if self.points else f"{self.shape[0]} x {self.shape[1]} cells"
        if self.latitude is None or self.longitude is None:
            return text
        lat, lon = self.latitude, self.longitude
        ends = (lat[0, 0], lat[-1, 0], lon[0, 0], lon[0, -1])
        if not self.is_regular:
            ends = (np.nanmin(lat), np.nanmax(lat), np.nanmin(lon), np.nanmax(lon))
        return text + ", latitude {:g} to {:g}, longitude {:g} to {:g}".format(*ends)


def geographic_grid(shape: tuple[int, int], lat: np.ndarray, lon: np.ndarray, moving: bool = False) -> Grid:
    """Build a Grid, which is regular if latitude varies only by row and longitude only by column."""
    if (lat == lat[:, :1]).all() and (lon == lon[:1]).all():
        ny, nx = shape
        lat, lon = np.broadcast_to(lat[:, :1], (ny, 1)), np.broadcast_to(lon[:1], (1, nx))
    else:
        lat, lon = np.broadcast_to(lat, shape), np.broadcast_to(lon, shape)
    return Grid(shape, lat.copy(), lon.copy(), moving=moving)


def check_frame(shape: tuple[int, int], fix: str = "Cut the files into smaller regions") -> None:
    """Refuse a grid with too many cells. The default `fix` is for a grid that comes from files."""
    limits.check_size(shape[0] * shape[1], limits.FRAME_CELLS, "cells per frame", fix)


def east_of(longitude: np.ndarray, west: float) -> np.ndarray:
    """Degrees east of `west`, from just under 0 to just under 360."""
    return (longitude - west + _BOUND_TOLERANCE) % 360 - _BOUND_TOLERANCE


def wrap_degrees(degrees: np.ndarray) -> np.ndarray:
    """Wrap a difference of longitudes into [-180, 180), the short way round."""
    return (degrees + 180) % 360 - 180


def unit_vectors(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Return (y, x, 3) points on the unit sphere, where seams and poles need no special handling."""
    lat, lon = np.radians(latitude), np.radians(longitude)
    across = np.cos(lat)
    return np.stack(np.broadcast_arrays(across * np.cos(lon), across * np.sin(lon), np.sin(lat)), -1)


def degrees_of(vectors: np.ndarray) -> np.ndarray:
    """From (..., 3) vectors of any length to (..., 2) latitudes and longitudes."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], -1))


def circles_the_globe(grid: Grid) -> bool:
    """Whether the first column lies one cell on from the last."""
    if grid.latitude is None or grid.longitude is None or grid.shape[1] < 3:
        return False
    if grid.points or grid.degrees_from_mapping:
        return False
    lon = grid.longitude
    if grid.is_regular:
        steps = wrap_degrees(np.diff(lon, axis=1, append=lon[:, :1]))
        return bool(
            np.allclose(steps, np.sign(steps[0, 0]) * 360 / grid.shape[1], rtol=2 * TOLERANCE, atol=0)
        )
    points = unit_vectors(*(degrees[:, [0, 1, -1]] for degrees in np.broadcast_arrays(grid.latitude, lon)))
    cell, seam = (np.linalg.norm(points[:, 0] - points[:, n], axis=-1) for n in (1, 2))
    placed = np.isfinite(seam + cell)  # an ocean model gives its land no coordinates
    return bool(placed.any() and np.mean((np.abs(seam - cell) <= 0.25 * cell)[placed]) > 0.9)


def repeats_a_meridian(grid: Grid) -> bool:
    if grid.longitude is None or not grid.is_regular or grid.shape[1] < 3:
        return False
    lon = grid.longitude[0]
    return bool(abs(wrap_degrees(lon[-1] - lon[0])) < TOLERANCE * abs(wrap_degrees(lon[1] - lon[0])))
