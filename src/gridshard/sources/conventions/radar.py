"""What the conventions of radar composites have in common."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gridshard.grids.grid import Grid
from gridshard.quantities.quantity import Quantity
from gridshard.sources.files.header import Array, StoredVariable, Times, Trait, Variable
from gridshard.sources.files.packing import Packing, numbers
from gridshard.sources.stamp import FileStamp
from gridshard.units import duration_text

CALENDAR = "proleptic_gregorian"
_USUAL_PERIODS = (5, 15, 60, 180, 360, 720, 1440, 2880, 4320, 10080, 43200)  # minutes


def is_image(array: Array) -> bool:
    return len(array.shape) == 2 and array.dtype.kind in "iuf" and 0 not in array.shape


def number(attrs: Mapping[str, Any], key: str) -> float | None:
    """An attribute's number, which writers store as a scalar, an array of one or text."""
    found = numbers(attrs, key)
    return found[0] if len(found) == 1 else None


def image_variable(
    file: FileStamp, array: Array, name: str, units: str, packing: Packing, grid: Grid, time: int | None
) -> Variable:
    stored = StoredVariable(file, "hdf5", array.path, ("y", "x"), array.shape, array.chunks, packing)
    times = None if time is None else Times(np.array([time], np.int64), CALENDAR)
    # The full name is not the path: a quantity may be the first image of one file and the second of the next.
    return Variable(name, stored, grid, Quantity(units), times, full_name=name)


def total_over(seconds: int) -> list[Trait]:
    """Return the traits that tell totals over different periods apart.

    A period that a lost scan has shortened still counts as the usual one, so it makes no new variable.
    """
    if seconds <= 0:
        return []
    usual = _usual_minutes(seconds)
    exact = duration_text(round(seconds / 60) * 60)
    return [Trait("field", "period", duration_text(60 * usual)), Trait("origin", "period", exact)]


def as_amount(image: Variable, period: int, ends_after: int = 0) -> Variable:
    """Mark an image as a total over the `period` seconds that end `ends_after` seconds after its time.

    A period that a lost scan has shortened counts as the usual one: 55 minutes count as an hour.
    """
    usual = 60 * _usual_minutes(period) if period > 0 else 0
    period = usual if 0.75 * usual <= period <= 1.05 * usual else period
    # The last scan may end a little after the time that it stands for.
    intervals = (np.array([[[-1, 0]]]) + round(ends_after / period)) * period if period > 0 else None
    return replace(image, quantity=replace(image.quantity, kind="amount"), intervals=intervals)


def _usual_minutes(seconds: int) -> int:
    return min(_USUAL_PERIODS, key=lambda minutes: abs(math.log(60 * minutes / seconds)))


def valid_after(seconds: int, is_forecast: bool) -> Trait:
    """How long after its file's time an image is valid. An observation, too, may end a little later."""
    return Trait("lead", "forecast" if is_forecast else "end", str(seconds))


def with_repeats_told_apart(images: Sequence[Variable]) -> list[Variable]:
    """Images of one file that nothing else tells apart are named by their paths."""
    counts = Counter((image.name, image.traits, image.levels) for image in images)
    return [
        replace(image, full_name=image.stored.path)
        if counts[image.name, image.traits, image.levels] > 1
        else image
        for image in images
    ]
