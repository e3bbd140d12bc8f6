"""A source's statistics as the `.npy` files that FourCastNet and makani read."""

from pathlib import Path

import numpy as np

from gridshard.errors import GridshardError, listing, warn
from gridshard.ownership import OwnFiles
from gridshard.records.entries import array_bytes
from gridshard.stats.stored import read_statistics


def export_statistics(measured: Path, time_mean: Path, folder: Path, by_area: bool) -> list[Path]:
    """Write the files from a source's moments.json and time_mean.npy, and return their paths.

    Each is float32 (1, channel, 1, 1), except the time means, which are (1, channel, y, x).
    """
    moments, maps = read_statistics(measured, time_mean)
    channels, prefix = moments["channels"], "area_" if by_area else ""
    if empty := [name for name, channel in channels.items() if not channel["count"]]:
        raise GridshardError(f"{listing(empty)} has no value at all in train. Leave it out with `variables`.")
    if any(channel[f"{prefix}mean"] is None for channel in channels.values()):
        raise GridshardError(
            "area weights need latitudes and longitudes, which this grid lacks. Leave out --weights."
        )
    if flat := [name for name, channel in channels.items() if not channel["std"]]:
        warn(f"the std of {listing(flat)} is 0, and a loader that divides by it will give NaN.")
    keys = {"global_means": f"{prefix}mean", "global_stds": f"{prefix}std", "mins": "min", "maxs": "max"}
    if all(channel["diff_std"] is not None for channel in channels.values()):
        keys |= {"time_diff_means_dt1": f"{prefix}diff_mean", "time_diff_stds_dt1": f"{prefix}diff_std"}
    else:
        warn("train has no two steps in a row, so there are no statistics of differences.")
    arrays = {
        name: np.reshape([channel[key] for channel in channels.values()], (1, -1, 1, 1))
        for name, key in keys.items()
    }
    if maps is not None:
        arrays["time_means"] = maps[None]
    for name in sorted({"time_means", "time_diff_means_dt1", "time_diff_stds_dt1"} - set(arrays)):
        if (folder / f"{name}.npy").exists():
            raise GridshardError(
                f"{folder / name}.npy is left from an earlier export, and would not match the new files. "
                "Delete it, or use --time-mean."
            )
    contents = {f"{name}.npy": array_bytes(array.astype("<f4")) for name, array in arrays.items()}
    OwnFiles(folder, advice="name another folder").write(contents)
    return [folder / name for name in contents]
