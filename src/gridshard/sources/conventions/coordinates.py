"""Finding and decoding the coordinates in a CF file."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gridshard import limits
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.grids.areas import with_corners, with_edges
from gridshard.grids.grid import Grid, check_frame, geographic_grid, unit_vectors, wrap_degrees
from gridshard.limits import check_size
from gridshard.quantities.units import same_units
from gridshard.sources.conventions.place import mapping_place, with_cf_attributes
from gridshard.sources.conventions.roles import (
    geographic,
    holds_dates_as_text,
    is_mesh_dimension,
    is_pressure,
    role_of,
)
from gridshard.sources.conventions.times import counts_from_a_date, decode_times, unit_seconds
from gridshard.sources.conventions.values import check_complete, complete_values, values_of
from gridshard.sources.files.header import Array, Layers, Listing, Times, attribute_text

_ROTATED = {"y": "grid_latitude", "x": "grid_longitude"}
_POSITIVE = {"up": "up", "height": "up", "altitude": "up", "down": "down", "depth": "down"}
_SAME_DEGREES = 0.01  # coordinates that are rounded for display differ by less


_MOST_REMEMBERED = 4
_remembered: dict[str, Grid] = {}


def shared_by_files(grid: Grid, tables: Sequence[Array], with_cells: Callable[[], Grid]) -> Grid:
    """The grid with the corners and areas that `with_cells` reads from these tables.

    Those are large and slow to read, so the files of an archive share one copy. Files of one scan have the
    same cells if they agree in all their centres, and in the middle row of each table.
    """
    key = digest([grid, [(table.shape, values_of(table, table.shape[0] // 2)) for table in tables]])
    if key not in _remembered:
        if len(_remembered) == _MOST_REMEMBERED:
            del _remembered[next(iter(_remembered))]
        _remembered[key] = with_cells()
    return _remembered[key]


def forget_shared_grids() -> None:
    """Call this before other files are scanned. Their corners may differ where the centres do not."""
    _remembered.clear()


class Coordinates:
    """Decodes each coordinate once, however many variables share it."""

    def __init__(self, contents: Listing, stamps: str) -> None:
        self._arrays = {array.path: array for array in contents.arrays}
        self._stamps = stamps
        # MPAS names its calendar in a global attribute.
        mpas = attribute_text(contents.attrs.get("config_calendar_type", ""))
        self._calendar = mpas.removeprefix("gregorian_")
        self._times: dict[str, Times] = {}
        self._grids: dict[tuple[str | None, ...], Grid] = {}
        self._mappings = [array for array in contents.arrays if "grid_mapping_name" in array.attrs]
        self.in_degrees = [
            array for array in contents.arrays if geographic(array)
        ]  # latitudes and longitudes

    def named(self, name: str, near: Array) -> Array | None:
        """Find the array of this name in the group of `near`, or else in the groups above it."""
        groups = near.path.split("/")[:-1]
        paths = ("/".join([*groups[:depth], name.lstrip("/")]) for depth in range(len(groups), -1, -1))
        return next((self._arrays[path] for path in paths if path in self._arrays), None)

    def along(self, dim: str, near: Array, role: str) -> Array | None:
        """Find the coordinate of a dimension. It may have another name than the dimension."""
        own = self.named(dim, near)
        own = own if own and _axes_of(own) == (dim,) else None
        if role in ("y", "x") and not (own and (own.text("units") or own.text("standard_name"))):
            names = f"projection_{role}_coordinate", f"projection_{role}_angular_coordinate", _ROTATED[role]
            return next(
                (array for array in self._arrays_along(dim, near) if array.text("standard_name") in names),
                own,
            )
        if own is None and role in ("level", "lead", "member"):
            aside = [array for array in self._arrays_along(dim, near) if _stated_role(array) == role]
            return aside[0] if len(aside) == 1 else None
        if role != "time" or (own and counts_from_a_date(own.text("units"))):
            return own
        time_axes = [
            array
            for array in self._arrays_along(dim, near)
            if holds_dates_as_text(array) or counts_from_a_date(array.text("units"))
        ]
        return max(
            time_axes,
            key=lambda array: (holds_dates_as_text(array), array.text("standard_name") == "time"),
            default=own,
        )

    def _arrays_along(self, dim: str, near: Array) -> list[Array]:
        along = (array for array in self._arrays.values() if _axes_of(array) == (dim,))
        return [array for array in along if self.named(array.name, near) is array]

    def scalars(self, near: Array) -> list[Array]:
        names = near.text("coordinates").split()
        if not names:
            return [array for array in self._arrays.values() if not _axes_of(array) and _stated_role(array)]
        axes = filter(None, (self.named(dim, near) for dim in near.dims))
        if any(array.text("standard_name") == "forecast_reference_time" for array in axes):
            # xarray does not list a lead that has been selected, and the values are not those of the start.
            arrays = self._arrays.values()
            names += [array.name for array in arrays if array.text("standard_name") == "forecast_period"]
        listed = filter(None, (self.named(name, near) for name in dict.fromkeys(names)))
        return [
            array
            for array in listed
            if not _axes_of(array) or (array.shape == (1,) and array.dims[0] not in near.dims)
        ]

    def plane(self, array: Array) -> tuple[str, str] | None:
        """Return the array's y and x dimensions, going by a two-dimensional latitude or longitude."""
        for degrees in self.in_degrees:
            if len(degrees.dims) >= 2 and set(degrees.dims) <= set(array.dims):
                if role_of(degrees.dims[-2], None) == "time" and is_mesh_dimension(degrees.dims[-1]):
                    continue  # joining files along time repeats a mesh's coordinates at every step
                return degrees.dims[-2], degrees.dims[-1]
        return None

    def dim_of_faces(self, array: Array, others: list[str]) -> str | None:
        """Return the first of these dimensions along which the array's latitudes or longitudes change."""
        for degrees in (degrees for degrees in self.in_degrees if len(degrees.dims) > 2):
            for dim in (
                dim for dim in others if dim in degrees.dims and set(degrees.dims) <= set(array.dims)
            ):
                first, last = (
                    values_of(degrees, tuple(n if own == dim else slice(None) for own in degrees.dims))
                    for n in (0, -1)
                )
                if not np.allclose(first, last, rtol=0, atol=1e-4, equal_nan=True):
                    return dim
        return None

    def times(self, coordinate: Array | None, size: int) -> Times:
        check_size(size, limits.STEPS, "steps")
        if coordinate is None:
            return Times(np.arange(size), why_undated="it has no time coordinate")
        if coordinate.path not in self._times:
            self._times[coordinate.path] = self._decode_times(coordinate)
        return self._times[coordinate.path]

    def _decode_times(self, coordinate: Array) -> Times:
        def decode(values: np.ndarray, units: str) -> Times:
            return decode_times(values, units, coordinate.text("calendar") or self._calendar, coordinate.name)

        values = complete_values(coordinate)
        times = decode(values, coordinate.text("units"))
        bounds = self.named(coordinate.text("bounds"), coordinate)
        if bounds is None or bounds.shape != (*coordinate.shape, 2) or values.dtype.kind not in "iuf":
            if self._stamps != "stored":
                raise GridshardError(
                    f"'{coordinate.name}' has no time bounds, which `stamps: {self._stamps}` needs. Set "
                    "`stamps: stored`."
                )
            return times
        units = bounds.text("units") if counts_from_a_date(bounds.text("units")) else coordinate.text("units")
        ends = (values_of if self._stamps == "stored" else complete_values)(bounds).reshape(-1, 2)
        if self._stamps != "stored":
            times = decode(ends.min(1) if self._stamps == "start" else ends.mean(1), units)
        if times.calendar is None or not np.isfinite(ends).all():
            return times
        edges = decode(np.sort(ends).ravel(), units)
        return (
            replace(times, intervals=edges.values.reshape(-1, 2) - times.values[:, None])
            if edges.calendar
            else times
        )

    def lead_intervals(self, coordinate: Array | None) -> np.ndarray | None:
        """(1, lead, 2): the bounds of each lead in seconds, if it has any."""
        bounds = coordinate and self.named(coordinate.text("bounds"), coordinate)
        seconds = coordinate and bounds and unit_seconds(bounds.text("units") or coordinate.text("units"))
        if not coordinate or not bounds or not seconds or bounds.shape != (*coordinate.shape, 2):
            return None
        edges = np.sort(values_of(bounds).reshape(1, -1, 2)) * float(seconds)
        return np.rint(edges).astype(np.int64) if np.isfinite(edges).all() else None

    def members(self, coordinate: Array | None, size: int) -> tuple[float | str, ...]:
        check_size(size, limits.MEMBERS, "members")
        return tuple(complete_values(coordinate).tolist() if coordinate else range(size))

    def versions(self, coordinate: Array | None, size: int) -> tuple[int, ...]:
        """Order the positions along `expver`: final ERA5, version 1, before the preliminary version 5."""
        return tuple(
            np.argsort(complete_values(coordinate) if coordinate else np.arange(size), kind="stable").tolist()
        )

    def levels(self, dim: str | None, coordinate: Array | None, size: int) -> Layers:
        layers = _layers(coordinate, size)
        # pycontrails marks a surface field with the one level -1.
        incidental = layers.values == (-1,) or (dim is None and not (coordinate and is_pressure(coordinate)))
        # CDO writes the 2 m of a screen temperature as an axis.
        incidental = incidental or (size == 1 and same_units(layers.units, "m"))
        stated = coordinate.text("positive").lower() or coordinate.text("standard_name") if coordinate else ""
        return replace(layers, incidental=incidental, positive=_POSITIVE.get(stated, ""))

    def leads(self, dim: str | None, coordinate: Array | None, size: int) -> Layers:
        layers = _layers(coordinate, size)
        if seconds := unit_seconds(layers.units):
            layers = Layers(tuple(float(round(float(value) * seconds)) for value in layers.values), "s")
        return replace(layers, incidental=dim is None and layers.values == (0,))

    def grid(self, array: Array, y: str, x: str, y_axis: Array | None, x_axis: Array | None) -> Grid:
        shape = array.shape[array.dims.index(y)], array.shape[array.dims.index(x)]
        check_frame(shape)
        (lat, cell_lat), (lon, cell_lon) = (
            self._degrees(name, array, y, x) for name in ("latitude", "longitude")
        )
        parts = y_axis, x_axis, lat, lon, cell_lat, cell_lon, self._mapping(array)
        key = y, x, *(part.path if part else None for part in parts)
        if key not in self._grids:
            grid = self._grid(array, shape, (y, x), (y_axis, x_axis), (lat, lon))
            if cell_lat and cell_lon and grid.is_regular:
                by_cell = self._grid(array, shape, (y, x), (y_axis, x_axis), (cell_lat, cell_lon))
                grid = by_cell if _contradicts(by_cell, grid) else grid
            if lat and lon and not grid.moving and grid.latitude is not None:
                grid = self._with_cell_sizes(grid, (y, x), lat, lon)
            mapping = self._mapping(array)
            if not grid.is_regular or (mapping and not any(geographic(part) for part in parts[:2] if part)):
                grid = with_cf_attributes(grid, mapping, y_axis, x_axis)
            self._grids[key] = grid
        return self._grids[key]

    def _grid(
        self,
        array: Array,
        shape: tuple[int, int],
        dims: tuple[str, str],
        axes: tuple[Array | None, Array | None],
        degrees: tuple[Array | None, Array | None],
    ) -> Grid:
        pole = self.named(array.text("grid_mapping"), array)
        is_rotated = pole and pole.text("grid_mapping_name") == "rotated_latitude_longitude"
        # Rotated axes are often in `degrees_north` and `degrees_east`.
        are_rotated = (
            pole
            and is_rotated
            and degrees[0] is axes[0]
            and np.ravel(pole.attrs.get("grid_north_pole_latitude", 90))[0] != 90
        )
        if degrees[0] and degrees[1] and not (are_rotated and not degrees[0].text("standard_name")):
            (lat, lat_moves), (lon, lon_moves) = (
                _degrees_on_grid(coordinate, *dims) for coordinate in degrees if coordinate
            )
            if np.nanmax(np.abs(lat), initial=0) <= 90.001:  # else they are cell numbers, named as degrees
                return geographic_grid(shape, lat, lon, lat_moves or lon_moves)
        y, x = (
            complete_values(axis).astype(np.float64) if axis and axis.dtype.kind in "iuf" else None
            for axis in axes
        )
        if pole and is_rotated and y is not None and x is not None:
            return Grid(shape, *_unrotated(y, x, pole), y, x)
        return Grid(shape, y=y, x=x, place=mapping_place(self._mapping(array)))

    def _with_cell_sizes(self, grid: Grid, dims: tuple[str, str], lat: Array, lon: Array) -> Grid:
        def bounds(degrees: Array, own: tuple[str, ...]) -> Array | None:
            found = self.named(degrees.text("bounds"), degrees)
            return (
                found
                if found and degrees.dims == own == found.dims[:-1] and found.dtype.kind in "iuf"
                else None
            )

        def edges(degrees: Array, dim: str) -> np.ndarray | None:
            table = bounds(degrees, (dim,))
            return _as_degrees(values_of(table), degrees) if table and table.shape[1] == 2 else None

        if grid.is_regular:
            return with_edges(grid, edges(lat, dims[0]), edges(lon, dims[1]))
        tables = [table for table in (bounds(lat, dims), bounds(lon, dims)) if table]
        if len(tables) < 2 or tables[0].shape != tables[1].shape or min(grid.shape) < 2:
            return grid
        return shared_by_files(
            grid, tables, lambda: with_corners(grid, *map(_as_degrees, map(values_of, tables), (lat, lon)))
        )

    def _mapping(self, array: Array) -> Array | None:
        """The grid mapping that the array names, or else the file's only one."""
        named = self.named(array.text("grid_mapping").partition(":")[0].strip(), array)
        return named or (self._mappings[0] if len(self._mappings) == 1 else None)

    def _degrees(self, name: str, array: Array, y: str, x: str) -> tuple[Array | None, Array | None]:
        """Return the best latitudes or longitudes, and the best of the others that have a value per cell."""
        listed = array.text("coordinates").split()
        candidates = [
            candidate
            for candidate in self.in_degrees
            if geographic(candidate) == name
            and {y, x} & set(candidate.dims)
            and set(candidate.dims)
            <= set(array.dims) | {dim for dim in candidate.dims if "time" in dim.lower()}
            and self.named(candidate.name, array) is candidate
        ]

        def rank(candidate: Array) -> tuple[bool, ...]:
            # Beside latitudes for each face, a cubed sphere has a made-up axis of them.
            by_face = len([dim for dim in candidate.dims if "time" not in dim.lower()]) > 2
            return by_face, candidate.dims == (candidate.name,), candidate.name in listed

        best = max(candidates, key=rank, default=None)
        by_cell = (
            candidate for candidate in candidates if candidate is not best and {y, x} <= set(candidate.dims)
        )
        return best, max(by_cell, key=rank, default=None)


def _contradicts(by_cell: Grid, by_axes: Grid) -> bool:
    """Whether the 2-D coordinates contradict the 1-D axes, as on one face of a cubed sphere."""
    if (
        by_cell.latitude is None
        or by_cell.longitude is None
        or by_axes.latitude is None
        or by_axes.longitude is None
    ):
        return False
    apart = np.maximum(
        np.abs(by_cell.latitude - by_axes.latitude),
        np.abs(wrap_degrees(by_cell.longitude - by_axes.longitude)),
    )
    return bool(np.isfinite(apart).all() and apart.max() > _SAME_DEGREES)


def own_grid(shape: tuple[int, int], transposed: bool, array: Array, contents: Listing) -> Grid | None:
    """The grid of a bare array, if its file has one latitude and one longitude that fit it."""
    plane = shape[::-1] if transposed else shape
    found = []
    for name, line in ("latitude", (shape[0], 1)), ("longitude", (1, shape[1])):
        fitting = [
            candidate
            for candidate in contents.arrays
            if candidate is not array
            and geographic(candidate) == name
            and candidate.shape in (plane, (max(line),))
        ]
        if len(fitting) != 1 or fitting[0].dtype.kind not in "iuf":
            return None
        values = _as_degrees(values_of(fitting[0]), fitting[0])
        found.append(values.reshape(line) if values.ndim == 1 else values.T if transposed else values)
    lat, lon = found
    return geographic_grid(shape, lat, lon) if np.nanmax(np.abs(lat), initial=0) <= 90.001 else None


def _stated_role(array: Array) -> str | None:
    """Return the role that an array states by its name or attributes, or None.

    Units alone state none, unless they count from a date: CAM's reference pressure `P0` is not a level.
    """
    named = role_of(array.name, None) and not array.name[-1].isdigit()
    stated = (
        named or array.text("standard_name") or array.text("axis") or counts_from_a_date(array.text("units"))
    )
    return role_of(array.name, array) if stated else None


def _axes_of(array: Array) -> tuple[str, ...]:
    """Return an array's dimensions, without the last of a character array, which is the string length."""
    return array.dims[:-1] if array.dtype == "S1" else array.dims


def _layers(coordinate: Array | None, size: int) -> Layers:
    check_size(size, limits.CHANNELS, "levels or leads")
    if coordinate is None:
        return Layers(tuple(map(float, range(size))))
    values = complete_values(coordinate).tolist()
    try:
        return Layers(tuple(map(float, values)), coordinate.text("units"))
    except ValueError:  # names, such as those of a satellite's bands
        return Layers(tuple(values))


def _as_degrees(values: np.ndarray, coordinate: Array) -> np.ndarray:
    """Convert the values of a latitude or a longitude, or of its bounds, if its units are radians."""
    values = values.astype(np.float64)
    return np.degrees(values) if coordinate.text("units").lower().startswith("rad") else values


def _degrees_on_grid(array: Array, y: str, x: str) -> tuple[np.ndarray, bool]:
    """Return degrees at the first step as a 2-D array, and whether they differ at the last step."""

    def at(position: int) -> np.ndarray:
        values = values_of(array, tuple(slice(None) if dim in (y, x) else position for dim in array.dims))
        dims = [dim for dim in array.dims if dim in (y, x)]
        values = values.T if dims == [x, y] else values
        return _as_degrees(values[:, None] if dims == [y] else np.atleast_2d(values), array)

    first = at(0)
    if len(array.dims) == 1:
        check_complete(array, first)
    return first, len(array.dims) > 2 and not np.allclose(first, at(-1), rtol=0, atol=1e-4, equal_nan=True)


def _unrotated(y: np.ndarray, x: np.ndarray, pole: Array) -> tuple[np.ndarray, np.ndarray]:
    keys = "grid_north_pole_latitude", "grid_north_pole_longitude", "north_pole_grid_longitude"
    pole_lat, pole_lon, spin = (float(np.ravel(pole.attrs.get(key, 0))[0]) for key in keys)
    a, b, c = np.moveaxis(unit_vectors(y[:, None], x[None] - spin), -1, 0)
    sine, cosine = np.sin(np.radians(pole_lat)), np.cos(np.radians(pole_lat))
    latitude = np.degrees(np.arcsin((a * cosine + c * sine).clip(-1, 1)))
    longitude = np.degrees(np.arctan2(b, a * sine - c * cosine)) + pole_lon + 180
    return latitude, wrap_degrees(longitude)
