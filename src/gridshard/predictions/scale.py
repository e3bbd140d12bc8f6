"""Normalization in a framework's own operations, so that gradients pass. stats/ has it for NumPy."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridshard.predictions.tensors import concatenate, like, math_of
from gridshard.stats.normalization import Scaling, shift_and_scale


def normalized(values: Any, scalings: list[Scaling]) -> Any:
    """Normalize floats whose last axes are (channel, y, x)."""
    groups = _by_method(values, scalings)
    return concatenate(
        [scale.from_linear((own - like(scale.shift, own)) / like(scale.scale, own)) for own, scale in groups],
        -3,
    )


def denormalized(values: Any, scalings: list[Scaling]) -> Any:
    groups = _by_method(values, scalings)
    return concatenate(
        [scale.to_linear(own) * like(scale.scale, own) + like(scale.shift, own) for own, scale in groups], -3
    )


def _by_method(values: Any, scalings: list[Scaling]) -> Iterator[tuple[Any, "Scale"]]:
    """Neighbouring channels with one method are computed together."""
    for _, group in itertools.groupby(range(len(scalings)), lambda n: scalings[n].method):
        numbers = list(group)
        own = slice(numbers[0], numbers[-1] + 1)
        yield values[..., own, :, :], Scale(scalings[own])


@dataclass
class Scale:
    """The normalization of some channels with one method, to and from `(x - shift) / scale`."""

    scalings: list[Scaling]

    def __post_init__(self) -> None:
        self._method = self.scalings[0].method
        self.shift, self.scale = np.array(list(map(shift_and_scale, self.scalings))).T[..., None, None]

    def to_linear(self, values: Any) -> Any:
        math = math_of(values)
        if self._method == "log1p":
            values = values * self._constant("std_log1p", values) + self._constant("mean_log1p", values)
            return math.sign(values) * math.expm1(math.abs(values))
        if self._method == "log_positive":
            return math.expm1(values)
        return values * 0 if self._method == "constant" else values

    def from_linear(self, values: Any) -> Any:
        math = math_of(values)
        if self._method == "log1p":
            values = math.sign(values) * math.log1p(math.abs(values))
            return (values - self._constant("mean_log1p", values)) / self._constant("std_log1p", values)
        if self._method == "log_positive":
            return math.log1p((values + math.abs(values)) / 2)
        return values * 0 if self._method == "constant" else values

    def _constant(self, key: str, tensor: Any) -> Any:
        return like(np.array([scaling.constants[key] for scaling in self.scalings])[:, None, None], tensor)
