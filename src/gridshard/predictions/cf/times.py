"""The axes of time, members and leads, as CF writes them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray

from gridshard.errors import GridshardError
from gridshard.predictions.metadata import Leads
from gridshard.quantities.periods import Span
from gridshard.sources.calendars import EPOCH, as_dates, same_dates
from gridshard.sources.intervals import edges_of

Coordinates = dict[str, xarray.Variable]
_EDGES = "bounds"  # the dimension of an interval's two ends


@dataclass(frozen=True)
class OuterAxes:
    """The axes in front of a variable's levels and its grid."""

    times: np.ndarray  # the anchors, in seconds since 1970
    calendar: str | None
    members: Sequence[float | str]  # their labels; empty if there is no such axis
    leads: Leads | None
    valid_times: bool = False  # anchor plus lead make one axis

    @property
    def dims(self) -> list[str]:
        return ["time", *["member"] * bool(self.members), *["lead"] * bool(self.leads)]

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = len(self.times), len(self.members), len(self.leads.values) if self.leads else 0
        return tuple(filter(None, sizes))


def outer_coordinates(axes: OuterAxes, span: Span | None, is_forecast: bool) -> Coordinates:
    """`span` is the interval that the values cover, if they cover one."""
    coordinates = time_coordinates(axes.times, axes.calendar, None if is_forecast else span)
    if is_forecast and axes.calendar:
        coordinates["time"].attrs["standard_name"] = "forecast_reference_time"
    if axes.members:
        # CF wants an axis to be numeric, so members' names go into a coordinate of their own.
        has_names = any(isinstance(member, str) for member in axes.members)
        labels = np.array(axes.members)
        name = "member_name" if has_names else "member"
        coordinates[name] = xarray.Variable("member", labels, {"standard_name": "realization", "units": "1"})
    if axes.leads is None:
        return coordinates
    leads = axes.leads.values
    coordinates["lead"] = lead = lead_coordinate("lead", leads, "s" if axes.leads.in_seconds else "")
    if axes.calendar and (valid := axes.leads.after(axes.times, axes.calendar)) is not None:
        # As numbers, since a date of cftime for each start and lead would take a hundred bytes.
        attributes = {
            "standard_name": "time",
            "units": EPOCH,
            "calendar": _written(axes.calendar, axes.times),
        }
        coordinates["valid_time"] = xarray.Variable(("time", "lead"), valid.astype("f8"), attributes)
        if span and axes.leads.in_seconds:
            edges = leads[:, None] + np.array([-span.position, 1 - span.position]) * span.seconds
            lead.encoding["bounds"], per_unit = (
                "lead_bounds",
                3600 if lead.encoding["units"] == "hours" else 1,
            )
            coordinates["lead_bounds"] = xarray.Variable(("lead", _EDGES), edges / per_unit)
    return coordinates


def time_coordinates(times: np.ndarray, calendar: str | None, span: Span | None) -> Coordinates:
    if calendar is None:
        return {"time": xarray.Variable("time", times, {"long_name": "position in the source"})}
    encoding = {"units": EPOCH, "dtype": "float64", "calendar": _written(calendar, times)}
    time = xarray.Variable(
        "time", as_dates(times, calendar), {"standard_name": "time", "axis": "T"}, encoding
    )
    if span is None:
        return {"time": time}
    edges = as_dates(np.column_stack(edges_of(span, times, calendar)), calendar)
    time.encoding["bounds"] = "time_bounds"
    return {"time": time, "time_bounds": xarray.Variable(("time", _EDGES), edges, encoding=encoding)}


def _written(calendar: str, times: np.ndarray) -> str:
    """The calendar to write: NumPy's proleptic Gregorian if that gives the same dates, or else `calendar`."""
    numpys = "proleptic_gregorian"
    return numpys if same_dates(calendar, numpys, times.min(), times.max()) else calendar


def lead_coordinate(dim: str, values: np.ndarray, units: str) -> xarray.Variable:
    if units != "s":
        return xarray.Variable(
            dim, values, {"long_name": "lead", "units": units} if units else {"long_name": "lead in steps"}
        )
    encoding = {"units": "seconds" if (values % 3600).any() else "hours", "dtype": "int32"}
    deltas = values.astype(np.int64).astype("m8[s]")
    return xarray.Variable(dim, deltas, {"standard_name": "forecast_period"}, encoding)


def at_valid_times(forecast: xarray.Dataset, axes: OuterAxes, span: Span | None) -> xarray.Dataset:
    """Make one axis of `time` and `lead`, since cdo reads only one beside the levels."""
    if "lead" not in forecast.dims:
        return forecast
    leads = forecast["lead"].values  # a field's, or else the source's own
    is_duration = leads.dtype.kind == "m"
    counted = axes.leads or Leads(
        leads.astype("m8[s]").astype(np.int64) if is_duration else leads, is_duration
    )
    if (valid := counted.after(axes.times, axes.calendar)) is None:
        raise GridshardError(
            "`valid_times` adds each lead to its start, but the source has no dates, or its leads count "
            "steps and are not durations such as 6h. Leave out `valid_times`."
        )
    if min(forecast.sizes["time"], forecast.sizes["lead"]) > 1:
        raise GridshardError(
            "`valid_times` needs a single start or a single lead, since two forecasts could otherwise be "
            "valid at the same time. Take one start at a time, or leave out `valid_times`."
        )
    result = forecast.drop_vars(["valid_time", "lead_bounds"], errors="ignore")
    if forecast.sizes["time"] == 1:
        history = f"forecast from {forecast['time'].values[0]}"
        result = result.isel(time=0, drop=True).drop_vars("lead").rename_dims(lead="time")
    else:
        history = f"forecasts with a lead of {leads[0]}" + " month(s)" * counted.in_months
        result = result.isel(lead=0, drop=True)
    result = result.assign_coords(time_coordinates(valid.ravel(), axes.calendar, span))
    return result.transpose("time", ...).assign_attrs(history=history)
