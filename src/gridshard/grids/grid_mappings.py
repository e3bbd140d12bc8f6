"""CF's grid mappings, from its appendix F, as PROJ's projections.

pyproj reads these too, but misplaces several without an error, such as Albers with one parallel.
"""

import math
import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridshard.units import by_spelling

_PROJECTIONS = {
    "albers_conical_equal_area": "aea",
    "azimuthal_equidistant": "aeqd",
    "geostationary": "geos",
    "lambert_azimuthal_equal_area": "laea",
    "lambert_conformal_conic": "lcc",
    "lambert_cylindrical_equal_area": "cea",
    "mercator": "merc",
    "oblique_mercator": "omerc",
    "orthographic": "ortho",
    "polar_stereographic": "stere",
    "sinusoidal": "sinu",
    "stereographic": "stere",
    "transverse_mercator": "tmerc",
    "vertical_perspective": "nsper",
}
# Writers mix up the attributes that stand for one parameter. Where a file has two, the later one here wins.
_PARAMETERS = {
    "latitude_of_projection_origin": "lat_0",
    "longitude_of_projection_origin": "lon_0",
    "longitude_of_central_meridian": "lon_0",
    "straight_vertical_longitude_from_pole": "lon_0",
    "scale_factor_at_projection_origin": "k_0",
    "scale_factor_at_central_meridian": "k_0",
    "perspective_point_height": "h",
    "azimuth_of_central_line": "alpha",
    "longitude_of_prime_meridian": "pm",
}
_NAMES_OF_THE_EARTH = ("reference_ellipsoid_name", "horizontal_datum_name", "geographic_crs_name")
_METRES = by_spelling(
    {1: "m meter meters metre metres", 1000: "km kilometer kilometers kilometre kilometres"}
)
# A false easting that would be larger than this is already in metres, whatever the axes' units.
_MOST_FALSE_METRES = 40_000_000


def crs_of(mapping: Mapping[str, Any], units: str) -> Any:
    """A pyproj.CRS. `units` are those of the axes, in which CF gives the false easting and northing."""
    import pyproj

    if not {"grid_mapping_name", "crs_wkt", "spatial_ref"} & set(mapping):
        return pyproj.CRS(
            next((definition for key, definition in mapping.items() if re.match("proj4|epsg", key)), "")
        )
    if {"crs_wkt", "spatial_ref"} & set(mapping) or mapping["grid_mapping_name"] not in _PROJECTIONS:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return pyproj.CRS.from_cf(dict(mapping))
    return pyproj.CRS(_projection(mapping) | _false_origin(mapping, units) | _earth(mapping))


def axis_scale(units: str, crs: Any, mapping: Mapping[str, Any]) -> float:
    """Return the factor from an axis's units to the projection's units, such as 1000 for km to m."""
    if not units or (not crs.is_projected and units.startswith("deg")):
        return 1
    if not crs.is_projected:
        raise ValueError(units)
    return _metres(units, mapping) / crs.axis_info[0].unit_conversion_factor


def _metres(units: str, mapping: Mapping[str, Any]) -> float:
    """Return the metres per unit of an axis. For a satellite's scan angles in radians, that is its height."""
    return float(mapping["perspective_point_height"]) if units.startswith("rad") else _METRES[units or "m"]


def _projection(mapping: Mapping[str, Any]) -> dict[str, Any]:
    name = _PROJECTIONS[mapping["grid_mapping_name"]]
    found: dict[str, Any] = {"proj": name}
    found |= {ours: float(mapping[theirs]) for theirs, ours in _PARAMETERS.items() if theirs in mapping}
    parallels = np.ravel(mapping.get("standard_parallel", [])).astype(float).tolist()
    if name in ("aea", "lcc"):
        if not parallels:
            raise ValueError("a cone needs a standard parallel")
        found = {"lat_0": parallels[0] * (name == "lcc" and len(parallels) == 1)} | found
        found |= {"lat_1": parallels[0], "lat_2": parallels[-1]}
    elif mapping["grid_mapping_name"] == "polar_stereographic":
        found["lat_0"] = math.copysign(90, found["lat_0"] if "lat_0" in found else sum(parallels))
        if parallels:  # some southern grids give theirs without its sign
            found |= {"lat_ts": math.copysign(parallels[0], found["lat_0"]), "k_0": 1}
    elif name in ("cea", "merc") and any(parallels):
        found |= {"lat_ts": parallels[0], "k_0": 1}
    elif name == "omerc":
        found["lonc"] = found.pop("lon_0")
    elif name == "geos":
        sweep = mapping.get("sweep_angle_axis") or {"x": "y", "y": "x"}[mapping["fixed_angle_axis"].lower()]
        found["sweep"] = sweep.lower()
    return found


def _false_origin(mapping: Mapping[str, Any], units: str) -> dict[str, float]:
    offsets = {
        f"{axis}_0": float(mapping.get(f"false_{way}ing", 0)) for axis, way in (("x", "east"), ("y", "north"))
    }
    scaled = {key: offset * _metres(units, mapping) for key, offset in offsets.items()}
    return scaled if max(map(abs, scaled.values())) < _MOST_FALSE_METRES else offsets


def _earth(mapping: Mapping[str, Any]) -> dict[str, float]:
    """Return the Earth's two semi-axes. A major axis alone means a sphere.

    If the mapping gives no size, use the ellipsoid that it names, or else WGS 84.
    """
    import pyproj

    def metres(key: str) -> float:
        length = float(mapping.get(key, 0))
        return length * 1000 if length < 10_000 else length

    if major := metres("semi_major_axis") or metres("earth_radius"):
        inverse_flattening = float(mapping.get("inverse_flattening", 0)) or math.inf
        return {"a": major, "b": metres("semi_minor_axis") or major * (1 - 1 / inverse_flattening)}
    names = {key: mapping[key] for key in _NAMES_OF_THE_EARTH if key in mapping}
    ellipsoid = pyproj.CRS.from_cf({"grid_mapping_name": "latitude_longitude", **names}).ellipsoid
    assert ellipsoid is not None
    return {"a": ellipsoid.semi_major_metre, "b": ellipsoid.semi_minor_metre}
