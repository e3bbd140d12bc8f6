"""`mean <f == o>`, where an ensemble's f is its commonest class."""

import numpy as np

from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms:
    return case.over_starts(case.map_mean(np.rint(case.mean) == np.rint(case.truth)))


def score(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return total / weight
