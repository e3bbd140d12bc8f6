"""From one unit to another: by UDUNITS, and by the three equivalences that the field takes for granted."""

import itertools
import math
import re
from dataclasses import dataclass, replace
from typing import Any

from gridshard.errors import GridshardError
from gridshard.quantities.quantity import Quantity
from gridshard.quantities.units import is_rate, parsed, ratio_of

_WATER, _GRAVITY = "1000 kg m-3", "9.80665 m s-2"
# The standard names of what each may be used for. Without a standard name, the units alone decide.
_APPLIES_TO = {
    _WATER: re.compile(r"lwe_|water|precip|rain|runoff|evapo|melt|moisture|snow(fall)?_(amount|flux)"),
    _GRAVITY: re.compile(r"geopotential|height|altitude"),
}
_PER_MONTH = re.compile(r"mon(th)?s?\b")


@dataclass(frozen=True)
class Conversion:
    """`x * scale * period ** period_power + offset`, with the period in seconds."""

    result: Quantity
    scale: float = 1.0
    offset: float = 0.0
    period_power: int = 0


def conversion(quantity: Quantity, units: str, name: str, step: int | None) -> Conversion:
    """Refuses what cannot be converted. `step` is the time between the values of the variable `name`."""
    old, new = _unit(quantity.units, name, is_own=True), _unit(units, name, is_own=False)
    ratios = {ratio_of(each) for each in (quantity.units, units)}
    are_unlike = len(ratios - {None}) == 2 or ratios == {"angles", None}
    months_differ = bool(_PER_MONTH.search(quantity.units)) != bool(_PER_MONTH.search(units))
    for power, factor, way in itertools.product((0, -1, 1), ("1", _WATER, _GRAVITY), (1, -1)):
        applies = (
            factor == "1" or not quantity.standard_name or _APPLIES_TO[factor].search(quantity.standard_name)
        )
        if are_unlike or months_differ or not applies or (power and factor == _GRAVITY):
            continue
        is_direct = (power, factor) == (0, "1")  # a product with a unit such as degC would lose its offset
        unit = (
            old if is_direct else old * _unit(factor, name, False) ** way * _unit("s", name, False) ** power
        )
        if line := _straight_line(unit, new):
            result = replace(quantity, units=units, standard_name=quantity.standard_name * is_direct)
            result = (
                replace(result, turn=_rounded(quantity.turn * line[0]))
                if quantity.kind == "direction"
                else result
            )
            result = _with_period(result, power, name, step) if power else result
            return Conversion(result, line[0], 0 if quantity.is_difference else line[1], power)
    why = "a month has no one length" if months_differ else "they measure different things"
    raise GridshardError(
        f"'{name}' is in '{quantity.units}', which cannot be converted to '{units}': {why}. "
        "If the files' units are wrong, correct them with `units`. Or work it out with `derive`."
    )


def _unit(units: str, name: str, is_own: bool) -> Any:
    if (unit := parsed(units)) is not None:
        return unit
    if not is_own:
        raise GridshardError(
            f"'{name}' cannot be converted to '{units}', which is no known unit. Check its spelling."
        )
    have = f"the units '{units}', which are not known" if units else "no units"
    raise GridshardError(f"'{name}' has {have}. State them with `units`, as in `units: {{{name}: K}}`.")


def _straight_line(old: Any, new: Any) -> tuple[float, float] | None:
    """The scale and the offset between two units. UDUNITS also converts to reciprocals and logarithms."""
    if not old.is_convertible(new):
        return None
    offset, one, many = (float(old.convert(each, new)) for each in (0.0, 1.0, 1000.0))
    scale = (many - offset) / 1000
    return (_rounded(scale), _rounded(offset)) if math.isclose(offset + scale, one, rel_tol=1e-6) else None


def _rounded(number: float) -> float:
    return float(f"{number:.13g}")


def _with_period(result: Quantity, power: int, name: str, step: int | None) -> Quantity:
    if power > 0:  # from a rate
        period = result.period or (result.span.seconds if result.span else step)
        if result.kind != "scalar" or not period:
            raise GridshardError(
                f"'{name}' is {result} with no one period, so it makes no amount in '{result.units}'. "
                "It must be a rate with steps; `deaccumulate` makes one of a running mean."
            )
        return replace(result, kind="amount", period=period)
    if result.is_running:
        raise GridshardError(
            f"'{name}' is {result}, which has no rate. Put the transform `deaccumulate` first."
        )
    if result.kind != "amount" or not is_rate(result.units):
        raise GridshardError(
            f"'{name}' is not known to be an amount, so it has no rate in '{result.units}'. "
            f"If it is one, set `treat_as: {{{name}: amount}}` on its source."
        )
    return replace(result, kind="scalar", period=result.known_period(name, "a rate"))
