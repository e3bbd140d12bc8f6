"""Mean and variance in float64, in a form that merges."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridshard import native

_PIECE_VALUES = 2**17  # values at a time, so that their float64 copy stays in the cache


@dataclass(frozen=True)
class Moments:
    weight: float = 0.0
    mean: float = 0.0
    m2: float = 0.0  # the weighted sum of squares about the mean

    @property
    def std(self) -> float:
        """The population standard deviation."""
        return math.sqrt(self.m2 / self.weight) if self.weight else 0.0

    def __add__(self, other: Self) -> Self:
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, delta = self.weight + other.weight, other.mean - self.mean
        m2 = self.m2 + other.m2 + delta * delta * self.weight * other.weight / weight
        return type(self)(weight, self.mean + delta * other.weight / weight, m2)


def moments_of(rows: np.ndarray, area: np.ndarray) -> tuple[Moments, Moments, float, float]:
    """Return the unweighted moments, area-weighted moments, minimum and maximum of the finite values.

    `rows` is whole frames, as contiguous (frames * y, x); `area` is (y, 1) or (y, x).
    """
    if compiled := _compiled_moments(rows, None, area):
        return compiled
    plain, weighted = _total(_piece_moments(rows[part], weights) for part, weights in row_pieces(rows, area))
    finite = rows if plain.weight == rows.size else rows[np.isfinite(rows)]
    return plain, weighted, float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf))


def moments_of_changes(before: np.ndarray, after: np.ndarray, area: np.ndarray) -> tuple[Moments, Moments]:
    """Return the unweighted and the area-weighted moments of `after - before`."""
    if compiled := _compiled_moments(after, before, area):
        return compiled[:2]
    return _total(
        _piece_moments(after[part] - before[part], weights) for part, weights in row_pieces(after, area)
    )


def _compiled_moments(
    rows: np.ndarray, before: np.ndarray | None, area: np.ndarray
) -> tuple[Moments, Moments, float, float] | None:
    if not native.kernels:
        return None
    assert before is None or before.shape == rows.shape
    area, found, by_cell = np.ascontiguousarray(area, float), np.empty(8), area.shape[1] > 1
    native.kernels.row_moments(
        rows, before, *rows.shape, np.ones(1) if by_cell else area, 1 if by_cell else len(area), found
    )
    numbers = found.tolist()
    plain, weighted = Moments(*numbers[:3]), Moments(*numbers[3:6])
    if by_cell:
        native.kernels.cell_sums(rows, before, *rows.shape, area, len(area), plain.mean, found)
        weighted = _from_sums(plain.mean, *found[:3].tolist())
    return plain, weighted, numbers[6], numbers[7]


def row_pieces(rows: np.ndarray, area: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield slices of a few rows each, with the area weights of those rows."""
    height = max(1, _PIECE_VALUES // rows.shape[1])
    for start in range(0, len(rows), height):
        end = min(start + height, len(rows))
        yield slice(start, end), area[np.arange(start, end) % len(area)]


def _total(parts: Iterator[tuple[Moments, Moments]]) -> tuple[Moments, Moments]:
    plain = weighted = Moments()
    with np.errstate(invalid="ignore", over="ignore"):
        for one, other in parts:
            plain, weighted = plain + one, weighted + other
    return plain, weighted


def _piece_moments(piece: np.ndarray, area: np.ndarray) -> tuple[Moments, Moments]:
    # Sums of the distances from one of the values suffer no cancellation, and are 0 for a constant field.
    # They use einsum, since BLAS rounds differently on another number of threads.
    origin = float(piece[0, 0] if np.isfinite(piece[0, 0]) else piece.flat[np.isfinite(piece).argmax()])
    delta = piece.astype(np.float64)
    delta -= origin
    counts, totals = np.full(len(piece), piece.shape[1]), np.einsum("ij->i", delta)
    if not np.isfinite(totals).all():
        valid = np.isfinite(piece)
        delta[~valid] = 0
        counts, totals = np.count_nonzero(valid, axis=1), np.einsum("ij->i", delta)
    sums = np.array([counts, totals, np.einsum("ij,ij->i", delta, delta)])
    if area.shape[1] == 1:
        weighted = np.einsum("ki,i->k", sums, area[:, 0])
    else:
        scaled = area * delta
        weighted = np.array(
            [(area * np.isfinite(piece)).sum(), scaled.sum(), np.einsum("ij,ij->", scaled, delta)]
        )
    return _from_sums(origin, *sums.sum(1).tolist()), _from_sums(origin, *weighted.tolist())


def _from_sums(origin: float, weight: float, total: float, squares: float) -> Moments:
    if not weight:
        return Moments()
    return Moments(weight, origin + total / weight, max(squares - total * total / weight, 0.0))
