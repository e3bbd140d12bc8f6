"""From a batch of normalized fields, which may hold changes, to the physical states that are scored."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridshard.config.values import parse_offset
from gridshard.errors import GridshardError, listing
from gridshard.predictions.metadata import Metadata
from gridshard.predictions.tensors import to_numpy
from gridshard.quantities.units import same_units
from gridshard.sampling.offsets import seconds_of
from gridshard.stats.normalization import shift_and_scale

Batch = Mapping[str, Any]
# For each of the target's channels that some field has: that field, and the offsets and the channel in it.
Places = dict[int, tuple[str, list[int], int]]


class States:
    def __init__(self, metadata: Metadata, target: str, climatology: str | None) -> None:
        self._metadata, self._target, self._field = metadata, target, metadata.values(target)[1]
        if (leads := metadata.leads(target)) is None:
            raise GridshardError(
                "a scorer needs a dataset of `kind: windows`. Score others with `scores` in the config."
            )
        self.leads, self.channels = leads, [channel for channel in metadata.channels(target) if channel]
        self._changes = [n for n, name in enumerate(self._field.channels) if name not in self._field.values]
        # A sum over a window is not to be compared with one step's value.
        own = [
            field.name
            for field in metadata.recipe.fields
            if field.source == self._field.source and not field.reduce
        ]
        self._at_start = {} if self._field.reduce else self._places(own, [0])
        self._before = self._states_before(own) if self._changes else {}
        self._climate = self._climate_places(climatology) if climatology else {}

    def observed(self, batch: Batch) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Return the truth as (sample, offset, channel, y, x), the truth at the start, and the climate."""
        truth = self._added_up(self._physical(self._target, batch)[:, None], batch, is_bounded=False)[:, 0]
        at_start = self._gathered(self._at_start, batch)[:, 0] if self._at_start else None
        return truth, at_start, self._gathered(self._climate, batch) if self._climate else None

    def predicted(self, prediction: np.ndarray, batch: Batch) -> np.ndarray:
        """Of (sample, member, offset, channel, y, x), kept within the target's `bounds` as a forecast is."""
        form = self._metadata.features[self._target]
        return self._added_up(
            self._metadata.denormalize(self._target, prediction, [form]), batch, is_bounded=True
        )

    def rounding(self, values: np.ndarray) -> np.ndarray:
        """How far normalizing and storing may have moved these values, which are (channel, n)."""
        scalings = self._metadata.normalization[self._target]
        shift, scale = np.array([shift_and_scale(scalings[channel.name]) for channel in self.channels]).T[
            ..., None
        ]
        return (2e-3 if self._metadata.dataset_config.precision == 16 else 1e-5) * (
            np.abs(values - shift) + scale
        )

    def _added_up(self, values: np.ndarray, batch: Batch, is_bounded: bool) -> np.ndarray:
        bounds = self._metadata.bounds(self._target)
        low, high = np.array([bounds[channel.name] for channel in self.channels], np.float32).T[
            ..., None, None
        ]
        states, changes = np.array(values), self._changes
        state = self._gathered(self._before, batch) if changes else None
        for offset in range(states.shape[2]):
            if state is not None:
                states[:, :, offset, changes] += state[:, :, changes]
                state = states[:, :, offset]
            if is_bounded:
                np.clip(states[:, :, offset], low, high, out=states[:, :, offset])
        return states

    def _states_before(self, fields: list[str]) -> Places:
        """Where the batch has the state that the target's first change is added to."""
        difference, leads = str(self._field.difference), self.leads
        unit = self._metadata.source(self._field.source).step if leads.in_seconds else 1
        step = seconds_of(parse_offset(difference), unit)
        found = self._places(fields, [int(leads.values[0]) - step])
        if (np.diff(leads.values) != step).any() or self._field.reduce or set(self._changes) - set(found):
            raise GridshardError(
                f"'{self._target}' holds changes over {difference}, which are added to the state before them "
                f"to be scored. So its offsets must be {difference} apart, and another field of the same "
                f"source must hold the same channels {difference} before the first offset."
            )
        return found

    def _climate_places(self, name: str) -> Places:
        field = self._metadata.values(name)[1]
        is_constant = self._metadata.source(field.source).constant
        found = (
            self._places([name], self.leads.values.tolist(), is_constant)
            if field.reduce == self._field.reduce
            else {}
        )
        if not found:
            raise GridshardError(
                f"'{name}' cannot be the climatology of '{self._target}'. It needs the same grid, offsets "
                f"and `reduce`, no `difference`, and some of the channels {listing(self._field.channels)} in "
                "their units."
            )
        return found

    def _places(self, fields: list[str], offsets: list[int], is_constant: bool = False) -> Places:
        metadata, found = self._metadata, Places()
        for name in fields:
            feature, field = metadata.array(name)
            leads = metadata.leads(name)
            assert leads is not None
            held = (
                leads.values.tolist() if leads.in_seconds == self.leads.in_seconds or offsets == [0] else []
            )
            is_alike = feature.shape[-2:] == metadata.features[self._target].shape[-2:]
            if not is_alike or not (is_constant or set(offsets) <= set(held)):
                continue
            slots = [0 if is_constant else held.index(offset) for offset in offsets]
            units = {channel.name: channel.units for channel in metadata.channels(name) if channel}
            for n, channel in enumerate(self.channels):
                if channel.name in field.values and same_units(units[channel.name], channel.units):
                    found.setdefault(n, (name, slots, field.channels.index(channel.name)))
        return found

    def _gathered(self, places: Places, batch: Batch) -> np.ndarray:
        """(sample, offset, channel, y, x), with the target's channels. Those that no field has are NaN."""
        arrays = {name: self._physical(name, batch) for name in {name for name, _, _ in places.values()}}
        offsets = len(next(iter(places.values()))[1])
        first = next(iter(arrays.values()))
        result = np.full((len(first), offsets, len(self.channels), *first.shape[-2:]), np.nan, np.float32)
        for n, (name, slots, channel) in places.items():
            held = [
                slot for slot in slots if slot < arrays[name].shape[1]
            ]  # a loader may serve fewer offsets
            if not held:
                raise GridshardError(
                    f"the scorer needs an offset of '{name}' that the batch lacks. Open the dataset without "
                    "`offsets`, so that the batch has them all."
                )
            result[:, : len(held), n] = arrays[name][:, held, channel]
        return result

    def _physical(self, name: str, batch: Batch) -> np.ndarray:
        mask = f"{name}_mask"
        for key in (key for key in (name, mask) if key in self._metadata.features and key not in batch):
            raise GridshardError(f"the batch has no '{key}'. Pass it whole, as the loader gave it.")
        if len(batch[name].shape) != 5:
            raise GridshardError(
                "a scorer takes a batch, and this is a single sample. Use a loader's batches."
            )
        values = self._metadata.denormalize(name, to_numpy(batch[name]), [self._metadata.features[name]])
        return np.where(to_numpy(batch[mask]) != 0, values, np.float32(np.nan)) if mask in batch else values
