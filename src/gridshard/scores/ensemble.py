"""What the scores need of an ensemble in each cell. They are found together, in one pass over its members."""

import itertools
from typing import NamedTuple

import numpy as np

from gridshard import native
from gridshard.quantities.averages import averaged, subtract
from gridshard.quantities.quantity import Quantity

_MOST_PAIRED = 200  # members. The kernel goes through all pairs, so for more it is quicker to sort them


class EnsembleMaps(NamedTuple):
    """Each is float32 (start, y, x)."""

    mean: np.ndarray  # the mean direction, or the commonest class. It is not finite where a member is not
    variance: np.ndarray  # of the M members, with M - 1 below its sum
    crps: np.ndarray  # the fair one


def ensemble_maps(quantity: Quantity, members: np.ndarray, truth: np.ndarray) -> EnsembleMaps:
    """`members` is (start, member, y, x), with two members or more."""
    count = members.shape[1]
    if native.kernels and quantity.averages_plainly and count <= _MOST_PAIRED:
        found = EnsembleMaps(*np.empty((3, *truth.shape), np.float32))
        for start, observed in enumerate(np.ascontiguousarray(truth, np.float32)):
            planes = [np.require(plane, np.float32, ["C", "A"]) for plane in members[start]]
            addresses = np.array([plane.ctypes.data for plane in planes])
            results = (maps[start] for maps in found)
            native.kernels.ensemble_maps(addresses, count, observed, observed.size, *results)
        return found
    mean = averaged(quantity, lambda part: part.mean(1, np.float64), members).astype(np.float32)
    squares = sum(subtract(quantity, members[:, n], mean) ** 2 for n in range(count))
    errors = subtract(quantity, members, truth[:, None])
    off = sum(np.abs(errors[:, n]) for n in range(count))
    if quantity.kind == "direction":
        pairs = itertools.combinations(np.moveaxis(errors, 1, 0), 2)
        apart = sum(np.abs(subtract(quantity, one, other)) for one, other in pairs)
    else:  # in order, member n lies above n others and below the rest
        errors.sort(1)
        apart = sum((2 * n - count + 1) * errors[:, n] for n in range(count))
    return EnsembleMaps(
        mean, np.asarray(squares / (count - 1)), np.asarray((off - apart / (count - 1)) / count)
    )
