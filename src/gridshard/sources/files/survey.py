"""A first look at some files, for `inspect` and `init`."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gridshard.config.load import validate
from gridshard.config.source import Source
from gridshard.errors import Duplicates, GridshardError, collected_warnings, listing
from gridshard.sources.files.choose import choose_variables
from gridshard.sources.files.header import Header
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_files
from gridshard.sources.files.series import FileSeries
from gridshard.sources.formats import detect
from gridshard.sources.slabs import slabs
from gridshard.threads import usable_cores

_MOST_READ_BYTES = 256_000_000
_USUAL_FILLS = (-9999.9, -9999, -999.9, -999, -99.99, -99, 9999, 99999, -32767, -32768, 32767, 65535)


@dataclass
class ChannelRanges:
    """Each channel's range and share of missing cells, over the steps that were read."""

    steps: int
    low: np.ndarray
    high: np.ndarray
    missing: np.ndarray  # the share of cells


@dataclass
class Survey:
    keys: dict[str, Any]  # the config keys of a source that reads the files
    headers: list[Header]
    problems: list[str]
    notes: list[str] = field(default_factory=list)
    series: FileSeries | None = None
    values: ChannelRanges | None = None


def survey(files: Sequence[str]) -> Survey:
    keys: dict[str, Any] = {"files": list(dict.fromkeys(files))}
    workers = usable_cores()
    found = Survey(keys, *scan_files(validate(Source, keys), workers=workers))
    if found.headers and not any(header.variables or header.unusable for header in found.headers):
        keys |= _guess_bare(found.headers[0].file.path)
        if "array" in keys:
            found.headers, found.problems = scan_files(validate(Source, keys), workers=workers)
            found.notes.append(
                f"'{keys['array']}' has no coordinates. "
                f"Its axes, [{', '.join(keys['axes'])}], are a guess from its "
                "shape, and the grid is taken to be global with row 0 in the north: check both."
            )
    if found.headers:
        with collected_warnings() as warned:
            _merge(found)
        found.notes += warned
    return found


def _guess_bare(path: str) -> dict[str, Any]:
    format = detect(path)
    if format == "hdf5":
        from gridshard.sources.formats.hdf5 import list_arrays
    elif format == "zarr":
        from gridshard.sources.formats.zarr import list_arrays
    else:
        return {}
    arrays = [each for each in list_arrays(path) if 2 <= len(each.shape) <= 4 and each.dtype.kind in "iuf"]
    if not arrays:
        return {}
    array = max(arrays, key=lambda each: np.prod(each.shape, dtype=float))
    axes, shape = ["time", "y", "x"][-len(array.shape) :], array.shape
    if len(shape) == 4:
        axes.insert(min((1, 0, 3), key=lambda n: shape[n]), "channel")
    return {"array": array.path or "/", "axes": axes}


def _merge(found: Survey) -> None:
    try:
        try:
            series = merge_headers(found.headers, validate(Source, found.keys))
        except Duplicates as error:
            if not error.fix:
                raise
            found.keys |= error.fix
            series = merge_headers(found.headers, validate(Source, found.keys))
            if series.constant:
                raise
            found.notes.append(str(error))
        found.series, found.values = series, _measure_values(series)
    except GridshardError as error:
        found.problems.append(str(error))
        return
    variables = choose_variables(found.headers, validate(Source, found.keys))
    if accumulated := dict.fromkeys(each.name for each in variables if each.accumulated):
        found.notes.append(
            f"{listing(accumulated)}: accumulated. "
            "ChannelRanges are used as stored, never turned into amounts per step."
        )
    if series.end_stamped:
        found.notes.append(
            "each step is dated by the end of its interval. `stamps: start` dates it by the start."
        )
    found.notes += _suspicious_values(series, found.values)


def _measure_values(series: FileSeries) -> ChannelRanges:
    """Measure all the steps of a small source, or steps spread evenly through a large one."""
    depth = series.chunking.steps
    count = len(series)
    if count * series.step_bytes > _MOST_READ_BYTES:
        count = max(1, _MOST_READ_BYTES // (series.step_bytes * depth))
    part = series.select(np.unique(np.linspace(0, len(series) - 1, count).round().astype(int)))
    low, high, valid = (np.full(len(series.channels), start) for start in (np.inf, -np.inf, 0.0))
    with closing(part.open()) as reader:
        for steps, members in slabs(part):
            values = reader.read(steps, members)[part.present[np.ix_(steps, members)]]
            finite, axes = np.isfinite(values), (0, 2, 3)
            low = np.minimum(low, values.min(axes, where=finite, initial=np.inf))
            high = np.maximum(high, values.max(axes, where=finite, initial=-np.inf))
            valid += finite.sum(axes)
    return ChannelRanges(len(part), low, high, 1 - valid / (part.present.sum() * np.prod(series.grid.shape)))


def _suspicious_values(series: FileSeries, values: ChannelRanges) -> list[str]:
    ends = np.array([values.low, values.high])
    like_a_fill = np.isin(ends, np.array(_USUAL_FILLS, np.float32)) | (
        np.isfinite(ends) & (np.abs(ends) >= 1e19)
    )
    findings = {
        "no value at all in the steps that were read.": values.missing == 1,
        "missing values. A source needs `missing: skip` or `fill` for those.": (values.missing > 0)
        & (values.missing < 1),
        "the same value everywhere, which normalizes to 0.": values.low == values.high,
        "an extreme that looks like a fill value which the file does not declare.": like_a_fill.any(0),
    }
    names = np.array([channel.name for channel in series.channels])
    return [f"{listing(names[which], 6)}: {finding}" for finding, which in findings.items() if which.any()]
