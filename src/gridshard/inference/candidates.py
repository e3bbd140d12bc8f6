"""Every time at which a sample could start in the new files, and the steps that it would read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gridshard.config.datasets import AnyKind, Pairs, Patched, Window, Windows
from gridshard.errors import GridshardError
from gridshard.inference.new_sources import NewSources
from gridshard.inference.replay import SPLIT
from gridshard.inference.times import WantedTimes
from gridshard.predictions.metadata import Metadata
from gridshard.sampling.join import ABSENT, check_members
from gridshard.sampling.kinds import kind_named
from gridshard.sampling.offsets import offsets_of, seconds_of
from gridshard.sampling.patches import Placement
from gridshard.sampling.plan import Block, sampled_members
from gridshard.sampling.recipe import Anchors, Field, Recipe
from gridshard.sources.calendars import time_text

_ANCHOR = ""  # no field has this name


class Candidates:
    """The anchors are found as in training, on a timeline that runs on beyond both ends of the new files.

    So some lack their files: with `offsets: [-6h, 0h]`, the files' first step does. `are_held` tells which.
    `widths` keeps only the first offsets of some fields. `ahead` is how far a forecast goes, in seconds.
    """

    def __init__(
        self,
        metadata: Metadata,
        files: Any,
        features: Sequence[str],
        wanted: WantedTimes,
        widths: Mapping[str, int] | None = None,
        ahead: int = 0,
    ) -> None:
        self.metadata, self.features, self.wanted = metadata, features, wanted
        self.config, self.recipe = _as_asked(metadata, features, widths or {})
        self.new = NewSources(metadata, files, self.recipe.fields)
        self.calendar = self.new.calendar
        ends = [time for span in wanted.spans(self.calendar) for time in span]
        if not (self.new.period or wanted.dates or all(wanted.ends)):
            raise GridshardError(
                "these fields are all forcings or constants, so nothing says which dates to make them for. "
                "Pass `time`, as in time='2024-07-01T00', or give files."
            )
        self.period = self.new.period or (min(ends), max(ends))
        reach = round(1.1 * _reach(metadata, self.config))  # some months are longer than the usual one
        self.sources = self.new.covering(
            self.period[0] - 2 * reach, self.period[1] + 2 * reach + round(1.1 * ahead)
        )
        self._timelines = {name: source.timeline for name, source in self.sources.items()}
        self._anchors = self._all_anchors()
        self.times = self._timelines[metadata.recipe.fields[0].source].series.times[self._anchors.steps]
        self.members = sampled_members(self.recipe, self._timelines, self._anchors)

    def dated_fields(self) -> list[Field]:
        return [field for field in self.recipe.fields if self.sources[field.source].dated(field.channels)]

    def steps(self, field: Field) -> np.ndarray:
        """(anchor, slot): every step that a field may take."""
        steps = self._anchors.slot_steps[field.name]
        return steps + np.arange(1, self.recipe.max_lag + 1) if field.lagged else steps

    def are_held(self, field: Field, steps: np.ndarray) -> np.ndarray:
        source = self.sources[field.source]
        return source.holds(source.dated(field.channels))[steps]

    def when(self, anchor: int) -> str:
        return time_text(self.times[anchor], self.calendar)

    def what_lacks(self, field: Field, steps: np.ndarray) -> str:
        """Say, for an error message, which of the steps that one sample needs is absent from the files."""
        source, step = self.sources[field.source], int(steps[~self.are_held(field, steps)].min())
        if step == ABSENT:
            return f"the field '{field.name}' needs a time at which '{field.source}' has no step"
        name = next(channel for channel in source.dated(field.channels) if not source.holds([channel])[step])
        return (
            f"the field '{field.name}' needs '{name}' at {source.computed.when(step)}, which the files lack"
        )

    def block(self, anchors: np.ndarray) -> Block:
        members = self.members[anchors]
        return Block(
            self.recipe,
            Placement(),
            self.metadata.config.seed,
            series={name: source.series for name, source in self._timelines.items()},
            index=anchors - anchors[0],
            time=self.times[anchors],
            members=members[:, : np.flatnonzero(members.any(0))[-1] + 1],
            slot_steps={
                field.name: self._anchors.slot_steps[field.name][anchors] for field in self.recipe.fields
            },
        )

    def _all_anchors(self) -> Anchors:
        config, fields = self.config, self.metadata.recipe.fields
        if isinstance(config, Windows):  # the anchors are steps of training's first field, asked for or not
            config = config.model_copy(update={"fields": {_ANCHOR: Window(), **config.fields}, "every": None})
            fields = fields[0], *self.recipe.fields
        listed = [self._timelines[field.source] for field in fields]
        check_members([self._timelines[field.source] for field in self.recipe.fields])
        anchors = kind_named(config.kind).anchors(config, listed, SPLIT)
        if not len(anchors.steps):
            raise GridshardError(
                "the new files of the different sources have no time in common, as when one dates its daily "
                "means at 00:00 and another at 12:00. In that case, set `stamps: start` on the source with "
                "the later times."
            )
        return anchors


def _as_asked(
    metadata: Metadata, features: Sequence[str], widths: Mapping[str, int]
) -> tuple[AnyKind, Recipe]:
    """Only these features' fields, of whole frames, and without the rules that chose training's samples."""
    config, recipe = metadata.dataset_config, metadata.recipe
    asked = {metadata.array(name)[1].name for name in features}
    # Training may have dropped the patches with missing values, such as land under the sea's temperature.
    # A whole frame always has those cells, so they stay NaN.
    has_holes = (
        isinstance(config, Patched)
        and config.patch
        and (recipe.keep or any(field.channels_where("skip") for field in recipe.fields))
    )
    fields: list[Field] = []
    for field in (field for field in recipe.fields if field.name in asked or isinstance(config, Pairs)):
        slots = widths.get(field.name, field.offsets) * field.slots // field.offsets
        if has_holes:
            field = replace(field, missing="fill" if field.missing == "fill" else "leave", stricter={})
        size = metadata.source(field.source).grid.shape
        fields.append(replace(field, size=size, coarsening=(1, 1), slots=slots))
    max_lag = recipe.max_lag * any(field.lagged and field.name in asked for field in fields)
    if isinstance(config, Pairs):
        config = config.model_copy(update={"max_lag": max_lag})
    if isinstance(config, Windows):
        windows = {field.name: config.fields[field.name] for field in fields}
        for field in fields:
            own = offsets_of(windows[field.name], metadata.source(field.source).step)[
                : widths.get(field.name)
            ]
            windows[field.name] = windows[field.name].model_copy(update={"offsets": own})
        config = config.model_copy(update={"fields": windows})
    return config, Recipe(recipe.kind, tuple(fields), recipe.settings, max_lag)


def _reach(metadata: Metadata, config: AnyKind) -> int:
    sources = metadata.preparation.sources.values()
    longest = max(source.step or 0 for source in sources)
    if isinstance(config, Windows):
        return max(
            abs(seconds_of(offset, longest)) + seconds_of(window.difference_step or 0, longest)
            for window in config.fields.values()
            for offset in offsets_of(window, None)
        )
    leads = (
        channel.lead or 0 for source in sources for channel in source.channels if channel.lead_units == "s"
    )
    return int(max(leads, default=0))
