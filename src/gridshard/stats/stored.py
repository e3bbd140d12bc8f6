"""A source's published statistics: moments.json, which has a checksum and lists that of its time mean."""

from pathlib import Path
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.files import read_checked_json, read_json, write_checked_json
from gridshard.records.entries import FileEntry, load_array, measure_file, write_array

MOMENTS = "moments.json"
TIME_MEAN = "time_mean.npy"
_TIME_MEAN_KEY = "time_mean_file"


def write_statistics(folder: Path, moments: dict[str, Any], time_mean: np.ndarray | None) -> None:
    if time_mean is not None:
        moments = moments | {_TIME_MEAN_KEY: write_array(folder, TIME_MEAN, time_mean).model_dump()}
    write_checked_json(folder / MOMENTS, moments)


def read_statistics(path: Path, time_mean: Path) -> tuple[dict[str, Any], np.ndarray | None]:
    if (moments := read_checked_json(path)) is None:
        raise GridshardError(f"{path} is damaged or missing. Run again, and it is made anew.")
    entry = _time_mean_entry(moments)
    return moments, load_array(time_mean.parent, entry) if entry else None


def time_mean_is_sound(folder: Path, moments: dict[str, Any]) -> bool:
    """True also where these moments have none."""
    if not (entry := _time_mean_entry(moments)):
        return not moments["time_mean"]
    try:
        return measure_file(folder / entry.file) == (entry.bytes, entry.crc32)
    except OSError:
        return False


def is_of_release_1_0(path: Path) -> bool:
    """That wrote no checksum. No flipped bit removes both of these keys."""
    try:
        moments = read_json(path)
    except (OSError, ValueError):
        return False
    return (
        isinstance(moments, dict) and "fitted_on" in moments and not {"checksum", "snapshot"} & set(moments)
    )


def _time_mean_entry(moments: dict[str, Any]) -> FileEntry | None:
    return FileEntry.model_validate(moments[_TIME_MEAN_KEY]) if _TIME_MEAN_KEY in moments else None
