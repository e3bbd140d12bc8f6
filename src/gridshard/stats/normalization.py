"""Each normalization method and its inverse."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gridshard.errors import GridshardError

CONSTANTS = {
    "none": (),
    "zscore": ("mean", "std"),
    "minmax": ("min", "max"),
    "log1p": ("mean", "std", "alpha", "mean_log1p", "std_log1p"),
    "log_positive": ("epsilon",),
    "constant": ("value",),  # replaces any fitted method for a channel that never varies
}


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
                name: {"method": each.method, "units": each.units, **each.constants}
                | ({"difference": each.difference} if each.difference else {})
                for name, each in channels.items()
            }
            for feature, channels in normalization.items()
        }
    }


def from_json(content: Any) -> Normalization:
    """Invert `to_json`. Other content raises LookupError, TypeError, AttributeError or ValueError."""
    return {
        feature: {
            name: Scaling(
                each["method"],
                each["units"],
                {key: float(each[key]) for key in CONSTANTS[each["method"]]},
                each.get("difference", ""),
            )
            for name, each in channels.items()
        }
        for feature, channels in content["features"].items()
    }


def squash(z: np.ndarray) -> np.ndarray:
    """Return `sign(z) * log1p(abs(z))`."""
    result = _log1p(np.abs(z))
    # Setting the sign bits directly is several times as fast as `np.copysign`.
    bits = np.dtype(f"u{z.itemsize}")
    result.view(bits)[...] |= z.view(bits) & bits.type(1 << 8 * z.itemsize - 1)
    return result


def _log1p(values: np.ndarray) -> np.ndarray:
    """Compute log1p in place.

    Without AVX-512, NumPy vectorizes `log` but not `log1p`, which is 6x as slow.
    """
    rounded = values + 1
    values -= rounded - 1  # what the addition lost; the logarithm's slope puts it back
    values /= rounded
    values += np.log(rounded, out=rounded)
    return values


class Normalizer:
    """Normalizes, and denormalizes, arrays whose last three axes are (channel, y, x)."""

    def __init__(self, scalings: Sequence[Scaling]) -> None:
        self._groups = []
        for method in dict.fromkeys(each.method for each in scalings):
            channels = [n for n, each in enumerate(scalings) if each.method == method]
            constants = {
                key: np.array([scalings[n].constants[key] for n in channels])[:, None, None]
                for key in CONSTANTS[method]
            }
            self._groups.append((channels, _Method(method, constants)))

    def forward(self, values: np.ndarray) -> np.ndarray:
        """Normalize float32 values into float32. The result for a non-finite value is undefined."""
        try:
            with np.errstate(over="raise", invalid="ignore"):
                if len(self._groups) == 1:
                    return self._groups[0][1].forward(values).astype(np.float32, copy=False)
                result = np.empty(values.shape, np.float32)
                for channels, method in self._groups:
                    result[..., channels, :, :] = method.forward(values[..., channels, :, :])
                return result
        except FloatingPointError:
            raise GridshardError(
                f"values up to {np.abs(values[np.isfinite(values)]).max():g} overflow "
                "float32 once normalized. "
                "Look for a fill value that the file does not declare, or check the given constants."
            ) from None

    def inverse(self, values: np.ndarray) -> np.ndarray:
        result = np.empty(values.shape, np.float32)
        for channels, method in self._groups:
            result[..., channels, :, :] = method.inverse(values[..., channels, :, :].astype(np.float64))
        return result


def shift_and_scale(scaling: Scaling) -> tuple[float, float]:
    """Every method starts with `(x - shift) / scale`."""
    method = _Method(scaling.method, {key: np.array([each]) for key, each in scaling.constants.items()})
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
        dtype = np.float32 if moderate.all() else np.float64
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

    def forward(self, values: np.ndarray) -> np.ndarray:
        if self._name == "none":
            return values
        if self._name == "constant":
            return np.zeros_like(values)
        result = values - self._rounded_shift
        result -= self._shift_remainder
        result /= self._divisor
        if self._name == "log_positive":
            return _log1p(np.maximum(result, 0, out=result))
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
