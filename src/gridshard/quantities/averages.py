"""Means of directions and of classes, whose numbers cannot be added up.

Each is split into parts that can be: a direction into its sine and cosine, and a class into a field of 0 and
1 for each class. Any mean, over cells or over steps, is taken of the parts, and those are joined again.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from gridshard.quantities.quantity import Quantity

Part = tuple[float, np.ndarray]  # a key, and an array that has NaN where the value is missing
_TIE = 1e-9  # shares that differ by less are equal


def averaged(quantity: Quantity, mean: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """`mean` takes a weighted mean of plain numbers."""
    return joined(quantity, ((key, mean(part)) for key, part in parts_of(quantity, values)))


def between(
    quantity: Quantity, first: np.ndarray, second: np.ndarray, weight: np.ndarray | float
) -> np.ndarray:
    """Linear interpolation, in which `second` has the share `weight`. Of two classes, it gives the nearer."""
    if quantity.averages_plainly:
        return first + weight * (second - first)
    return averaged(quantity, lambda part: part[0] + weight * (part[1] - part[0]), np.stack([first, second]))


def parts_of(quantity: Quantity, values: np.ndarray) -> Iterator[Part]:
    if quantity.averages_plainly:
        yield 0, values
        return
    valid = np.isfinite(values)
    if quantity.kind == "direction":
        radians = np.where(valid, values, np.nan).astype(np.float64) * (2 * np.pi / quantity.turn)
        yield from ((0, np.sin(radians)), (1, np.cos(radians)))
        return
    classes = np.rint(values)
    for label in np.unique(classes[valid]).tolist() or [0]:
        yield label, np.where(valid, classes == label, np.float32(np.nan))


def joined(quantity: Quantity, means: Iterable[Part]) -> np.ndarray:
    """`means` come in the order of their keys. Of classes that are equally common, the lowest wins."""
    if quantity.averages_plainly:
        ((_, mean),) = means
        return mean
    if quantity.kind == "direction":
        (_, sine), (_, cosine) = means
        return within_circle(quantity, np.arctan2(sine, cosine) * (quantity.turn / (2 * np.pi)))
    commonest, largest = np.zeros(()), np.full((), -np.inf)
    for label, share in means:
        commonest = np.where(share > largest + _TIE, label, commonest)
        largest = np.maximum(largest, share)
    return np.where(np.isnan(largest), np.nan, commonest)


def within_circle(quantity: Quantity, directions: np.ndarray) -> np.ndarray:
    """Float32 from 0 up to, and not including, a full circle."""
    wrapped = (directions % quantity.turn).astype(np.float32)
    return np.where(wrapped >= np.float32(quantity.turn), np.float32(0), wrapped)


def subtract(quantity: Quantity, later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Directions differ the shorter way round: from 350 to 10 degrees is +20."""
    change = later - earlier
    if quantity.kind != "direction":
        return change
    return change - quantity.turn * np.floor(change / quantity.turn + 0.5)
