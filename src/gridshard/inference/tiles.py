"""Cutting a sample of whole frames into tiles that cover the same ground in each of its features."""

import math
from collections.abc import Sequence

import numpy as np

from gridshard.config.datasets import Patched
from gridshard.errors import GridshardError, about, whole_number
from gridshard.inference.candidates import Candidates
from gridshard.sampling.nesting import coarsenings
from gridshard.sampling.patches import Placement, cut_patch, find_corners

Pair = tuple[int, int]  # for rows, and for columns


def as_pair(name: str, given: int | Sequence[int]) -> Pair:
    sides = list(given) if isinstance(given, Sequence) else [given, given]
    if len(sides) != 2:
        raise GridshardError(f"`{name}` is {given!r}. Give rows and columns, as in [256, 256].")
    return whole_number(name, sides[0], 1), whole_number(name, sides[1], 1)


class Tiles:
    """`size` and `stride` count cells of the first field's grid, as `patch` does."""

    def __init__(
        self, candidates: Candidates, features: Sequence[str], size: Pair, stride: Pair | None
    ) -> None:
        metadata, dataset = candidates.metadata, candidates.metadata.dataset_config
        if not isinstance(dataset, Patched):
            raise GridshardError(f"the kind {dataset.kind} has no patches. Leave out `tile`.")
        self._metadata, first = metadata, metadata.recipe.fields[0].source
        self._grid, self._size = metadata.source_grid(first), size
        with about("`tile` is a patch"):
            coarsenings(
                [
                    candidates.sources[name].timeline
                    for name in (first, *(metadata.array(each)[1].source for each in features))
                ]
            )
        shapes = np.array([metadata.grid(each)[0].shape for each in features])
        down, across = (
            math.lcm(*(side // math.gcd(side, own) for own in shapes[:, axis].tolist()))
            for axis, side in enumerate(self._grid.shape)
        )
        edges = down, across  # every so many cells, all the grids have one
        stride = stride or (dataset.stride if size == dataset.patch else None)
        stride = stride or (max(1, size[0] // (2 * down)) * down, max(1, size[1] // (2 * across)) * across)
        for name, sides in ("tile", size), ("stride", stride):
            if np.mod(sides, edges).any():
                raise GridshardError(
                    f"`{name}` would cut through cells of the coarsest grid. Give multiples of {list(edges)}."
                )
        if np.greater(size, self._grid.shape).any():
            raise GridshardError(
                f"`tile` is larger than the grid, {list(self._grid.shape)}. Give a smaller one, or none."
            )
        if np.greater(stride, size).any():
            raise GridshardError(
                f"tiles of {list(size)} that are {list(stride)} apart leave holes. Give a smaller `stride`."
            )
        with about("`tile` is a patch"):
            corners = find_corners(self._grid, Placement(size, stride=stride))
        self.corners: list[Pair] = list(
            zip(*(each.tolist() for each in corners.numbered(np.arange(len(corners)))), strict=True)
        )

    def in_cells_of(self, feature: str, sides: Pair) -> Pair:
        own, first = self._metadata.grid(feature)[0].shape, self._grid.shape
        return sides[0] * own[0] // first[0], sides[1] * own[1] // first[1]

    def size_of(self, feature: str) -> Pair:
        return self.in_cells_of(feature, self._size)

    def cut(self, feature: str, sample: np.ndarray, corners: Sequence[Pair]) -> np.ndarray:
        """A batch of tiles, with the feature's own order of axes."""
        axes = self._metadata.features[feature].axes
        plane = axes.index("y"), axes.index("x")
        frame, size = np.moveaxis(sample, plane, (-2, -1)), self.size_of(feature)
        tiles = (cut_patch(frame, *self.in_cells_of(feature, each), size) for each in corners)
        return np.array([np.moveaxis(each, (-2, -1), plane) for each in tiles])
