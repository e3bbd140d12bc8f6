"""The quantity that comes out of each operation in an expression. What is not certain is dropped."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from gridshard.errors import GridshardError
from gridshard.quantities.conversion import conversion
from gridshard.quantities.quantity import Quantity
from gridshard.quantities.units import same_units

Operand = Quantity | float  # a field, or a constant number

_COMPARISONS = ("Lt", "LtE", "Gt", "GtE", "Eq", "NotEq")
_TRUE_OR_FALSE = (*_COMPARISONS, "BitAnd", "BitOr", "Invert", "isnan")
_CHOICES = ("UAdd", "where", "minimum", "maximum", "clip")  # each cell's result is one of the arguments
_SUMS = ("Add", "Sub", "USub")


def result_of(operation: str, arguments: Sequence[Operand]) -> Quantity:
    """`operation` is a function's name, or that of an operator's class in `ast`."""
    span = next(
        (argument.span for argument in arguments if isinstance(argument, Quantity) and argument.span), None
    )
    if operation in _TRUE_OR_FALSE:
        return Quantity("1", span=span)
    if operation == "arctan2":
        return Quantity(kind="direction", turn=2 * math.pi, span=span)
    arguments = arguments[operation == "where" :]
    fields = [argument for argument in arguments if isinstance(argument, Quantity)]
    if operation in ("Mult", "Div"):
        result = _product(arguments, divides=operation == "Div")
    elif operation in (*_CHOICES, *_SUMS) and fields:
        result = _sum_or_choice(operation, fields)
    elif operation == "abs" and fields and fields[0].averages_plainly:
        result = replace(fields[0], component=None)
    else:
        result = Quantity()
    return replace(result, units=_units(operation, arguments), standard_name="", span=result.span or span)


def clashing_units(operation: str, arguments: Sequence[Operand], step: int | None) -> tuple[str, str] | None:
    """Two units that the operation would take for the same, though one needs converting, as K and degC."""
    if operation not in (*_SUMS, *_CHOICES, *_COMPARISONS, "hypot", "arctan2"):
        return None
    fields = [own for own in arguments[operation == "where" :] if isinstance(own, Quantity) and own.units]
    for one, other in itertools.permutations(fields, 2):
        # An anomaly in degC may be added to a temperature in K.
        ignores_zero = any(field.is_difference and not field.is_subtraction for field in (one, other))
        plain = replace(other, is_difference=ignores_zero, is_subtraction=False)
        if not same_units(one.units, other.units) and _changes_when_converted(plain, one.units, step):
            return one.units, other.units
    return None


def _changes_when_converted(quantity: Quantity, units: str, step: int | None) -> bool:
    try:
        found = conversion(quantity, units, "", step)
    except GridshardError:  # they measure different things, like a field and a mask
        return False
    factor = found.scale * float(found.result.period or 1) ** found.period_power
    return bool(found.offset) or not math.isclose(factor, 1)


def _units(operation: str, arguments: Sequence[Operand]) -> str:
    if operation not in (*_CHOICES, *_SUMS, "abs", "hypot"):
        return ""
    if operation in ("Add", "Sub", "hypot") and any(
        isinstance(argument, float) and argument for argument in arguments
    ):
        return ""  # `t - 273.15` is not in kelvin
    units = [argument.units for argument in arguments if isinstance(argument, Quantity)]
    return (
        units[0]
        if units and all(other_units and same_units(other_units, units[0]) for other_units in units)
        else ""
    )


def _deciding(fields: Sequence[Quantity]) -> Sequence[Quantity]:
    """The operands that decide the result's kind. In `tp * land_mask` that is the amount, `tp`."""
    return [field for field in fields if field.kind != "scalar" or field.component] or fields


def _sum_or_choice(operation: str, fields: Sequence[Quantity]) -> Quantity:
    deciding = _deciding(fields)
    result = next((field for field in deciding if field.is_running), deciding[0])
    if result.kind == "class" and operation in _SUMS:
        return Quantity()
    if len({field.period for field in deciding}) > 1:
        result = replace(result, period=None, period_is_stated=False)
    if len({field.component and field.component.axis for field in deciding}) > 1:
        result = replace(result, component=None)
    # In `t - 0.0065 * height`, what is subtracted is a correction, and not another temperature.
    if operation == "Sub" and len(fields) == 2 and (fields[1].units or not fields[0].units):
        first, second = (field.is_difference for field in fields)
        is_guess = not (first or second) or any(field.is_subtraction for field in fields)
        return replace(result, is_difference=first == second, is_subtraction=is_guess)
    return replace(result, is_difference=all(field.is_difference for field in fields))


def _product(factors: Sequence[Operand], divides: bool) -> Quantity:
    """The quantity of a product or a quotient. Twice an amount is an amount, and `u * q` is a component."""
    fields = [factor for factor in factors if isinstance(factor, Quantity)]
    deciding = _deciding(fields)
    if len(deciding) != 1 or (divides and deciding[0] is not factors[0]) or deciding[0].kind == "class":
        return Quantity()
    result = deciding[0]
    if result.kind != "direction":
        return result
    number = next((abs(factor) for factor in factors if isinstance(factor, float)), 0)
    return (
        scaled_direction(result, 1 / number if divides else number) if 0 < number < math.inf else Quantity()
    )


def scaled_direction(direction: Quantity, factor: float) -> Quantity:
    """People write 180 / pi as 57.3, and still mean degrees."""
    turn = direction.turn * abs(factor)
    exact = (
        full_circle for full_circle in (360.0, 2 * math.pi) if math.isclose(turn, full_circle, rel_tol=1e-3)
    )
    return replace(direction, turn=next(exact, turn))
