"""Which variables are a vector's components, whether they lie along the grid, and which belong together."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from gridshard.quantities.quantity import Component, Frame
from gridshard.sources.files.header import Array, Listing, Variable

_AXIS_IN_STANDARD_NAME = re.compile(r"(?<![a-z])(x|y|grid_eastward|grid_northward|eastward|northward)_")
_NO_COMPONENT = re.compile(r"projection_|square_of|derivative|\bstandard_error|_mask")
_AXIS_IN_GRIB_NAME = re.compile(r"\b([uv])[- ](wind[- ])?comp", re.IGNORECASE)
_WRF = re.compile(r"([UV])\1?(10|_PL|_ZL|10_MEAN)?")
_ROMS = re.compile(r"([uv])(bar|_sur)?|[sb]([uv])str|([UV])(wind|ice)|H([uv])o[nm]")
_UM_WINDS = {  # by STASH code. The first of each pair points along x
    code: axis
    for pair in (
        ("00i002", "00i003"),
        ("03i209", "03i210"),
        ("03i225", "03i226"),
        ("15i201", "15i202"),
        ("30i201", "30i202"),
    )
    for code, axis in zip(pair, "xy", strict=True)
}
_WORDS = {"u": "v", "U": "V", "x": "y", "X": "Y", "east": "north", "East": "North", "zonal": "meridional"}
_AXES: dict[str, Any] = {"u": "x", "v": "y", "x": "x", "y": "y", "east": "x", "north": "y"}


def component_of(array: Array, contents: Listing) -> Component | None:
    """Return which component of a vector an array is, or None.

    WRF's U10 with the standard name `eastward_wind` gets the frame `unstated`, since converters often
    mislabel it.
    """
    if "GRIB_uvRelativeToGrid" in array.attrs:
        name = array.text("GRIB_name") or array.text("long_name")
        return grib_component(name, array.text("GRIB_uvRelativeToGrid") == "1")
    by_name = _by_standard_name(array.text("standard_name"))
    stash = next(filter(None, map(array.text, ("um_stash_source", "ukmo__um_stash_source", "STASH"))), "")
    if axis := _UM_WINDS.get(stash.removeprefix("m01s")):
        return Component(_AXES[axis], "grid")
    is_wrf = "MAP_PROJ" in contents.attrs or any(dim.startswith("west_east") for dim in array.dims)
    is_roms = any(dim.startswith(("xi_", "eta_")) for dim in array.dims)
    match = _WRF.fullmatch(array.name) if is_wrf else _ROMS.fullmatch(array.name) if is_roms else None
    if match:
        axis = _AXES[next(filter(None, match.groups())).lower()]
        return Component(axis, "unstated" if by_name and by_name.frame == "earth" else "grid")
    if not by_name and (match := _AXIS_IN_GRIB_NAME.search(array.text("long_name"))):
        return Component(_AXES[match[1].lower()], "unstated")  # as wgrib2 writes it, without GRIB's flag
    return by_name


def grib_component(name: str, is_along_grid: bool) -> Component | None:
    """Return which component a GRIB parameter is, or None.

    `is_along_grid` is GRIB's `uvRelativeToGrid`. It applies to each parameter that is named a u or v
    component.
    """
    if match := _AXIS_IN_GRIB_NAME.search(name):
        return Component(_AXES[match[1].lower()], "grid" if is_along_grid else "earth")
    match = re.search(r"\b(east|north)ward\b", name.lower())
    return Component(_AXES[match[1]], "earth") if match else None


def _by_standard_name(name: str) -> Component | None:
    words = _AXIS_IN_STANDARD_NAME.findall(name)
    if len(words) != 1 or _NO_COMPONENT.search(name):
        return None
    frame: Frame = "earth" if words[0] in ("eastward", "northward") else "grid"
    return Component(_AXES[words[0].removeprefix("grid_").removesuffix("ward")], frame)


def with_partner(variable: Variable, known: Sequence[Variable]) -> Component | None:
    """`known` has one of each of the files' variables, whether it is read or not."""
    own = variable.quantity.component
    if own is None:
        return None
    others = [other for other in known if (theirs := other.quantity.component) and theirs.axis != own.axis]
    names = list(partner_names(variable.name, own.axis))
    standard_names = set(partner_names(variable.quantity.standard_name, own.axis))
    alike = [other.name for other in others if other.quantity.standard_name in standard_names]
    found = [other.name for other in others if other.name in names] or (alike if len(alike) == 1 else [])
    return replace(own, partner=next(iter([*found, *names]), ""))


def partner_names(name: str, axis: str) -> Iterator[str]:
    """Each name that differs in one word or letter for the axis, as `v10` does from `u10`."""
    for words in _WORDS.items():
        ours, theirs = words if axis == "x" else words[::-1]
        if name == 2 * ours:  # WPS's UU and VV
            yield 2 * theirs
        for match in reversed(list(re.finditer(ours, name))):
            yield name[: match.start()] + theirs + name[match.end() :]
