"""Putting samples in their places on whole frames, one batch at a time."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridshard.errors import GridshardError, unknown
from gridshard.predictions.metadata import CHANNEL_AXES, Metadata
from gridshard.predictions.tensors import integers_of, to_numpy
from gridshard.sampling.recipe import Feature

BLENDS = ("mean", "hann")


@dataclass(frozen=True)
class Frames:
    times: np.ndarray
    members: np.ndarray
    values: np.ndarray  # (time, member, offset, channel, y, x) in physical units, NaN where there is none


class Canvas:
    """A running weighted mean of one feature's tiles for each time and member. It keeps no tile."""

    def __init__(self, metadata: Metadata, name: str, forms: list[Feature], blend: str) -> None:
        if blend not in BLENDS:
            raise unknown("`blend`,", str(blend), BLENDS)
        self._metadata, self._name, self._forms, self._blend = metadata, name, forms, blend
        self._feature, self._field = metadata.values(name)
        if self._field.lagged:
            raise GridshardError(
                f"'{name}' lies a random lag after its anchor, so it has no one time. Use `denormalize`."
            )
        self._grid, self._factor = metadata.grid(name)
        self._means: dict[tuple[int, int], np.ndarray] = {}
        self._weights: dict[tuple[int, int], np.ndarray] = {}  # none for a frame that came whole, so far once
        self._offsets: int | None = None

    def add(self, array: Any, batch: Mapping[str, Any], only_whole_frames: bool = False) -> None:
        """`array` is normalized, and has a sample for each of the batch's."""
        times, members, rows, cols = (integers_of(batch, key) for key in ("time", "member", "row", "col"))
        array, mask = to_numpy(array), batch.get(f"{self._name}_mask")
        if not times.ndim:  # a single sample
            array, mask = array[None], None if mask is None else to_numpy(mask)[None]
        times, members, rows, cols = np.atleast_1d(times, members, rows, cols)
        form, array = self._fitted(array, len(times))
        tiles = _in_order(self._metadata.denormalize(self._name, array, [form]), form)
        if mask is not None:
            tiles = np.where(self._fitted_mask(to_numpy(mask), form, tiles), tiles, np.float32(np.nan))
        if only_whole_frames and tiles.shape[-2:] != self._grid.shape:
            raise GridshardError(f"the samples of '{self._name}' are parts of its grid. Use `stitch`.")
        rows, cols = self._corners(rows, cols, tiles.shape[-2:])
        for own, time, member, row, col in zip(
            tiles, *(each.tolist() for each in (times, members, rows, cols)), strict=True
        ):
            for n, tile in enumerate(own):
                self._place(tile, (time, n if "member" in form.axes else member), row, col)

    def frames(self) -> Frames:
        """Empties the canvas."""
        if not self._means:
            raise GridshardError("there is no tile to stitch. A generator of batches can be used only once.")
        times, members = (np.unique(each) for each in zip(*self._means, strict=True))
        shape = next(iter(self._means.values())).shape
        values = np.empty((len(times), len(members), *shape), np.float32)
        for t, m in np.ndindex(values.shape[:2]):
            key = int(times[t]), int(members[m])
            values[t, m] = self._means.pop(key, np.nan)
            if key in self._weights:
                values[t, m][self._weights.pop(key) == 0] = np.nan
        return Frames(times, members, values)

    def _fitted(self, array: np.ndarray, samples: int) -> tuple[Feature, np.ndarray]:
        """A model may leave out the axis of offsets if it gives only the first."""
        if self._feature.axes[0] == "offset" and array.ndim == len(self._feature.axes):
            array = array[:, None]
        for form in self._forms:
            if array.shape[:1] == (samples,) and array.ndim == 1 + len(form.axes) and self._fits(array, form):
                if form.axes[0] == "offset" and array.shape[1] != (self._offsets or array.shape[1]):
                    raise GridshardError(
                        f"some tiles have {self._offsets} offsets, and some {array.shape[1]}. "
                        "Give all the same."
                    )
                self._offsets = array.shape[1]
                return form, array
        form = self._forms[0]
        raise GridshardError(
            f"a batch of '{self._name}' has the axes {('sample', *form.axes)} and here the shape "
            f"{(samples, *form.shape)}, but the array has {array.shape}. "
            "Pass the batch that it was made from."
        )

    def _fits(self, array: np.ndarray, form: Feature) -> bool:
        found, stored = (dict(zip(form.axes, each, strict=True)) for each in (array.shape[1:], form.shape))
        size = found.get("y"), found.get("x")
        return (
            all(found[axis] == stored[axis] for axis in form.axes if axis in CHANNEL_AXES)
            and ("offset" not in found or array.shape[1] <= (self._feature.shape[0] or 0))
            and size in ((stored.get("y"), stored.get("x")), self._grid.shape)
        )

    def _fitted_mask(self, mask: np.ndarray, form: Feature, tiles: np.ndarray) -> np.ndarray:
        mask = _in_order(mask, form)[:, :, : tiles.shape[2]] if mask.ndim == 1 + len(form.axes) else mask
        if mask.shape != tiles.shape:
            raise GridshardError(
                f"the batch's '{self._name}_mask' does not fit the array. Leave it out of the batch."
            )
        return mask != 0

    def _corners(
        self, rows: np.ndarray, cols: np.ndarray, size: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, cols = self._metadata.recipe.corners(self._field, rows, cols)
        if (rows % self._factor).any() or (cols % self._factor).any():
            raise GridshardError(
                f"the patches of '{self._name}' do not lie on one coarse grid. "
                f"Give the dataset a `patch` and a `stride` that are multiples of {self._factor}."
            )
        rows, cols = rows // self._factor, cols // self._factor
        wraps = self._grid.periodic and (cols < self._grid.shape[1]).all()
        if (rows + size[0] > self._grid.shape[0]).any() or not (
            wraps or (cols + size[1] <= self._grid.shape[1]).all()
        ):
            raise GridshardError(
                f"the batch's `row` and `col` put a tile outside the grid ({self._grid}). "
                "Pass this dataset's batch."
            )
        return rows, cols

    def _place(self, tile: np.ndarray, key: tuple[int, int], row: int, col: int) -> None:
        (height, width), nx = tile.shape[-2:], self._grid.shape[1]
        window = _window(self._blend, height, width)
        if key not in self._means and (height, width, col) == (*self._grid.shape, 0):
            self._means[key] = tile
            return
        if key not in self._weights:
            whole = self._means.get(key)
            shape = *tile.shape[:2], *self._grid.shape
            seen = np.zeros(shape, bool) if whole is None else np.isfinite(whole)
            self._weights[key] = seen * _window(self._blend, *self._grid.shape)
            self._means[key] = np.where(seen, np.float32(0) if whole is None else whole, np.float32(0))
        first = min(width, nx - col)  # the rest lies across the seam
        for own, there in (
            (slice(first), slice(col, col + first)),
            (slice(first, width), slice(width - first)),
        ):
            mean, total = (each[key][..., row : row + height, there] for each in (self._means, self._weights))
            valid = np.isfinite(values := tile[..., own])
            weight = valid * window[:, own]
            total += weight
            mean += np.where(valid, values - mean, 0) * np.divide(weight, total, out=weight, where=valid)


@functools.lru_cache(maxsize=4)
def _window(blend: str, height: int, width: int) -> np.ndarray:
    """Hann's window is taken at the cells' centres, so a cell at the grid's edge still has some weight."""
    if blend == "mean":
        return np.ones((height, width), np.float32)
    down, across = (np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2 for size in (height, width))
    return np.outer(down, across).astype(np.float32)


def _in_order(array: np.ndarray, form: Feature) -> np.ndarray:
    """Turn a batch of any kind into (sample, member, offset, channel, y, x)."""
    groups = [
        [1 + n for n, axis in enumerate(form.axes) if axis in own]
        for own in (["member"], ["offset"], CHANNEL_AXES, ["y"], ["x"])
    ]
    shape = (int(np.prod([array.shape[n] for n in own])) for own in groups)
    return array.transpose(0, *(n for own in groups for n in own)).reshape(len(array), *shape)
