"""Files that start at another level or spread, as when the units change under the same label."""

import itertools
from collections.abc import Iterator

import numpy as np

from gridshard.audit.history import History, Stretch

_WINDOW = 100  # steps on each side whose levels are compared
_LEAST_STEPS = 4  # fewer steps at another level are outliers, unless they make up a whole file
_LEAST_ERRATIC_STEPS = 20
_MOST_EDGES = 10_000


def find(history: History) -> Iterator[Stretch]:
    usable = history.sound & (history.count > 0)
    for_spread = np.flatnonzero(usable & (history.std > 0))
    found = set(_jumps(history, for_spread, np.log(history.std[for_spread]), is_spread=True))
    if not _is_erratic(history):
        steps = np.flatnonzero(usable)
        found |= set(_jumps(history, steps, history.mean[steps], is_spread=False))
    edges = [0, *sorted(found), len(history)]
    for before, at, after in zip(edges, edges[1:], edges[2:], strict=False):
        sides = slice(max(before, at - _WINDOW), at), slice(at, min(after, at + _WINDOW))
        if all(usable[side].any() for side in sides):
            levels = [
                [np.median(values[side][usable[side]]) for values in (history.mean, history.std)]
                for side in sides
            ]
            shorter = (before, at) if at - before < after - at else (at, after)
            yield Stretch("jump", at, at + 1, _described(*levels[0], *levels[1]), shorter)


def _jumps(history: History, steps: np.ndarray, values: np.ndarray, is_spread: bool) -> Iterator[int]:
    """The steps at which `values` jump to another level. They are means, or the logarithms of stds."""
    if len(steps) < (_LEAST_ERRATIC_STEPS if _is_erratic(history) else 4):
        return
    sizes = np.abs(np.diff(values))
    usual = np.quantile(sizes, 0.9) if len(sizes) >= 30 else 2 * np.median(sizes)
    frame_std = np.minimum(history.std[steps[1:]], history.std[steps[:-1]])
    # A jump must be larger after a gap, which may span seasons, and in a field that changes only with files.
    is_doubtful = (np.diff(steps) == 1) & ~history.follows[steps[1:]] | (usual == 0)
    if is_spread:
        least = np.log(np.where(is_doubtful, 8, 1.5).clip(20 * _is_erratic(history)))
    else:
        least = frame_std * np.where(is_doubtful, 5, 0.5)
    abrupt = np.flatnonzero((sizes > least) & (sizes > 4 * usual))
    if len(abrupt) > _MOST_EDGES:
        return
    edges = [n + 1 for n in abrupt.tolist() if _starts_file(history, steps[n], steps[n + 1])]
    parts = list(itertools.pairwise([0, *edges, len(steps)]))
    parts = [part for part in parts if _is_long_enough(history, steps[part[0] : part[1]])]
    for (first, end), (start, stop) in itertools.pairwise(parts):
        before, after = (
            np.quantile(side, [0, 1] if _is_erratic(history) else [0.1, 0.9], method="nearest")
            for side in (values[max(first, end - _WINDOW) : end], values[start : min(stop, start + _WINDOW)])
        )
        gap, widths = max(after[0] - before[1], before[0] - after[1]), (np.ptp(before), np.ptp(after))
        # If the units differ by a factor, the side with the larger values also varies more.
        width = max(widths) if is_spread else np.sqrt(widths[0] * widths[1])
        if gap > max(4 * width, 3 * usual, least[start - 1]):
            yield _first_of_file(history, steps[start - 1], steps[start])


def _is_erratic(history: History) -> bool:
    """Whether one storm may change the channel's level for good, as with snow or a running total."""
    return history.is_intermittent or history.only_grows


def _starts_file(history: History, before: int, step: int) -> bool:
    return _first_of_file(history, before, step) > before


def _first_of_file(history: History, before: int, step: int) -> int:
    """The last step after `before`, up to `step`, that starts a file. If none does, `before`."""
    return next((n for n in range(step, before, -1) if history.starts_file(n)), int(before))


def _is_long_enough(history: History, steps: np.ndarray) -> bool:
    if len(steps) >= _LEAST_STEPS:
        return True
    return len(steps) > 1 and not any(map(history.starts_file, steps[1:].tolist()))


def _described(mean_before: float, std_before: float, mean: float, std: float) -> str:
    if std_before and std and not 2 / 3 < std / std_before < 1.5:
        return (
            f"has {std / std_before:.3g} times the spread of the file before, "
            f"and the mean {mean:.4g} against {mean_before:.4g}"
        )
    return f"has the mean {mean:.4g}, against {mean_before:.4g} in the file before"
