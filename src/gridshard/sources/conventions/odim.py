"""ODIM_H5, the format of Europe's radar networks and of many others.

An image is `datasetN/dataM/data`. Its attributes are in `what`, `where` and `how` groups at any level above
it, and the nearest group that has one wins.
"""

import re
from dataclasses import replace
from typing import Any

from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid, check_frame
from gridshard.grids.projection import grid_within_corners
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
from gridshard.sources.files.header import Array, Layers, Listing, Trait, Variable, attribute_text
from gridshard.sources.files.packing import Packing, with_fills
from gridshard.sources.stamp import FileStamp
from gridshard.units import by_spelling

_IMAGE = re.compile(r"dataset\d+/(data\d+/)?(quality\d+/)?data")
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
# Networks add to the standard's names, as in DBZH_CORR, so these match a name's start.
_AMOUNT = re.compile(r"U?RATE|ACRR|RR|RAIN|PREC|VIL|PROB|PO(R|H|SH)|MESH", re.IGNORECASE)
_REFLECTIVITY = re.compile(r"U?DBZ|T[HV]C?(_|$)", re.IGNORECASE)
_LONGEST_SCAN = 600  # seconds; an image that starts any later after its nominal time is a forecast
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
    arrays = [array for array in contents.arrays if _IMAGE.fullmatch(array.path) and is_image(array)]
    arrays.sort(key=lambda array: [int(digits) for digits in re.findall(r"\d+", array.path)])
    grids: dict[str, Grid] = {}
    images = []
    for array in arrays:
        what, where, how = (_inherited(contents, array, group) for group in ("what", "where", "how"))
        key = f"{array.shape}{where}"
        grids[key] = grids.get(key) or _grid(array, where)
        nominal, start, end = (_moment(what, prefix) for prefix in ("", "start", "end"))
        time = nominal if nominal is not None else end
        if "quality" in array.path:
            images.append(_quality(file, array, contents, grids[key], time))
            continue
        period = end - start if start is not None and end is not None else 0
        ends_after = end - time if end is not None and time is not None else 0
        image = _field(file, array, what, grids[key], time, period, ends_after)
        if time is not None and end is not None:
            simulated = attribute_text(how.get("simulated", "")).lower() == "true"
            is_forecast = end > time and (simulated or end - period - time > _LONGEST_SCAN)
            image = replace(image, traits=(*image.traits, valid_after(end - time, is_forecast)))
        images.append(image)
    return with_repeats_told_apart(images)


def _inherited(contents: Listing, array: Array, group: str) -> dict[str, Any]:
    folders = array.path.split("/")[:-1]
    levels = ("/".join([*folders[:depth], group]) for depth in range(len(folders) + 1))
    return {key: value for level in levels for key, value in contents.groups.get(level, {}).items()}


def _field(
    file: FileStamp,
    array: Array,
    what: dict[str, Any],
    grid: Grid,
    time: int | None,
    period: int,
    ends_after: int,
) -> Variable:
    quantity, product = (attribute_text(what.get(key, "")) for key in ("quantity", "product"))
    if not quantity and (_AMOUNT.match(product) or _REFLECTIVITY.match(product)):
        quantity = product
    packing, units = _packing(array, what, quantity), _UNITS.get(quantity.partition("_")[0], "")
    image = image_variable(file, array, quantity or array.path, units, packing, grid, time)
    if not quantity and "undetect" in what:
        image = replace(
            image,
            notes=(
                (
                    "its file has no `quantity` attribute, so cells without an echo (`undetect`) are read as "
                    "missing."
                ),
            ),
        )
    traits = [Trait("field", "product", product)] if product else []
    setting = number(what, "prodpar")
    if setting is not None and product in ("CAPPI", "PCAPPI"):
        image = replace(image, levels=Layers((float(setting),), "m", incidental=True))
    elif setting is not None and product in ("PPI", "ETOP", "EBASE"):
        traits.append(Trait("field", "prodpar", f"{setting:g}"))
    is_total = quantity.startswith("ACRR")
    if is_total:
        image = as_amount(image, period, ends_after)
    elif quantity == "CLASS":
        image = replace(image, quantity=replace(image.quantity, kind="class"))
    return replace(image, traits=(*traits, *total_over(period * is_total)))


def _quality(file: FileStamp, array: Array, contents: Listing, grid: Grid, time: int | None) -> Variable:
    """Return a quality index, which is read only if it is asked for.

    It does not inherit the packing of the field above it.
    """
    group = array.path.rpartition("/")[0]
    packing = _packing(array, {**contents.groups.get(f"{group}/what", {}), "undetect": []}, "")
    return replace(image_variable(file, array, group, "", packing, grid, time), auxiliary=True)


def _packing(array: Array, what: dict[str, Any], quantity: str) -> Packing:
    gain, offset, nodata, undetect = (number(what, key) for key in ("gain", "offset", "nodata", "undetect"))
    if gain == 0:
        raise GridshardError(f"the gain of '{array.path}' is 0, which would erase it. Correct the attribute.")
    packing = Packing(array.dtype.str[1:], scale=float(gain or 1), offset=float(offset or 0))
    if nodata is not None:  # a float32 attribute may stand for a float64 value, such as -999.9
        packing = with_fills(packing, [nodata, float(f"{nodata:.7g}")][: 1 + (array.dtype.kind == "f")])
    if undetect is None or undetect == nodata or str(undetect) == str(nodata):  # both may be NaN
        return packing
    if _AMOUNT.match(quantity):
        return replace(packing, undetected=(undetect, 0.0))
    if _REFLECTIVITY.match(quantity):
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
        if longitude is not None and latitude is not None and (longitude or latitude):  # 0, 0 is unset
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
