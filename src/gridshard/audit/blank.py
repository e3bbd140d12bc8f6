"""Steps with one value or none, where other steps vary."""

from collections.abc import Iterator

import numpy as np

from gridshard.audit.history import History, Stretch, near, runs_of

_MOST_LEVELS = 50  # a channel whose flat steps have more different values is flat by nature


def find(history: History) -> Iterator[Stretch]:
    if np.count_nonzero(history.varies) < 3:
        return
    empty = history.count == 0
    # Such as the height of clouds, or a visible band at night.
    counts = np.unique(history.count[~empty])
    comes_and_goes = len(counts) > 2 and counts[0] < 0.7 * counts[-1]
    if not comes_and_goes and not _recurs(empty, history, 0.1):
        yield from (Stretch("blank", *each, "has no value") for each in runs_of(empty))
    flat = history.low == history.high
    levels = np.unique(history.low[flat])
    # A file that is packed on its own has a 0 of its own.
    groups = np.split(levels, np.flatnonzero(np.diff(levels) > 1e-3 * history.span) + 1)
    for group in groups if len(levels) > 0 and len(groups) <= _MOST_LEVELS else ():
        marked, value = flat & (history.low >= group[0]) & (history.low <= group[-1]), float(np.median(group))
        if not _is_natural(history, value, marked):
            for first, end in runs_of(marked):
                if not _is_faded_into(history, value, first, end):
                    yield Stretch("blank", first, end, f"is {value:.6g} everywhere")


def _recurs(marked: np.ndarray, history: History, share: float) -> bool:
    return marked.mean() >= share and len(runs_of(marked, history.follows)) >= 4


def _is_natural(history: History, value: float, marked: np.ndarray) -> bool:
    """A dry day, a night or a sky full of cloud; or a few cells that are rounded to the same value."""
    if history.touches(value, -1) or history.touches(value, 1) or _recurs(marked, history, 0.2):
        return True
    low, high = np.quantile(history.mean[history.count > 0], [0.1, 0.9], method="nearest")
    means, spreads = history.mean[history.varies], history.std[history.varies]
    # Where all cells rise and fall together, they may well reach a bound together.
    is_in_reach = np.abs(means - value).min() <= 0.3 * np.ptp(np.quantile(means, [0.05, 0.95]))
    if is_in_reach and (history.is_outermost(value, -1) or history.is_outermost(value, 1)):
        return True
    is_few = np.median(history.count[marked]) <= 9 or np.quantile(spreads, 0.02) < 0.1 * np.median(spreads)
    reach = 2 * history.span + 2 * (high - low) * (marked.mean() < 0.1)
    return bool(is_few and history.bounds[0] - reach <= value <= history.bounds[1] + reach)


def _is_faded_into(history: History, value: float, first: int, end: int) -> bool:
    """Whether a bound is reached by an ordinary change, as at dusk, or at the start of a running total."""
    if not history.is_outermost(value, -1) and not history.is_outermost(value, 1):
        return False
    beside = [n for n in (first - 1, end) if 0 <= n < len(history) and history.varies[n]]
    window = slice(max(0, first - 9), end + 9)
    varies = history.varies[window]
    ordinary = np.where(varies & np.r_[False, varies[:-1]], history.change[window], np.nan)
    ordinary = near(ordinary, first - window.start, end - window.start)
    distance = np.hypot(history.mean[beside] - value, history.std[beside]).min(initial=np.inf)
    return bool(distance <= 1.5 * ordinary.max(initial=0))
