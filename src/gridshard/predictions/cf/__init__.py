"""Whole frames as an xarray Dataset that follows the CF conventions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray

import gridshard
from gridshard.grids.grid import Grid
from gridshard.predictions.cf.grid import grid_coordinates
from gridshard.predictions.cf.layers import Layers, by_variable
from gridshard.predictions.cf.meaning import attributes_of, common_span
from gridshard.predictions.cf.times import OuterAxes, at_valid_times, outer_coordinates
from gridshard.sources.calendars import as_dates
from gridshard.sources.series import Channel

__all__ = ["Arrays", "Maps", "OuterAxes"]
Arrays = Mapping[str, Any]  # by variable: a NumPy array, or one in an open NetCDF file or Zarr store


class Maps:
    """The layout of some CF output. Frames are `put` into its arrays one by one, in memory or in a file.

    `template` is that output with NaN for every value, which takes no memory.
    """

    def __init__(self, grid: Grid, channels: Sequence[Channel | None], axes: OuterAxes) -> None:
        self._axes, grouped = axes, by_variable(channels)
        layers = Layers(grouped, "source_lead" if axes.leads else "lead")
        span = common_span(filter(None, channels))
        plane, placed = grid_coordinates(grid)
        is_forecast = bool(axes.leads) or "lead" in layers.coordinates
        coordinates = outer_coordinates(axes, span, is_forecast) | layers.coordinates | placed
        mapping = {"crs": coordinates.pop("crs")} if "crs" in placed else {}
        # A forecast's bounds are on its leads. Leads that only count steps have no bounds.
        has_bounds = any(name.endswith("_bounds") for name in coordinates) or axes.valid_times
        variables = {}
        self._places: dict[str, np.ndarray] = {}  # by variable: the channel at each level and lead, or -1
        for name, own in grouped.items():
            name += "_" * (name in {*coordinates, *mapping, *plane, *axes.dims})
            dims, self._places[name] = layers.of(own)
            shape = *axes.shape, *self._places[name].shape, *grid.shape[-len(plane) :]
            attributes = attributes_of(list(own.values()), span if has_bounds else None)
            variables[name] = xarray.Variable(
                [*axes.dims, *dims, *plane],
                np.broadcast_to(np.float32(np.nan), shape),
                attributes | dict.fromkeys(["grid_mapping"] * len(mapping), "crs"),
            )
        about = {"Conventions": "CF-1.10", "source": f"gridshard {gridshard.__version__}"}
        template = xarray.Dataset(variables | mapping, coordinates, about)
        self.template = at_valid_times(template, axes, span) if axes.valid_times else template
        for coordinate in self.template.coords.values():
            coordinate.encoding["_FillValue"] = None  # CF allows a coordinate none
        self._dims = {name: self.template[name].dims for name in self._places}

    @property
    def names(self) -> list[str]:
        """The variables that hold frames."""
        return list(self._places)

    def in_memory(self) -> dict[str, np.ndarray]:
        return {name: np.full(self.template[name].shape, np.nan, np.float32) for name in self.names}

    def put(self, arrays: Arrays, time: int, member: int, lead: int, frame: np.ndarray) -> None:
        """`frame` is (channel, y, x), and the numbers are positions along the axes."""
        where: dict[Any, int | slice] = {"time": time, "member": member}
        if self._axes.leads:
            # With `valid_times` there is a single start or a single lead, so one of these two is 0.
            where |= {"time": time + lead} if self._axes.valid_times else {"lead": lead}
        elif self._axes.valid_times and len(self._axes.times) == 1:
            where["time"] = slice(None)  # the frame has the source's own leads, if there are any
        for name, places in self._places.items():
            values = frame[places.ravel()]
            values[places.ravel() < 0] = np.nan
            index = tuple(where.get(dim, slice(None)) for dim in self._dims[name])
            sizes = zip(arrays[name].shape, index, strict=True)
            arrays[name][index] = values.reshape([size for size, at in sizes if isinstance(at, slice)])

    def dataset(self, arrays: Mapping[str, np.ndarray]) -> xarray.Dataset:
        result = self.template.copy()
        for name, values in arrays.items():
            result[name] = result[name].variable.copy(data=values)
        if "valid_time" in result.coords:
            numbers = result["valid_time"].variable
            dates = as_dates(numbers.values.astype(np.int64), str(self._axes.calendar))
            attributes, encoding = {"standard_name": "time"}, result["time"].encoding
            result.coords["valid_time"] = xarray.Variable(numbers.dims, dates, attributes, encoding)
        return result
