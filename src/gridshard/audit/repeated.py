"""Steps that equal the one before, in a channel that otherwise always changes."""

from collections.abc import Iterator

import numpy as np

from gridshard.audit.history import History, Stretch, near, runs_of

_LEAST_CELLS = 8  # with fewer cells, rounded values may stay the same by chance


def find(history: History) -> Iterator[Stretch]:
    same_cells = history.count == np.r_[0, history.count[:-1]]
    repeats = (history.change == 0) & same_cells & history.varies & history.sound
    changing = (history.change > 0) & history.varies & np.r_[False, history.varies[:-1]]
    stretches = runs_of(repeats)
    is_rare = len(stretches) <= max(3, 0.02 * len(history)) and 2 * repeats.sum() <= changing.sum()
    if not stretches or not is_rare or changing.sum() < 3 or _only_some_cells_move(history, changing):
        return
    spread = np.fmax(history.std, np.r_[np.nan, history.std[:-1]])
    pace = np.where(changing, history.change / np.where(spread > 0, spread, np.inf), np.nan)
    usual_pace, large_spread = np.median(pace[changing]), np.quantile(spread[changing], 0.9, method="lower")
    for first, end in stretches:
        mean, low, high = history.mean[first], history.low[first], history.high[first]
        # Ice that fills every cell of the sea, and the last drizzle in a packed file, have two values.
        has_two_values = history.std[first] ** 2 > 0.999 * (high - mean) * (mean - low)
        is_faint = history.is_intermittent and history.std[first] < 0.02 * large_spread
        comes_to_rest = near(pace, first, end).min(initial=np.inf) < 0.1 * usual_pace
        if history.count[first] >= _LEAST_CELLS and not (has_two_values or is_faint or comes_to_rest):
            yield Stretch("repeated", first, end, "is exactly as at the step before")


def _only_some_cells_move(history: History, changing: np.ndarray) -> bool:
    """Whether some cells change one way and the rest stay, as in a snow pack. Such a field may rest."""
    ends = np.abs([history.least_change[changing], history.most_change[changing]])
    one_way = ends.min(0) <= 0.01 * ends.max(0)
    return bool((one_way.mean() > 0.5 and not _is_forgetful(history, changing)) or history.only_grows)


def _is_forgetful(history: History, changing: np.ndarray) -> bool:
    """Whether each step is nearly unrelated to the last, as with showers. Those never repeat exactly."""
    return bool(
        np.median(history.change[changing] / history.std[changing].clip(1e-300)) > 0.8
        and history.is_intermittent
    )
