"""`gridshard.open(offsets=...)`: only the first offsets of some fields."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gridshard.layouts.samples import Samples, read, sample_bytes
from gridshard.records.example import Batch
from gridshard.sampling.recipe import Feature


def shortened(features: Mapping[str, Feature], offsets: Mapping[str, int]) -> dict[str, Feature]:
    """`offsets` has the number to keep, by field. A field's mask is shortened with it."""
    return {
        name: replace(feature, shape=(offsets[str(feature.field)], *feature.shape[1:]))
        if feature.field in offsets
        else feature
        for name, feature in features.items()
    }


class FirstOffsets(Samples):
    """Reads whole records, and keeps their first offsets. It is for layouts that cannot read part of one."""

    def __init__(self, parent: Samples, offsets: Mapping[str, int]) -> None:
        self._parent = parent
        self.features, self.threaded_bytes = shortened(parent.features, offsets), parent.threaded_bytes
        self.part_bytes = parent.part_bytes

    def __len__(self) -> int:
        return len(self._parent)

    def check_files(self) -> None:
        self._parent.check_files()

    def fill(self, positions: np.ndarray, batch: Batch) -> None:
        at_once = max(1, len(positions) * sample_bytes(self) // sample_bytes(self._parent))
        for part in (slice(n, n + at_once) for n in range(0, len(positions), at_once)):
            for name, values in read(self._parent, positions[part]).items():
                batch[name][part] = values[:, : batch[name].shape[1]] if values.ndim > 1 else values
