"""Putting samples in their places on whole frames, one batch at a time."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from isal import isal_zlib

from gridshard.errors import GridshardError
from gridshard.predictions.batch_calendar import calendar_of
from gridshard.predictions.metadata import CHANNEL_AXES, Metadata
from gridshard.predictions.mosaic import Mosaic, check_blend
from gridshard.predictions.tensors import integers_of, to_numpy
from gridshard.sampling.recipe import Feature
from gridshard.sources.calendars import time_text

MEMBER_NUMBER = "member_number"  # in a preprocessor's batch: each member's own number in the new files
Key = tuple[int, int]  # a time and a member


class Canvas:
    """One feature's tiles, blended into a map for each time and member."""

    def __init__(self, metadata: Metadata, name: str, forms: list[Feature], blend: str) -> None:
        check_blend(blend)
        self._metadata, self._name, self._forms, self._blend = metadata, name, forms, blend
        self._feature, self._field = metadata.values(name)
        check_has_one_time(metadata, name)
        self._grid, self._factor = metadata.grid(name)
        self.calendar = metadata.calendar
        self.mosaics: dict[Key, Mosaic] = {}
        self.member_numbers: dict[int, int] = {}
        self.tile_size = (0, 0)
        self.tiles: Counter[Key] = Counter()
        self._checksums: dict[tuple[Key, int, int], int] = {}  # of each tile, by its place
        self._offsets: int | None = None

    def add(self, array: Any, batch: Mapping[str, Any], only_whole_frames: bool = False) -> None:
        """`array` is normalized, and has a sample for each of the batch's."""
        times, members, rows, cols = (integers_of(batch, key) for key in ("time", "member", "row", "col"))
        array, mask = to_numpy(array), batch.get(f"{self._name}_mask")
        if not times.ndim:  # a single sample
            array, mask = array[None], None if mask is None else to_numpy(mask)[None]
        times, members, rows, cols = np.atleast_1d(times, members, rows, cols)
        form, array = self._fitted(array, len(times))
        tiles = in_common_order(self._metadata.denormalize(self._name, array, [form]), form)
        if mask is not None:
            tiles = np.where(self._fitted_mask(to_numpy(mask), form, tiles), tiles, np.float32(np.nan))
        if only_whole_frames and tiles.shape[-2:] != self._grid.shape:
            raise GridshardError(
                f"`to_xarray` needs whole maps, and the samples of '{self._name}' are only parts of its "
                f"grid. Join them with `stitch`, as in `stitch('{self._name}', [(values, batch), ...])`."
            )
        self._take_labels(batch, members)
        self.tile_size = tiles.shape[-2:]
        rows, cols = self._corners(rows, cols, tiles.shape[-2:])
        for own, time, member, row, col in zip(
            tiles, *(column.tolist() for column in (times, members, rows, cols)), strict=True
        ):
            for n, tile in enumerate(own):
                self._place(tile, (time, n if "member" in form.axes else member), row, col)

    def _take_labels(self, batch: Mapping[str, Any], members: np.ndarray) -> None:
        calendar = calendar_of(batch, self._metadata.calendar)
        if self.mosaics and calendar != self.calendar:
            raise GridshardError("the batches have several calendars. Call `stitch` once for each calendar.")
        self.calendar = calendar
        if MEMBER_NUMBER in batch:
            numbers = np.atleast_1d(integers_of(batch, MEMBER_NUMBER))
            self.member_numbers |= dict(zip(members.tolist(), numbers.tolist(), strict=True))

    def _place(self, tile: np.ndarray, key: Key, row: int, col: int) -> None:
        checksum, place = isal_zlib.crc32(np.ascontiguousarray(tile).data), (key, row, col)
        is_drawn = self._metadata.places_may_repeat and tile.shape[-2:] != self._grid.shape
        if place in self._checksums and not is_drawn:
            if self._checksums[place] == checksum:  # a loader that pads its last batch repeats samples
                return
            raise GridshardError(
                f"there are two different predictions for {time_text(key[0], self.calendar)} and member "
                f"{key[1]} at one place. To keep several draws, give each its own number in batch['member']."
            )
        self._checksums[place] = checksum
        self.tiles[key] += 1
        self.mosaics.setdefault(key, Mosaic(self._grid.shape, self._blend)).add(tile, row, col)

    def _fitted(self, array: np.ndarray, samples: int) -> tuple[Feature, np.ndarray]:
        """A model may leave out the axis of offsets if it gives only the first."""
        if self._feature.axes[0] == "offset" and array.ndim == len(self._feature.axes):
            array = array[:, None]
        for form in self._forms:
            if array.shape[:1] == (samples,) and array.ndim == 1 + len(form.axes) and self._fits(array, form):
                if form.axes[0] == "offset" and array.shape[1] != (self._offsets or array.shape[1]):
                    raise GridshardError(
                        f"some tiles have {self._offsets} offsets, and some {array.shape[1]}. Predict the "
                        "same number of steps for every batch."
                    )
                self._offsets = array.shape[1]
                return form, array
        form = self._forms[0]
        raise GridshardError(
            f"the array has the shape {array.shape}, but '{self._name}' in this batch has the axes "
            f"{('sample', *form.axes)} and the shape {(samples, *form.shape)}. Pass the batch that it was "
            "made from, and keep the axes in that order."
        )

    def _fits(self, array: np.ndarray, form: Feature) -> bool:
        found, stored = (dict(zip(form.axes, shape, strict=True)) for shape in (array.shape[1:], form.shape))
        size = found.get("y"), found.get("x")
        return (
            all(found[axis] == stored[axis] for axis in form.axes if axis in CHANNEL_AXES)
            and ("offset" not in found or array.shape[1] <= (self._feature.shape[0] or 0))
            and size in ((stored.get("y"), stored.get("x")), self._grid.shape)
        )

    def _fitted_mask(self, mask: np.ndarray, form: Feature, tiles: np.ndarray) -> np.ndarray:
        mask = (
            in_common_order(mask, form)[:, :, : tiles.shape[2]] if mask.ndim == 1 + len(form.axes) else mask
        )
        if mask.shape != tiles.shape:
            raise GridshardError(
                f"the batch's '{self._name}_mask' has another shape than the array. Remove it first, with "
                f"`del batch['{self._name}_mask']`."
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
                f"the batch's `row` and `col` put a tile outside the grid ({self._grid}). Pass a batch that "
                "came from this dataset."
            )
        return rows, cols


def check_has_one_time(metadata: Metadata, name: str) -> None:
    if metadata.values(name)[1].lagged:
        raise GridshardError(
            f"'{name}' is taken a random number of steps after the sample's `time`, so it cannot be put on a "
            f"time axis. To get it in physical units, call `denormalize('{name}', values)`."
        )


def in_common_order(array: np.ndarray, form: Feature) -> np.ndarray:
    """Turn a batch of any kind into (sample, member, offset, channel, y, x)."""
    groups = [
        [1 + n for n, axis in enumerate(form.axes) if axis in own]
        for own in (["member"], ["offset"], CHANNEL_AXES, ["y"], ["x"])
    ]
    shape = (int(np.prod([array.shape[n] for n in own])) for own in groups)
    return array.transpose(0, *(n for own in groups for n in own)).reshape(len(array), *shape)
