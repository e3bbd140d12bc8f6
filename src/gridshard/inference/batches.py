"""Batches of whole frames from new files, by the selection and the feature builder of training."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridshard.errors import GridshardError
from gridshard.inference.candidates import Candidates
from gridshard.inference.frames import Frames
from gridshard.inference.plausible import plausible_by_channel
from gridshard.records.example import Batch
from gridshard.sampling.features import FeatureBuilder
from gridshard.sampling.recipe import WEIGHT, Field
from gridshard.sampling.selection import MissingValue, select_samples


@dataclass(frozen=True)
class Slots:
    """The frames that a field takes, as (sample, slot)."""

    steps: np.ndarray
    members: np.ndarray
    held_steps: np.ndarray | None = None  # for the channels from files, if they stay behind the forcings


@dataclass(frozen=True)
class _Part:
    """Channels of a field that come from the same frames."""

    frames: Frames
    channels: list[str]
    places: list[list[tuple[int, int]]]  # by sample and slot


class BatchReader:
    """Reads some of the fields, in time order. Close it afterwards."""

    def __init__(self, candidates: Candidates, fields: Sequence[Field], check: bool) -> None:
        metadata, self._sources, self._check = candidates.metadata, candidates.sources, check
        self._recipe, names = (
            replace(candidates.recipe, fields=tuple(fields)),
            {field.name for field in fields},
        )
        asked = {name + ending for name in candidates.features for ending in ("", "_mask")}
        features = {
            name: feature
            for name, feature in metadata.features.items()
            if (name in asked and feature.field in names) or not (feature.field or name == WEIGHT)
        }
        grid = metadata.source_grid(fields[0].source)
        degrees = {"lat": grid.latitude, "lon": grid.longitude}
        known = {name: values for name, values in degrees.items() if values is not None}
        self._builder = FeatureBuilder(self._recipe, features, metadata.normalization, known)
        self._plausible = {field.source: plausible_by_channel(metadata, field.source) for field in fields}
        self._frames: dict[tuple[str, bool], Frames] = {}  # by source, and whether they come from its files

    def close(self) -> None:
        while self._frames:
            self._frames.popitem()[1].close()

    def has_values(self, field: Field, step: int) -> bool:
        """Whether no channel is wholly missing at a step, unless that happened in training too."""
        source = self._sources[field.source]
        members = np.flatnonzero(source.timeline.series.present[step]).tolist()
        places = [(int(source.in_files(np.array(step))), member) for member in members]
        frames = self._frames_of(field.source, True)
        frames.load(places)
        return self._why_blank(field, _Part(frames, source.dated(field.channels), [places]), 0) is None

    def read(
        self, plan: np.ndarray, slots: Mapping[str, Slots], refuses_blanks: bool
    ) -> tuple[Batch, list[str | None]]:
        """Return the samples that can be made, and for each line of the plan why it gives none, or None."""
        parts = {field.name: self._parts(field, slots[field.name]) for field in self._recipe.fields}
        for frames in self._frames.values():
            own = (part for field_parts in parts.values() for part in field_parts if part.frames is frames)
            frames.load(place for part in own for sample in part.places for place in sample)
        reasons: list[str | None] = [None] * len(plan)
        for field in self._recipe.fields:
            for part, sample in ((part, n) for part in parts[field.name] for n in range(len(plan))):
                if refuses_blanks:
                    reasons[sample] = reasons[sample] or self._why_blank(field, part, sample)
                if self._check:
                    self._check_means(field, part, sample)
        kept = np.flatnonzero([reason is None for reason in reasons])
        if not len(kept):
            return {}, reasons
        cells = {field.name: _cells(field, parts[field.name], kept) for field in self._recipe.fields}
        try:
            is_skipped = select_samples(self._recipe, plan[kept], cells)[0] != ""
        except MissingValue as found:
            raise _missing_value_error(found, parts[found.field.name], kept[found.sample]) from None
        for sample in kept[is_skipped]:
            reasons[sample] = "it holds a missing value, and training left such samples out"
        if is_skipped.any():
            kept, cells = kept[~is_skipped], {name: values[~is_skipped] for name, values in cells.items()}
        return self._builder.features(plan[kept], cells) if len(kept) else {}, reasons

    def _parts(self, field: Field, slots: Slots) -> list[_Part]:
        source, parts = self._sources[field.source], []
        computed = [channel for channel in field.channels if not source.is_from_files(channel)]
        unchanging = [channel for channel in field.channels if channel in source.unchanging]
        for channels in filter(None, [computed, unchanging, source.dated(field.channels)]):
            steps = slots.steps
            if channels is not computed:
                steps = steps if slots.held_steps is None else slots.held_steps
                steps = source.in_files(source.latest_held(channels, steps))
            places = np.stack([steps, slots.members], -1).tolist()
            frames = self._frames_of(field.source, channels is not computed)
            parts.append(
                _Part(frames, channels, [list(map(tuple, sample_places)) for sample_places in places])
            )
        return parts

    def _frames_of(self, name: str, from_files: bool) -> Frames:
        if (name, from_files) not in self._frames:
            source = self._sources[name]
            series = source.from_files if from_files and source.from_files else source.computed
            used = (
                channel for field in self._recipe.fields if field.source == name for channel in field.channels
            )
            own = [channel for channel in used if source.is_from_files(channel) == from_files]
            self._frames[name, from_files] = Frames(series.with_channels(sorted(series.channels_named(own))))
        return self._frames[name, from_files]

    def _why_blank(self, field: Field, part: _Part, sample: int) -> str | None:
        for place, name in ((place, name) for place in part.places[sample] for name in part.channels):
            is_blank = math.isnan(part.frames[place].means[part.frames.numbers[name]])
            if is_blank and not self._plausible[field.source][name].may_be_blank:
                return f"'{name}' has no value at all at {part.frames.series.when(place[0])}"
        return None

    def _check_means(self, field: Field, part: _Part, sample: int) -> None:
        for place, name in ((place, name) for place in part.places[sample] for name in part.channels):
            series, n = part.frames.series, part.frames.numbers[name]
            mean, plausible = part.frames[place].means[n], self._plausible[field.source][name]
            if mean < plausible.low or mean > plausible.high:
                raise GridshardError(
                    f"{series.file_holding(*place, n)}: '{name}' has a mean of {mean:.4g} "
                    f"{series.channels[n].units} at {series.when(place[0])}, where training had "
                    f"{plausible.in_training}. If the files' units are wrong, give the right ones with "
                    "`units`. If the values are right, pass `check=False`."
                )


def _cells(field: Field, parts: Sequence[_Part], samples: np.ndarray) -> np.ndarray:
    """(sample, slot, channel, y, x), in physical units."""
    cells = np.empty((len(samples), len(parts[0].places[0]), len(field.channels), *field.size), np.float32)
    positions = {name: n for n, name in enumerate(field.channels)}
    for part in parts:
        for n, slot in np.ndindex(cells.shape[:2]):
            values = part.frames[part.places[samples[n]][slot]].values
            for name in part.channels:
                cells[n, slot, positions[name]] = values[part.frames.numbers[name]]
    return cells


def _missing_value_error(found: MissingValue, parts: Sequence[_Part], sample: int) -> GridshardError:
    name = found.field.channels[found.channel]
    part = next(part for part in parts if name in part.channels)
    place, series = part.places[sample][found.slot], part.frames.series
    return GridshardError(
        f"{series.file_holding(*place, part.frames.numbers[name])}: '{name}' has a missing or infinite value "
        f"at {series.when(place[0])}. Training had none there, so the model has no way to take one. Mend the "
        "file."
    )
