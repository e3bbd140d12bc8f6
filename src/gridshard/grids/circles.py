"""Circles around cells, to find the few cells that another one may touch."""

from collections.abc import Iterator

import numpy as np

from gridshard.grids.points import search_tree

_PAIRS_AT_ONCE = 2**16


def circles_around(outlines: np.ndarray) -> np.ndarray:
    """From (cell, point, 3) unit vectors to (cell, 4): a centre, and the chord to the farthest point."""
    centres = outlines.sum(1)
    centres /= np.linalg.norm(centres, axis=-1, keepdims=True)
    apart = outlines - centres[:, None]
    return np.column_stack([centres, np.sqrt(np.einsum("npc,npc->np", apart, apart).max(1))])


class Circles:
    """Circles of like size share a search tree, so that a few large ones do not widen every search."""

    def __init__(self, circles: np.ndarray) -> None:
        self._radii = circles[:, 3]
        self._trees = [
            (members, search_tree(circles[members, :3]), self._radii[members].max())
            for members in _by_size(self._radii)
        ]

    def touching(self, others: np.ndarray, first: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the pairs of circles that touch, in batches: indices into these circles, and into `others`.

        `first` is added to the indices into `others`. All the pairs of any one of `others` are in the same
        batch.
        """
        groups = [(theirs, search_tree(others[theirs, :3])) for theirs in _by_size(others[:, 3])]
        searches = [
            (ours, tree, theirs, their_tree, largest + others[theirs, 3].max())
            for ours, tree, largest in self._trees
            for theirs, their_tree in groups
        ]
        # Around a grid's pole, the circle of each thin cell touches thousands of others.
        count = sum(tree.count_neighbors(their_tree, reach) for _, tree, _, their_tree, reach in searches)
        if count > _PAIRS_AT_ONCE and len(others) > 1:
            size = max(1, len(others) * _PAIRS_AT_ONCE // (2 * count))
            for start in range(0, len(others), size):
                yield from self.touching(others[start : start + size], first + start)
            return
        pairs = [np.zeros((2, 0), np.intp)]
        for ours, tree, theirs, their_tree, reach in searches:
            found = tree.sparse_distance_matrix(their_tree, reach, output_type="ndarray")
            own, other = ours[found["i"]], theirs[found["j"]]
            pairs.append(np.array([own, first + other])[:, found["v"] <= self._radii[own] + others[other, 3]])
        yield tuple(np.concatenate(pairs, 1))


def _by_size(radii: np.ndarray) -> Iterator[np.ndarray]:
    """Groups whose radii differ by less than a factor of the root of 2."""
    sizes = np.floor(2 * np.log2(radii.clip(1e-12)))
    return (np.flatnonzero(sizes == size) for size in np.unique(sizes))
