"""`1 - sum (F - O)^2 / sum (F^2 + O^2)`, where F and O are the shares of events in the window around a cell.

The sums are over all scored cells, starts and members, without areas. A window wraps around the globe, and
finds no event beyond any other edge, or in a cell that is not scored.
"""

from functools import partial

import numpy as np
from scipy.ndimage import uniform_filter

from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms:
    shape = len(case.truth), len(case.areas.inside), len(case.thresholds), len(case.windows)
    apart, worst = np.zeros((2, *shape))
    modes = "constant", "wrap" if case.areas.wraps else "constant"
    for n in np.flatnonzero(np.isfinite(case.thresholds)):
        forecast, observed = case.events(case.thresholds[n])
        for k, window in enumerate(case.windows):
            shares = partial(uniform_filter, size=window, output=np.float64, mode=modes, axes=(1, 2))
            theirs = shares(observed[:, 0]) * case.scored
            for member in range(forecast.shape[1]):
                ours = shares(forecast[:, member]) * case.scored
                apart[..., n, k] += case.count((ours - theirs) ** 2)
                worst[..., n, k] += case.count(ours**2 + theirs**2)
    return [apart, worst]


def score(apart: np.ndarray, worst: np.ndarray) -> np.ndarray:
    return 1 - apart / worst
