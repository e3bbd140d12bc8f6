"""`sqrt(mean <v>)`, where v is the variance of the M members, with M - 1 below its sum."""

import numpy as np

from gridshard.quantities.averages import subtract
from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms | None:
    if (count := case.members.shape[1]) < 2:
        return None
    squares = sum(subtract(case.quantity, case.members[:, n], case.mean) ** 2 for n in range(count))
    return case.over_starts(case.map_mean(np.asarray(squares)) / (count - 1))


def score(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.sqrt(total / weight)
