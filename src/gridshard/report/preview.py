"""Some of a dataset's values, read back through the loader as a model would get them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridshard.audit.choice import channels_to_show
from gridshard.layouts.manifest import Manifest
from gridshard.loading.dataset import Dataset
from gridshard.sampling.draws import PLACE, draw, random_below
from gridshard.sampling.recipe import Field
from gridshard.sources.series import Channel
from gridshard.units import duration_text

_READ_BYTES = 8_000_000  # at least one record is read, even if it is larger
_LARGEST_RECORD = 400_000_000  # larger records are not read: the page is made on a login node
_MOST_SAMPLES = 256
_PICTURES_PER_CHANNEL = 6
_PIXELS = 160  # along a picture's longer side, at most
_MOST_POINTS = 50_000
_HISTOGRAM_VALUES = 50_000
_MOST_CHANNELS = 12


@dataclass(frozen=True)
class Preview:
    """One channel of one feature. NaN is missing."""

    feature: str
    field: str
    channel: str
    units: str
    slot: str  # which of the feature's offsets or members the pictures show, such as "offset -12h (1 of 3)"
    pictures: np.ndarray  # (sample, y, x), physical, with north at the top
    before: np.ndarray  # random values in physical units, for a histogram
    after: np.ndarray  # the same values, normalized
    repeats: bool  # an earlier feature shows the same distribution
    frame: np.ndarray  # the first picture as the grid has it
    cells: tuple[np.ndarray, np.ndarray]  # its rows and columns in the field's grid


def previews(data: Dataset, manifest: Manifest) -> tuple[list[Preview], int]:
    """Return previews of a few channels of each feature, and the number of samples that they come from."""
    described = manifest.features_of(data.split)
    size = sum(feature.nbytes() for feature in described.values())
    if size > _LARGEST_RECORD:
        return [], 0
    count = max(1, min(_READ_BYTES // size, _MOST_SAMPLES, len(data)))
    batch = next(data.batches(count, threads=1, start=len(data) - count))
    arrays = [name for name, feature in described.items() if feature.shape and feature.dtype == "float32"]
    most = max(1, _MOST_CHANNELS // len(arrays))
    return [
        preview
        for name in arrays[:_MOST_CHANNELS]
        for preview in _feature_previews(data, manifest, batch, name, most)
    ], count


def north_up(latitude: np.ndarray | None) -> int:
    """Return the slice step along the rows, 1 or -1, that puts north at the top."""
    return -1 if latitude is not None and latitude[0].mean() < latitude[-1].mean() else 1


def _slot_text(data: Dataset, name: str, field: Field, channel: str, slots: int) -> str:
    """Say which time or member a picture shows. It is always the feature's first."""
    leads = data._metadata.leads(name)
    if field.lagged:
        return "after the sample's lag"
    if leads is None:
        return f"{'member' if field.all_members else 'frame'} 1 of {slots}" if slots > 1 else ""
    if data._metadata.source(field.source).constant:
        return "constant"
    lead = int(leads.values[0])
    unit = "month" if leads.in_months else "step"
    length = duration_text(abs(lead)) if leads.in_seconds else f"{abs(lead)} {unit}{'s' * (abs(lead) > 1)}"
    offset = f"{'+' if lead > 0 else '-'}{length}" if lead else "0"
    change = f", change over {field.difference}" if field.difference and channel not in field.values else ""
    if field.reduce:
        return f"{field.reduce} up to offset {offset}{change}"
    return f"offset {offset}" + f" (1 of {slots})" * (slots > 1) + change


def _feature_previews(
    data: Dataset, manifest: Manifest, batch: dict[str, Any], name: str, most: int
) -> Iterator[Preview]:
    feature = manifest.features[name]
    field = next(field for field in manifest.recipe.fields if field.name == feature.field)
    units = manifest.sources[field.source].channels
    y, x = (feature.axes.index(axis) + 1 for axis in "yx")

    def planes(values: np.ndarray) -> np.ndarray:
        """Reshape to (sample, slot, channel, y, x). In every kind, channel axes come after slot axes."""
        moved = np.moveaxis(values, (y, x), (-2, -1))
        return moved.reshape(len(moved), -1, len(feature.channels), *moved.shape[-2:])

    stored = batch[name]
    if (mask := batch.get(f"{name}_mask")) is not None and mask.dtype == np.uint8:
        stored = np.where(mask, stored, np.float32(np.nan))
    grid = data._metadata.source_grid(field.source)
    stride = -(-max(stored.shape[y], stored.shape[x]) // (_MOST_POINTS if grid.points else _PIXELS))
    corner = manifest.recipe.corners(field, batch["row"][0], batch["col"][0])
    rows, cols = (
        (start + np.arange(0, stored.shape[axis], stride) * side // stored.shape[axis]) % length
        for start, axis, side, length in zip(corner, (y, x), field.size, grid.shape, strict=True)
    )
    stored = stored[tuple(slice(None, None, stride if axis in (y, x) else 1) for axis in range(stored.ndim))]
    before, after = planes(data.denormalize(name, stored)), planes(stored)
    up = north_up(data.coords(name).get("latitude"))
    chosen = np.unravel_index(
        random_below(draw(0, PLACE, np.arange(_HISTOGRAM_VALUES)), after[:, :, 0].size), after[:, :, 0].shape
    )
    known = {channel.name: channel for channel in data._metadata.source(field.source).channels}
    channels = [known.get(key) or Channel(key, key) for key in dict.fromkeys(feature.channels)]
    for channel in (channels[n].name for n in channels_to_show(channels, most)):
        n = feature.channels.index(channel)
        values = before[:, :, n][chosen], after[:, :, n][chosen]
        repeats = field.lagged or (manifest.kind == "superres" and name != field.name)
        yield Preview(
            name,
            field.name,
            channel,
            units.get(channel, ""),
            _slot_text(data, name, field, channel, after.shape[1]),
            before[:_PICTURES_PER_CHANNEL, 0, n, ::up],
            *values,
            repeats,
            before[0, 0, n],
            (rows, cols),
        )
