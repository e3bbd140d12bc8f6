"""The fair CRPS of M members: `mean <sum abs(f_i - o) / M - sum abs(f_i - f_j) / (2 M (M - 1))>`.

The second sum is over all i and j. With one member there is none, and the score is the absolute error.
"""

import itertools

import numpy as np

from gridshard.quantities.averages import subtract
from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms:
    count = case.members.shape[1]
    errors = subtract(case.quantity, case.members, case.truth[:, None])
    off = sum(np.abs(errors[:, n]) for n in range(count))
    if case.quantity.kind == "direction":
        pairs = itertools.combinations(np.moveaxis(errors, 1, 0), 2)
        apart = sum(np.abs(subtract(case.quantity, one, other)) for one, other in pairs)
    else:  # in order, member n lies above n others and below the rest
        errors.sort(1)
        apart = sum((2 * n - count + 1) * errors[:, n] for n in range(count))
    return case.over_starts(case.map_mean(np.asarray(off / count - apart / max(1, count * (count - 1)))))


def score(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return total / weight
