"""What a dataset's arrays stand for: channels, grids, times and physical units."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gridshard.config.datasets import AnyKind, Patched, Windows
from gridshard.config.load import validate
from gridshard.config.root import Config
from gridshard.config.values import Duration
from gridshard.errors import GridshardError, unknown
from gridshard.grids.grid import Grid
from gridshard.layouts.preparation import Preparation, SeriesEntry
from gridshard.predictions.scale import denormalized, normalized
from gridshard.predictions.tensors import is_jax, math_of, to_numpy
from gridshard.quantities.periods import MONTH, same_length
from gridshard.records.entries import FileEntry, ManifestModel, load_bytes
from gridshard.remote.path import Location
from gridshard.sampling.features import sum_divisors
from gridshard.sampling.kinds import computes, kind_named
from gridshard.sampling.offsets import offsets_of, seconds_of
from gridshard.sampling.recipe import Feature, Field, Recipe
from gridshard.sources.calendars import months_later
from gridshard.sources.series import Channel
from gridshard.stats.normalization import Normalizer, Scaling, from_json

CHANNEL_AXES = ("channel", "lead", "variable", "level")


class Description(ManifestModel):
    """The part of a manifest that does not depend on the stored samples. A preprocessor holds the same."""

    name: str
    features: dict[str, Feature]
    recipe: Recipe
    config: dict[str, Any]
    normalization: FileEntry
    preparation: Preparation


@dataclass(frozen=True)
class Leads:
    """A field's offsets from its anchor."""

    values: np.ndarray
    in_seconds: bool  # or else in steps, where those are uneven or undated
    in_months: bool = False  # those steps are calendar months
    usual_step: int | None = None  # in seconds; about how long those steps are, if they have dates

    def after(self, times: np.ndarray, calendar: str | None) -> np.ndarray | None:
        """(time, lead): the valid times. None if steps are counted that have no dates."""
        if calendar and self.in_months:
            return np.array([months_later(time, self.values, calendar) for time in times.tolist()])
        return (
            np.add.outer(times, self.values)
            if calendar and (self.in_seconds or not self.values.any())
            else None
        )


class Metadata:
    """`folder` holds the files that the description lists."""

    def __init__(self, folder: Location, description: Description) -> None:
        self.folder, self.description = folder, description
        self.features, self.recipe = description.features, description.recipe
        self.normalization = from_json(json.loads(load_bytes(folder, description.normalization)))
        self._grids: dict[str, Grid] = {}

    @cached_property
    def config(self) -> Config:
        return validate(Config, self.description.config)

    @property
    def dataset_config(self) -> AnyKind:
        return self.config.datasets[self.description.name]

    @property
    def places_may_repeat(self) -> bool:
        """Patches that are drawn at random may fall on one place twice."""
        dataset = self.dataset_config
        return isinstance(dataset, Patched) and bool(dataset.patch and not dataset.stride)

    @property
    def preparation(self) -> Preparation:
        """All that it takes to prepare new files. `source` needs less, and works for every dataset."""
        if reason := self.description.preparation.why_incomplete:
            raise GridshardError(f"{self.folder} {reason}. Run the workflow again.")
        return self.description.preparation

    @property
    def calendar(self) -> str | None:
        """The calendar of the samples' `time`, which is that of the first field's source."""
        return self.source(self.recipe.fields[0].source).calendar

    def source(self, name: str) -> SeriesEntry:
        return self.description.preparation.sources[name]

    def source_grid(self, name: str) -> Grid:
        if name not in self._grids:
            self._grids[name] = self.source(name).grid.load(self.folder)
        return self._grids[name]

    def source_statistics(self, name: str) -> Mapping[str, Any] | None:
        """Each channel's entry in moments.json, or None if the source was not measured."""
        return self._statistics.get(name)

    @cached_property
    def _statistics(self) -> dict[str, Mapping[str, Any]]:
        entry = self.preparation.statistics
        return json.loads(load_bytes(self.folder, entry)) if entry else {}

    def array(self, name: str) -> tuple[Feature, Field]:
        arrays = {key: feature for key, feature in self.features.items() if feature.field}
        if name not in arrays:
            raise unknown("array feature", name, arrays)
        return arrays[name], self.recipe.field_named(str(arrays[name].field))

    def values(self, name: str) -> tuple[Feature, Field]:
        """Return a feature and its field, as `array` does, but refuse a mask."""
        if self.array(name)[0].dtype != "float32":
            raise GridshardError(
                f"'{name}' is a mask, and has no units. Name the feature that it belongs to, "
                f"'{name.removesuffix('_mask')}'."
            )
        return self.array(name)

    def channels(self, name: str) -> list[Channel | None]:
        """The source's channel behind each of a feature's. None for the `lat` and `lon` of columns."""
        feature, field = self.array(name)
        known = {channel.name: channel for channel in self.source(field.source).channels}
        if field.slots_as_channels:  # an ensemble's truth, read at each lead of the forecast
            leads = filter(None, self.channels(str(field.scaled_like)))
            return [
                replace(known[field.channels[0]], lead=forecast.lead, lead_units=forecast.lead_units)
                for forecast in leads
            ]
        return [known.get(key) for key in (field.channels if field.scaled_like else feature.channels)]

    def bounds(self, *names: str) -> dict[str, tuple[float, float]]:
        """By channel: the physical range that the `bounds` of these features allow."""
        found: dict[str, tuple[float, float]] = {}
        if not isinstance(dataset := self.dataset_config, Windows):
            return found
        for name in names:
            for channel in filter(None, self.channels(name)):
                low, high = channel.setting(dataset.fields[name].bounds, (None, None))
                so_far = found.get(channel.name, (-math.inf, math.inf))
                found[channel.name] = (
                    so_far[0] if low is None else max(low, so_far[0]),
                    so_far[1] if high is None else min(high, so_far[1]),
                )
        return found

    def grid(self, name: str) -> tuple[Grid, int]:
        """A feature's whole grid, and how many times coarser that is than its field's."""
        feature, field = self.array(name)
        grid, factor = self.source_grid(field.source), feature.pooled
        if factor == 1:
            return grid, 1
        from gridshard.grids.blocks import coarser_grid

        return coarser_grid(grid, (factor, factor)), factor

    def leads(self, name: str, calendar: str | None = None) -> Leads | None:
        """None unless it is a feature of a `windows` dataset. What is reduced lies at its last offset.

        `calendar` is that of new files. A month of 30 days is then a month of theirs.
        """
        field, dataset = self.array(name)[1], self.dataset_config
        if not isinstance(dataset, Windows):
            return None
        source = self.source(field.source)
        offsets = offsets_of(dataset.fields[field.name], source.step)
        durations = [isinstance(offset, Duration) for offset in offsets]
        timed = self.source(self.recipe.fields[0].source) if source.constant else source
        has_other_months = timed.calendar == "360_day" and calendar not in (None, "360_day")
        is_monthly = bool(same_length(timed.step or 0, MONTH)) and (not timed.even or has_other_months)
        in_seconds = any(durations) or bool(timed.calendar and timed.even and not is_monthly)
        values = np.array(
            [seconds_of(offset, timed.step) if in_seconds else offset for offset in offsets], np.int64
        )
        values = values.max(keepdims=True) if field.reduce else values
        usual_step = MONTH if is_monthly else timed.step if timed.calendar else None
        return Leads(values, in_seconds, is_monthly and not in_seconds, usual_step)

    def normalize(self, name: str, array: Any, forms: list[Feature]) -> Any:
        """Here and in `denormalize`, the array is NumPy's or JAX's, and so is the result."""
        field, scalings, kind = self.values(name)[1], self._scalings(name), kind_named(self.recipe.kind)
        functions = math_of(array)

        def forward(physical: Any) -> Any:
            values = physical.astype(np.float32) / self._divisors(field)
            is_valid = functions.isfinite(values)
            if computes(kind):
                result = kind.normalize(name, to_numpy(values), scalings).astype(np.float32)
            elif is_jax(values):  # a NaN would reach the gradient, even though it is replaced below
                result = normalized(functions.where(is_valid, values, 0), scalings)
            else:
                result = Normalizer(scalings).forward(values)
            return functions.where(is_valid, result, np.float32(0 if field.missing == "fill" else np.nan))

        return self._by_channel(name, array, forms, forward)

    def denormalize(self, name: str, array: Any, forms: list[Feature]) -> Any:
        field, scalings, kind = self.values(name)[1], self._scalings(name), kind_named(self.recipe.kind)
        classes = {field.channels[n] for n, quantity in field.special.items() if quantity.kind == "class"}
        is_class, functions = (
            np.isin(self.features[name].channels, list(classes))[:, None, None],
            math_of(array),
        )

        def inverse(values: Any) -> Any:
            if computes(kind):
                physical = kind.denormalize(name, to_numpy(values), scalings).astype(np.float32)
                return functions.asarray(physical * self._divisors(field))
            if is_jax(values):
                physical = denormalized(values.astype(np.float32), scalings) * self._divisors(field)
            else:
                physical = Normalizer(scalings).inverse(values) * self._divisors(field)
            return (
                functions.where(is_class, functions.rint(physical), physical) if is_class.any() else physical
            )

        return self._by_channel(name, array, forms, inverse)

    def _scalings(self, name: str) -> list[Scaling]:
        return [self.normalization[name][channel] for channel in self.features[name].channels]

    def _divisors(self, field: Field) -> np.ndarray:
        return sum_divisors(field, self.normalization) if field.reduce == "sum" else np.ones(1, np.float32)

    def _by_channel(self, name: str, array: Any, forms: list[Feature], convert: Callable[[Any], Any]) -> Any:
        """`array` is taken to have the axes of the first of `forms` that fits it."""
        axes = next(filter(None, (_channel_axes(form, array.shape) for form in forms)), None)
        if axes is None:
            raise GridshardError(
                f"'{name}' has the axes {forms[0].axes} and the shape {forms[0].shape}, "
                f"but the array has {array.shape}. Put its axes in that order."
            )
        last, moveaxis = list(range(-len(axes), 0)), math_of(array).moveaxis
        if len(axes) == 1 and axes[0] == -3:  # as the Normalizer takes it, and much the fastest
            return convert(array)
        moved = moveaxis(array, axes, last)
        flat = moved.reshape(math.prod(moved.shape[: -len(axes)]), len(self.features[name].channels), 1, 1)
        return moveaxis(convert(flat).reshape(moved.shape), last, axes)


def _channel_axes(form: Feature, shape: tuple[int, ...]) -> list[int] | None:
    """Return the axes that hold channels, or None if `shape` does not fit `form`.

    They are counted from the end, so that any batch axes may come first.
    """
    axes = [n - len(form.axes) for n, name in enumerate(form.axes) if name in CHANNEL_AXES]
    return axes if len(shape) >= -axes[0] and all(shape[n] == form.shape[n] for n in axes) else None
