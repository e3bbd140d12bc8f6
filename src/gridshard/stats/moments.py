"""Mean and variance in float64, in a form that merges."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

_PIECE = 2**16  # values at a time, so that their float64 copy stays in the cache


@dataclass(frozen=True)
class Moments:
    weight: float = 0.0
    mean: float = 0.0
    m2: float = 0.0  # the weighted sum of squares about the mean

    @property
    def std(self) -> float:
        """The population's."""
        return math.sqrt(self.m2 / self.weight) if self.weight else 0.0

    def __add__(self, other: Self) -> Self:
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, apart = self.weight + other.weight, other.mean - self.mean
        m2 = self.m2 + other.m2 + apart * apart * self.weight * other.weight / weight
        return type(self)(weight, self.mean + apart * other.weight / weight, m2)


def moments_of(rows: np.ndarray, area: np.ndarray) -> tuple[Moments, Moments]:
    """Of the finite values, unweighted and weighted by area.

    `rows` is whole frames, as (frames * y, x); `area` is (y, 1) or (y, x).
    """
    plain = weighted = Moments()
    height = max(1, _PIECE // rows.shape[1])
    with np.errstate(invalid="ignore"):
        for start in range(0, len(rows), height):
            piece = rows[start : start + height]
            one, other = _piece_moments(piece, area[np.arange(start, start + len(piece)) % len(area)])
            plain, weighted = plain + one, weighted + other
    return plain, weighted


def _piece_moments(piece: np.ndarray, area: np.ndarray) -> tuple[Moments, Moments]:
    # Sums about one of the values do not cancel, and are exactly 0 for a constant field.
    # They use einsum, since BLAS rounds differently on another number of threads.
    valid = np.isfinite(piece)
    origin = float(piece.flat[valid.argmax()])
    apart = piece.astype(np.float64)
    apart -= origin
    if valid.all():
        counts = np.full(len(piece), piece.shape[1])
    else:
        apart[~valid] = 0
        counts = np.count_nonzero(valid, axis=1)
    sums = np.array([counts, np.einsum("ij->i", apart), np.einsum("ij,ij->i", apart, apart)])
    if area.shape[1] == 1:
        weighted = np.einsum("ki,i->k", sums, area[:, 0])
    else:
        scaled = area * apart
        weighted = np.array([(area * valid).sum(), scaled.sum(), np.einsum("ij,ij->", scaled, apart)])
    return _about(origin, *sums.sum(1).tolist()), _about(origin, *weighted.tolist())


def _about(origin: float, weight: float, total: float, squares: float) -> Moments:
    if not weight:
        return Moments()
    return Moments(weight, origin + total / weight, max(squares - total * total / weight, 0.0))
