"""What a variable's attributes say of its numbers: by CF, by GRIB's tables, and by each model's habits."""

import re

from gridshard.config.quantities import Kind
from gridshard.config.values import Duration
from gridshard.quantities.periods import CALENDAR_PERIODS
from gridshard.quantities.quantity import Quantity, TimeMethod
from gridshard.quantities.units import full_circle, is_rate
from gridshard.sources.conventions import ecmwf
from gridshard.sources.conventions.vectors import component_of, grib_component
from gridshard.sources.files.header import Array, Listing
from gridshard.sources.files.packing import numbers

_DIRECTION = re.compile(r"(?<![a-z])(direction|dir|azimuth)(?![a-z])", re.IGNORECASE)
# Customary names of the wind's direction, such as WindDirection or wdir_10m. The shortest need units too.
_WIND_DIRECTION = re.compile(r"(wind[ _]?(from_)?dir(ection)?|wdir|drct)([ _]?\d+[ a-z]*)?", re.IGNORECASE)
_SHORT_WIND_DIRECTION = re.compile(r"(wd|dd)(_?\d+m?)?", re.IGNORECASE)
_WIDTH_OF_AN_ANGLE = re.compile(r"spread|width|deviation|error|uncertaint|shear|variab", re.IGNORECASE)
_TABLE_IN_UNITS = re.compile(r"(code|flag)[ _]?table|^integer\b|categorical|^class|^[01]=", re.IGNORECASE)
_CLASS_STANDARD_NAME = re.compile(r"(_type|_flag|_classification|_category|^land_cover(_lccs)?)$")
_WRF_CLASSES = ("LU_INDEX", "IVGTYP", "ISLTYP", "SCT_DOM", "SCB_DOM", "XLAND", "SOILCAT", "VEGCAT")
# Standard names of amounts over a period, such as rain. Snow on the ground, `surface_snow_amount`, is a
# state.
_AMOUNT_STANDARD_NAME = re.compile(
    r"(precipitation|fall|runoff|evaporation|transpiration|sublimation|melt|drainage)_amount"
    r"|^integral_(wrt_time_of_|of_.*_wrt_time$)|^duration_of_sunshine$"
)
_DIFFERENCE = re.compile(
    r"anomal|difference|perturbation|deviation|depression|increment|standard_error"
    r"|temperature[ _]range|: range|lifted[ _]index",
    re.IGNORECASE,
)
_ACCUMULATED = re.compile(r"accum(?!ulated snow depth)", re.IGNORECASE)  # NCEP's name for the snow that lies
# By CF's cell methods and GRIB's step types.
_TIME_METHODS: dict[str, TimeMethod] = {
    "point": "point",
    "instant": "point",
    "mean": "mean",
    "avg": "mean",
    "minimum": "min",
    "min": "min",
    "maximum": "max",
    "max": "max",
}
_CELL_METHOD = re.compile(r"((?:\w+:\s*)+)(\w+)")
_OTHER_AXES = re.compile(r"area|lat|lon|^[xyz]$|lev|depth|height|realization|member|ensemble")


def cf_quantity(array: Array, contents: Listing) -> tuple[Quantity, bool]:
    """Return a variable's quantity, and whether a value may cover less than a step.

    For example, ERA5's rain downloaded every 6 hours still covers only 1 hour.
    """
    units, standard_name = array.text("units"), array.text("standard_name").removeprefix("unknown")
    short_name = array.text("GRIB_shortName") or array.text("short_name") or array.name
    long_name = array.text("long_name") or array.text("description")
    methods = time_methods(array)
    is_ecmwf = any(ecmwf.is_accumulated(short_name, name, units) for name in (long_name, array.name))
    is_from_grib = is_ecmwf or array.text("GRIB_stepType") == "accum"
    is_marked = (
        is_from_grib
        or (methods[:1] in (["sum"], ["accumulation"]))
        or (bool(_AMOUNT_STANDARD_NAME.search(standard_name)) and not {"maximum", "minimum"} & set(methods))
        or bool(_ACCUMULATED.search(long_name))
    )
    kind = _kind(units, short_name, f"{standard_name} {long_name}", is_marked and not is_rate(units))
    names = f"{long_name or array.name} {standard_name}"
    if _is_direction(units, names, standard_name) or _is_wind_direction(array.name, units, names):
        kind = "direction"
    step_type = array.text("GRIB_stepType") or ecmwf.step_type(long_name)
    period = _period_in_comment(array) or ecmwf.period_in_name(array.name) if kind == "amount" else None
    if _is_class(array, standard_name):
        kind = "class"
    elif kind == "amount" and "MAP_PROJ" in contents.attrs and array.text("description") and not methods:
        kind, period = _wrf_accumulation(array, contents)
    described = f"{standard_name} {long_name} {array.text('units_metadata')} {array.text('cell_methods')}"
    quantity = Quantity(
        units,
        kind,
        standard_name,
        component_of(array, contents),
        period,
        time_method=_TIME_METHODS.get(methods[-1] if methods else step_type, ""),
        turn=full_circle(units) or 360.0,
        is_difference=bool(_DIFFERENCE.search(described)),
    )
    # A mean of amounts, such as ERA5's monthly mean of daily rain, has the amounts' period: a day, not a
    # month.
    is_mean_of_amounts = len(methods) > 1 and methods[0] == "sum" and methods[-1] != "sum"
    is_from_grib = (is_from_grib and methods[-1:] != ["sum"]) or (bool(quantity.statistic) and not methods)
    return quantity, is_from_grib or is_mean_of_amounts


def grib_quantity(keys: dict[str, str], is_along_grid: bool) -> Quantity:
    """`keys` has a message's shortName, name, cfName, units and stepType."""
    short_name, name, units = keys["shortName"], keys["name"], keys["units"]
    is_total = keys["stepType"] == "accum" or ecmwf.is_accumulated(short_name, name, units)
    kind = _kind(units, short_name, name, is_total and keys["stepType"] not in ("min", "max"))
    component, standard_name = grib_component(name, is_along_grid), keys["cfName"].removeprefix("unknown")
    return Quantity(
        units,
        "direction" if _is_direction(units, name, standard_name) else kind,
        standard_name,
        component,
        time_method=_TIME_METHODS.get(keys["stepType"], ""),
        is_difference=bool(_DIFFERENCE.search(name)),
    )


def time_methods(array: Array) -> list[str]:
    """The cell methods along time, in order: `mean` for "area: sum time: mean (interval: 1 hour)"."""
    found = _CELL_METHOD.findall(re.sub(r"\(.*?(\)|$)", "", array.text("cell_methods").lower()))
    return [
        method
        for axes, method in found
        if any(not _OTHER_AXES.search(axis) for axis in axes.replace(":", " ").split())
    ]


def _period_in_comment(array: Array) -> int | None:
    """gridshard writes "time: sum (over 1h)" where no bounds give the period."""
    if match := re.match(r"time: sum \(over (month|year|[\dd hmins]+)\)", array.text("cell_methods")):
        return CALENDAR_PERIODS.get(match[1]) or Duration.parse(match[1]).seconds
    return None


def _kind(units: str, short_name: str, names: str, is_amount: bool) -> Kind:
    if _TABLE_IN_UNITS.search(units) or ecmwf.is_class(short_name, names.strip()):
        return "class"
    return "amount" if is_amount else "scalar"


def _is_direction(units: str, names: str, standard_name: str) -> bool:
    if not units:
        return standard_name.endswith("_direction")
    is_named = _DIRECTION.search(names) or "true" in units.lower()
    return bool(full_circle(units) and is_named and not _WIDTH_OF_AN_ANGLE.search(names))


def _is_wind_direction(name: str, units: str, names: str) -> bool:
    is_angle = full_circle(units) or re.fullmatch(r"(deg(rees?)?|°)[ _]?(t|true|n|north)?", units.lower())
    if _WIDTH_OF_AN_ANGLE.search(names) or (units and not is_angle):
        return False
    is_undescribed = names.strip() == name  # DD may also be degree days, or the dew point's depression
    return bool(
        _WIND_DIRECTION.fullmatch(name)
        or (units and is_undescribed and _SHORT_WIND_DIRECTION.fullmatch(name))
    )


def _is_class(array: Array, standard_name: str) -> bool:
    is_bit_field = "flag_masks" in array.attrs
    return is_bit_field or array.name in _WRF_CLASSES or bool(_CLASS_STANDARD_NAME.search(standard_name))


def _wrf_accumulation(array: Array, contents: Listing) -> tuple[Kind, int | None]:
    """WRF accumulates from the start of the run, except in the buckets that it empties at an interval."""
    if "_ACC_" not in array.name:
        return "running_total", None
    minutes = numbers(contents.attrs, "PREC_ACC_DT") or [0]
    return "amount", round(60 * minutes[0]) or None
