"""`gridshard.mix`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gridshard.config.values import parse_offset
from gridshard.errors import GridshardError, listing
from gridshard.layouts.samples import Samples
from gridshard.loading.base import BaseDataset
from gridshard.loading.dataset import Dataset
from gridshard.loading.mixed_samples import DATASET, MixedSamples, shares_of
from gridshard.loading.with_calendar import WithCalendar
from gridshard.predictions.advance import Advance
from gridshard.predictions.batch_calendar import CALENDAR
from gridshard.predictions.metadata import Metadata
from gridshard.predictions.methods import AnyBatch, dates_of, masked
from gridshard.predictions.tensors import (
    integers_of,
    is_jax,
    is_traced,
    math_of,
    to_numpy,
    to_numpy_or_jax,
    traceable,
)
from gridshard.sampling.offsets import seconds_of
from gridshard.sampling.recipe import Field
from gridshard.transforms.conform import Like, matched, mismatches

if TYPE_CHECKING:
    import xarray


class Mixture(BaseDataset):
    """Several datasets, served as one. `gridshard.mix` makes one.

    `mixed.datasets` lists them, and a sample's feature `dataset` is a position in that list. Each keeps its
    own normalization, grid and calendar. Ask one of them for a manifest, statistics or a preprocessor.

    Example:
        mixed = gridshard.mix([data, data])
        print(len(mixed), mixed[0]["dataset"], mixed.datasets[0].split)
    """

    def __init__(
        self, datasets: Sequence[Dataset], weights: Sequence[float] | None = None, *, check: bool = True
    ) -> None:
        self.datasets = list(datasets) if not isinstance(datasets, BaseDataset) else []
        if not self.datasets or not all(isinstance(part, Dataset) for part in self.datasets):
            raise GridshardError(
                "`mix` takes a list of datasets, as in `gridshard.mix([gridshard.open(first), "
                "gridshard.open(second)])`."
            )
        samples = self._served()
        for n, other in enumerate(samples):
            _check_alike(samples[0], other, n)
        for earlier, later in self._compared_pairs() if check else ():
            if found := list(_unlike_meanings(self.datasets[earlier], self.datasets[later])):
                heading = f"dataset {later} of the mix is unlike dataset {earlier}:"
                ending = (
                    f"Change the config of dataset {later} as advised, and build it again. "
                    "If your model is meant to get both as they are, pass `check=False` to `mix`."
                )
                raise GridshardError("\n  ".join([heading, *found[:6], ending]))
        lengths = [len(part) for part in self.datasets]
        shares = shares_of(sum(lengths), lengths if weights is None else _checked(weights, len(lengths)))
        self._samples = MixedSamples(samples, shares)
        self._metadata = self.datasets[0]._metadata  # for channels and offsets, which all parts share

    def __repr__(self) -> str:
        return f"<gridshard mix of {len(self.datasets)} datasets: {len(self):,} samples>"

    def coords(self, feature: str) -> dict[str, np.ndarray]:
        """Like `Dataset.coords`. The datasets must have the same grid.

        Args:
            feature: The name of a field, such as "x".

        Example:
            latitude = mixed.coords("x")["latitude"]
        """
        first, *others = (part.coords(feature) for part in self.datasets)
        if all(
            own.keys() == first.keys() and all(_close(own[key], first[key]) for key in own) for own in others
        ):
            return first
        raise _grids_differ("coords", feature)

    def area_weights(self, feature: str) -> np.ndarray:
        """Like `Dataset.area_weights`. The datasets must have the same cell areas.

        Args:
            feature: The name of a field, such as "x".

        Example:
            area = mixed.area_weights("y")
        """
        first, *others = (part.area_weights(feature) for part in self.datasets)
        if all(_close(weights, first) for weights in others):
            return first
        raise _grids_differ("area_weights", feature)

    def normalize(self, feature: str, values: ArrayLike, *, dataset: ArrayLike | None = None) -> Any:
        """Normalize each sample as its own dataset does.

        Args:
            feature: The name of a field, such as "x".
            values: A sample or a batch, in physical units.
            dataset: The dataset of each sample: `batch["dataset"]`. It is needed unless all have the same
                normalization and channels.

        Example:
            batch = next(mixed.batches(8))
            physical = mixed.denormalize("x", batch["x"], dataset=batch["dataset"])
            again = mixed.normalize("x", physical, dataset=batch["dataset"])
        """
        return self._by_dataset(feature, values, dataset, Dataset.normalize, absent=0)

    def denormalize(
        self,
        feature: str,
        values: ArrayLike,
        mask: ArrayLike | None = None,
        *,
        dataset: ArrayLike | None = None,
    ) -> Any:
        """Convert each sample back to physical units, with its own dataset's constants.

        Args:
            feature: The name of a field, such as "x".
            values: A normalized sample or batch.
            mask: The result is NaN where this is 0.
            dataset: The dataset of each sample: `batch["dataset"]`. It is needed unless all have the same
                normalization and channels.

        Example:
            batch = next(mixed.batches(8))
            physical = mixed.denormalize("x", batch["x"], dataset=batch["dataset"])
        """
        return masked(self._by_dataset(feature, values, dataset, Dataset.denormalize, np.nan), mask)

    def dates(self, batch: AnyBatch) -> Any:
        """Return each sample's anchor in its own calendar. Their types differ if the calendars do.

        Args:
            batch: A whole batch, or one sample.

        Example:
            starts = mixed.dates(next(mixed.batches(8)))
        """
        parts, times = integers_of(batch, DATASET), integers_of(batch, "time")
        found = {
            n: dates_of(times[parts == n], self.datasets[n]._metadata.calendar)
            for n in np.unique(parts).tolist()
        }
        dates = np.empty(times.shape, np.result_type(*found.values()))
        for n, own in found.items():
            dates[parts == n] = own
        return dates[()]

    def to_xarray(
        self, feature: str, values: ArrayLike, batch: AnyBatch, *, valid_times: bool = False
    ) -> xarray.Dataset:
        """Like `Dataset.to_xarray`. All the samples must come from one dataset.

        Args:
            feature: The field that the values stand for.
            values: Normalized values, shaped like that field in the batch.
            batch: The batch from which they were made. It gives the times and members.
            valid_times: Put start plus lead on one axis, `time`, as cdo expects. That needs one start, or one
                lead.

        Example:
            batch = next(mixed.batches(1))
            maps = mixed.to_xarray("x", batch["x"], batch)
        """
        n = _dataset_of(batch, "to_xarray")
        return self.datasets[n].to_xarray(
            feature, *self._own_tile(feature, values, batch, n), valid_times=valid_times
        )

    def stitch(
        self,
        feature: str,
        tiles: Iterable[tuple[ArrayLike, AnyBatch]],
        blend: str = "mean",
        *,
        valid_times: bool = False,
        partial: bool = False,
    ) -> xarray.Dataset:
        """Like `Dataset.stitch`. All the tiles must come from one dataset.

        Args:
            feature: The field that the values stand for.
            tiles: Pairs of normalized values and their batch. A generator saves memory.
            blend: Where tiles overlap, "mean" averages them, and "hann" gives most weight to their middles.
            valid_times: Put start plus lead on one axis, `time`, as cdo expects. That needs one start, or one
                lead.
            partial: Accept a map that lacks some of the dataset's tiles.

        Example:
            batch = next(mixed.batches(1))
            maps = mixed.stitch("x", [(batch["x"], batch)], partial=True)
        """
        head = list(itertools.islice(tiles := iter(tiles), 1))
        n = _dataset_of(head[0][1], "stitch") if head else 0

        def checked() -> Iterator[tuple[ArrayLike, AnyBatch]]:
            for values, batch in itertools.chain(head, tiles):
                if _dataset_of(batch, "stitch") != n:
                    raise _from_several_datasets("stitch")
                yield self._own_tile(feature, values, batch, n)

        return self.datasets[n].stitch(feature, checked(), blend, valid_times=valid_times, partial=partial)

    def _served(self) -> list[Samples]:
        """Each dataset's samples, with the features that the mix serves."""
        samples = [part._samples for part in self.datasets]
        if any(CALENDAR in part.features for part in samples):  # one has a model calendar, so all name theirs
            return [WithCalendar(part._samples, part._metadata.calendar) for part in self.datasets]
        return samples

    def _compared_pairs(self) -> list[tuple[int, int]]:
        return [(0, later) for later in range(1, len(self.datasets))]

    def _own_channels(self, feature: str, values: ArrayLike, dataset: int) -> np.ndarray:
        """From the channels of the mix to those of one dataset. They differ only in a union."""
        return to_numpy_or_jax(values)

    def _own_tile(
        self, feature: str, values: ArrayLike, batch: AnyBatch, dataset: int
    ) -> tuple[np.ndarray, AnyBatch]:
        if (mask := f"{feature}_mask") in batch:
            batch = {**batch, mask: self._own_channels(feature, batch[mask], dataset)}
        return self._own_channels(feature, values, dataset), batch

    def _all_channels(self, feature: str, values: np.ndarray, dataset: int, absent: float) -> np.ndarray:
        return values

    def _advance(self, state: str, target: str, steps: int, batch: AnyBatch) -> Advance:
        if steps > 1 and not (self._normalized_alike(state) and self._normalized_alike(target)):
            raise GridshardError(
                f"the datasets of the mix normalize '{state}' or '{target}' differently, and a rollout needs "
                "one normalization for the whole batch. Build them with the same `given` constants, or pass "
                "`channels='union'` to `mix`, which advances each sample as its own dataset does."
            )
        return super()._advance(state, target, steps, batch)

    def _normalized_alike(self, feature: str) -> bool:
        self._metadata.values(feature)
        return all(
            part._metadata.normalization[feature] == self._metadata.normalization[feature]
            for part in self.datasets
        )

    def _by_dataset(
        self,
        feature: str,
        values: Any,
        dataset: Any,
        convert: Callable[[Dataset, str, Any], Any],
        absent: float,
    ) -> Any:
        if dataset is None and not self._normalized_alike(feature):
            raise GridshardError(
                f"each dataset of the mix normalizes '{feature}' in its own way. Say which dataset each "
                "sample is from, by adding `dataset=batch['dataset']` to this call."
            )
        values = traceable(to_numpy_or_jax(values), dataset)
        parts = dataset if is_traced(dataset) else to_numpy(0 if dataset is None else dataset)
        is_known = is_traced(parts) or np.isin(parts, range(len(self.datasets))).all()
        if parts.shape != values.shape[: parts.ndim] or not is_known:
            raise GridshardError(
                "`dataset` must have one number for each sample: the position of its dataset in the mix, "
                f"from 0 to {len(self.datasets) - 1}. Pass `dataset=batch['dataset']`."
            )

        def converted(samples: Any, n: int) -> Any:
            own = convert(self.datasets[n], feature, self._own_channels(feature, samples, n))
            return self._all_channels(feature, own, n, absent)

        result = math_of(values).full_like(values, np.nan, np.float32)
        for n in range(len(self.datasets)) if is_traced(parts) else np.unique(parts).astype(int).tolist():
            if is_jax(values):
                # Under `jit`, shapes must not depend on values. So convert the whole batch, with the other
                # datasets' samples set to 0 so that they cannot overflow.
                is_own = (parts == n).reshape(parts.shape + (1,) * (values.ndim - parts.ndim))
                own = converted(math_of(values).where(is_own, values, 0), n)
                result = math_of(values).where(is_own, own, result)
            else:
                result[parts == n] = converted(values[parts == n], n)
        return result


def _dataset_of(batch: AnyBatch, method: str) -> int:
    if len(parts := np.unique(integers_of(batch, DATASET))) != 1:
        raise _from_several_datasets(method)
    return int(parts[0])


def _grids_differ(method: str, feature: str) -> GridshardError:
    return GridshardError(
        f"the datasets of the mix differ in the grid of '{feature}'. "
        f"Ask one of them, as in `mixed.datasets[0].{method}('{feature}')`."
    )


def _from_several_datasets(method: str) -> GridshardError:
    return GridshardError(
        f"`{method}` needs samples of one dataset, and these come from several datasets of the mix. "
        f"Take the batches from one of them, such as `mixed.datasets[0]`, and call its `{method}`."
    )


def _close(one: np.ndarray, other: np.ndarray) -> bool:
    if one.dtype.kind == "U":  # the names of stations
        return np.array_equal(one, other)
    return one.shape == other.shape and np.allclose(one, other, atol=1e-4, equal_nan=True)


def _checked(weights: Sequence[float], count: int) -> list[float]:
    try:
        numbers = [float(weight) for weight in weights]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) != count or not all(0 <= n < math.inf for n in numbers) or not sum(numbers):
        raise GridshardError(
            f"`weights` is {weights!r}. Give {count} numbers, one for each dataset, none negative and not "
            "all 0."
        )
    return numbers


def _check_alike(first: Samples, other: Samples, position: int) -> None:
    ours, theirs = first.features, other.features
    both = f"datasets 0 and {position} of the mix"
    if DATASET in theirs:
        raise GridshardError(
            f"dataset {position} of the mix has a field named '{DATASET}', and `mix` adds a feature of that "
            "name. Give the field another name in the config, and build the dataset again."
        )
    if unshared := ours.keys() ^ theirs.keys():
        raise GridshardError(
            f"only one of {both} has {listing(sorted(unshared))}. Build both with the same features"
            + (', or pass `channels="union"`.' if all(name.endswith("_mask") for name in unshared) else ".")
        )
    for name in ours:
        for key in "shape", "axes", "channels":
            if getattr(ours[name], key) != getattr(theirs[name], key):
                found = " and ".join(f"({listing(getattr(side[name], key))})" for side in (ours, theirs))
                fix = ', or pass `channels="union"`' * (ours[name].channels != theirs[name].channels)
                raise GridshardError(
                    f"{both} differ in the {key} of '{name}': {found}. Build both alike{fix}."
                )


def _unlike_meanings(first: Dataset, other: Dataset) -> Iterator[str]:
    """How the two differ in units, way up or offsets. Stored samples can no longer be converted."""
    ours, theirs = first._metadata, other._metadata
    for name in ours.normalization:
        (_, field), (_, own) = ours.array(name), theirs.array(name)
        grid = ours.source_grid(field.source)
        like = Like.of_grid(grid, list(filter(None, ours.channels(name))))
        channels = list(filter(None, theirs.channels(name)))
        if field.size[1] < grid.shape[1]:  # a patch is the same wherever the globe's columns start
            like = Like(like.channels, replace(like.orientation, first_longitude=None))
        for text in mismatches(channels, theirs.source_grid(own.source), like):
            yield f"in '{name}', {text}"
        if _as_seconds(ours, field) != _as_seconds(theirs, own) or (
            field.difference
            and any(
                (one.name in own.values) != (two.name in field.values)
                for one, two in matched(channels, like.channels)
            )
        ):
            yield f"'{name}' has another `difference`. Give the field the same `difference` in both."
        if not _at_the_same_times(ours, theirs, name, first._samples.features[name].shape[0]):
            yield (
                f"the offsets of '{name}' stand for other times. "
                "Give both the same `offsets`, as durations such as 6h."
            )


def _as_seconds(metadata: Metadata, field: Field) -> int:
    step = metadata.source(field.source)
    return seconds_of(parse_offset(field.difference or 0), step.step if step.calendar and step.even else 1)


def _at_the_same_times(ours: Metadata, theirs: Metadata, name: str, served: int | None) -> bool:
    """Whether a field's first `served` offsets lie equally far from the anchor. Without dates, they may."""
    sides, are_exact = [], True
    for metadata in ours, theirs:
        leads = metadata.leads(name)
        if leads is None or not (seconds := 1 if leads.in_seconds else leads.usual_step):
            return True
        sides.append(leads.values[:served] * seconds)
        are_exact &= leads.in_seconds
    # Months and years vary a little in length, and between calendars.
    slack = 0 if are_exact else np.abs(sides[0]) / 30
    return sides[0].shape == sides[1].shape and bool((np.abs(sides[0] - sides[1]) <= slack).all())
