"""ECMWF's parameters that are accumulations or classes. Its NetCDF files and GRIB 1 often do not say so."""

import re

from gridshard.quantities.units import is_rate, same_units
from gridshard.units import by_spelling

# The short names of the accumulated parameters, by their units.
_ACCUMULATED = by_spelling(
    {
        "m": "tp cp lsp sf csf lsf fzra ro sro ssro e es pev smlt evabs evaow evatc evavt",
        "J m-2": "ssr ssrc ssrd ssrdc str strc strd strdc tisr tsr tsrc ttr ttrc fdir cdir dsrp uvb "
        "par parcs slhf sshf bld gwd",
        "N m-2 s": "ewss nsss lgws mgws",
        "kg m-2": "vimd",
        "s": "sund lspf",
    }
)
# Their long names, old and new. ARCO-ERA5 and WeatherBench also name the variables so.
_LONG_NAMES = re.compile(
    r"(total|convective|large scale) precipitation( fraction)?|(convective |large scale )?snowfall|snowmelt"
    r"|((sub )?surface )?runoff|(snow |potential )?evaporation( from .*)?|time integrated .*"
    r"|(surface|top|toa|total sky|clear sky|downward) .*(solar|thermal|uv)\)? radiation.*"
    r"|surface (latent|sensible) heat flux|(eastward|northward) (turbulent|gravity wave) surface stress"
)
_PERIOD_IN_NAME = re.compile(r"_(\d+)hr$")  # as in WeatherBench's total_precipitation_6hr
_CLASSES = {
    "slt": "soil type",
    "tvl": "type of low vegetation",
    "tvh": "type of high vegetation",
    "ptype": "precipitation type",
}


def is_accumulated(short_name: str, long_name: str, units: str) -> bool:
    """Whether a variable is one of ECMWF's accumulations.

    A short name alone is not enough: another centre's `e` or `sf` may be anything.
    """
    if short_name in _ACCUMULATED and same_units(
        units.replace("W m**-2 s", "J m-2"), _ACCUMULATED[short_name]
    ):
        return True
    if is_rate(units) or not _LONG_NAMES.fullmatch(_words(long_name)):
        return False
    return short_name in _ACCUMULATED or any(
        same_units(units, known_units) for known_units in _ACCUMULATED.values()
    )


def step_type(long_name: str) -> str:
    """GRIB's step type of the means and extremes over the hour before, which older NetCDF files omit."""
    if match := re.fullmatch(r"(max|min)imum .* since previous post processing", _words(long_name)):
        return match[1]
    return (
        "avg" if re.fullmatch(r"(time )?mean .*(rate|flux|stress)(,? clear sky)?", _words(long_name)) else ""
    )


def is_class(short_name: str, long_name: str) -> bool:
    return _words(long_name) in _CLASSES.values() or (short_name in _CLASSES and not long_name)


def period_in_name(name: str) -> int | None:
    match = _PERIOD_IN_NAME.search(name)
    return 3600 * int(match[1]) if match else None


def _words(name: str) -> str:
    return re.sub(r"[-_\s]+", " ", _PERIOD_IN_NAME.sub("", name)).lower()
