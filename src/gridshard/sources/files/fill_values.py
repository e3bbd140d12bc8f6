"""The config's `fill_values`: markers of missing cells that the files do not declare."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gridshard.errors import GridshardError, unknown
from gridshard.sources.files.packing import can_hold, with_fills
from gridshard.sources.files.series import FileSlice
from gridshard.sources.series import Channel


def with_fill_values(
    slices: list[FileSlice], channels: Sequence[Channel], fill_values: Mapping[str, list[float]]
) -> list[FileSlice]:
    if not fill_values:
        return slices
    variables = dict.fromkeys(channel.variable for channel in channels)
    for name in fill_values:
        if name not in variables:
            raise unknown("variable in `fill_values`,", name, variables)
    unheld = {(name, marker) for name, markers in fill_values.items() for marker in markers}
    marked = []
    for file_slice in slices:
        # The levels of a bare array are variables, each with markers of its own.
        names = [channels[n].variable for n in file_slice.channels[:, 0]]
        groups = np.array([name if name in fill_values else "" for name in names])
        for name in dict.fromkeys(groups.tolist()):
            part = file_slice.with_layers(
                np.flatnonzero(groups == name), np.arange(file_slice.channels.shape[1])
            )
            packing, markers = part.stored.packing, fill_values.get(name, [])
            unheld -= {(name, marker) for marker in markers if can_hold(packing, marker)}
            marked.append(replace(part, stored=replace(part.stored, packing=with_fills(packing, markers))))
    for name, marker in sorted(unheld):
        raise GridshardError(
            f"`fill_values` has {marker:g} for '{name}', which the variable's data type in the files cannot "
            "hold. Give the number as it is stored, before scale_factor and add_offset are applied."
        )
    return marked
