"""What a file says of where an array lies, when it gives no latitudes and longitudes for its cells."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gridshard.grids.grid import Grid, Place
from gridshard.sources.conventions.roles import geographic, role_of
from gridshard.sources.conventions.values import values_of
from gridshard.sources.files.header import Array, Listing, attribute_text
from gridshard.sources.files.packing import numbers

_PROJECTION = re.compile(
    r"proj(ection|def|4|_?str|$)|(^|_)crs|epsg|geotransform|grid_mapping|spatial_ref|^mesh$|^region"
)
_SAYS_NO_REGION = re.compile(
    r"lat.{0,6}lon|lon.{0,6}lat|equirect|cylindrical|geographic|carr|4326|glob|world", re.I
)
_LIMIT = "(min|max|corner|most|bound|range|^[lu][lr]_)"
# The names of a region's limits, and how far apart those of the globe lie at least.
_LIMITS = {
    re.compile(rf"{_LIMIT}.*(?<![a-z])lat|(?<![a-z])lat.*{_LIMIT}|most_?lat|^(north|south)(bound|$)"): 170,
    re.compile(
        rf"{_LIMIT}.*(?<![a-z])lon(?!g_)|(?<![a-z])lon(?!g_).*{_LIMIT}|most_?lon|^(east|west)(bound|$)"
    ): 340,
    re.compile(r"^(bbox|extent|bounding_?box)$"): 340,
}
_NOT_OF_THE_PLACE = re.compile(r"earth|semi_|flatten|^_|comment|long_name")


def place_text(attrs: Mapping[str, Any]) -> Place:
    """Attributes as text that is the same for the same place, whether a number has 32 bits or 64."""
    found = []
    for key in attrs:
        values = np.array(numbers(attrs, key), np.float64)
        if re.search("longitude|meridian", key):
            values %= 360
        text = " ".join(dict.fromkeys(f"{number + 0.0:.6g}" for number in values)) or attribute_text(
            attrs[key]
        )
        if not _NOT_OF_THE_PLACE.search(key):
            found.append((key, text))
    return tuple(sorted(found))


def mapping_place(mapping: Array | None) -> Place:
    """Return the parameters of a CF grid mapping.

    If it has numeric parameters, text such as its WKT is left out, since writers word that differently.
    """
    attrs = dict(mapping.attrs) if mapping else {}
    if "grid_mapping_name" in attrs:
        attrs = {
            key: value for key, value in attrs.items() if key == "grid_mapping_name" or numbers(attrs, key)
        }
    return place_text(attrs)


def with_cf_attributes(grid: Grid, mapping: Array | None, y: Array | None, x: Array | None) -> Grid:
    """Keep the grid mapping and the y and x axes, so that a projected grid can be written again."""
    axes = {name: axis for name, axis in (("y", y), ("x", x)) if axis and axis.dtype.kind in "iuf"}
    if len(axes) < 2 or grid.moving:
        return grid
    if (
        grid.y is None
        and mapping is None
        and axes["x"].text("standard_name").startswith(("projection", "grid"))
    ):
        first, last = values_of(axes["x"])[[0, -1]]
        return replace(grid, columns_reversed=bool(last < first))
    if grid.y is None and mapping is None:
        return grid
    if grid.y is None:
        grid = replace(grid, y=values_of(axes["y"]).astype("f8"), x=values_of(axes["x"]).astype("f8"))
    kept: dict[str, dict[str, Any]] = {
        name: {key: axis.text(key) for key in ("units", "standard_name") if axis.text(key)}
        for name, axis in axes.items()
    }
    if mapping:
        kept["mapping"] = {key: _plain(value) for key, value in mapping.attrs.items() if key[0] != "_"}
    return replace(grid, cf_attributes=json.dumps(kept))


def _plain(value: Any) -> Any:
    return np.asarray(value).tolist() if np.asarray(value).dtype.kind in "iuf" else attribute_text(value)


def regional_place(array: Array, contents: Listing) -> Place | None:
    """The attributes which show that a bare array is no global map, or None if nothing shows that."""
    attrs = {key: value for own in (contents.attrs, *contents.groups.values()) for key, value in own.items()}
    attrs |= array.attrs
    for text in [attribute_text(value) for key, value in attrs.items() if key.endswith("Header")]:
        attrs |= dict(re.findall(r"(\w+)=([^;]*);", text))  # NASA packs its attributes into one
    stated = {
        key: value
        for key, value in attrs.items()
        if _PROJECTION.search(key.lower()) and not _SAYS_NO_REGION.search(attribute_text(value))
    }
    for names, least_span in _LIMITS.items():
        limits = {key: value for key, value in attrs.items() if names.search(key.lower())}
        degrees = [limit for key in limits for limit in numbers(limits, key)]
        if len(degrees) > 1 and np.ptp(degrees) < least_span:
            stated |= limits
    if stated or any(other is not array and _is_coordinate(other) for other in contents.arrays):
        return place_text(stated)
    return None


def _is_coordinate(array: Array) -> bool:
    in_metres = array.text("units") in ("m", "km", "meters", "metres")
    return bool(geographic(array)) or (in_metres and role_of(array.name, array) in ("y", "x"))
