"""The channels that any dataset of a mix has, and samples that are widened to all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.layouts.samples import Samples, read
from gridshard.loading.wrapped_samples import WrappedSamples
from gridshard.predictions.metadata import CHANNEL_AXES, Metadata
from gridshard.predictions.tensors import concatenate
from gridshard.quantities.conversion import conversion
from gridshard.quantities.quantity import Quantity
from gridshard.quantities.units import parsed, same_dimension, same_units
from gridshard.records.example import Batch
from gridshard.sampling.recipe import Feature
from gridshard.sources.series import Channel


@dataclass(frozen=True)
class ChannelUnion:
    """The channels of one feature in all the datasets."""

    names: tuple[str, ...]
    places: tuple[np.ndarray, ...]  # for each dataset: where its own channels lie among `names`
    axis: int  # of the channels, counted from the end

    @property
    def is_shared(self) -> bool:
        """Whether each dataset has them all, in this order."""
        return all(np.array_equal(own, np.arange(len(self.names))) for own in self.places)

    def index(self, dataset: int) -> tuple[Any, ...]:
        return ..., self.places[dataset], *[slice(None)] * (-1 - self.axis)

    def narrowed(self, tensor: Any, dataset: int) -> Any:
        """Only one dataset's channels, in its own order. Here and in `widened`, gradients pass."""
        if self.is_shared:
            return tensor
        if len(tensor.shape) < -self.axis or tensor.shape[self.axis] != len(self.names):
            raise GridshardError(
                f"the mix has {len(self.names)} channels, on the axis {self.axis}, but the array has the "
                f"shape {tuple(tensor.shape)}. Pass an array with all the channels that `mixed.channels` "
                "lists."
            )
        return concatenate([self.one(tensor, place) for place in self.places[dataset].tolist()], self.axis)

    def widened(self, tensor: Any, dataset: int, filler: Any) -> Any:
        """From one dataset's channels to all. `filler` is one channel, and stands for each that it lacks."""
        if self.is_shared:
            return tensor
        own = {place: self.one(tensor, n) for n, place in enumerate(self.places[dataset].tolist())}
        return concatenate([own.get(place, filler) for place in range(len(self.names))], self.axis)

    def one(self, tensor: Any, channel: int) -> Any:
        return tensor[..., channel : channel + 1, *[slice(None)] * (-1 - self.axis)]


def channel_union(parts: Sequence[Metadata], name: str, form: Feature) -> ChannelUnion:
    """Collect a feature's channels from all the datasets, in the order in which they first occur.

    `form` is the feature as the first dataset serves it.
    """
    level_units: dict[str, str] = {}  # by variable: those of the first dataset that has it on levels
    places: dict[str, int] = {}
    own_places = []
    for part in parts:
        own = zip(part.features[name].channels, part.channels(name), strict=True)
        names = [_name_in(level_units, channel) if channel and channel.level else key for key, channel in own]
        own_places.append(np.array([places.setdefault(key, len(places)) for key in names]))
    axes = [n - len(form.axes) for n, axis in enumerate(form.axes) if axis in CHANNEL_AXES]
    union = ChannelUnion(tuple(places), tuple(own_places), axes[0])
    if len(axes) > 1 and not union.is_shared:
        raise GridshardError(
            f"'{name}' has its variables and levels on two axes, so `channels='union'` cannot add those that "
            "a dataset lacks. Build all the datasets with the same variables and levels."
        )
    return union


def _name_in(level_units: dict[str, str], channel: Channel) -> str:
    """t_85000 in Pa is t_850 if an earlier dataset has t in hPa."""
    own, wanted = channel.level_units, level_units.setdefault(channel.variable, channel.level_units)
    if not own or not wanted or same_units(own, wanted):
        return channel.name
    if None in (parsed(own), parsed(wanted)) or not same_dimension(own, wanted):
        raise GridshardError(
            f"the levels of '{channel.variable}' are in '{wanted}' in one dataset of the mix, and in "
            f"'{own}' in another. Give both the same with `to_levels`, or `rename` one."
        )
    level = float(str(channel.level)) * conversion(Quantity(own), wanted, channel.name, None).scale
    return "_".join(filter(None, [channel.variable, f"{level:g}", channel.lead_text]))


def united_features(parts: Sequence[Samples], unions: Mapping[str, ChannelUnion]) -> list[dict[str, Feature]]:
    """What each dataset serves in the union. If one has a mask, all have."""
    united = []
    for part in parts:
        features = dict(part.features)
        for name, union in unions.items():
            if f"{name}_channels" in features:
                raise GridshardError(
                    f"a dataset of the mix has a field named '{name}_channels', and `mix` adds a feature of "
                    "that name. Give the field another name in the config, and build the dataset again."
                )
            shape = list(features[name].shape)
            shape[union.axis] = shape[union.axis] if union.is_shared else len(union.names)
            features[name] = replace(features[name], shape=tuple(shape), channels=union.names)
            for mask in [
                other.features[f"{name}_mask"] for other in parts if f"{name}_mask" in other.features
            ][:1]:
                features[f"{name}_mask"] = replace(mask, shape=tuple(shape), channels=union.names)
            features[f"{name}_channels"] = Feature("bytes", "uint8", (len(union.names),), ("channel",))
        united.append(features)
    return united


class WithAllChannels(WrappedSamples):
    """One dataset's samples, with 0 in the channels and masks that only the others have."""

    def __init__(
        self,
        samples: Samples,
        features: Mapping[str, Feature],
        unions: Mapping[str, ChannelUnion],
        dataset: int,
    ) -> None:
        self._samples, self._unions, self._dataset = samples, unions, dataset
        self.features, self.threaded_bytes, self.part_bytes = (
            features,
            samples.threaded_bytes,
            samples.part_bytes,
        )

    def fill(self, positions: np.ndarray, batch: Batch) -> None:
        own: dict[str, Any] = read(self._samples, positions)
        for name, union in self._unions.items():
            batch[f"{name}_channels"][:] = np.isin(np.arange(len(union.names)), union.places[self._dataset])
            for key in filter(batch.__contains__, (name, f"{name}_mask")):
                batch[key][:] = 0
                batch[key][... if union.is_shared else union.index(self._dataset)] = own.pop(key, 1)
        for name, values in own.items():
            batch[name][:] = values
