"""Functions that several kinds share."""

import numpy as np

from gridshard.sampling.recipe import Field
from gridshard.sampling.splits import SplitSource


def whole_source(name: str, source: SplitSource, patch: tuple[int, int] | None) -> Field:
    """A field of all a source's channels at one step."""
    channels = tuple(channel.name for channel in source.series.channels)
    return Field(name, source.name, channels, patch or source.series.grid.shape)


def channels_last(values: np.ndarray) -> np.ndarray:
    """Turn (sample, channel, y, x) into contiguous (sample, y, x, channel)."""
    # NumPy's own copy loops innermost over the channels, which is slow when they are few.
    if values.shape[1] <= 8 and not values.transpose(0, 2, 3, 1).flags.c_contiguous:
        return np.stack(list(values.swapaxes(0, 1)), -1)
    return np.ascontiguousarray(values.transpose(0, 2, 3, 1))
