"""Cutting a sample of whole frames into tiles that cover the same ground in each of its features."""

from collections.abc import Sequence

import numpy as np

from gridshard.config.datasets import Patched
from gridshard.errors import GridshardError, about, whole_number
from gridshard.inference.candidates import Candidates
from gridshard.sampling.nesting import Pair, coarsenings, common_edges
from gridshard.sampling.patches import Placement, cut_patch, find_corners

_AS_PATCHES = "`tile` follows the rules of a dataset's `patch`"


def rows_and_columns(name: str, given: int | Sequence[int]) -> Pair:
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
            raise GridshardError(
                f"a dataset of `kind: {dataset.kind}` has no patches, so it cannot be tiled. Leave out "
                "`tile`."
            )
        self._metadata, first = metadata, metadata.recipe.fields[0].source
        self._grid, self._size = metadata.source_grid(first), size
        self._shapes = {name: metadata.grid(name)[0].shape for name in features}
        sources = first, *(metadata.array(name)[1].source for name in features)
        with about(_AS_PATCHES):
            of_first, *of_fields = coarsenings([candidates.sources[name].timeline for name in sources])
        # The `data_LR` of superres is coarser still than the field that it is made from.
        pooled = (metadata.grid(name)[1] for name in features)
        of_features = [(rows * by, cols * by) for (rows, cols), by in zip(of_fields, pooled, strict=True)]
        edges = down, across = common_edges([of_first, *of_features])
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
        with about(_AS_PATCHES):
            corners = find_corners(self._grid, Placement(size, stride=stride))
        self.corners: list[Pair] = list(
            zip(*(positions.tolist() for positions in corners.numbered(np.arange(len(corners)))), strict=True)
        )

    def in_cells_of(self, feature: str, sides: Pair) -> Pair:
        own, first = self._shapes[feature], self._grid.shape
        return sides[0] * own[0] // first[0], sides[1] * own[1] // first[1]

    def size_of(self, feature: str) -> Pair:
        return self.in_cells_of(feature, self._size)

    def cut(self, feature: str, sample: np.ndarray, corners: Sequence[Pair]) -> np.ndarray:
        """A batch of tiles, with the feature's own order of axes."""
        axes = self._metadata.features[feature].axes
        plane = axes.index("y"), axes.index("x")
        frame, size = np.moveaxis(sample, plane, (-2, -1)), self.size_of(feature)
        tiles = (cut_patch(frame, *self.in_cells_of(feature, corner), size) for corner in corners)
        return np.array([np.moveaxis(tile, (-2, -1), plane) for tile in tiles])
