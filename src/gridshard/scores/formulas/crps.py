"""The fair CRPS of M members: `mean <sum abs(f_i - o) / M - sum abs(f_i - f_j) / (2 M (M - 1))>`.

The second sum is over all i and j. With one member there is none, and the score is the absolute error.
"""

import numpy as np

from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms:
    return case.over_starts(case.map_mean(case.ensemble.crps) if case.ensemble else case.absolute_error)


def score(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return total / weight
