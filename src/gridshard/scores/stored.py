"""The files of a forecast's scores: scores.nc, each start's error, and a list with their checksums."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridshard.files import read_checked_json, write_checked_json
from gridshard.records.entries import FileEntry, measure_file
from gridshard.units import duration_text

if TYPE_CHECKING:
    import xarray

FILES = BY_START, DETAILS, SCORES = "by_start.nc", "scores.json", "scores.nc"
_MOST_LINES = 4


def write(
    folder: Path,
    scores: "xarray.Dataset",
    starts: np.ndarray,
    calendar: str,
    squared_errors: np.ndarray,
    details: dict[str, Any],
) -> dict[str, Path]:
    """`squared_errors` is (start, channel, lead). Returns the files by name, with scores.nc last."""
    import xarray  # imported late: a run that has nothing to do only reads the list

    folder.mkdir(parents=True, exist_ok=True)
    dates = {"units": "seconds since 1970-01-01", "calendar": calendar}
    xarray.Dataset(
        {"squared_error": (("start", "channel", "lead"), squared_errors.astype(np.float32))},
        {"start": ("start", starts, dates), "channel": scores.channel, "lead": scores.lead},
    ).to_netcdf(folder / BY_START)
    scores.to_netcdf(folder / SCORES)
    listed = {name: _entry(folder / name).model_dump() for name in (SCORES, BY_START)}
    write_checked_json(
        folder / DETAILS, details | {"files": listed, "summary": _summary(scores, len(starts))}
    )
    return {name: folder / name for name in FILES}


def read_details(path: Path) -> dict[str, Any] | None:
    """What is known of the scores.nc at `path`. None if that or its list is missing or damaged."""
    details = read_checked_json(path.with_name(DETAILS))
    return details if details and _is_sound(path, details["files"][SCORES]) else None


def files_beside(path: Path, details: dict[str, Any]) -> tuple[list[FileEntry], list[str]]:
    """The other files, and the names of those that are missing or damaged."""
    listed = details["files"][BY_START]
    lost = [] if _is_sound(path.with_name(BY_START), listed) else [BY_START]
    return [FileEntry(**listed), _entry(path.with_name(DETAILS))], lost


def lead_text(lead: Any) -> str:
    seconds = int(lead / np.timedelta64(1, "s"))
    return duration_text(seconds) if seconds else "0h"


def _entry(path: Path) -> FileEntry:
    size, checksum = measure_file(path)
    return FileEntry(file=path.name, bytes=size, crc32=checksum)


def _is_sound(path: Path, listed: dict[str, Any]) -> bool:
    return path.is_file() and measure_file(path) == (listed["bytes"], listed["crc32"])


def _summary(scores: "xarray.Dataset", starts: int) -> list[str]:
    """For a few channels: the error at the longest lead that was scored, beside those of the baselines."""
    lines = []
    for channel in scores.channel.values[:_MOST_LINES]:
        own = scores.sel(region="all", channel=channel)
        name = next(
            (name for name in ("rmse", "accuracy") if name in own and own[name][0].notnull().any()), None
        )
        if name is None:
            lines.append(f"{channel}: the forecast and the truth have no cell with a value in common")
            continue
        last = own.isel(lead=np.flatnonzero(own[name][0].notnull())[-1])
        values = last[name].dropna("system")
        text = ", ".join(
            f"{system} {value:.4g}" for system, value in zip(values.system.values, values.values, strict=True)
        )
        units = f" [{last.channel_units.item()}]" * bool(last.channel_units.item() and name == "rmse")
        coverage = float(last.coverage[0])
        partly = f"; on {coverage:.1%} of the truth's cells" * (coverage < 1)
        lines.append(f"{channel} at {lead_text(last.lead.values)}, {name}{units}: {text}{partly}")
    return [f"{starts:,} starts", *lines]
