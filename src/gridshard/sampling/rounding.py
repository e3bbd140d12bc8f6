"""A warning about channels that are not normalized, and that float16 would round coarsely."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from gridshard.errors import listing
from gridshard.records.float16 import LARGEST
from gridshard.sampling.recipe import SampleSchema
from gridshard.sampling.scalings import WantedScalings
from gridshard.sources.series import Series
from gridshard.stats.normalization import Scaling

_COARSE = 0.002  # of a frame's std, which is ten times what a normalized channel loses
_FRAMES = 3  # that are looked at
_MOST_BYTES = 500_000_000  # decoded per field; this runs on a login node


def lost_in_float16(
    schema: SampleSchema,
    wanted: WantedScalings,
    preview: Callable[[str], Series | None],
) -> list[str]:
    losses: dict[str, float] = {}
    for field in schema.recipe.fields if any(each.stored_dtype for each in schema.features.values()) else ():
        scalings = zip(field.channels, wanted[field.name].values(), strict=False)
        plain = [name for name, each in scalings if isinstance(each, Scaling) and each.method == "none"]
        plain = [name for name in plain if name not in losses]
        if plain and not field.difference and (series := preview(field.source)):
            losses |= _losses(series.with_channels(series.channels_named(plain)))
    coarse = sorted((name for name in losses if losses[name] > _COARSE), key=lambda name: -losses[name])
    if not coarse:
        return []
    return [
        f"`precision: 16` rounds {listing(coarse, 5)} by up to {losses[coarse[0]]:.1%} of a frame's std, "
        "for want of a normalization. Set a `method` in `normalize`, or `precision: 32`."
    ]


def _losses(series: Series) -> dict[str, float]:
    """Per channel, the root mean square of the rounding over the std, in a few frames."""
    each = series.chunking.frames * series.decoded_frame_bytes
    steps = np.unique(np.linspace(0, len(series) - 1, min(_FRAMES, _MOST_BYTES // each)).astype(int))
    squares = np.zeros((2, len(series.channels)))  # of the rounding, and about the mean
    with closing(series.open()) as reader:
        for step in steps.tolist():
            member = int(series.present[step].argmax())
            frame = reader.read(range(step, step + 1), range(member, member + 1))[0, 0]
            for n, plane in enumerate(frame):
                if len(values := plane[np.abs(plane) <= LARGEST].astype(np.float64)):
                    squares[:, n] += np.mean((values.astype(np.float16) - values) ** 2), values.var()
    shares = np.sqrt(squares[0] / np.where(squares[1] > 0, squares[1], np.inf)).clip(max=1)
    return {channel.name: float(share) for channel, share in zip(series.channels, shares, strict=True)}
