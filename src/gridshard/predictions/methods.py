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
        """Return the names of a field's channels. For `columns`, they go by variable and then by level.

        Args:
            feature: The name of a field, such as "x".

        Example:
            assert data.channels("x") == ["t2m", "tp", "z_500", "z_850"]
        """
        return list(self._metadata.array(feature)[0].channels)

    def advance(self, values: Any, prediction: Any, *, state: str = "x", target: str = "y") -> Any:
        """Return the next state: drop its oldest offset, and append one predicted step.

        If the target is a `difference`, it is first added to the newest state. The result is normalized, has
        the type and device of `values`, and lets gradients pass.

        Args:
            values: The normalized state, as in a batch.
            prediction: One normalized step of the target.
            state: The field that the model steps forward.
            target: The field that the model predicts.

        Example:
            next_x = data.advance(batch["x"], model(batch))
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
        """Run a model for several steps, and return its normalized predictions, shaped like the target.

        Between the steps, the state is advanced, and fields such as forcings move on by one offset.

        Args:
            model: Takes a dict of normalized fields, and returns one step of the target.
            batch: The batch to start from.
            steps: How many steps to take. Default: one for each offset of the target.
            state: The field that the model steps forward.
            target: The field that the model predicts.

        Example:
            loss = ((data.rollout(model, batch) - batch["y"]) ** 2).mean()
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
        """Return the `latitude` and `longitude` of a field's whole grid, in a dict.

        They have the shapes (y,) and (x,) on a latitude-longitude grid, and (y, x) on any other. They are
        absent if they are unknown. A projected grid also has `y` and `x`, and named stations have `station`.

        Args:
            feature: The name of a field, such as "x".

        Example:
            latitude = data.coords("x")["latitude"]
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
        """Normalize physical values as the field's were. Under `missing: fill`, NaN becomes 0.

        The result is a NumPy array. For a JAX array it is a JAX array, also under `jit` and `grad`.

        Args:
            feature: The name of a field, such as "x".
            values: A sample or a batch, in physical units.

        Example:
            physical = data.denormalize("x", batch["x"])
            physical[:, :, 0] += 2  # two kelvin warmer
            warmer = data.normalize("x", physical)
        """
        return self._metadata.normalize(feature, to_numpy_or_jax(values), self._forms(feature))

    def denormalize(self, feature: str, values: ArrayLike, mask: ArrayLike | None = None) -> Any:
        """Convert normalized values back to physical units.

        The result is a NumPy array. For a JAX array it is a JAX array, also under `jit` and `grad`.

        Args:
            feature: The name of a field, such as "x".
            values: A sample or a batch. Its grid may have another size than the field's.
            mask: The result is NaN where this is 0. Pass `batch["x_mask"]`, if the field has one.

        Example:
            kelvin = data.denormalize("x", batch["x"])[:, :, 0]
        """
        return masked(
            self._metadata.denormalize(feature, to_numpy_or_jax(values), self._forms(feature)), mask
        )

    def statistics(self, feature: str) -> dict[str, Any]:
        """Return each statistic of the source's `moments.json`, as an array with a value for each channel.

        Args:
            feature: The name of a field, such as "x".

        Example:
            std_of_changes = data.statistics("x")["diff_std"]
        """
        source = self._metadata.array(feature)[1].source
        if (measured := self._metadata.source_statistics(source)) is None:
            raise GridshardError(
                f"the source '{source}' has no statistics, since no normalization needed them. Give it "
                f"`statistics: {{}}` in the config, and run the workflow again."
            )
        channels = self._metadata.channels(feature)
        return _by_key([measured[channel.name] if channel else {} for channel in channels])

    def area_weights(self, feature: str) -> np.ndarray:
        """Return the cell areas of a field's whole grid, as float32 (y, x) with a mean of 1.

        Args:
            feature: The name of a field, such as "x".

        Example:
            area = torch.from_numpy(data.area_weights("y"))
            loss = (area * (data.rollout(model, batch) - batch["y"]) ** 2).mean()
        """
        grid = self._metadata.grid(feature)[0]
        if (weights := area_weights(grid)) is None:
            raise grid.why_no_areas(f"`area_weights` of '{feature}'")
        weights = np.broadcast_to(weights, grid.shape)
        return (weights / weights.mean()).astype(np.float32)

    def dates(self, batch: AnyBatch) -> Any:
        """Return each sample's anchor, as `datetime64`, or as a cftime date in a model calendar.

        Args:
            batch: A whole batch, or one sample.

        Example:
            starts = data.dates(batch)
        """
        return dates_of(integers_of(batch, "time"), calendar_of(batch, self._metadata.calendar))

    def to_xarray(
        self, feature: str, values: ArrayLike, batch: AnyBatch, *, valid_times: bool = False
    ) -> xarray.Dataset:
        """Turn a batch of whole maps into a CF `xarray.Dataset` in physical units.

        Args:
            feature: The field that the values stand for.
            values: Normalized values, shaped like that field in the batch.
            batch: The batch from which they were made. It gives the times and members.
            valid_times: Put start plus lead on one axis, `time`, as cdo expects. That needs one start, or one
                lead.

        Example:
            data.to_xarray("y", data.rollout(model, batch), batch).to_netcdf("changes.nc")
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
        """Join patches into whole maps, as a CF `xarray.Dataset` in physical units.

        Args:
            feature: The field that the values stand for.
            tiles: Pairs of normalized values and their batch. A generator saves memory.
            blend: Where tiles overlap, "mean" averages them, and "hann" gives most weight to their middles.
            valid_times: Put start plus lead on one axis, `time`, as cdo expects. That needs one start, or one
                lead.
            partial: Accept a map that lacks some of the dataset's tiles.

        Example:
            loader = data.to_torch(8, shuffle=False)
            maps = data.stitch("y", ((data.rollout(model, batch), batch) for batch in loader), blend="hann")
        """
        canvas = Canvas(self._metadata, feature, self._forms(feature), blend)
        for values, batch in tiles:
            canvas.add(values, batch)
        if not canvas.mosaics:
            raise GridshardError(
                "there is no tile to stitch: `tiles` is empty. If it is a generator that has been used "
                "before, make a new one."
            )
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
        raise GridshardError(
            "the source has no dates, so `batch['time']` only counts its steps. If it is a bare array, give "
            "it `start` and `step` in the config."
        )
    return as_dates(times, calendar)[()]


def masked(physical: Any, mask: ArrayLike | None) -> Any:
    if mask is None:
        return physical
    physical = traceable(physical, mask)
    valid = (to_numpy_or_jax if is_jax(physical) else to_numpy)(mask) != 0
    sides = zip(valid.shape[::-1], physical.shape[::-1], strict=False)
    if valid.ndim > physical.ndim or any(ours not in (1, theirs) for ours, theirs in sides):
        raise GridshardError(
            f"`mask` has the shape {valid.shape}, which does not fit the array's, {physical.shape}. Pass the "
            "mask of the same feature and batch, cut to the same offsets."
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
