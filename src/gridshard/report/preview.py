"""Some of a dataset's values, read back through the loader as a model would get them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridshard.layouts.manifest import Manifest
from gridshard.loading.dataset import Dataset
from gridshard.sampling.draws import PLACE, below, draw

_BYTES = 8_000_000  # to read, but always one record
_LARGEST_RECORD = 400_000_000  # the page is made on a login node
_SAMPLES = 256
_SHOWN = 6
_PIXELS = 160  # along a picture's longer side, at most
_VALUES = 50_000  # for a histogram
_CHANNELS = 12


@dataclass(frozen=True)
class Preview:
    """One channel of one feature. NaN is missing."""

    feature: str
    channel: str
    units: str
    pictures: np.ndarray  # (sample, y, x), physical, with north at the top
    before: np.ndarray
    after: np.ndarray
    repeats: bool  # an earlier feature shows the same distribution


def previews(data: Dataset, manifest: Manifest) -> tuple[list[Preview], int]:
    """Of the first channels of each feature, and from how many samples."""
    described = manifest.features_of(data.split)
    size = sum(each.nbytes() for each in described.values())
    if size > _LARGEST_RECORD:
        return [], 0
    count = max(1, min(_BYTES // size, _SAMPLES, len(data)))
    batch = next(data.batches(count, threads=1, start=len(data) - count))
    arrays = [name for name, each in described.items() if each.shape and each.dtype == "float32"]
    most = max(1, _CHANNELS // len(arrays))
    return [
        each for name in arrays[:_CHANNELS] for each in _of_feature(data, manifest, batch, name, most)
    ], count


def north_up(latitude: np.ndarray | None) -> int:
    """The step along the rows that puts north at the top."""
    return -1 if latitude is not None and latitude[0].mean() < latitude[-1].mean() else 1


def _of_feature(
    data: Dataset, manifest: Manifest, batch: dict[str, Any], name: str, most: int
) -> Iterator[Preview]:
    feature = manifest.features[name]
    field = next(each for each in manifest.recipe.fields if each.name == feature.field)
    units = manifest.sources[field.source].channels
    y, x = (feature.axes.index(axis) + 1 for axis in "yx")

    def planes(values: np.ndarray) -> np.ndarray:
        """(sample, slot, channel, y, x). In every kind, the channels' axes come after the slots'."""
        moved = np.moveaxis(values, (y, x), (-2, -1))
        return moved.reshape(len(moved), -1, len(feature.channels), *moved.shape[-2:])

    stored = batch[name]
    if (mask := batch.get(f"{name}_mask")) is not None and mask.dtype == np.uint8:
        stored = np.where(mask, stored, np.float32(np.nan))
    stride = -(-max(stored.shape[y], stored.shape[x]) // _PIXELS)
    stored = stored[tuple(slice(None, None, stride if axis in (y, x) else 1) for axis in range(stored.ndim))]
    before, after = planes(data.denormalize(name, stored)), planes(stored)
    up = north_up(data.coords(name).get("latitude"))
    chosen = np.unravel_index(
        below(draw(0, PLACE, np.arange(_VALUES)), after[:, :, 0].size), after[:, :, 0].shape
    )
    channels = list(dict.fromkeys(feature.channels))
    for channel in channels[:: max(1, len(channels) // most)][:most]:
        n = feature.channels.index(channel)
        values = before[:, :, n][chosen], after[:, :, n][chosen]
        repeats = field.lagged or (manifest.kind == "superres" and name != field.name)
        yield Preview(name, channel, units.get(channel, ""), before[:_SHOWN, 0, n, ::up], *values, repeats)
