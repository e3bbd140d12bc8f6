"""The arithmetic of `to_levels`: a value between the two levels around the wanted one, cell by cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gridshard import native
from gridshard.errors import GridshardError
from gridshard.quantities.averages import between
from gridshard.quantities.levels import ModelLevel
from gridshard.quantities.quantity import Quantity
from gridshard.transforms.parts import Operation, Steps

# All that occurs on earth, in Pa and in m. It decides which levels a job must read.
SURFACE_RANGE = {"pressure": (25_000.0, 115_000.0), "height": (-500.0, 9_000.0)}


@dataclass(frozen=True)
class Target:
    """A wanted level, in the units of the column that it is looked for in."""

    position: float
    is_log: bool
    takes_nearest: bool  # outside the column

    def weight(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The share of the level at `second`."""
        if self.is_log:
            return np.log(self.position / first) / np.log(second / first)
        return (self.position - first) / (second - first)


@dataclass(frozen=True)
class BetweenTwo(Operation):
    """For levels that lie at the same pressure or height in every cell."""

    weight: float
    averaging: Quantity

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        return between(self.averaging, inputs[0], inputs[1], self.weight)


@dataclass(frozen=True)
class SurfaceField(Operation):
    """A field of the levels' formula, in Pa or m."""

    name: str
    scale: float
    is_log: bool
    limits: tuple[float, float] | None

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        values = np.where(np.isfinite(inputs[0]), inputs[0], np.nan).astype(np.float64)
        values = (np.exp(values) if self.is_log else values) * self.scale
        if (
            self.limits
            and (beyond := np.argwhere((values < self.limits[0]) | (values > self.limits[1]))).size
        ):
            raise GridshardError(
                f"`to_levels`: '{self.name}' is {inputs[0][*beyond[0]]:g} at {steps.when(beyond[0][0])}, "
                "which no surface on earth has in those units. Correct them with `units`, or name a marker "
                "of missing values in `fill_values`."
            )
        return values


@dataclass(frozen=True)
class InColumn(Operation):
    """The inputs are a variable's levels in order, and then what says where those lie.

    That is the fields of the formula of the `model_levels`, or without those each level's own position.
    """

    target: Target
    averaging: Quantity
    model_levels: tuple[ModelLevel, ...] = ()

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        count = len(self.model_levels) or len(inputs) // 2
        fields, near = [array.reshape(-1) for array in inputs[count:]], range(count)
        is_linear = bool(self.model_levels) and self.model_levels[0].is_linear
        if is_linear:
            extremes = np.fmin.reduce(fields[0]), np.fmax.reduce(fields[0])
            near = levels_around(self.model_levels, self.target.position, extremes)
        values = [np.ascontiguousarray(inputs[level], np.float32).reshape(-1) for level in near]

        def position(n: int) -> np.ndarray:
            return self.model_levels[near[n]].position(fields) if self.model_levels else fields[n]

        result = np.full(fields[0].shape, np.nan, np.float32)
        if self.target.takes_nearest:
            to_first, to_last = (np.abs(position(n) - self.target.position) for n in (0, -1))
            np.copyto(result, values[0], where=to_first <= to_last)
            np.copyto(result, values[-1], where=to_first > to_last)
        is_usual = is_linear and self.averaging.averages_plainly and not self.target.is_log
        if native.kernels and is_usual and len(near) > 1:
            self._fill_in_c(result, values, [self.model_levels[level] for level in near], fields[0])
        else:
            self._fill(result, values, position)
        return result.reshape(inputs[0].shape)

    def _fill(
        self, result: np.ndarray, values: list[np.ndarray], position: Callable[[int], np.ndarray]
    ) -> None:
        """Go backwards, so that a column which reaches the target twice keeps the first crossing."""
        second, wanted = position(-1), self.target.position
        for n in reversed(range(len(values) - 1)):
            first = position(n)
            is_between = (first <= wanted) & (second >= wanted) | (first >= wanted) & (second <= wanted)
            cells = np.flatnonzero(is_between)
            weight = self.target.weight(first[cells], second[cells])
            result[cells] = between(self.averaging, values[n][cells], values[n + 1][cells], weight)
            second = first

    def _fill_in_c(
        self, result: np.ndarray, values: list[np.ndarray], levels: list[ModelLevel], surface: np.ndarray
    ) -> None:
        assert native.kernels is not None
        usual = [np.array(np.mean(SURFACE_RANGE[levels[0].form]))]
        sign = 1 if levels[0].position(usual) < levels[-1].position(usual) else -1  # C wants them to grow
        a, b = np.array([level.terms for level in levels], np.float32).T.copy() * sign
        planes, surface = (
            np.array([array.ctypes.data for array in values], np.int64),
            np.ascontiguousarray(surface),
        )
        native.kernels.at_model_level(
            planes, a, b, len(levels), surface, surface.size, sign * self.target.position, result
        )


def levels_around(levels: Sequence[ModelLevel], target: float, surface: tuple[float, float]) -> range:
    """The levels that can lie next to the target, over a surface whose field is within these extremes."""
    positions = np.array([level.position([np.array(surface, np.float64)]) for level in levels])
    slack = 1e-6 * abs(target)  # the cells' positions are rounded to float32
    of_pairs = np.hstack([positions[:-1], positions[1:]])
    pairs = np.flatnonzero((of_pairs.min(1) <= target + slack) & (of_pairs.max(1) >= target - slack))
    if pairs.size:
        return range(pairs[0], pairs[-1] + 2)
    nearest = int(np.abs(positions[:, 0] - target).argmin())
    return range(nearest, nearest + 1)
