"""Steps that are missing or have one value in every cell, in a channel whose other steps vary."""

from collections.abc import Iterator

import numpy as np

from gridshard.audit.history import NEIGHBOURS, History, Stretch, near, runs_of

_MOST_FLAT_VALUES = 50  # a channel whose flat steps have more different values than this is flat by nature
_ABRUPT = 1.5  # a field vanishes abruptly if it loses this many times as much as at any other step
_WINDOW = 50  # the least steps on each side whose changes are compared with that loss
_RARE = 5  # and the field must be there for this many times as long as it is gone


def find(history: History) -> Iterator[Stretch]:
    if np.count_nonzero(history.varies) >= 3:
        yield from _missing_steps(history)
        yield from _flat_steps(history)


def _missing_steps(history: History) -> Iterator[Stretch]:
    empty = history.count == 0
    counts = np.unique(history.count[~empty])
    # Some fields exist only at times, such as the height of clouds, or a visible band by day.
    comes_and_goes = len(counts) > 2 and counts[0] < 0.7 * counts[-1]
    if not comes_and_goes and not _recurs(empty, history, 0.1):
        yield from (Stretch("blank", first, end, "has no value") for first, end in runs_of(empty))


def _flat_steps(history: History) -> Iterator[Stretch]:
    flat = history.low == history.high
    values = np.unique(history.low[flat])
    # Packed files each round 0 in their own way, so values that nearly agree count as one.
    groups = np.split(values, np.flatnonzero(np.diff(values) > 1e-3 * history.span) + 1)
    for group in groups if len(values) > 0 and len(groups) <= _MOST_FLAT_VALUES else ():
        marked, value = flat & (history.low >= group[0]) & (history.low <= group[-1]), float(np.median(group))
        if _recurs(marked, history, 0.2):  # such as every night
            continue
        if history.touches(value, -1) or history.touches(value, 1):
            # Rain and ice are 0 in many cells, so 0 everywhere is damage only if the field cannot get there.
            amounts = np.where(history.varies, np.hypot(history.mean - value, history.std), np.nan)
            runs = [run for run in runs_of(marked) if _vanishes_abruptly(history, amounts, *run)]
        elif _is_within_reach(history, value, marked):
            continue
        else:
            runs = [run for run in runs_of(marked) if not _is_faded_into(history, value, *run)]
        yield from (Stretch("blank", first, end, f"is {value:.6g} everywhere") for first, end in runs)


def _recurs(marked: np.ndarray, history: History, share: float) -> bool:
    """Whether the marked steps are at least this share of all steps, and come again and again."""
    return marked.mean() >= share and len(runs_of(marked, history.follows)) >= 4


def _vanishes_abruptly(history: History, amounts: np.ndarray, first: int, end: int) -> bool:
    """Whether a field that is plentiful and steady all around these steps is wholly gone in them.

    `amounts` has each step's root mean square distance from the flat value: how much ice or rain there is.
    A sea that thaws loses its ice little by little, and the amount of rain in a region changes a lot from
    any step to the next. The ice or the rain of the whole globe does neither.
    """
    around = near(amounts, first, end)
    if len(around) < max(4, 0.75 * (min(first, NEIGHBOURS) + min(len(history) - end, NEIGHBOURS))):
        return False
    if not history.follows[first]:
        # With no step before it, this may be the time before the first snow, or across a gap another season.
        is_lone_step = end == first + 1 < len(history) and history.follows[end]
        if not is_lone_step or history.only_grows:
            return False
    least_steps = _RARE * (end - first)
    window = slice(max(0, first - max(_WINDOW, least_steps)), end + max(_WINDOW, least_steps))
    changes = np.abs(np.diff(amounts[window]))[history.follows[window][1:]]
    changes = changes[np.isfinite(changes)]
    if len(changes) < least_steps:  # it may be one of the seasons of a short archive
        return False
    # The fewer changes there are to go by, the more their largest understates what the field can do.
    return bool(around.min() > (_ABRUPT + 30 / len(changes)) * changes.max())


def _is_within_reach(history: History, value: float, marked: np.ndarray) -> bool:
    """Whether sound data may have this value in every cell: an overcast sky, or a few rounded cells."""
    low, high = np.quantile(history.mean[history.count > 0], [0.1, 0.9], method="nearest")
    means, spreads = history.mean[history.varies], history.std[history.varies]
    # Where all cells rise and fall together, they may well reach a bound together.
    mean_comes_near = np.abs(means - value).min() <= 0.3 * np.ptp(np.quantile(means, [0.05, 0.95]))
    if mean_comes_near and (history.is_outermost(value, -1) or history.is_outermost(value, 1)):
        return True
    has_few_cells = np.median(history.count[marked]) <= 9
    cells_may_agree = has_few_cells or np.quantile(spreads, 0.02) < 0.1 * np.median(spreads)
    reach = 2 * history.span + 2 * (high - low) * (marked.mean() < 0.1)
    return bool(cells_may_agree and history.bounds[0] - reach <= value <= history.bounds[1] + reach)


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
