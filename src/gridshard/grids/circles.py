"""Circles around cells, to find the few cells that another one may touch."""

from collections.abc import Iterator

import numpy as np

from gridshard.grids.points import search_tree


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

    def touching(self, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of one of these circles and one of the others that touch, as their positions."""
        pairs = [np.zeros((2, 0), np.intp)]
        for theirs in _by_size(others[:, 3]):
            their_tree, their_radii = search_tree(others[theirs, :3]), others[theirs, 3]
            for ours, tree, largest in self._trees:
                reach = largest + their_radii.max()
                found = tree.sparse_distance_matrix(their_tree, reach, output_type="ndarray")
                found = found[found["v"] <= self._radii[ours[found["i"]]] + their_radii[found["j"]]]
                pairs.append(np.array([ours[found["i"]], theirs[found["j"]]]))
        return tuple(np.concatenate(pairs, 1))


def _by_size(radii: np.ndarray) -> Iterator[np.ndarray]:
    """Groups whose radii differ by less than a factor of the root of 2."""
    sizes = np.floor(2 * np.log2(radii.clip(1e-12)))
    return (np.flatnonzero(sizes == size) for size in np.unique(sizes))
