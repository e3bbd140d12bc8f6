"""Mean and variance in float64, in a form that merges."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridshard import native
from gridshard.stats.bins import NO_TALLY, Tally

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


@dataclass(frozen=True)
class FrameMoments:
    """The moments of the finite values of some frames."""

    plain: Moments
    weighted: Moments  # by area
    by_frame: np.ndarray  # (5, frame): the count, mean, std, least and greatest; all but the count may be NaN

    @property
    def low(self) -> float:
        return float(np.fmin.reduce(self.by_frame[3], initial=np.inf))

    @property
    def high(self) -> float:
        return float(np.fmax.reduce(self.by_frame[4], initial=-np.inf))


def moments_of(
    rows: np.ndarray, area: np.ndarray, before: np.ndarray | None = None, tally: Tally = NO_TALLY
) -> list[FrameMoments]:
    """Those of `rows` and, with `before`, those of `rows - before`.

    Both are whole frames, as contiguous (frames * y, x); `area` is (y, 1) or (y, x). The compiled kernel
    finds all of it, and fills in the `tally` of `rows`, while it fetches them from memory once.
    """
    assert len(rows) % len(area) == 0 and (before is None or before.shape == rows.shape)
    if native.kernels:
        return _compiled_moments(rows, before, area, tally)
    tally.add(rows)
    with np.errstate(invalid="ignore", over="ignore"):
        return [
            _plain_moments(values, area) for values in ([rows] if before is None else [rows, rows - before])
        ]


def _compiled_moments(
    rows: np.ndarray, before: np.ndarray | None, area: np.ndarray, tally: Tally
) -> list[FrameMoments]:
    assert native.kernels
    area, subtracted = np.ascontiguousarray(area, float), [None] if before is None else [None, before]
    totals, sums = np.empty((2, 2, 3)), np.zeros((2, len(rows) // len(area), 6))
    by_row = area if area.shape[1] == 1 else np.ones(len(area))
    native.kernels.row_moments(rows, before, *rows.shape, by_row, len(area), totals, sums, *tally)
    found = []
    for earlier, own, by_frame in zip(subtracted, totals.tolist(), sums, strict=False):
        plain, weighted = Moments(*own[0]), Moments(*own[1])
        if area.shape[1] > 1:
            native.kernels.cell_sums(
                rows, earlier, *rows.shape, area, len(area), plain.mean, three := np.empty(3)
            )
            weighted = _from_sums(plain.mean, *three.tolist())
        found.append(FrameMoments(plain, weighted, _by_frame(by_frame)))
    return found


def _plain_moments(rows: np.ndarray, area: np.ndarray) -> FrameMoments:
    plain, weighted = _total(_piece_moments(rows[part], own) for part, own in row_pieces(rows, area))
    return FrameMoments(plain, weighted, _by_frame(_frame_sums(rows.reshape(len(rows) // len(area), -1))))


def _by_frame(sums: np.ndarray) -> np.ndarray:
    count, origin, total, squares, low, high = np.where(sums[:, :1] > 0, sums, np.nan).T
    std = np.sqrt((squares / count - (total / count) ** 2).clip(0))
    return np.array([sums[:, 0], origin + total / count, std, low, high])


def _frame_sums(frames: np.ndarray) -> np.ndarray:
    """The NumPy twin of what `row_moments` gives for each frame. `frames` is (frame, cell)."""
    valid = np.isfinite(frames)
    origin = np.nan_to_num(frames[np.arange(len(frames)), valid.argmax(1)][:, None], posinf=0, neginf=0)
    filled = frames if valid.all() else np.where(valid, frames, origin)
    apart = np.subtract(filled, origin, dtype=np.float64)
    sums = valid.sum(1), origin[:, 0], apart.sum(1), np.einsum("ij,ij->i", apart, apart)
    return np.column_stack([*sums, filled.min(1), filled.max(1)])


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
