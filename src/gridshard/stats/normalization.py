"""Each normalization method and its inverse."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gridshard import native
from gridshard.errors import GridshardError
from gridshard.native.patches import UncutPatches

CONSTANTS = {
    "none": (),
    "zscore": ("mean", "std"),
    "minmax": ("min", "max"),
    "log1p": ("mean", "std", "alpha", "mean_log1p", "std_log1p"),
    "log_positive": ("epsilon",),
    "constant": ("value",),  # replaces any fitted method for a channel that never varies
}
_IN_THE_KERNEL = {"none": 0, "zscore": 1, "minmax": 1, "log1p": 2, "log_positive": 3, "constant": 4}


@dataclass(frozen=True)
class Scaling:
    """How one channel is normalized."""

    method: str
    units: str = ""
    constants: Mapping[str, float] = field(default_factory=dict)
    difference: str = ""  # the constants are of the change over this time


Normalization = dict[str, dict[str, Scaling]]  # by feature, then channel


def to_json(normalization: Normalization) -> dict[str, Any]:
    return {
        "features": {
            feature: {
                name: {"method": scaling.method, "units": scaling.units, **scaling.constants}
                | ({"difference": scaling.difference} if scaling.difference else {})
                for name, scaling in channels.items()
            }
            for feature, channels in normalization.items()
        }
    }


def from_json(content: Any) -> Normalization:
    """Invert `to_json`. Other content raises LookupError, TypeError, AttributeError or ValueError."""
    return {
        feature: {
            name: Scaling(
                entry["method"],
                entry["units"],
                {key: float(entry[key]) for key in CONSTANTS[entry["method"]]},
                entry.get("difference", ""),
            )
            for name, entry in channels.items()
        }
        for feature, channels in content["features"].items()
    }


def squash(z: np.ndarray) -> np.ndarray:
    """Return `sign(z) * log1p(abs(z))`."""
    return np.copysign(_log1p(np.abs(z)), z)


def _log1p(values: np.ndarray) -> np.ndarray:
    """Of values that are not negative. In float32 it is the twin of `log_of_one_plus` in patches.c.

    NumPy's own rounds differently from one CPU to another.
    """
    if values.dtype != np.float32:
        return np.log1p(values)
    total = values + 1
    lost = (values - (total - 1)) / total  # what the addition rounded away, times the logarithm's slope
    # The total is a power of two, times a rest between the roots of 1/2 and of 2.
    power = (total.view(np.int32) - np.float32(0.5**0.5).view(np.int32)) >> 23
    rest = (total.view(np.int32) - (power << 23)).view(np.float32)
    ratio = (rest - 1) / (rest + 1)  # log(rest) is 2 * atanh(ratio), whose series is short
    square = ratio * ratio
    series = square * (2 / 3 + square * (2 / 5 + square * (2 / 7 + square * (2 / 9))))
    return power.astype(np.float32) * np.float32(np.log(2)) + (2 * ratio + (ratio * series + lost))


class Normalizer:
    """Normalizes, and denormalizes, arrays whose last three axes are (channel, y, x)."""

    def __init__(self, scalings: Sequence[Scaling]) -> None:
        self._groups = []
        for method in dict.fromkeys(scaling.method for scaling in scalings):
            channels = [n for n, scaling in enumerate(scalings) if scaling.method == method]
            constants = {
                key: np.array([scalings[n].constants[key] for n in channels])[:, None, None]
                for key in CONSTANTS[method]
            }
            self._groups.append((channels, _Method(method, constants)))
        self._for_kernel: np.ndarray | None = None
        if all(method.is_float32 for _, method in self._groups):
            self._for_kernel = np.zeros((len(scalings), 6), np.float32)
            for channels, group in self._groups:
                self._for_kernel[channels] = group.for_kernel()

    def forward(
        self, values: np.ndarray | UncutPatches, out: np.ndarray | None = None, mask: np.ndarray | None = None
    ) -> np.ndarray:
        """Normalize float32 values into float32. A missing one becomes NaN.

        With a uint8 `mask` it becomes 0, as does the mask there. Both that and `out` may lie in memory with
        the channel last.
        """
        out = np.empty(values.shape, np.float32) if out is None else out
        if native.kernels and self._for_kernel is not None:
            patches = values if isinstance(values, UncutPatches) else UncutPatches.of(values)
            overflowed = patches.write(self._for_kernel, out, mask)
        else:
            overflowed = self._forward_with_numpy(np.asarray(values), out, mask)
        if overflowed:
            sizes = np.abs(np.asarray(values))
            raise GridshardError(
                f"values up to {sizes[np.isfinite(sizes)].max():g} overflow float32 once normalized. "
                "Look for a fill value that the file does not declare, or check the given constants."
            )
        return out

    def _forward_with_numpy(self, values: np.ndarray, out: np.ndarray, mask: np.ndarray | None) -> bool:
        with np.errstate(all="ignore"):
            for channels, method in self._groups:
                own = np.s_[..., channels if len(self._groups) > 1 else slice(None), :, :]
                out[own] = method.forward(values[own])
        valid = np.isfinite(values)
        overflowed = (valid > np.isfinite(out)).any()
        out[~valid] = np.nan if mask is None else 0
        if mask is not None:
            mask[...] = valid
        return bool(overflowed)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        result = np.empty(values.shape, np.float32)
        for channels, method in self._groups:
            result[..., channels, :, :] = method.inverse(values[..., channels, :, :].astype(np.float64))
        return result


def shift_and_scale(scaling: Scaling) -> tuple[float, float]:
    """Every method starts with `(x - shift) / scale`."""
    method = _Method(
        scaling.method, {key: np.array([constant]) for key, constant in scaling.constants.items()}
    )
    return float(method.shift[0]), float(method.scale[0])


class _Method:
    """One method with its constants. Each is a shift and a scale, followed in some by a logarithm."""

    def __init__(self, name: str, constants: dict[str, np.ndarray]) -> None:
        self._name, self._constants = name, constants
        zero, one = np.zeros(1), np.ones(1)
        self.shift = constants.get("mean", constants.get("min", constants.get("value", zero)))
        self.scale = constants.get("std", constants.get("epsilon", one)) / constants.get("alpha", one)
        if name == "minmax":
            self.scale = constants["max"] - constants["min"]
        moderate = (self.scale > 1e-25) & (self.scale < 1e25) & (np.abs(self.shift) < 1e25)
        self.is_float32 = bool(moderate.all())
        dtype = np.float32 if self.is_float32 else np.float64
        # Float32 alone would miss a mean of 1e5 by 0.004, so the remainder is subtracted too.
        self._rounded_shift = self.shift.astype(dtype)
        # Round the remainder to a billionth of the scale: the mean's last digits vary with the block size,
        # and must not change the result.
        step = np.ldexp(1.0, np.frexp(self.scale)[1] - 31)
        self._shift_remainder = (np.round((self.shift - self._rounded_shift) / step) * step).astype(dtype)
        self._divisor = self.scale.astype(dtype)
        self._log1p_moments = [
            constants[key].astype(dtype) for key in ("mean_log1p", "std_log1p") if key in constants
        ]

    def for_kernel(self) -> np.ndarray:
        """A row for each channel, as `Scaling` in patches.c."""
        first = _IN_THE_KERNEL[self._name], self._rounded_shift, self._shift_remainder, self._divisor
        columns = np.broadcast_arrays(*first, *(self._log1p_moments or (0, 1)))
        return np.stack(columns, -1).reshape(-1, 6)

    def forward(self, values: np.ndarray) -> np.ndarray:
        if self._name == "none":
            return values
        if self._name == "constant":
            return np.zeros_like(values)
        result = values - self._rounded_shift
        result -= self._shift_remainder
        result /= self._divisor
        if self._name == "log_positive":
            return _log1p(np.where(result <= 0, 0, result))
        if self._name == "log1p":
            result = squash(result)
            result -= self._log1p_moments[0]
            result /= self._log1p_moments[1]
        return result

    def inverse(self, values: np.ndarray) -> np.ndarray:
        if self._name == "constant":
            values = np.zeros_like(values)
        elif self._name == "log_positive":
            values = np.expm1(values)
        elif self._name == "log1p":
            values = values * self._constants["std_log1p"] + self._constants["mean_log1p"]
            values = np.copysign(np.expm1(np.abs(values)), values)
        return values * self.scale + self.shift
