"""ODIM_H5, the format of Europe's radar networks and of many others.

An image is `datasetN/dataM/data`. Its attributes are in `what`, `where` and `how` groups at any level above
it, and the nearest group that has one wins.
"""

import re
from dataclasses import replace
from typing import Any

from gridshard.errors import GridshardError
from gridshard.sources.calendars import to_seconds
from gridshard.sources.conventions.place import place_text
from gridshard.sources.conventions.radar import (
    CALENDAR,
    image_variable,
    is_image,
    number,
    with_repeats_told_apart,
)
from gridshard.sources.files.header import Array, Layers, Listing, Trait, Variable, attribute_text
from gridshard.sources.files.packing import Packing, with_fills
from gridshard.sources.grid import Grid, check_frame
from gridshard.sources.projection import grid_within_corners
from gridshard.sources.stamp import FileStamp
from gridshard.units import by_spelling, duration_text

_IMAGE = re.compile(r"dataset\d+/(data\d+/)?(data|quality)\d+/data")
_NOT_MAPS = ("PVOL", "SCAN", "RAY", "AZIM", "ELEV", "XSEC", "VP")
_UNITS = by_spelling(
    {
        "mm/h": "RATE URATE",
        "mm": "ACRR",
        "dBZ": "DBZ DBZH DBZV TH TV",
        "dB": "ZDR LDR",
        "m/s": "VRAD VRADH VRADV WRAD WRADH WRADV UWND VWND",
        "kg m-2": "VIL",
    }
)
_AMOUNT = re.compile(r"RATE|RR|RAIN|PREC|VIL|PROB|^PO(R|H|SH)$|MESH", re.IGNORECASE)
_REFLECTIVITY = re.compile(r"DBZ[HV]?(_?CLEAN|C)?|T[HV]C?", re.IGNORECASE)
_NO_ECHO_DBZ = -32.0  # the bottom of the customary scale of 8 bits


def is_odim(contents: Listing) -> bool:
    stated = attribute_text(contents.attrs.get("Conventions", "")).upper().startswith("ODIM")
    return (stated or "object" in contents.groups.get("what", {})) and any(
        _IMAGE.fullmatch(array.path) for array in contents.arrays
    )


def why_no_map(contents: Listing) -> str:
    """Why the file's images are no maps, or "" if they are."""
    kind = attribute_text(contents.groups.get("what", {}).get("object", ""))
    return f"it is a radar's {kind}, not a map. Grid it first, as with wradlib." if kind in _NOT_MAPS else ""


def read_odim(file: FileStamp, contents: Listing) -> list[Variable]:
    arrays = [each for each in contents.arrays if _IMAGE.fullmatch(each.path) and is_image(each)]
    arrays.sort(key=lambda each: [int(digits) for digits in re.findall(r"\d+", each.path)])
    grids: dict[str, Grid] = {}
    images, ends = [], []
    for array in arrays:
        what, where = (_inherited(contents, array, group) for group in ("what", "where"))
        key = f"{array.shape}{where}"
        grids[key] = grids.get(key) or _grid(array, where)
        nominal, start, end = (_moment(what, each) for each in ("", "start", "end"))
        time = nominal if nominal is not None else end
        if "quality" in array.path:
            images.append(_quality(file, array, contents, grids[key], time))
        else:
            period = end - start if start is not None and end is not None else 0
            images.append(_field(file, array, what, grids[key], time, period))
        ends.append(end)
    return with_repeats_told_apart(images, ends)


def _inherited(contents: Listing, array: Array, group: str) -> dict[str, Any]:
    folders = array.path.split("/")[:-1]
    levels = ("/".join([*folders[:depth], group]) for depth in range(len(folders) + 1))
    return {key: value for level in levels for key, value in contents.groups.get(level, {}).items()}


def _field(
    file: FileStamp, array: Array, what: dict[str, Any], grid: Grid, time: int | None, period: int
) -> Variable:
    quantity, product = (attribute_text(what.get(key, "")) for key in ("quantity", "product"))
    packing = _packing(array, what, quantity)
    image = image_variable(file, array, quantity or array.path, _UNITS.get(quantity, ""), packing, grid, time)
    traits = [Trait("field", "product", product)] if product else []
    setting = number(what, "prodpar")
    if setting is not None and product in ("CAPPI", "PCAPPI"):
        image = replace(image, levels=Layers((float(setting),), "m", incidental=True))
    elif setting is not None and product in ("PPI", "ETOP", "EBASE"):
        traits.append(Trait("field", "prodpar", f"{setting:g}"))
    # A total's period shrinks when a scan is lost, so it tells apart only totals for the same times.
    if quantity == "ACRR" and period:
        traits.append(Trait("origin", "period", duration_text(round(period / 60) * 60)))
    return replace(image, traits=tuple(traits), accumulated=quantity == "ACRR")


def _quality(file: FileStamp, array: Array, contents: Listing, grid: Grid, time: int | None) -> Variable:
    """A quality index is read only if it is asked for. The packing of the field above it is not its own."""
    group = array.path.rpartition("/")[0]
    packing = _packing(array, dict(contents.groups.get(f"{group}/what", {})), "")
    return replace(image_variable(file, array, group, "", packing, grid, time), auxiliary=True)


def _packing(array: Array, what: dict[str, Any], quantity: str) -> Packing:
    gain, offset, nodata, undetect = (number(what, key) for key in ("gain", "offset", "nodata", "undetect"))
    if gain == 0:
        raise GridshardError(f"the gain of '{array.path}' is 0, which would erase it. Correct the attribute.")
    packing = Packing(array.dtype.str[1:], scale=float(gain or 1), offset=float(offset or 0))
    packing = with_fills(packing, [] if nodata is None else [nodata])
    if undetect is None or undetect == nodata or not quantity:
        return packing
    if _AMOUNT.search(quantity):
        return replace(packing, undetected=(undetect, 0.0))
    if _REFLECTIVITY.fullmatch(quantity):
        # Packed files put the marker at the bottom of their scale. In others it is just any number.
        decoded = undetect * packing.scale + packing.offset
        return replace(packing, undetected=(undetect, decoded if -100 <= decoded < 0 else _NO_ECHO_DBZ))
    return with_fills(packing, [undetect])  # without an echo, there is no velocity or height either


def _grid(array: Array, where: dict[str, Any]) -> Grid:
    shape = array.shape[0], array.shape[1]
    check_frame(shape)
    corners = {}
    for corner in "LL", "UL", "UR", "LR":
        longitude, latitude = number(where, f"{corner}_lon"), number(where, f"{corner}_lat")
        if longitude is not None and latitude is not None:
            corners[corner] = longitude, latitude
    cell = number(where, "yscale") or 0, number(where, "xscale") or 0
    placed = grid_within_corners(shape, attribute_text(where.get("projdef", "")), corners, cell)
    return placed or Grid(shape, place=place_text(where))


def _moment(what: dict[str, Any], prefix: str) -> int | None:
    date, clock = (attribute_text(what.get(prefix + key, "")) for key in ("date", "time"))
    match = re.fullmatch(r"(\d{4})(\d\d)(\d\d) (\d\d)(\d\d)(\d\d)?", f"{date} {clock}")
    try:
        return to_seconds([int(part or 0) for part in match.groups()], CALENDAR) if match else None
    except ValueError:
        return None
