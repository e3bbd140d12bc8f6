"""The attribute in which an export records what its channels are, so that it reads back as it was.

CF has no words for a running total, for `treat_as: scalar` or for the order of channels, and anemoi has
fewer still. xarray hands attributes on to whatever is computed from a file. So the record counts only for
channels that still have its units, and what it says of time only while the step is the same.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from gridshard.errors import GridshardError
from gridshard.quantities.periods import Span, median_length
from gridshard.sources.files.header import attribute_text
from gridshard.sources.series import Channel, Series

ATTRIBUTE = "gridshard_channels"
# These say how the channel was read from the original files.
_OF_THE_FILES = {"is_centred", "is_for_levels", "file_units", "flags_are_missing", "missing", "unchecked"}


@dataclass(frozen=True)
class Recorded:
    channels: tuple[Channel, ...]
    steps: tuple[int, ...] = ()  # its step, and the usual time between its dates, which gaps may lengthen
    span: Span | None = None
    breaks: tuple[int, ...] = ()  # without dates: the steps that do not follow the one before


def recorded_attribute(series: Series, channels: Sequence[Channel] = ()) -> dict[str, str]:
    """Return the attribute that records a series' channels.

    `channels` replaces the series' own, where an export has to give them other names.
    """
    usual = median_length(np.diff(series.times)) if series.calendar and len(series) > 1 else None
    recorded = Recorded(
        tuple(channels or series.channels),
        tuple(sorted(set(filter(None, [series.step, usual])))),
        series.span,
        () if series.calendar else tuple((np.flatnonzero(~series.follows[1:]) + 1).tolist()),
    )
    left_out = {"channels": {"__all__": _OF_THE_FILES}}
    return {ATTRIBUTE: _adapter().dump_json(recorded, exclude=left_out, exclude_defaults=True).decode()}


def recorded_text(attrs: Mapping[str, Any]) -> str:
    return attribute_text(attrs.get(ATTRIBUTE, ""))


def parse_recorded(text: str, path: str) -> Recorded:
    try:
        return _adapter().validate_json(text)
    except ValidationError:
        raise GridshardError(
            f"{path}: its attribute `{ATTRIBUTE}` is damaged, or from a later gridshard. Upgrade gridshard, "
            "or remove the attribute."
        ) from None


@functools.cache
def _adapter() -> TypeAdapter[Recorded]:
    return TypeAdapter(Recorded)
