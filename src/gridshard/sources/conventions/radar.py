"""What the conventions of radar composites have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gridshard.sources.files.header import Array, Layers, StoredVariable, Times, Variable
from gridshard.sources.files.packing import Packing, numbers
from gridshard.sources.grid import Grid
from gridshard.sources.stamp import FileStamp

CALENDAR = "proleptic_gregorian"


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
    return Variable(name, stored, grid, units, times, full_name=name)


def with_repeats_told_apart(images: Sequence[Variable], valid_times: Sequence[int | None]) -> list[Variable]:
    """Images of one field in one file are the leads of a nowcast, or else are named by their paths."""
    repeats: dict[object, list[int]] = {}
    for n, each in enumerate(images):
        repeats.setdefault((each.name, each.traits, each.levels), []).append(n)
    told = list(images)
    for own in (each for each in repeats.values() if len(each) > 1):
        is_nowcast = len({valid_times[n] for n in own} - {None}) == len(own)
        for n in own:
            image, valid = images[n], valid_times[n]
            if is_nowcast and image.time and valid is not None:
                told[n] = replace(image, leads=Layers((float(valid - image.time.values[0]),), "s"))
            else:
                told[n] = replace(image, full_name=image.stored.path)
    return told
