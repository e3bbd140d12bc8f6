"""A plane of the 16-bit store: codes for even steps between its least and its greatest value."""

from typing import NamedTuple

import numpy as np

from gridshard import native

TOP_CODE = 65533  # stands for the greatest value, as 0 does for the least
ZERO_CODE = 65534
MISSING_CODE = 65535


class Extents(NamedTuple):
    """Per plane: how many of its values are finite and, if any is, the least and the greatest."""

    counts: np.ndarray
    low: np.ndarray
    high: np.ndarray


def extents_of(values: np.ndarray) -> Extents:
    """Return the extents of each plane of contiguous float32 (..., y, x)."""
    planes = values.reshape(-1, values.shape[-2] * values.shape[-1])
    if native.kernels:
        ends, missing = np.empty((len(planes), 2), np.float32), np.empty(len(planes), np.int64)
        native.kernels.finite_ranges(planes, *planes.shape, ends, missing)
        found = planes.shape[1] - missing, *ends.T
    else:
        valid = np.isfinite(planes)
        found = (
            valid.sum(1),
            planes.min(1, where=valid, initial=np.inf),
            planes.max(1, where=valid, initial=-np.inf),
        )
    return Extents(*(extent.reshape(values.shape[:-2]) for extent in found))


def quantize(plane: np.ndarray, low: float, high: float, codes: np.ndarray) -> None:
    """Fill in the `codes` of contiguous float32 values, of which the finite ones have this range."""
    assert codes.shape == plane.shape
    levels_per_unit = TOP_CODE / (high - low) if high > low else 0.0
    if native.kernels:
        native.kernels.quantize(plane, plane.size, low, levels_per_unit, codes)
    else:
        valid = np.isfinite(plane)
        usable = np.where(valid, plane, np.float32(low)).astype(np.float64)
        codes[...] = (usable - low) * levels_per_unit + 0.5
        codes[plane == 0], codes[~valid] = ZERO_CODE, MISSING_CODE


def low_and_step(ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (..., 2) least and greatest values: what code 0 stands for, and what each further code adds."""
    low = ranges[..., 0].astype(np.float64)
    return low, (ranges[..., 1] - low) / TOP_CODE


def dequantize(codes: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Turn (..., y, x) codes into float32. `ranges` is (..., 2)."""
    low, step = (constant[..., None, None] for constant in low_and_step(ranges))
    values = (low + np.minimum(codes, TOP_CODE) * step).astype(np.float32)
    values[codes == ZERO_CODE], values[codes == MISSING_CODE] = 0, np.nan
    return values
