"""Physical units as weather files spell them, read by UDUNITS."""

import functools
import math
import re
from typing import Any

from gridshard.units import SECONDS

# UDUNITS lacks these, or reads them as something else: `mb` as millibarn, `C` as coulomb, `kt` as kilotonne.
_SPELLINGS = {
    r"\(?0 ?(-|to|\.\.) ?1\)?|~|fraction|proportion|dimensionless|unitless|numeric|n/a": "1",
    r"(deg(rees?)?[ _.]?|°|º)?c(el[cs]ius)?": "degC",
    r"(deg(rees?)?[ _.]?|°|º)?f(ahrenheit)?": "degF",
    r"(deg(rees?)?[ _.]?)?k(elvin)?": "K",
    r"deg(rees?)?([ _]true)?": "degree",
    r"hpa|mb|hectopascal\(hpa\)": "hPa",
    r"pa": "Pa",
    r"kts?|kn": "knot",
    r"mph": "mile/h",
    r"kph|kmh": "km/h",
    r"gpm": "m",
    r"gpdam|gpdm": "dam",
}
_OF_WATER = re.compile(r" (of )?water( equivalent)?| w\.?e\.?$", re.IGNORECASE)
# Within longer units too, where UDUNITS reads `degrees K/day` as an angle times K/day.
_DEGREES_OF = re.compile(r"(?:deg(?:rees?)?|°|º)[ _.]?(c(?:el[cs]ius)?|f(?:ahrenheit)?|k(?:elvin)?)\b", re.I)
_SCALED = re.compile(r"([\d.]+(?:e-?\d+)?)[ *]*(\S+)")
_PER_SEVERAL = re.compile(r"/ ?(\d+) ?([a-z]+)")  # UDUNITS reads mm/6h as a sixth of mm times h
PER_MONTH = re.compile(r"(/ ?| per | )mon(th)?s?(\*\*|\^)?(-1)?$")
_RATE = re.compile(r"\bW\b|\b({0})(\*\*|\^)?-1\b|/ ?\d* ?({0})\b".format("|".join(SECONDS)))
_UNIT_NAME = re.compile(r"°C|%|(?<!\w)[^\W\d]+")
_RESCALED = " + "  # is in the label that `scale` and `offset` leave, such as `(K) * 1 + -273.15`


def rescaled(units: str, scale: float, offset: float) -> str:
    """A label for `x * scale + offset`, which cannot pass for the units of `x`."""
    return f"({units}) * {scale:.10g}{_RESCALED}{offset:.10g}"


@functools.cache
def parsed(units: str) -> Any | None:
    """A cf_units.Unit, or None if the units are not given or not known."""
    import cf_units  # only scanning and planning compare units, so other jobs start without it

    try:
        with cf_units.suppress_errors():
            unit = _with_its_zero(cf_units.Unit(text := _respelled(units)), text)
    except ValueError:
        return None
    return unit if unit is not None and unit.is_udunits() and _RESCALED not in units else None


def _with_its_zero(unit: Any, text: str) -> Any | None:
    """UDUNITS reads `0.1 degC` as tenths of a kelvin above absolute zero. Stations mean tenths of a degree.

    None for other multiples, since `degC*10` may be the size of the unit or what was done to the values.
    """
    if not unit.is_convertible("K") or unit.convert(0.0, "K"):
        return unit
    named = (type(unit)(name) for name in _UNIT_NAME.findall(text))
    zero = max((part.convert(0.0, "K") for part in named if part.is_convertible("K")), default=0)
    if not zero:
        return unit
    size = unit.convert(1.0, "K")
    return type(unit)(f"({size!r} K) @ {zero / size!r}") if _SCALED.fullmatch(text) else None


def cf_spelling(units: str) -> str:
    """The units as they are, unless UDUNITS would refuse them or take them for others."""
    import cf_units

    try:
        with cf_units.suppress_errors():
            is_understood = cf_units.Unit(units) == parsed(units)
    except ValueError:
        is_understood = False
    return units if is_understood or parsed(units) is None else _respelled(units)


def same_units(one: str, other: str) -> bool:
    """Whether two units differ in spelling at most, as `m/s`, `m s-1` and `m s**-1` do."""
    return one == other or _definitions(one) == _definitions(other)


def same_dimension(one: str, other: str) -> bool:
    """Whether UDUNITS can convert between two units."""
    ours, theirs = parsed(one), parsed(other)
    return ours is not None and theirs is not None and bool(ours.is_convertible(theirs))


def is_rate(units: str) -> bool:
    """Whether the units are per some time, so that a sum over steps has other ones."""
    is_times_time = units.endswith(" s") or same_dimension(units, "J m-2")  # as in `W s m-2`
    return bool(_RATE.search(units)) and not is_times_time


def full_circle(units: str) -> float | None:
    """360 or 2 pi. None if these are not the units of an angle."""
    text = units.lower().removeprefix("arc_").removeprefix("angular_")
    is_no_angle = re.search(r"-\d$|/|[ _°g][cfk]\b|day|cel[cs]ius|kelvin|fahr", text)
    if text.startswith(("deg", "°")) and not is_no_angle:
        return 360.0
    return 2 * math.pi if re.fullmatch(r"rad(ians?)?", text) else None


def ratio_of(units: str) -> str | None:
    """What a pure number compares, where its units say so. UDUNITS takes kg/kg, ppm and radians for alike."""
    if not same_dimension(units, "1"):
        return None
    for name in _UNIT_NAME.findall(_respelled(units)):
        if name.startswith(("deg", "rad")):
            return "angles"
        if name.startswith("pp") or same_dimension(name, "mol"):
            return "moles"
        if same_dimension(name, "kg"):
            return "masses"
    return None


def _respelled(units: str) -> str:
    text = _PER_SEVERAL.sub(r"/(\1 \2)", _OF_WATER.sub("", units.strip()))
    text = _DEGREES_OF.sub(lambda match: f"deg{match[1][0].upper()}", text)
    return next((ours for theirs, ours in _SPELLINGS.items() if re.fullmatch(theirs, text, re.I)), text)


@functools.cache
def _definitions(units: str) -> tuple[str, frozenset[str]]:
    """Return the UDUNITS definition of the whole expression, and the set of those of the names in it.

    The names count because `kg kg-1` and `mol mol-1` both reduce to 1, but are different quantities.
    """
    names = set()

    def known_name(match: re.Match[str]) -> str:
        unit = parsed(match[0])
        names.add(match[0] if unit is None else unit.definition)
        # "candela" stands in for an unknown name such as `psu`, so that its power is still parsed.
        return "candela" if unit is None else _respelled(match[0])

    text = re.sub(r"\*\*|\^", "", _respelled(units))
    unit = parsed(_UNIT_NAME.sub(known_name, text))
    return text if unit is None else unit.definition, frozenset(names)
