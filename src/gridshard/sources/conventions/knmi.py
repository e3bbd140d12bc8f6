"""KNMI's HDF5 image format, in which the Dutch radar composites and nowcasts come."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid, check_frame
from gridshard.grids.projection import grid_within_corners, project
from gridshard.sources.calendars import to_seconds
from gridshard.sources.conventions.place import place_text
from gridshard.sources.conventions.radar import (
    CALENDAR,
    as_amount,
    image_variable,
    is_image,
    number,
    total_over,
    valid_after,
    with_repeats_told_apart,
)
from gridshard.sources.files.header import Array, Listing, Variable, attribute_text
from gridshard.sources.files.packing import Packing, numbers, with_fills
from gridshard.sources.stamp import FileStamp

_IMAGE = re.compile(r"image(\d+)/image_data")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?"
_FORMULA = re.compile(
    rf"GEO=(?:(?P<gain>[-+]?{_NUMBER})\*)?PV(?:(?P<signs>[-+]{{1,2}})(?P<offset>{_NUMBER}))?"
)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_UNITS = {"MM": "mm", "MM/H": "mm/h", "DBZ": "dBZ", "KM": "km", "M": "m", "-": ""}


def is_knmi(contents: Listing) -> bool:
    return "overview" in contents.groups and any(_IMAGE.fullmatch(array.path) for array in contents.arrays)


def read_knmi(file: FileStamp, contents: Listing) -> list[Variable]:
    arrays = [array for array in contents.arrays if _IMAGE.fullmatch(array.path) and is_image(array)]
    arrays.sort(key=lambda array: (len(array.path), array.path))
    groups = [array.path.partition("/")[0] for array in arrays]
    valid = [_moment(contents.groups.get(group, {}), "image_datetime_valid") for group in groups]
    start, end = (_moment(contents.groups["overview"], f"product_datetime_{key}") for key in ("start", "end"))
    # An observation is dated by the end of its period, as its file is named, and a nowcast by its start.
    is_nowcast = len(set(valid) - {None}) > 1
    time = start if end is None or is_nowcast else end
    period = end - start if start is not None and end is not None and not is_nowcast else 0
    grids = {shape: _grid((shape[0], shape[1]), contents) for shape in {array.shape for array in arrays}}
    images = []
    for array, group, own_time in zip(arrays, groups, valid, strict=True):
        parameter = attribute_text(contents.groups.get(group, {}).get("image_geo_parameter", ""))
        name, _, units = parameter.removesuffix("]").partition("[")
        packing = _packing(array, contents.groups.get(f"{group}/calibration", {}))
        name, units = name.strip("_ ").lower() or group, _UNITS.get(units.upper(), units)
        is_total = units == "mm" and bool(
            re.search("precip|accum", name)
        )  # its wording has changed over time
        image = image_variable(
            file, array, "precipitation" if is_total else name, units, packing, grids[array.shape], time
        )
        traits = total_over(period * is_total)
        if is_nowcast and own_time is not None and time is not None:
            traits.append(valid_after(own_time - time, is_forecast=True))
        images.append(replace(as_amount(image, period) if is_total else image, traits=tuple(traits)))
    return with_repeats_told_apart(images)


def _packing(array: Array, calibration: Mapping[str, Any]) -> Packing:
    formula = attribute_text(calibration.get("calibration_formulas", "GEO=PV"))
    match = _FORMULA.fullmatch("".join(formula.upper().split()) or "GEO=PV")
    if not match:
        raise GridshardError(
            f"the calibration of '{array.path}', '{formula}', is not like 'GEO=0.01*PV+0.0', "
            "the only form that is read. Convert the file to NetCDF."
        )
    offset = float(match["offset"] or 0) * (-1) ** (match["signs"] or "").count("-")
    markers = [*numbers(calibration, "calibration_missing_data")]
    markers += numbers(calibration, "calibration_out_of_image")
    return with_fills(Packing(array.dtype.str[1:], scale=float(match["gain"] or 1), offset=offset), markers)


def _grid(shape: tuple[int, int], contents: Listing) -> Grid:
    check_frame(shape)
    geography = contents.groups.get("geographic", {})
    mapping = contents.groups.get("geographic/map_projection", {})
    projection = attribute_text(mapping.get("projection_proj4_params", ""))
    keys = "geo_row_offset", "geo_pixel_size_y", "geo_column_offset", "geo_pixel_size_x"
    first_row, height, first_column, width = (number(geography, key) for key in keys)
    near_pole = project(projection, [0, 0], [52, 53])
    if height and width and first_row is not None and first_column is not None and near_pole is not None:
        # Cells are in km, and so is the projection in most files. In the others it is in metres.
        unit = 1000 if np.hypot(*np.diff(near_pole).ravel()) > 10_000 else 1
        y, x = (
            (np.arange(size) + first + 0.5) * step * unit
            for size, first, step in ((shape[0], first_row, height), (shape[1], first_column, width))
        )
        return Grid(shape, y=y, x=x, projection=projection)
    degrees = numbers(geography, "geo_product_corners")
    corners = dict(
        zip(("LL", "UL", "UR", "LR"), zip(degrees[::2], degrees[1::2], strict=False), strict=False)
    )
    placed = grid_within_corners(shape, projection, corners, None)
    return placed or Grid(shape, place=place_text({**geography, **mapping}))


def _moment(attrs: Mapping[str, Any], key: str) -> int | None:
    """Read a time such as 01-MAR-2024;12:00:00.000. strptime would want the month in the user's language."""
    text = attribute_text(attrs.get(key, "")).upper()
    match = re.match(r"(\d\d?)-([A-Z]{3})-(\d{4});(\d\d):(\d\d):(\d\d)", text)
    if not match or match[2] not in _MONTHS:
        return None
    day = to_seconds((int(match[3]), _MONTHS.index(match[2]) + 1, int(match[1])), CALENDAR)
    return day + int(match[4]) * 3600 + int(match[5]) * 60 + int(match[6])  # a day's total ends at 24:00
