"""Variables that lie in one array, as all of an anemoi dataset's do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridshard.sources.files.series import FileSlice


def united(slices: Sequence[FileSlice]) -> list[FileSlice]:
    """Merge the slices that read the same array, so that its chunks are decoded only once."""
    groups: dict[str | int, list[FileSlice]] = {}
    for n, piece in enumerate(slices):
        groups.setdefault(piece.stored.fingerprint if piece.stored.plane else n, []).append(piece)
    return [group[0] if len(group) == 1 else _united(group) for group in groups.values()]


def _united(slices: Sequence[FileSlice]) -> FileSlice:
    levels = np.concatenate([piece.take["level"] for piece in slices])
    channels = np.concatenate([piece.channels for piece in slices])
    whole = replace(slices[0], take=slices[0].take | {"level": levels}, channels=channels)
    if not any(piece.scale for piece in slices):
        return whole
    scale = tuple(factor for piece in slices for factor in piece.scale or (1.0,) * piece.channels.size)
    offset = tuple(shift for piece in slices for shift in piece.offset or (0.0,) * piece.channels.size)
    return replace(whole, scale=scale, offset=offset)
