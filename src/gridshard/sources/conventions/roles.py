"""Finding an axis's role (time, level, y and so on), by CF's attributes first and customary names second."""

import re

from gridshard.quantities.units import same_units
from gridshard.sources.conventions.times import counts_from_a_date
from gridshard.sources.files.header import Array
from gridshard.units import by_spelling

_STANDARD_NAMES = by_spelling(
    {
        "time": "time forecast_reference_time",
        "lead": "forecast_period",
        "member": "realization",
        "level": "air_pressure height altitude depth model_level_number air_potential_temperature",
        "y": "latitude grid_latitude projection_y_coordinate",
        "x": "longitude grid_longitude projection_x_coordinate",
    }
)
_AXIS_MARKS = by_spelling(
    {
        "time": "t time runtime",
        "member": "e ensemble",
        "level": "z geoz pressure height",
        "y": "y geoy lat",
        "x": "x geox lon",
    }
)
_NAMES = by_spelling(
    {
        "time": "time times t valid_time date timestamp timestep time_counter ocean_time init init_time "
        "initial_time forecast_time forecast_reference_time reftime start_date year",
        "lead": "lead leads lead_time leadtime step forecast_period prediction_timedelta forecastmonth",
        "member": "member members member_id number realization ens ensemble ensemble_member",
        "level": "level levels lev ilev plev pressure pressure_level isobaric isobaricinhpa z height depth "
        "altitude sigma hybrid model_level bottom_top soil_layers pfull phalf s_rho s_w "
        "num_metgrid_levels nz nlev nvertlevels nvertlevelsp nsoillevels siglay siglev "
        "half_levels full_levels",
        "expver": "expver",
        "y": "y lat lats latitude rlat nlat ny j yc row rows south_north grid_latitude "
        "eta_rho eta_u eta_v eta_psi",
        "x": "x lon lons long longitude rlon nlon nx i xc col cols west_east grid_longitude "
        "xi_rho xi_u xi_v xi_psi",
    }
)
_DEGREES = {
    f"degree{plural}{joint}{word}": name
    for name, words in {"latitude": ("north", "n"), "longitude": ("east", "e")}.items()
    for word in words
    for plural in ("", "s")
    for joint in ("", "_", " ")
}
_DEGREE_NAMES = by_spelling(
    {"latitude": "lat lats latitude nav_lat xlat", "longitude": "lon lons long longitude nav_lon xlong"}
)
_STAGGERING = re.compile(r"_(m|c|u|v|rho|psi)$")  # as in WPS's XLAT_M and ROMS's lat_rho
_MESH_DIMENSION = re.compile(
    r"n?_?(cells?|nodes?|elems?|vertices|vertex|edges?|stations?|points)(_\d)?|ncol(_d)?|nod2|nele|rgrid|values"
    r"|n?mesh\w*_n?(faces?|nodes?|edges?)",
    re.IGNORECASE,
)
_FACES = ("nf", "face", "faces", "tile", "tiles")


def role_of(name: str, coordinate: Array | None) -> str | None:
    by_name = _NAMES.get(name.lower().removesuffix("_stag").rstrip("_0123456789"))
    if coordinate is None or by_name == "expver":
        return by_name
    if counts_from_a_date(coordinate.text("units")):
        return "time"
    if role := _STANDARD_NAMES.get(coordinate.text("standard_name")):
        return role
    if degrees := _DEGREES.get(coordinate.text("units").lower()):
        return "y" if degrees == "latitude" else "x"
    for attribute in "axis", "_CoordinateAxisType", "cartesian_axis":
        if role := _AXIS_MARKS.get(coordinate.text(attribute).lower()):
            # Software that knows only a few axes marks leads and members as T or Z, and a cube's faces as E.
            if role == "member" and name.lower() in _FACES:
                return None
            return by_name if by_name in ("lead", "member") else role
    if by_name is None and (coordinate.text("positive") or is_pressure(coordinate)):
        return "level"
    return by_name


def is_mesh_dimension(name: str) -> bool:
    return bool(_MESH_DIMENSION.fullmatch(name))


def holds_dates_as_text(array: Array) -> bool:
    """Whether an array holds dates as text, as WRF's `Times` and MPAS's `xtime` do."""
    return array.name == "Times" or (array.name.startswith("xtime") and array.dtype.kind not in "iuf")


def is_pressure(coordinate: Array) -> bool:
    return any(same_units(coordinate.text("units"), units) for units in ("Pa", "hPa"))


def geographic(array: Array) -> str | None:
    """Return 'latitude' or 'longitude' if the array holds true ones, not rotated or projected, else None."""
    standard, units = array.text("standard_name"), array.text("units").lower()
    if standard in ("latitude", "longitude"):
        return standard
    if standard in _STANDARD_NAMES or array.name.lower() in ("rlat", "rlon"):
        return None
    in_degrees = not units or units.startswith("deg")
    name = _STAGGERING.sub("", array.name.lower())
    return _DEGREES.get(units) or (_DEGREE_NAMES.get(name) if in_degrees else None)
