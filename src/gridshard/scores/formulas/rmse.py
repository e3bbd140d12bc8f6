"""`sqrt(mean <(f - o)^2>)`. The root comes last. An ensemble's f is the mean of its members."""

import numpy as np

from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms:
    return case.over_starts(case.map_mean(case.error**2))


def score(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.sqrt(total / weight)
