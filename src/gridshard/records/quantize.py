"""A plane of the 16-bit store: codes for even steps between its least and its greatest value."""

import numpy as np

from gridshard import native

TOP_CODE = 65533  # stands for the greatest value, as 0 does for the least
ZERO_CODE = 65534
MISSING_CODE = 65535


def count_missing(values: np.ndarray) -> int:
    """Of contiguous float32 values."""
    if native.kernels and values.size < 2**31:
        return native.kernels.finite_range(values, values.size, np.empty(2, np.float32))
    return values.size - int(np.count_nonzero(np.isfinite(values)))


def quantize(plane: np.ndarray, codes: np.ndarray) -> tuple[tuple[float, float], int]:
    """Fill in the `codes` of contiguous float32 values. Return their range, and how many are missing."""
    assert codes.shape == plane.shape
    if native.kernels:
        missing = native.kernels.finite_range(plane, plane.size, ends := np.empty(2, np.float32))
    else:
        valid = np.isfinite(plane)
        missing = plane.size - int(np.count_nonzero(valid))
        ends = np.array([plane.min(where=valid, initial=np.inf), plane.max(where=valid, initial=-np.inf)])
    low, high = (ends + 0.0).tolist() if missing < plane.size else (0.0, 0.0)  # adding 0 turns -0 into 0
    levels_per_unit = TOP_CODE / (high - low) if high > low else 0.0
    if native.kernels:
        native.kernels.quantize(plane, plane.size, low, levels_per_unit, codes)
    else:
        usable = np.where(valid, plane, np.float32(low)).astype(np.float64)
        codes[...] = (usable - low) * levels_per_unit + 0.5
        codes[plane == 0], codes[~valid] = ZERO_CODE, MISSING_CODE
    return (low, high), missing


def low_and_step(ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (..., 2) least and greatest values: what code 0 stands for, and what each further code adds."""
    low = ranges[..., 0].astype(np.float64)
    return low, (ranges[..., 1] - low) / TOP_CODE


def dequantize(codes: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Turn (..., y, x) codes into float32. `ranges` is (..., 2)."""
    low, step = (each[..., None, None] for each in low_and_step(ranges))
    values = (low + np.minimum(codes, TOP_CODE) * step).astype(np.float32)
    values[codes == ZERO_CODE], values[codes == MISSING_CODE] = 0, np.nan
    return values
