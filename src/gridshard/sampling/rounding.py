"""Refusing channels whose detail `precision: 16` would round away. A few frames are looked at."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing

import numpy as np

from gridshard.config.datasets import LAYOUTS
from gridshard.errors import GridshardError, listing
from gridshard.records.float16 import LARGEST
from gridshard.records.quantize import dequantize, extents_of, quantize
from gridshard.sampling.recipe import Anchors, Field, Recipe
from gridshard.sampling.scalings import WantedScalings
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Series
from gridshard.stats.normalization import Normalizer, Scaling

_MOST_LOST = 0.1  # of a channel's spread; a normalized float16 loses 0.0002
_LARGEST_CLASS = 1000  # float16 tells whole numbers apart up to 2,048, and a z-score may double them
_ADVICE = {
    "samples": "since the values are not normalized. Set a `method` in `normalize`, or `precision: 32`.",
    "frames": (
        "since the extremes of a frame lie far outside that spread. If they mark missing cells, list them "
        "in `fill_values`. Otherwise set `format: tfrecord` or `precision: 32`."
    ),
}
_SAMPLES = 3
_MOST_BYTES = 500_000_000  # decoded per field; this runs on a login node
_MOST_CELLS = 20_000  # that are compared in a frame

Rounded = tuple[str, np.ndarray, np.ndarray]  # a channel's name, and some values before and after


def check_rounding(
    format: str,
    recipe: Recipe,
    anchors: Anchors,
    sources: Mapping[str, SplitSource],
    wanted: WantedScalings,
    preview: Callable[[str], Series | None],
) -> None:
    stores = LAYOUTS[format]  # 16 bits are a float16 in samples, and a code within the range of each frame
    losses: dict[str, list[tuple[float, float]]] = {}
    seen = set()
    for field in recipe.fields:
        names = [*field.channels, *field.coordinates]
        scalings = dict(zip(names, wanted[field.name].values(), strict=True))
        classes = {field.channels[n] for n, quantity in field.special.items() if quantity.kind == "class"}
        if stores == "samples":
            names = [
                name
                for name, scaling in scalings.items()
                if name in classes or (isinstance(scaling, Scaling) and scaling.method == "none")
            ]
        rounded = list(_coordinates(field, names, sources[field.source].series)) * (stores == "samples")
        channels = [
            name
            for name in names
            if name in field.channels and (field.source, name, field.difference) not in seen
        ]
        seen |= {(field.source, name, field.difference) for name in channels}
        if channels and (series := preview(field.source)):
            part = series.with_channels(series.channels_named(channels))
            rounded += _frames(stores, field, part, anchors.slot_steps[field.name])
        for name, exact, stored in rounded:
            if name in classes:
                _check_classes(name, exact, stores)
                continue
            if isinstance(scaling := scalings.get(name), Scaling) and scaling.method == "log_positive":
                # The model sees the logarithm, in which the smallest values count as much as the largest.
                exact, stored = (
                    Normalizer([scaling]).forward(values[None, None])[0, 0] for values in (exact, stored)
                )
            losses.setdefault(name, []).append(_error_and_spread(exact, stored))
    totals = {name: np.sum(parts, 0) for name, parts in losses.items()}
    shares = {name: min(1, (error / spread) ** 0.5) for name, (error, spread) in totals.items() if spread}
    if coarse := sorted(
        (name for name in shares if shares[name] > _MOST_LOST), key=lambda name: -shares[name]
    ):
        raise GridshardError(
            f"`precision: 16` would round {listing(coarse, 5)} by up to {shares[coarse[0]]:.0%} of the "
            f"spread, {_ADVICE[stores]}"
        )


def _check_classes(name: str, values: np.ndarray, stores: str) -> None:
    largest = np.abs(values).max(where=np.isfinite(values), initial=0)
    if largest > (_LARGEST_CLASS if stores == "samples" else 30 * _LARGEST_CLASS):
        raise GridshardError(
            f"'{name}' has the class {largest:g}, which 16 bits cannot tell from the next. Set "
            "`precision: 32`."
        )


def _coordinates(field: Field, names: list[str], series: Series) -> Iterator[Rounded]:
    for name in (name for name in field.coordinates if name in names):
        degrees = series.grid.coordinates(name)[name == "lon"].astype(np.float32)
        yield name, degrees.ravel(), _in_float16(degrees.ravel())


def _frames(stores: str, field: Field, series: Series, slot_steps: np.ndarray) -> Iterator[Rounded]:
    slots = [0, field.offsets] if field.difference else [0]
    count = min(_SAMPLES, _MOST_BYTES // (len(slots) * series.chunking.frames * series.decoded_frame_bytes))
    with closing(series.open()) as reader:
        for steps in slot_steps[np.unique(np.linspace(0, len(slot_steps) - 1, count).astype(int))][
            :, slots
        ].tolist():
            member = int(series.present[steps].all(0).argmax())
            frames = [reader.read(range(step, step + 1), range(member, member + 1))[0, 0] for step in steps]
            for n, channel in enumerate(series.channels):
                is_change = channel.name not in field.values
                planes = [np.require(frame[n], np.float32, ["C", "A"]) for frame in frames[: 1 + is_change]]
                some = np.s_[:: planes[0].size // _MOST_CELLS | 1]
                exact = _combined([plane.ravel()[some].copy() for plane in planes])
                stored = (
                    _in_float16(exact)
                    if stores == "samples"
                    else _combined([_in_store(plane, some) for plane in planes])
                )
                yield f"the change of {channel.name}" if is_change else channel.name, exact, stored


def _combined(planes: list[np.ndarray]) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return planes[0] - planes[1] if planes[1:] else planes[0]


def _in_float16(values: np.ndarray) -> np.ndarray:
    """A value that is too large is left alone: the job that meets it refuses it."""
    return np.where(np.abs(values) <= LARGEST, values.clip(-LARGEST, LARGEST).astype(np.float16), values)


def _in_store(plane: np.ndarray, some: slice) -> np.ndarray:
    count, low, high = extents_of(plane)
    values, ends = plane.ravel()[None, some].copy(), np.array([low, high] if count else [0, 0], np.float32)
    quantize(values, float(ends[0]), float(ends[1]), codes := np.empty(values.shape, np.uint16))
    return dequantize(codes, ends)[0]


def _error_and_spread(exact: np.ndarray, stored: np.ndarray) -> tuple[float, float]:
    """Both are squared. They leave out the extremes, and 0, which is always exact."""
    used = np.isfinite(exact) & (exact != 0)
    if not used.any():
        return 0, 0
    low, high = np.percentile(exact[used], [2, 98], method="nearest")
    used &= (exact >= low) & (exact <= high)
    values = exact[used].astype(np.float64)
    return float(np.mean((stored[used] - values) ** 2)), float(values.var())
