"""`hits / (hits + misses + false alarms)`, counted over all starts and members, without areas."""

import numpy as np

from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms:
    hits, either = np.zeros((2, len(case.truth), len(case.areas.inside), len(case.thresholds)))
    for n in np.flatnonzero(np.isfinite(case.thresholds)):
        forecast, observed = case.events(case.thresholds[n])
        hits[..., n], either[..., n] = (
            case.count((forecast & observed).sum(1)),
            case.count((forecast | observed).sum(1)),
        )
    return [hits, either]


def score(hits: np.ndarray, either: np.ndarray) -> np.ndarray:
    return hits / either
