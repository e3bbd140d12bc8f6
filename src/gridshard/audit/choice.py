"""Which channels to draw, when a page has room for only a few."""

import itertools
from collections.abc import Sequence

from gridshard.sources.series import Channel

_USUAL_LEVELS = "500", "50000"  # 500 hPa, as files in hPa and in Pa name it


def channels_to_show(channels: Sequence[Channel], most: int) -> list[int]:
    """The positions of up to `most` channels, the most telling first.

    Each variable comes once before any comes twice. Variables at the surface take turns with those on
    levels, which are shown at 500 hPa, or else at their middle level.
    """
    by_variable: dict[str, list[int]] = {}
    for n, channel in enumerate(channels):
        by_variable.setdefault(channel.variable, []).append(n)
    surface, upper_air = [], []
    for positions in by_variable.values():
        if channels[positions[0]].level is None:
            surface.append(positions[len(positions) // 2])  # a forecast's first lead may be all zeros
        else:
            usual = [n for n in positions if channels[n].level in _USUAL_LEVELS] or positions
            upper_air.append(usual[len(usual) // 2])
    in_turns = (n for pair in itertools.zip_longest(surface, upper_air) for n in pair if n is not None)
    others = range(0, len(channels), max(1, len(channels) // most))
    return list(dict.fromkeys([*in_turns, *others]))[:most]
