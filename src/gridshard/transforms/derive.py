"""`derive`: variables that are computed cell by cell from others."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gridshard.config.transforms import Derived
from gridshard.errors import GridshardError, about, listing, unknown
from gridshard.grids.grid import Grid
from gridshard.grids.rotation import is_turned
from gridshard.quantities.arithmetic import Operand, clashing_units
from gridshard.quantities.quantity import Quantity
from gridshard.quantities.units import same_dimension
from gridshard.sources.conventions.vectors import partner_names
from gridshard.sources.series import Channel, Series, most_lenient, most_varying
from gridshard.sources.stated_quantities import treated_as
from gridshard.transforms import Context, Labelled
from gridshard.transforms.computed import Computed
from gridshard.transforms.expression import Program, evaluate, parse, quantity_of
from gridshard.transforms.parts import Formula, Operation, Steps

_NUMBERS = {"pi": math.pi, "nan": math.nan}
_COORDINATES = {"latitude": Quantity("degrees_north"), "longitude": Quantity("degrees_east")}
_Made = list[tuple[Channel, str]]  # each channel with the key of its array


@dataclass(frozen=True)
class Expression(Operation):
    program: Program
    names: tuple[str, ...]  # of its inputs

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        place = {"latitude": steps.grid.latitude, "longitude": steps.grid.longitude}
        return evaluate(self.program, {**_NUMBERS, **place, **dict(zip(self.names, inputs, strict=True))})


def apply(settings: Mapping[str, str | Derived], source: Labelled, context: Context) -> Labelled:
    series = source.series
    made: _Made = [(channel, channel.name) for channel in series.channels]
    formulas = []
    for name, given in settings.items():
        stated = Derived(expression=given) if isinstance(given, str) else given
        with about(f"'{name}'"):
            new = _derive(name, stated, made, series, context)
            made = _with_new(made, name, [(channel, formula.key) for channel, formula in new])
        formulas += [formula for _, formula in new]
    return source.with_series(Computed.over(series, made, earlier=formulas))


def _derive(
    name: str, stated: Derived, made: _Made, series: Series, context: Context
) -> list[tuple[Channel, Formula]]:
    program, grid = parse(stated.expression), series.grid
    names = dict.fromkeys(instruction.value for instruction in program if instruction.kind == "name")
    operands = {operand: found for operand in names if (found := _operand(operand, made, grid))}
    if any(instruction.value == "arctan2" for instruction in program) and not context.is_replay:
        _check_points_east_and_north([own for found in operands.values() for own, _ in found], grid)
    level_units = next((own.level_units for found in operands.values() for own, _ in found if own.level), "")
    levels = _common_layers(
        "levels",
        {
            operand: [(own.level_in(level_units), own) for own, _ in found]
            for operand, found in operands.items()
        },
    )
    leads = _common_layers(
        "leads", {operand: [(own.lead_text, own) for own, _ in found] for operand, found in operands.items()}
    )
    operation = Expression(program, tuple(operands))
    by_layer = {
        operand: {(own.level_in(level_units), own.lead_text): (own, key) for own, key in found}
        for operand, found in operands.items()
    }
    derived = []
    for (level, at_level), (lead, at_lead) in itertools.product(levels.items(), leads.items()):
        inputs = {operand: _at(operand, own, level, lead) for operand, own in by_layer.items()}
        quantities = {operand: own.quantity for operand, (own, _) in inputs.items()}
        check = None if context.is_replay else partial(_check_units_agree, quantities, series.step)
        quantity = quantity_of(program, {**_NUMBERS, **_COORDINATES, **quantities}, check)
        if quantity.component and name not in inputs:  # the operand's partner is not that of a new variable
            partner = next(partner_names(name, quantity.component.axis), "")
            quantity = replace(quantity, component=replace(quantity.component, partner=partner))
        channel = Channel(
            "_".join(filter(None, [name, level, lead])),
            name,
            _as_stated(quantity, stated),
            level,
            at_lead.lead,
            at_lead.lead_units,
            at_level.level_units,
            at_level.level_positive,
            model_level=at_level.model_level,
            varies=most_varying(own for own, _ in inputs.values()),
            missing=most_lenient(own for own, _ in inputs.values()),
        )
        derived.append((channel, Formula(operation, tuple(key for _, key in inputs.values()))))
    return derived


def _check_points_east_and_north(channels: Sequence[Channel], grid: Grid) -> None:
    """A direction from winds along a Lambert grid would be counted from the grid's axes, not from north."""
    turned = [channel for channel in channels if (own := channel.quantity.component) and own.frame != "earth"]
    if turned and grid.latitude is not None and is_turned(grid):
        name = turned[0].variable
        raise GridshardError(
            f"'{name}' is {turned[0].quantity}, and the grid is turned against north, so `arctan2` would "
            "give no compass direction. Put the transform `rotate: earth` first. For the angle against the "
            "grid's axes, set `treat_as` to `scalar` for both components."
        )


def _check_units_agree(
    quantities: Mapping[str, Quantity], step: int | None, operation: str, arguments: list[Operand]
) -> None:
    """Kelvin minus degC would be off by 273.15, and geopotential minus height by a factor of 9.8."""
    if clash := clashing_units(operation, arguments, step):
        wanted, other = clash
        name = next((name for name, quantity in quantities.items() if quantity.units == other), "NAME")
        fix = f"Put the transform `convert: {{{name}: '{wanted}'}}` first."
        if same_dimension(wanted, "K"):
            fix += " Do not convert a bias or a change, which is the same in K and degC. Set its `units`."
        raise GridshardError(
            f"the expression combines values in '{wanted}' and in '{other}', and it converts no units. {fix}"
        )


def _as_stated(quantity: Quantity, stated: Derived) -> Quantity:
    if stated.units is not None:
        quantity = quantity.labelled(stated.units)
    return treated_as(quantity, stated.treat_as)


def _operand(name: str, made: _Made, grid: Grid) -> _Made:
    """A variable's channels, or one channel as if it had no level or lead. Nothing for `pi` and the like."""
    if own := [entry for entry in made if entry[0].variable == name]:
        return own
    if own := [
        (Channel(name, name, channel.quantity, varies=channel.varies, missing=channel.missing), key)
        for channel, key in made
        if channel.name == name
    ]:
        return own
    if name in _COORDINATES:
        grid.coordinates(f"`{name}`")
    elif name not in _NUMBERS:
        known = [text for channel, _ in made for text in (channel.variable, channel.name)]
        raise unknown("name", name, dict.fromkeys([*known, *_COORDINATES, *_NUMBERS]))
    return []


def _common_layers(
    what: str, operands: Mapping[str, list[tuple[str | None, Channel]]]
) -> dict[str | None, Channel]:
    """The levels or leads that the operands have, each with one of its channels. They must all agree."""
    layered = [(name, dict(own)) for name, own in operands.items() if own[0][0] is not None]
    for (one, ours), (other, theirs) in itertools.pairwise(layered):
        if set(ours) != set(theirs):
            raise GridshardError(
                f"'{one}' has the {what} {listing(ours)}, but '{other}' has {listing(theirs)}. "
                f"Choose the same {what} for both, or name one channel, "
                f"such as '{next(iter(theirs.values())).name}'."
            )
    return layered[0][1] if layered else {None: Channel("", "")}


def _at(
    name: str,
    own: Mapping[tuple[str | None, str | None], tuple[Channel, str]],
    level: str | None,
    lead: str | None,
) -> tuple[Channel, str]:
    for layer in itertools.product((level, None), (lead, None)):
        if layer in own:
            return own[layer]
    raise GridshardError(
        f"'{name}' lacks the lead {lead} at the level {level}. Keep that channel in any `select` before "
        "this, or put `derive` ahead of the `select`."
    )


def _with_new(made: _Made, name: str, new: _Made) -> _Made:
    """Put the new channels in the place of the variable or channel of that name, or else at the end."""
    old = [n for n, (channel, _) in enumerate(made) if channel.variable == name]
    if not old and (old := [n for n, (channel, _) in enumerate(made) if channel.name == name]):
        if new[0][0].name != name:
            raise GridshardError(
                "this is the name of one channel, but its expression gives several levels or leads. Use "
                "single channels in the expression, such as `t_850` in place of `t`."
            )
        channel, key = new[0]
        changes = {name: getattr(channel, name) for name in ("quantity", "varies", "missing")}
        new = [(replace(made[old[0]][0], **changes), key)]
    rest = [entry for n, entry in enumerate(made) if n not in old]
    at = old[0] if old else len(rest)
    return [*rest[:at], *new, *rest[at:]]
