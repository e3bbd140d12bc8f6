"""A source's published statistics: moments.json, with a checksum of its own and of each file beside it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.files import read_checked_json, write_checked_json
from gridshard.records.entries import FileEntry, load_array, load_bytes, measure_file, write_file

MOMENTS = "moments.json"
TIME_MEAN = "time_mean.npy"
AUDIT = "audit.json"
OVERVIEW = "overview.json"
# The key under which moments.json lists each of these files.
_KEYS = {TIME_MEAN: "time_mean_file", AUDIT: "audit_file", OVERVIEW: "overview_file"}


def write_statistics(folder: Path, moments: dict[str, Any], files: Mapping[str, bytes]) -> None:
    listed = {_KEYS[name]: write_file(folder, name, content).model_dump() for name, content in files.items()}
    write_checked_json(folder / MOMENTS, moments | listed)


def read_statistics(path: Path, time_mean: Path) -> tuple[dict[str, Any], np.ndarray | None]:
    moments = _read_moments(path)
    entry = _entry(moments, TIME_MEAN)
    return moments, load_array(time_mean.parent, entry) if entry else None


def read_beside(path: Path, name: str) -> Any:
    """The JSON of AUDIT or OVERVIEW beside a moments.json, or None if that lists none."""
    entry = _entry(_read_moments(path), name)
    return json.loads(load_bytes(path.parent, entry)) if entry else None


def _read_moments(path: Path) -> dict[str, Any]:
    if (moments := read_checked_json(path)) is None:
        raise GridshardError(f"{path} is damaged or missing. Run again, and it is made anew.")
    return moments


def unsound_files(folder: Path, moments: dict[str, Any]) -> list[Path]:
    """Those that the moments list, and that are lost or damaged."""

    def is_sound(name: str) -> bool:
        if not (entry := _entry(moments, name)):
            return name != TIME_MEAN or not moments["time_mean"]
        try:
            return measure_file(folder / entry.file) == (entry.bytes, entry.crc32)
        except OSError:
            return False

    return [folder / name for name in _KEYS if not is_sound(name)]


def listed_files(moments: dict[str, Any]) -> list[FileEntry]:
    return [entry for name in _KEYS if (entry := _entry(moments, name))]


def _entry(moments: dict[str, Any], name: str) -> FileEntry | None:
    return FileEntry.model_validate(moments[_KEYS[name]]) if _KEYS[name] in moments else None
