"""`mean [<f'o'> / sqrt(<f'^2> <o'^2>)]`, with f' and o' the anomalies from the climatology, not centred."""

import numpy as np

from gridshard.quantities.averages import subtract
from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms | None:
    if case.climate is None:
        return None
    ours, theirs = (subtract(case.quantity, values, case.climate) for values in (case.mean, case.truth))
    cells = case.scored & np.isfinite(case.climate)
    both, own, observed = (case.map_mean(product, cells) for product in (ours * theirs, ours**2, theirs**2))
    return case.over_starts(both / np.sqrt(own * observed))


def score(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return total / weight
