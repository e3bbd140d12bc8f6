"""Bringing a series to another's channels, units and way up, or saying why that cannot be done."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gridshard.errors import GridshardError, listing
from gridshard.grids.grid import Grid
from gridshard.grids.locating import locate_cells
from gridshard.grids.matching import RowsAndCols, match_cells, only_one_is_placed
from gridshard.grids.orientation import Orientation, differences, longitude_to_start_at, turned_like
from gridshard.quantities.units import parsed, same_dimension, same_units
from gridshard.sources.files.series import FileSeries
from gridshard.sources.series import Channel, Series
from gridshard.transforms.cells import with_cells
from gridshard.transforms.computed import Computed
from gridshard.transforms.convert import converted

_SCREEN_HEIGHTS = {"1.5", "2"}  # in metres: the Met Office's, and most others'


@dataclass(frozen=True)
class Like:
    """What a series is to be like. Whatever is left out may stay as it is."""

    channels: Sequence[Channel] = ()  # those that the series has too come first, in this order
    orientation: Orientation = field(default_factory=Orientation)
    grid: Grid | None = None  # if the series has these very cells, they come in this order
    is_exact: bool = False  # it must have all these channels and cells, and keeps no others

    @classmethod
    def of_grid(cls, grid: Grid, channels: Sequence[Channel] = ()) -> "Like":
        return cls(channels, Orientation.of(grid), grid)


def conform(series: Series, like: Like) -> Series:
    """The series itself, if it is like that already."""
    if like.is_exact:
        assert like.grid is not None
        return _with_channels_like(
            _only_cells(only_channels(series, like.channels), like.grid), like.channels
        )
    series = _with_channels_like(series, like.channels)
    rows, cols = cells_like(series.grid, like)
    if _in_order(rows) and _in_order(cols):
        return series
    return with_cells(series, rows, cols, relabelled(series.grid.take(rows, cols), like))


def mismatches(channels: Sequence[Channel], grid: Grid, like: Like) -> list[str]:
    """What `conform` would have to change or would refuse, for arrays that can no longer be changed."""
    found = []
    for channel, wanted in matched(channels, like.channels):
        if why := channel.quantity.difference_from(wanted.quantity):
            found.append(f"'{channel.name}' {why}")
        elif channel.units and wanted.units and not same_units(channel.units, wanted.units):
            found.append(
                f"'{channel.name}' is in '{channel.units}', and not in '{wanted.units}'. "
                f"Give its source the transform `convert: {{{channel.variable}: {wanted.units}}}`."
            )
    if not all(map(_in_order, cells_like(grid, like))):
        how = ", and ".join(differences(grid, like.orientation)) or "its cells are in another order"
        found.append(f"{how}. Give its source the transform `orient`.")
    return found


def cells_like(grid: Grid, like: Like) -> RowsAndCols:
    if like.grid is not None and not only_one_is_placed(like.grid, grid):
        try:
            return match_cells(like.grid, grid)
        except ValueError:  # they are different grids, which can still run the same way
            pass
    return turned_like(grid, like.orientation, longitude_to_start_at(grid, like.orientation))


def relabelled(grid: Grid, like: Like) -> Grid:
    """Longitudes that run on without a jump, from near the other grid's first."""
    first = like.orientation.first_longitude
    if like.grid and like.grid.longitude is not None and like.grid.is_regular:
        first = like.grid.longitude[0, 0]
    if grid.longitude is None or not grid.is_regular or first is None:
        return grid
    longitude = np.unwrap(grid.longitude, period=360)
    return replace(grid, longitude=longitude + 360 * np.rint((first - longitude[0, 0]) / 360))


def only_channels(series: Series, wanted: Sequence[Channel]) -> Series:
    """The channels that are the wanted ones, in their order. It must have them all."""
    pairs = matched(series.channels, wanted)
    if lacking := {channel.name for channel in wanted} - {other.name for _, other in pairs}:
        variables = {
            channel.variable for channel in wanted if channel.name in lacking and channel.lead is None
        }
        for own in (
            channel
            for channel in series.channels
            if channel.variable in variables and channel.lead is not None
        ):
            raise GridshardError(
                f"'{own.variable}' is a forecast, with leads such as {own.lead_text}, and must be dated by "
                "its valid time. Set `axes: {time: valid_time}`."
            )
        raise lacking_error(
            [channel for channel in wanted if channel.name in lacking],
            [channel.name for channel in series.channels],
        )
    for own, other in pairs:
        units = own.level_units, other.level_units
        if None not in map(parsed, units) and not same_dimension(*units):
            raise GridshardError(
                f"the levels of '{own.variable}' are in '{units[0]}', and not in '{units[1]}'. Give files "
                f"with levels in '{units[1]}'."
            )
        if own.model_level and other.model_level and own.model_level.contradicts(other.model_level):
            raise GridshardError(
                f"level {own.level} of '{own.variable}' belongs to another model, since its coefficients "
                "differ. Give files of the same model, or bring both to pressures with `to_levels`."
            )
        heights = {own.lone_level, other.lone_level} - {""}
        if len(heights) > 1 and heights != _SCREEN_HEIGHTS:
            raise GridshardError(
                f"'{own.name}' is at the level {own.lone_level}, and not at {other.lone_level}. To use it "
                f"anyway, add the transform `derive: {{{own.variable}: {own.variable}}}`."
            )
    return series.with_channels(series.channels_named([own.name for own, _ in pairs]))


def lacking_error(lacking: Sequence[Channel], found: Iterable[str]) -> GridshardError:
    return GridshardError(
        f"they lack {listing(channel.name for channel in lacking)}, and have {listing(found, 24)}. "
        "Add files that hold what is lacking. If it only has another name in these files, add the transform "
        f"`rename: {{THEIRS: {lacking[0].variable}}}`."
    )


def _only_cells(series: Series, grid: Grid) -> Series:
    try:
        rows, cols = locate_cells(grid, series.grid)
    except ValueError as error:
        method = "nearest" if series.grid.points else "bilinear"
        raise GridshardError(
            f"the grids differ: {error}. Add the transform `regrid: {{method: {method}}}`."
        ) from None
    if isinstance(series, FileSeries):  # it then reads only those cells
        return replace(series.with_cells(rows, cols), grid=grid)
    return with_cells(series, rows, cols, grid)


def _in_order(positions: np.ndarray) -> bool:
    return np.array_equal(positions, np.arange(len(positions)))


def _with_channels_like(series: Series, wanted: Sequence[Channel]) -> Series:
    pairs = matched(series.channels, wanted)
    if units := {own.name: other.units for own, other in pairs if not same_units(own.units, other.units)}:
        for own, other in (pair for pair in pairs if pair[0].name in units and parsed(pair[1].units) is None):
            theirs = f"is in '{other.units}'" if other.units else "has no units"
            raise GridshardError(
                f"'{own.name}' is in '{own.units}', and the other data {theirs}. "
                "Scale both alike, or state the units of both with `units`."
            )
        series = converted(series, units)
    by_name = {channel.name: channel for channel in series.channels}
    for own, other in pairs:  # after the conversion, which may have made an amount of a rate
        if why := by_name[own.name].quantity.difference_from(other.quantity):
            raise GridshardError(f"'{own.name}' {why}")
    made = [(_on_level_of(by_name.pop(own.name), other), own.name) for own, other in pairs]
    made += [(channel, name) for name, channel in by_name.items()]
    is_unchanged = [channel.name for channel, _ in made] == [channel.name for channel in series.channels]
    return series if is_unchanged else Computed.over(series, made)


def _on_level_of(channel: Channel, other: Channel) -> Channel:
    if channel.name == other.name:
        return channel
    return replace(channel, name=other.name, level=other.level, level_units=other.level_units)


def matched(channels: Sequence[Channel], wanted: Sequence[Channel]) -> list[tuple[Channel, Channel]]:
    """Return (own, wanted) for each wanted channel that `channels` has. 85000 Pa matches 850 hPa."""
    by_name = {channel.name: channel for channel in channels}
    level_units = {channel.variable: channel.level_units for channel in channels}
    pairs = []
    for other in wanted:
        level = other.level_in(level_units.get(other.variable, ""))
        name = (
            other.name
            if level == other.level
            else "_".join(filter(None, [other.variable, level, other.lead_text]))
        )
        if name in by_name:
            pairs.append((by_name[name], other))
    return pairs
