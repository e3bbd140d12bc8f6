"""A trace is the few numbers that the audit keeps of one frame of one channel.

It depends on that frame and the one before it alone, and so not on how the steps were divided into blocks.
"""

import numpy as np

from gridshard.grids.grid import Grid

TURNS = ("upside down", "rolled by half the globe", "upside down and rolled by half the globe")
_OF_VALUES = ("count", "mean", "std", "low", "high")
TRACE = np.dtype(
    [
        ("count", "u4"),  # cells with a value
        *((name, "f4") for name in _OF_VALUES[1:]),
        # The rest are of the change from the step before. They are NaN where a step follows none.
        ("change", "f4"),  # its root mean square
        ("least_change", "f4"),
        ("most_change", "f4"),
        ("misfits", "f4", 1 + len(TURNS)),  # between the two thumbnails: as they are, and after each turn
    ]
)
_BANDS, _SECTORS = 12, 24  # a thumbnail's rows and columns; both are even
_MOST_ROWS_PER_BAND = 4
_WAITING_CELLS = 20_000


def empty_traces(shape: tuple[int, ...]) -> np.ndarray:
    traces = np.zeros(shape, TRACE)
    for name in (TRACE.names or ())[1:]:
        traces[name] = np.nan
    return traces


def note_values(traces: np.ndarray, wanted: np.ndarray, by_frame: np.ndarray) -> None:
    for name, values in zip(_OF_VALUES, by_frame, strict=True):
        traces[name][wanted] = values


def note_changes(traces: np.ndarray, wanted: np.ndarray, by_frame: np.ndarray) -> None:
    _, mean, std, low, high = by_frame
    with np.errstate(over="ignore"):
        for name, values in ("change", np.hypot(mean, std)), ("least_change", low), ("most_change", high):
            traces[name][wanted] = values


class Thumbnails:
    """Means over a few rows and a sector each. They lie so that turning a frame turns its thumbnail alike."""

    def __init__(self, grid: Grid) -> None:
        (ny, nx), self._periodic = grid.shape, grid.periodic
        self._bands = min(_BANDS, ny // 2 * 2)
        upper = self._bands // 2 * min(max(ny // 48, 1), _MOST_ROWS_PER_BAND)
        rows = ((np.arange(upper) + 0.5) * (ny // 2) / upper).astype(np.intp)
        self._rows = np.r_[rows, ny - 1 - rows[::-1]]
        starts = np.unique(np.arange(_SECTORS // 2) * (nx // 2) // (_SECTORS // 2))
        self._starts = np.r_[starts, starts + nx // 2]
        self._cells = np.diff(self._starts, append=nx).astype(np.float32) * (len(self._rows) // self._bands)

    @staticmethod
    def suit(grid: Grid) -> bool:
        return min(grid.shape) >= 2

    def of(self, frames: np.ndarray) -> np.ndarray:
        """From (..., y, x). Where a mask covers a cell, it is made to stand out, since masks turn too."""
        rows = frames.take(self._rows, -2)
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            means = self._sums(rows) / self._cells
            if np.isfinite(means).all():
                return means
            valid = np.isfinite(rows)
            counts = self._sums(valid.astype(np.float32))
            means, known = self._sums(np.where(valid, rows, 0)) / counts, counts > 0
            level = np.sum(means, (-2, -1), keepdims=True, where=known) / known.sum(
                (-2, -1), np.float32, keepdims=True
            )
            reach = np.max(np.abs(means - level), (-2, -1), keepdims=True, where=known, initial=0)
            return np.where(known, means, level - reach)

    def _sums(self, rows: np.ndarray) -> np.ndarray:
        rows_per_band = len(self._rows) // self._bands
        bands = sum(
            (rows[..., n::rows_per_band, :] for n in range(1, rows_per_band)), rows[..., ::rows_per_band, :]
        )
        return np.add.reduceat(bands, self._starts, -1)

    def misfits(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """(..., 4): the RMS distance between thumbnails as they are, and after each of TURNS."""
        found = np.full((*after.shape[:-2], 1 + len(TURNS)), np.nan, np.float32)
        forms = [after, after[..., ::-1, :]]
        if self._periodic:
            forms += [np.roll(form, after.shape[-1] // 2, -1) for form in forms]
        with np.errstate(invalid="ignore", over="ignore"):
            for n, form in enumerate(forms):
                found[..., n] = np.sqrt(np.square(form - before).reshape(*after.shape[:-2], -1).mean(-1))
        return found


class MisfitNotes:
    """Notes the misfits of some members' frames. It waits for many steps, since each call to NumPy costs."""

    def __init__(self, thumbnails: Thumbnails, traces: np.ndarray, changed: np.ndarray) -> None:
        """`traces` is (time, member, channel), and `changed` says which frames follow another."""
        self._thumbnails, self._traces, self._changed = thumbnails, traces, changed
        self._waiting: list[np.ndarray] = []  # from the step before `_done` on
        self._done = self._added = 0

    def add(self, frames: np.ndarray) -> None:
        """The next steps, as (time, member, channel, y, x)."""
        small = self._thumbnails.of(frames)
        self._waiting += [small] if self._waiting else [small[:1], small]
        self._added += len(small)
        if self._added == len(self._traces) or (self._added - self._done) * small[0].size >= _WAITING_CELLS:
            small, steps = np.concatenate(self._waiting), slice(self._done, self._added)
            misfits = self._thumbnails.misfits(small[:-1], small[1:])
            self._traces[steps]["misfits"] = np.where(self._changed[steps, :, None, None], misfits, np.nan)
            self._waiting, self._done = [small[-1:]], self._added
