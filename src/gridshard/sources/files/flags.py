"""CF's `flag_values`. They are either a variable's classes, or markers of its missing cells.

A soil type whose values are all among its flags is a class. A temperature with the flag -1 for land is a
measurement, and is missing over land.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from gridshard.quantities.units import parsed, same_dimension
from gridshard.sources.files.header import Variable
from gridshard.sources.files.packing import with_fills
from gridshard.sources.files.series import FileSeries
from gridshard.sources.slabs import frames_at

_FRAMES = 4  # how many frames are looked at, since the first may hold nothing but flags
_PACKING_ERROR = 0.2  # the farthest that unpacking leaves a class from its whole number
_STRAY_CLASSES = 2  # a map of classes may hold this many values that its flags omit, such as 0


def flags_mark_missing(variable: Variable, series: FileSeries, channel: int) -> bool:
    packing, flags = variable.stored.packing, np.array(variable.flags)
    low, high = (
        -np.inf if packing.low is None else packing.low,
        np.inf if packing.high is None else packing.high,
    )
    has_dimension = parsed(variable.units) is not None and not same_dimension(variable.units, "1")
    if ((flags < low) | (flags > high)).all() or has_dimension:
        return True
    as_stored = replace(
        series, slices=tuple(replace(file_slice, scale=(), offset=()) for file_slice in series.slices)
    )
    stored = np.rint((_values_seen(as_stored, channel) - packing.offset) / packing.scale * 100) / 100
    return len(np.setdiff1d(stored, flags.round(2))) > _STRAY_CLASSES or bool(
        np.any(stored % 1) and not np.any(flags % 1)
    )


def holds_fractions(series: FileSeries, channel: int) -> bool:
    """Then it is no class, whatever its attributes say. A mean of classes keeps their attributes."""
    seen = _values_seen(series, channel)
    return bool((np.abs(seen - np.rint(seen)) > _PACKING_ERROR).any())


def _values_seen(series: FileSeries, channel: int) -> np.ndarray:
    """The distinct values in a few of a channel's frames."""
    steps = np.unique(np.linspace(0, len(series) - 1, _FRAMES).astype(np.intp))
    frames = frames_at(series.with_channels([channel]), steps)
    seen = np.unique(np.concatenate([np.unique(frame) for frame in frames]))
    return seen[np.isfinite(seen)]


def with_flags_missing(
    series: FileSeries, variables: Sequence[Variable], names: Collection[str]
) -> FileSeries:
    """Read the `flag_values` of the variables in `names` as missing. Each file has its own flags."""
    flags = {
        (variable.stored.file, variable.stored.path): variable.flags
        for variable in variables
        if variable.name in names
    }
    slices = []
    for file_slice in series.slices:
        stored = file_slice.stored
        if own := flags.get((stored.file, stored.path)):
            file_slice = replace(file_slice, stored=replace(stored, packing=with_fills(stored.packing, own)))
        slices.append(file_slice)
    channels = (replace(channel, flags_are_missing=channel.variable in names) for channel in series.channels)
    return replace(series, slices=tuple(slices), channels=tuple(channels))


def with_whole_classes(series: FileSeries, classes: Collection[str]) -> FileSeries:
    """Round these classes to whole numbers. Unpacking can turn 3 into 2.9999, which a cast would make 2."""
    is_class = np.array([channel.name in classes for channel in series.channels])
    if not is_class.any():
        return series
    slices = (
        replace(
            file_slice,
            stored=replace(file_slice.stored, packing=replace(file_slice.stored.packing, whole=True)),
        )
        if is_class[file_slice.channels].all()
        else file_slice
        for file_slice in series.slices
    )
    return replace(series, slices=tuple(slices))
