"""From one unit to another: by UDUNITS, and by the three equivalences that the field takes for granted."""

import itertools
import math
import re
from dataclasses import dataclass, replace
from typing import Any

from gridshard.errors import GridshardError
from gridshard.quantities.periods import MONTH, same_length
from gridshard.quantities.quantity import Quantity
from gridshard.quantities.units import PER_MONTH, is_rate, parsed, ratio_of, same_dimension, same_units

_WATER, _GRAVITY = "1000 kg m-3", "9.80665 m s-2"
# The standard names of what each may be used for. Without a standard name, the units alone decide.
_APPLIES_TO = {
    _WATER: re.compile(r"lwe_|water|precip|rain|runoff|evapo|melt|moisture|snow(fall)?_(amount|flux)"),
    _GRAVITY: re.compile(r"geopotential|height|altitude"),
}
_DEPTH_OF_NO_WATER = re.compile(r"snowh|snod|sde|ice|thick|depth|height", re.IGNORECASE)


@dataclass(frozen=True)
class Conversion:
    """`x * scale * period ** period_power + offset`, with the period in seconds."""

    result: Quantity
    scale: float = 1.0
    offset: float = 0.0
    period_power: int = 0


def conversion(quantity: Quantity, units: str, name: str, step: int | None) -> Conversion:
    """Refuses what cannot be converted. `step` is the time between the values of the variable `name`."""
    if PER_MONTH.search(quantity.units) or PER_MONTH.search(units):
        return _of_monthly_amounts(quantity, units, name, step)
    if quantity.kind == "direction" and not quantity.units:
        quantity = replace(quantity, units=f"{360 / quantity.turn:.17g} degree")
    old, new = _unit(quantity.units, name, is_own=True), _unit(units, name, is_own=False)
    ratios = {ratio_of(text) for text in (quantity.units, units)}
    are_unlike = len(ratios - {None}) == 2 or ratios == {"angles", None}
    for power, factor, way in itertools.product((0, -1, 1), ("1", _WATER, _GRAVITY), (1, -1)):
        if are_unlike or not _applies(factor, quantity, units, name) or (power and factor == _GRAVITY):
            continue
        is_direct = (power, factor) == (0, "1")  # a product with a unit such as degC would lose its offset
        unit = (
            old if is_direct else old * _unit(factor, name, False) ** way * _unit("s", name, False) ** power
        )
        if line := _straight_line(unit, new):
            if line[1]:
                _check_offset_is_certain(quantity, units, name)
            result = replace(quantity, units=units, standard_name=quantity.standard_name if is_direct else "")
            if quantity.kind == "direction":
                result = replace(result, turn=_rounded(quantity.turn * line[0]))
            result = _with_period(result, power, name, step) if power else result
            return Conversion(result, line[0], 0 if quantity.is_difference else line[1], power)
    raise GridshardError(
        f"'{name}' is in '{quantity.units}', which cannot be converted to '{units}': they measure different "
        "things. If the files' units are wrong, correct them with `units`. Or work it out with `derive`."
    )


def _check_offset_is_certain(quantity: Quantity, units: str, name: str) -> None:
    """`t - dew_point` is a difference, and `t - bias` a temperature. Only values in kelvin show which."""
    if quantity.is_subtraction and not same_units(quantity.units, "K"):
        raise GridshardError(
            f"'{name}' is derived as one value in '{quantity.units}' minus another. It may be a difference, "
            f"or a temperature minus its bias, and those convert to '{units}' differently. Convert the "
            "temperatures first, and `derive` afterwards."
        )


def _applies(factor: str, quantity: Quantity, units: str, name: str) -> bool:
    if factor == "1":
        return True
    if same_dimension(quantity.units, "1") or same_dimension(units, "1"):
        return False  # from a mixing ratio to a concentration, it takes the density of air
    if quantity.standard_name:
        return bool(_APPLIES_TO[factor].search(quantity.standard_name))
    is_plain_depth = quantity.kind == "scalar" and quantity.units in ("m", "cm")
    return not (factor == _WATER and is_plain_depth and _DEPTH_OF_NO_WATER.search(name))


def _of_monthly_amounts(quantity: Quantity, units: str, name: str, step: int | None) -> Conversion:
    """A value in mm/month is that month's own amount, whatever its length."""
    old, new = (PER_MONTH.sub("", text) for text in (quantity.units, units))
    if not same_length(step or 0, MONTH) and (old == quantity.units or new == units):
        raise GridshardError(
            f"'{name}' cannot be converted from '{quantity.units}' to '{units}': a month has no one length, "
            "and the steps are not months. Work it out with `derive`."
        )
    if old != quantity.units:
        found = conversion(replace(quantity, units=old, kind="amount", period=MONTH), new, name, step)
        return replace(found, result=replace(found.result, units=units))
    # Monthly steps may hold a day's amount, as ERA5's monthly means do. So the way leads through a rate.
    rate = conversion(quantity, f"{new} s-1", name, step)
    result, period = replace(rate.result, units=units, kind="amount", period=MONTH), rate.result.period or 1
    if rate.period_power and same_length(period, MONTH):
        return Conversion(result, rate.scale)
    return Conversion(result, rate.scale * float(period) ** rate.period_power, period_power=1)


def _unit(units: str, name: str, is_own: bool) -> Any:
    if (unit := parsed(units)) is not None:
        return unit
    if not is_own:
        raise GridshardError(
            f"'{name}' cannot be converted to '{units}', which is not a known unit. Check its spelling."
        )
    have = f"the units '{units}', which are not known" if units else "no units"
    raise GridshardError(f"'{name}' has {have}. State them with `units`, as in `units: {{{name}: K}}`.")


def _straight_line(old: Any, new: Any) -> tuple[float, float] | None:
    """The scale and the offset between two units. UDUNITS also converts to reciprocals and logarithms."""
    if not old.is_convertible(new):
        return None
    offset, one, many = (float(old.convert(value, new)) for value in (0.0, 1.0, 1000.0))
    scale = (many - offset) / 1000
    return (_rounded(scale), _rounded(offset)) if math.isclose(offset + scale, one, rel_tol=1e-6) else None


def _rounded(number: float) -> float:
    return float(f"{number:.13g}")


def _with_period(result: Quantity, power: int, name: str, step: int | None) -> Quantity:
    if power > 0:  # from a rate
        period = result.period or (result.span.seconds if result.span else step)
        if result.kind != "scalar" or not period:
            raise GridshardError(
                f"'{name}' is {result}, and cannot be converted to an amount in '{result.units}'. That takes "
                "a rate with a known time step. If it is a running mean, put the transform `deaccumulate` "
                "first."
            )
        return replace(result, kind="amount", period=period)
    if result.is_running:
        raise GridshardError(
            f"'{name}' is {result}, and a rate needs each step's own amount. Put the transform "
            "`deaccumulate` first. If each value already covers only its own step, set "
            f"`treat_as: {{{name}: amount}}`."
        )
    if result.kind != "amount" or not is_rate(result.units):
        raise GridshardError(
            f"'{name}' is not known to be an amount, so it cannot be converted to a rate in "
            f"'{result.units}'. If it is an amount, set `treat_as: {{{name}: amount}}` on its source."
        )
    result.check_is_not_running(name, "rate")
    return replace(result, kind="scalar", period=result.known_period(name, "a rate"))
