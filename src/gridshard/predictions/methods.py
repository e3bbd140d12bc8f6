"""The methods that datasets, mixes and preprocessors share. They take any framework's arrays."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gridshard.config.datasets import Patched
from gridshard.errors import GridshardError, whole_number
from gridshard.grids.areas import area_weights
from gridshard.predictions.advance import Advance
from gridshard.predictions.batch_calendar import calendar_of
from gridshard.predictions.canvas import Canvas
from gridshard.predictions.held_channels import held_channels
from gridshard.predictions.metadata import Metadata
from gridshard.predictions.rollout import roll_out
from gridshard.predictions.tensors import (
    concatenate,
    integers_of,
    is_jax,
    math_of,
    to_numpy,
    to_numpy_or_jax,
    traceable,
)
from gridshard.sampling.patches import Placement, find_corners
from gridshard.sampling.recipe import Feature
from gridshard.sources.calendars import as_dates, time_text

if TYPE_CHECKING:
    import xarray

AnyBatch = Mapping[str, Any]  # of arrays of NumPy, torch, TensorFlow or JAX


class RolloutMethods:
    """What needs only the features' channels and offsets, which all the datasets of a mix share."""

    _metadata: Metadata

    def channels(self, feature: str) -> list[str]:
        """The names along a feature's channel axis. For `columns`, by variable and then level."""
        return list(self._metadata.array(feature)[0].channels)

    def advance(self, values: Any, prediction: Any, *, state: str = "x", target: str = "y") -> Any:
        """The next `values` of `state`, from one predicted step of `target`, which may be a difference.

        The oldest offset goes. The result is normalized and of the type of `values`, and gradients pass.
        """
        return self._advance(state, target, 2, {})(values, prediction)

    def rollout(
        self,
        model: Callable[[dict[str, Any]], Any],
        batch: AnyBatch,
        steps: int | None = None,
        *,
        state: str = "x",
        target: str = "y",
    ) -> Any:
        """Call `model` on a dict once for each offset of `target`, and stack what it predicts like that.

        Between steps, `state` is advanced, and fields of forcings move on by one offset.
        """
        stored = batch[target].shape[1] if target in batch else self._forms(target)[0].shape[0]
        steps = whole_number("steps", stored if steps is None else steps, 1)
        predicted = roll_out(self._metadata, self._advance(state, target, steps, batch), model, batch, steps)
        return concatenate([step * 1 for step in predicted], 1)  # a copy, in case the model uses one buffer

    def _advance(self, state: str, target: str, steps: int, batch: AnyBatch) -> Advance:
        return Advance(self._metadata, state, target)

    def _forms(self, feature: str) -> list[Feature]:
        """The shapes that a sample of a feature may have, the likeliest first."""
        return [self._metadata.array(feature)[0]]


class FeatureMethods(RolloutMethods):
    """What also needs one grid, calendar and normalization, as a dataset and a preprocessor have."""

    def coords(self, feature: str) -> dict[str, np.ndarray]:
        """The `latitude` and `longitude` of the feature's whole grid, and a projected one's `y` and `x`.

        Degrees are (y,) and (x,) on a latitude-longitude grid, (y, x) on any other, and absent if unknown.
        Named stations also have `station`, with their names in the order of x.
        """
        grid = self._metadata.source_grid(self._metadata.array(feature)[1].source)
        found = {} if grid.moving else {"latitude": grid.latitude, "longitude": grid.longitude}
        found |= {} if grid.points else {"y": grid.y, "x": grid.x}
        names = {} if grid.labels is None else {"station": grid.labels[0].copy()}
        return names | {
            name: (values.ravel() if grid.is_regular else values).astype("f8")
            for name, values in found.items()
            if values is not None
        }

    def normalize(self, feature: str, values: ArrayLike) -> Any:
        """Convert physical values as the feature's were. A missing one becomes 0 under `missing: fill`.

        The result is a NumPy array, unless `values` is JAX's. Then it is too, under `jit` and `grad` as well.
        """
        return self._metadata.normalize(feature, to_numpy_or_jax(values), self._forms(feature))

    def denormalize(self, feature: str, values: ArrayLike, mask: ArrayLike | None = None) -> Any:
        """Convert a sample or a batch back to physical units, with NaN where `mask` is 0.

        Its grid may have another size than the feature's. The result's type is as in `normalize`.
        """
        return masked(
            self._metadata.denormalize(feature, to_numpy_or_jax(values), self._forms(feature)), mask
        )

    def statistics(self, feature: str) -> dict[str, Any]:
        """Each number of the source's moments.json, as an array in the feature's channel order."""
        source = self._metadata.array(feature)[1].source
        if (measured := self._metadata.source_statistics(source)) is None:
            raise GridshardError(
                f"'{source}' was not measured, since no normalization needs that. "
                "Give the source `statistics: {}`, and run the workflow again."
            )
        channels = self._metadata.channels(feature)
        return _by_key([measured[channel.name] if channel else {} for channel in channels])

    def area_weights(self, feature: str) -> np.ndarray:
        """Each cell's area as float32 (y, x), over the feature's whole grid and with a mean of 1."""
        grid = self._metadata.grid(feature)[0]
        if (weights := area_weights(grid)) is None:
            raise grid.why_no_areas(f"`area_weights` of '{feature}'")
        weights = np.broadcast_to(weights, grid.shape)
        return (weights / weights.mean()).astype(np.float32)

    def dates(self, batch: AnyBatch) -> Any:
        """The anchor of each sample: datetime64, or cftime dates in a model calendar."""
        return dates_of(integers_of(batch, "time"), calendar_of(batch, self._metadata.calendar))

    def to_xarray(
        self, feature: str, values: ArrayLike, batch: AnyBatch, *, valid_times: bool = False
    ) -> xarray.Dataset:
        """Turn a batch of normalized whole frames into a CF dataset in physical units.

        `valid_times` puts anchor plus lead on one axis, `time`, as cdo needs it.
        """
        canvas = Canvas(self._metadata, feature, self._forms(feature), "mean")
        canvas.add(values, batch, only_whole_frames=True)
        return self._as_dataset(feature, canvas, valid_times)

    def stitch(
        self,
        feature: str,
        tiles: Iterable[tuple[ArrayLike, AnyBatch]],
        blend: str = "mean",
        *,
        valid_times: bool = False,
        partial: bool = False,
    ) -> xarray.Dataset:
        """Like `to_xarray`, for patches. `tiles` yields each array with its batch, and none is kept.

        Where patches overlap, `blend="hann"` weighs their middles more than their edges. A map that lacks
        some of the dataset's tiles is refused, unless `partial` is True.
        """
        canvas = Canvas(self._metadata, feature, self._forms(feature), blend)
        for values, batch in tiles:
            canvas.add(values, batch)
        if not canvas.mosaics:
            raise GridshardError("there is no tile to stitch. A generator of batches can be used only once.")
        if not partial:
            self._check_no_tile_is_lacking(feature, canvas)
        return self._as_dataset(feature, canvas, valid_times)

    def _check_no_tile_is_lacking(self, feature: str, canvas: Canvas) -> None:
        shape, dataset = self._metadata.grid(feature)[0].shape, self._metadata.dataset_config
        if canvas.tile_size == shape:
            return
        planned = shape[0] * shape[1]  # columns
        if isinstance(dataset, Patched):
            recipe = self._metadata.recipe
            corners = find_corners(
                self._metadata.source_grid(recipe.fields[0].source), Placement.of(dataset, recipe)
            )
            planned = len(corners) if dataset.stride else dataset.per_step
        (time, _), count = canvas.tiles.most_common()[-1]
        if count < planned and not self._may_be_all_tiles(canvas.tiles.total()):
            raise GridshardError(
                f"the map of {time_text(time, canvas.calendar)} has {count:,} of its {planned:,} tiles. A "
                "loader that shuffles drops its last samples, so give it `shuffle=False`. To stitch only "
                "these tiles, pass `partial=True`."
            )

    def _may_be_all_tiles(self, count: int) -> bool:
        """Whether the tiles that a map lacks may be those that `keep` or `missing: skip` dropped."""
        return False  # only the dataset knows

    def _as_dataset(self, feature: str, canvas: Canvas, valid_times: bool) -> xarray.Dataset:
        from gridshard.predictions.cf import Maps, OuterAxes  # imported late: xarray is slow to load

        metadata = self._metadata
        frames = {key: canvas.mosaics.pop(key).values() for key in list(canvas.mosaics)}
        times, members = (sorted(set(column)) for column in zip(*frames, strict=True))
        source = metadata.source(metadata.array(feature)[1].source)
        # A model may also make members of a field that has none.
        has_members = source.members > 1 or any(
            not np.array_equal(values, frames.get((time, members[0]), []), equal_nan=True)
            for (time, member), values in frames.items()
            if member != members[0]
        )
        labels: Mapping[int, float | str] = canvas.member_numbers or dict(enumerate(source.member_labels))
        labelled = [labels.get(member, member) for member in members]
        has_own_numbers = not set(members) <= set(labels) or len(set(labelled)) < len(members)
        if has_own_numbers:  # the user has numbered several draws in batch["member"]
            labelled = list(members)
        leads = metadata.leads(feature, canvas.calendar)
        leads = leads and replace(leads, values=leads.values[: len(next(iter(frames.values())))])
        axes = OuterAxes(np.array(times), canvas.calendar, labelled * has_members, leads, valid_times)
        maps = Maps(metadata.grid(feature)[0], held_channels(metadata, feature), axes)
        arrays = maps.in_memory()
        for time, member in list(frames):
            for lead, frame in enumerate(frames.pop((time, member))):
                maps.put(arrays, bisect_left(times, time), bisect_left(members, member), lead, frame)
        return maps.dataset(arrays)


def dates_of(times: np.ndarray, calendar: str | None) -> Any:
    if calendar is None:
        raise GridshardError("the source has no dates, so `time` only counts its steps.")
    return as_dates(times, calendar)[()]


def masked(physical: Any, mask: ArrayLike | None) -> Any:
    if mask is None:
        return physical
    physical = traceable(physical, mask)
    valid = (to_numpy_or_jax if is_jax(physical) else to_numpy)(mask) != 0
    sides = zip(valid.shape[::-1], physical.shape[::-1], strict=False)
    if valid.ndim > physical.ndim or any(ours not in (1, theirs) for ours, theirs in sides):
        raise GridshardError(
            f"the mask has the shape {valid.shape}, and the array {physical.shape}. Make them alike."
        )
    return math_of(physical).where(valid, physical, np.float32(np.nan))


def _by_key(entries: list[Mapping[str, Any]]) -> dict[str, Any]:
    """Turn a mapping per channel into a mapping of arrays. What a channel lacks is NaN."""
    found: dict[str, Any] = {}
    for key in dict.fromkeys(key for entry in entries for key in entry if key != "units"):
        own = [entry.get(key) for entry in entries]
        is_nested = any(isinstance(value, dict) for value in own)
        found[key] = _by_key([value or {} for value in own]) if is_nested else np.array(own, np.float64)
    return found
