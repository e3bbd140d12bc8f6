"""The number of scored cells, over the number of cells that the truth has."""

import numpy as np

from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms:
    return [case.count(case.scored), case.count(np.isfinite(case.truth))]


def score(scored: np.ndarray, observed: np.ndarray) -> np.ndarray:
    return scored / observed
