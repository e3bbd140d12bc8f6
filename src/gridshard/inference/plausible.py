"""What training's statistics say that a channel of new files may hold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from gridshard.predictions.metadata import Metadata

_MOST_STDS = 10  # far beyond a storm or a warmer climate, and well short of 273 K
_ROUNDING, _LEAST_ROUNDING = 1e-3, 1e-5  # by which packing may move a constant: a share of it, and at least


@dataclass(frozen=True)
class Plausible:
    """The means that a frame may have."""

    low: float = -math.inf
    high: float = math.inf
    in_training: str = ""
    may_be_blank: bool = False

    @classmethod
    def of(cls, statistics: Mapping[str, Any]) -> Self:
        may_be_blank = bool(statistics.get("blank_frames"))
        mean, std = statistics.get("mean"), statistics.get("std")
        if mean is None or std is None:
            return cls(may_be_blank=may_be_blank)
        reach = _MOST_STDS * std or max(_ROUNDING * abs(mean), _LEAST_ROUNDING)
        low = min(mean - reach, statistics.get("min", mean))
        high = max(mean + reach, statistics.get("max", mean))
        return cls(low, high, f"a mean of {mean:.4g} and a std of {std:.3g}", may_be_blank)


def plausible_by_channel(metadata: Metadata, source: str) -> dict[str, Plausible]:
    statistics = metadata.source_statistics(source) or _given_constants(metadata, source)
    return {
        # A forcing is right by construction, even in a season that training never saw.
        channel.name: Plausible()
        if channel.varies == "with_time"
        else Plausible.of(statistics.get(channel.name, {}))
        for channel in metadata.source(source).channels
    }


def _given_constants(metadata: Metadata, source: str) -> dict[str, Mapping[str, Any]]:
    """Return the `given` means and stds, which describe training's data where no statistics were measured.

    A mean of 0 with a std of 1 says nothing about the data, and is left out.
    """
    return {
        channel: scaling.constants
        for feature, scalings in metadata.normalization.items()
        if metadata.array(feature)[1].source == source
        for channel, scaling in scalings.items()
        if not scaling.difference and (scaling.constants.get("mean"), scaling.constants.get("std")) != (0, 1)
    }
