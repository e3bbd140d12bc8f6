"""Each row's one-sided power by wavenumber. From wavenumber 1 on, it adds up to the row's variance.

Rows are averaged by area, and members count singly. A row counts if all of it is scored and in the region.
"""

import numpy as np

from gridshard.scores.case import Case, Terms


def terms(case: Case) -> Terms:
    width, count = case.truth.shape[2], case.members.shape[1]
    rows = (case.areas.weights.mean(2) * case.areas.inside.all(2)) * case.scored[:, None].all(3)
    # Each wavenumber but the first and the Nyquist one also stands for its negative.
    sides = np.where(2 * np.arange(width // 2 + 1) % width == 0, 1, 2)
    total = np.zeros((*rows.shape[:2], len(sides)))
    for member in range(count):
        values = np.where(case.scored, case.members[:, member], np.float64(0))
        total += np.einsum("sry,syk->srk", rows, np.abs(np.fft.rfft(values, norm="forward")) ** 2)
    return [sides * total, np.broadcast_to(count * rows.sum(2, np.float64, keepdims=True), total.shape)]


def score(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return total / weight
