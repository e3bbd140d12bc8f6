"""`gridshard.mix(channels="union")`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gridshard.errors import GridshardError
from gridshard.layouts.samples import Samples
from gridshard.loading.mixed_samples import DATASET
from gridshard.loading.mixture import Mixture
from gridshard.loading.union_channels import ChannelUnion, WithAllChannels, channel_union, united_features
from gridshard.predictions.advance import Advance
from gridshard.predictions.metadata import Metadata
from gridshard.predictions.methods import AnyBatch
from gridshard.predictions.rollout import moving_fields
from gridshard.predictions.tensors import like, math_of, to_numpy_or_jax, traceable


class UnionMixture(Mixture):
    """A mix with every channel that any of its datasets has. `FEATURE_channels` marks a sample's own."""

    def channels(self, feature: str) -> list[str]:
        served = self._samples.features.get(feature)
        return list(served.channels) if served and served.field else super().channels(feature)

    def advance(
        self, values: Any, prediction: Any, *, state: str = "x", target: str = "y", dataset: Any = None
    ) -> Any:
        """`dataset` is that of each sample, as in a batch. The channels that a sample lacks stay 0."""
        return self._advance(state, target, 2, {DATASET: dataset})(values, prediction)

    def _served(self) -> list[Samples]:
        parts, metadata = super()._served(), [part._metadata for part in self.datasets]
        arrays = {
            name: form for name, form in parts[0].features.items() if form.field and form.dtype == "float32"
        }
        if not all(name in part.features for name in arrays for part in parts):
            return parts  # the mix refuses them, and names the feature
        self._unions = {name: channel_union(metadata, name, form) for name, form in arrays.items()}
        features = united_features(parts, self._unions)
        return [WithAllChannels(part, features[n], self._unions, n) for n, part in enumerate(parts)]

    def _compared_pairs(self) -> list[tuple[int, int]]:
        """Compare every pair of datasets, since two may share a channel that the first dataset lacks."""
        return [(earlier, later) for later in range(len(self.datasets)) for earlier in range(later)]

    def _normalized_alike(self, feature: str) -> bool:
        return super()._normalized_alike(feature) and self._unions[feature].is_shared

    def _own_channels(self, feature: str, values: ArrayLike, dataset: int) -> np.ndarray:
        self._metadata.values(feature)
        return self._unions[feature].narrowed(to_numpy_or_jax(values), dataset)

    def _all_channels(self, feature: str, values: np.ndarray, dataset: int, absent: float) -> np.ndarray:
        union = self._unions[feature]
        return union.widened(values, dataset, math_of(values).full_like(union.one(values, 0), absent))

    def _advance(self, state: str, target: str, steps: int, batch: AnyBatch) -> Advance:
        dataset = batch.get(DATASET)
        if dataset is None and steps > 1 and not all(map(self._normalized_alike, (state, target))):
            raise GridshardError(
                f"the datasets differ in the channels or the normalization of '{state}' or '{target}'. "
                "Give `rollout` the whole batch, and `advance` also `dataset=batch['dataset']`."
            )
        advance = _UnionAdvance(
            [part._metadata for part in self.datasets], self._unions, state, target, dataset
        )
        widths = [moving_fields(part._metadata, advance, batch, steps) for part in self.datasets]
        if any(own != widths[0] for own in widths):
            raise GridshardError(
                "a field such as a forcing moves along with the rollout in only some of the datasets of the "
                "mix. Give each field the same `offsets` in all of them, and make it constant in all or in "
                "none."
            )
        return advance


class _UnionAdvance(Advance):
    """Advances each sample as its own dataset does."""

    def __init__(
        self,
        parts: Sequence[Metadata],
        unions: Mapping[str, ChannelUnion],
        state: str,
        target: str,
        dataset: Any,
    ) -> None:
        super().__init__(parts[0], state, target)
        self._parts = [Advance(part, state, target) for part in parts]
        self._unions, self._dataset = unions, dataset
        self.shapes = {
            name: (shape[0], len(unions[name].names), *shape[2:]) for name, shape in self.shapes.items()
        }

    def __call__(self, state: Any, prediction: Any, mask: Any = None) -> Any:
        state = traceable(state, prediction, mask, self._dataset)
        prediction = like(self.as_one_offset(prediction), state)
        if self._dataset is None:
            return self._parts[0](state, prediction, mask)
        dataset = like(self._dataset, state)
        if tuple(dataset.shape) != tuple(state.shape[:1]):
            raise GridshardError(
                "`dataset` must have one number for each sample: the position of its dataset in the mix. "
                "Pass `dataset=batch['dataset']`."
            )
        old, new, total, owners = self._unions[self.state], self._unions[self.target], 0, 0
        for n, advance in enumerate(self._parts):
            # Samples of the other datasets are set to 0, or this dataset's constants could make them
            # overflow.
            is_own = like(dataset == n, state)[:, None, None, None, None]
            own_mask = None if mask is None else old.narrowed(mask, n)
            advanced = advance(
                old.narrowed(state, n) * is_own, new.narrowed(prediction, n) * is_own, own_mask
            )
            total = total + old.widened(advanced, n, state[:, :, :1] * 0) * is_own
            owners = owners + is_own
        # A sample whose number is no dataset's becomes NaN. A traced function cannot raise an error.
        return total / owners
