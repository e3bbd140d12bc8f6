"""`format: zarr`: a store that follows the CF conventions, laid out as `to_xarray` lays out frames."""

import importlib.util
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray

import gridshard
from gridshard.errors import GridshardError
from gridshard.exports.chunks import StoreLayout, chunk_shape, chunks_of
from gridshard.exports.measuring import Measured
from gridshard.exports.zarr_files import declare_array, finish_group
from gridshard.grids.grid import Grid
from gridshard.predictions.cf.grid import grid_coordinates
from gridshard.predictions.cf.layers import Layers, by_variable
from gridshard.predictions.cf.meaning import attributes_of, common_span
from gridshard.predictions.cf.times import Coordinates, OuterAxes, outer_coordinates
from gridshard.sampling.splits import SplitSource
from gridshard.sources.conventions.recorded import recorded_attribute
from gridshard.sources.series import Channel, Series

_MOST_CHUNK_BYTES = 200_000_000  # room for ERA5's 37 levels. A step that has more is divided by lead or level


@dataclass(frozen=True)
class _Variable:
    layers: dict[str, int]  # the sizes of its axes of leads and levels
    layers_per_chunk: tuple[int, ...]
    channels: np.ndarray  # the position of the channel at each lead and level, or -1
    attributes: dict[str, Any]


class _Cube:
    """A series as CF's variables and coordinates. Each variable has `outer`, its layers, and then `plane`."""

    def __init__(self, series: Series) -> None:
        grid, grouped = series.grid, by_variable(series.channels)
        layers, span = Layers(grouped, "lead"), common_span(series.channels) or series.span
        count = series.present.shape[1]
        members = series.members[:count] or tuple(range(count))
        axes = OuterAxes(series.times, series.calendar, members if len(members) > 1 else (), None)
        self.outer = dict(zip(axes.dims, axes.shape, strict=True))
        self.plane, placed = _grid_coordinates(grid)
        self.coordinates = outer_coordinates(axes, span, "lead" in layers.coordinates)
        if series.constant:  # it holds at every time
            del self.outer["time"]
            self.coordinates = {name: axis for name, axis in self.coordinates.items() if "time" not in name}
        self.coordinates |= layers.coordinates | placed
        self.variables: dict[str, _Variable] = {}
        self.channels = list(series.channels)  # under the names that they get when the store is read
        for name, own in grouped.items():
            while name in {*self.coordinates, *self.outer, *self.plane, *self.variables}:
                name += "_"
            dims, places = layers.of(own)
            attributes = attributes_of(
                list(own.values()), span if "time_bounds" in self.coordinates else None
            )
            self.variables[name] = _Variable(
                dict(zip(dims, places.shape, strict=True)),
                chunk_shape(places.shape, grid.shape[0] * grid.shape[1], _MOST_CHUNK_BYTES),
                places,
                attributes | self._links({*self.outer, *dims, *self.plane}),
            )
            for n, channel in own.items():
                self.channels[n] = _as_part_of(name, channel, series.channels[n])

    def _links(self, dims: set[str]) -> dict[str, str]:
        """The attributes by which a variable names its grid mapping, and the coordinates beside its axes."""
        beside = [
            name
            for name, values in self.coordinates.items()
            if name not in dims and values.dims and dims.issuperset(values.dims)
        ]
        links = {"coordinates": " ".join(beside), "grid_mapping": "crs" * ("crs" in self.coordinates)}
        return {key: text for key, text in links.items() if text}


def lay_out(source: SplitSource) -> StoreLayout:
    if not importlib.util.find_spec("zarr"):
        raise GridshardError("writing Zarr needs gridshard's `zarr` extra: `pip install zarr`.")
    cube = _Cube(source.series)
    before = [{"time": "{row}", "member": "{member}"}[dim] for dim in cube.outer]
    chunks = (
        chunk
        for name, variable in cube.variables.items()
        for chunk in chunks_of(
            name, variable.channels, variable.layers_per_chunk, before, ["0"] * len(cube.plane)
        )
    )
    return StoreLayout(tuple(chunks), np.arange(len(source.series)))


def describe(folder: Path, source: SplitSource, measured: Measured | None) -> list[str]:
    cube = _Cube(source.series)
    coordinates = xarray.Dataset(cube.coordinates)
    for values in coordinates.variables.values():
        values.encoding["_FillValue"] = None  # CF allows a coordinate none
    # Without a fill value, a chunk of zeros that was left out would hold anything.
    coordinates.to_zarr(folder, zarr_format=2, consolidated=False, write_empty_chunks=True)
    for name, variable in cube.variables.items():
        chunks = *[1] * len(cube.outer), *variable.layers_per_chunk, *cube.plane.values()
        declare_array(folder / name, cube.outer | variable.layers | cube.plane, chunks, variable.attributes)
    about = {"Conventions": "CF-1.10", "source": f"gridshard {gridshard.__version__}"}
    finish_group(folder, about | recorded_attribute(source.series, cube.channels))
    if source.series.grid.moving:
        return ["its grid moves with time, so it has no latitudes and longitudes."]
    return []


def _as_part_of(variable: str, grouped: Channel, channel: Channel) -> Channel:
    """`grouped` is the channel as `by_variable` gave it, which may have made it a variable of its own."""
    name = variable + channel.name.removeprefix(grouped.variable)
    return channel if name == channel.name else replace(grouped, name=name, variable=variable)


def _grid_coordinates(grid: Grid) -> tuple[dict[str, int], Coordinates]:
    """The sizes of the grid's dimensions, and its coordinates, with all that is known of its cells' sizes."""
    dims, placed = grid_coordinates(grid)
    if grid.points and grid.labels is None:  # as a row of `y` and `x`, a mesh would be read as a grid
        dims = ["cell"]
        placed = {
            name: xarray.Variable(dims, placed[name].values[0], placed[name].attrs)
            for name in ("latitude", "longitude")
            if name in placed
        }
    sizes = dict(zip(dims, grid.shape[-len(dims) :], strict=True))
    if grid.points and grid.areas is not None:
        placed["cell_area"] = xarray.Variable(dims, grid.areas[0], {"long_name": "relative area"})
    for n, name in enumerate(("latitude", "longitude") if "latitude" in placed else ()):
        centres, edges = placed[name], (grid.latitude_edges, grid.longitude_edges)[n]
        if grid.corners is not None:
            bounds = xarray.Variable([*dims, "corner"], grid.corners[..., n].reshape(*sizes.values(), -1))
        elif edges is not None and centres.ndim == 1:
            edges = edges + centres.values[:, None] * (name == "longitude")  # those count from the centre
            bounds = xarray.Variable([name, "bounds"], edges)
        else:
            continue
        centres.attrs["bounds"], placed[f"{name}_bounds"] = f"{name}_bounds", bounds
    return sizes, placed
