"""Loading the values of a coordinate."""

from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.sources.files.header import Array
from gridshard.sources.files.packing import as_declared, read_packing


def values_of(array: Array, index: Any = ...) -> np.ndarray:
    """Load a coordinate as text, or as numbers with NaN for fill values. Valid ranges are not applied."""
    values = np.asarray(array.load(index))
    if values.dtype == "S1" and values.ndim:
        values = np.ascontiguousarray(values).view(f"S{values.shape[-1]}")[..., 0]
    if values.dtype.kind in "mM":  # Zarr can store NumPy's own times
        raise GridshardError(
            f"'{array.name}' holds NumPy datetimes, which are not read. Save the store with xarray, which "
            "writes times as the CF conventions ask."
        )
    if values.dtype.kind not in "iuf":
        texts = (
            value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            for value in values.flat
        )
        return np.array([text.strip() for text in texts])
    packing, _ = read_packing(array.attrs, values.dtype, netcdf=True)
    values = as_declared(values, packing)
    # A fill value of 0 on a coordinate is a writer's default, and would hide the equator or the first step.
    unwritten = np.any([values == fill for fill in packing.fills if fill], 0)
    if (packing.scale, packing.offset) != (1, 0):
        values = values.astype(np.float64) * packing.scale + packing.offset
    return np.where(unwritten, np.nan, values) if unwritten.any() else values


def complete_values(array: Array) -> np.ndarray:
    check_complete(array, values := values_of(array).ravel())
    return values


def check_complete(array: Array, values: np.ndarray) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise GridshardError(
            f"its coordinate '{array.name}' has missing values, so the file may be unfinished. "
            "Fetch it again."
        )
