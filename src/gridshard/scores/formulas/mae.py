"""`mean <abs(f - o)>`."""

import numpy as np

from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms:
    return case.over_starts(case.absolute_error)


def score(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return total / weight
