"""`sqrt(mean <v>)`, where v is the variance of the M members, with M - 1 below its sum."""

import numpy as np

from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms | None:
    return case.over_starts(case.map_mean(case.ensemble.variance)) if case.ensemble else None


def score(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.sqrt(total / weight)
