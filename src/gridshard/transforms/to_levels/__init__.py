"""`to_levels`: each variable that has levels, on other levels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridshard.config.transforms import ToLevels
from gridshard.errors import GridshardError, listing
from gridshard.quantities.conversion import conversion
from gridshard.quantities.levels import ModelLevel, is_log_of_pressure, level_measure
from gridshard.quantities.quantity import Quantity
from gridshard.quantities.units import same_dimension
from gridshard.sources.series import Channel, Series, grouped, most_varying
from gridshard.transforms import Context, Labelled
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Absent, Formula, Parent
from gridshard.transforms.to_levels.interpolation import (
    SURFACE_RANGE,
    BetweenTwo,
    InColumn,
    SurfaceField,
    Target,
    levels_around,
)

Column = list[Channel]  # the levels of one variable at one lead
_ALONG_ADVICE = "Name a variable that holds each level's pressure or height, as in `along: pres`."


def apply(settings: ToLevels, source: Labelled, context: Context) -> Labelled:
    series = source.series
    plan = _Plan(settings, series)
    made: list[tuple[Channel, str | Formula]] = []
    has_moved = False
    for own in grouped(series.channels, lambda channel: channel.variable).values():
        if plan.moves(own):
            has_moved = True
            columns = grouped(own, lambda channel: channel.lead_text).values()
            made += [plan.at(level, _in_order(column)) for level in settings.levels for column in columns]
        else:
            made += [(channel, channel.name) for channel in own if not channel.is_for_levels]
    if not has_moved:
        found = dict.fromkeys(
            channel.level_units or "no units" for channel in series.channels if channel.level
        )
        raise GridshardError(
            f"no variable has levels in {settings.units}; their levels have {listing(found)}. Set `units`. "
            f"Or: {_ALONG_ADVICE}"
            if found
            else "no variable has levels. Remove `to_levels`, or name their dimension with `axes`."
        )
    steps, parents = np.arange(len(series)), []
    for is_shared, own in grouped(series.channels, lambda channel: channel.name in plan.shared).items():
        part = series.with_channels(series.channels_named([channel.name for channel in own]))
        parents.append(replace(Parent.at(part, steps), is_shared=is_shared))
    return source.with_series(Computed.over(series, made, parents, plan.surface_formulas))


class _Plan:
    """Makes the formula of each new channel, and notes what all of those need."""

    def __init__(self, settings: ToLevels, series: Series) -> None:
        self._settings, self._channels = settings, series.channels
        self._along = [
            series.channels[n] for n in series.channels_named([settings.along] if settings.along else [])
        ]
        if settings.along and len({channel.level for channel in self._along}) < 2:
            raise GridshardError(
                f"`along` needs a variable with several levels, and '{settings.along}' has one or none."
            )
        self._along_at = {(channel.level, channel.lead_text): channel for channel in self._along}
        self._meant = _heights_or_depths(series.channels) if same_dimension(settings.units, "m") else set()
        self.shared: set[str] = set()  # the channels that say where the levels lie
        self.surface_formulas: list[Formula] = []

    def moves(self, own: Sequence[Channel]) -> bool:
        """Whether a variable is to be interpolated to the new levels.

        Levels of another kind, such as the soil's, stay as they are. Model levels are never silently kept.
        """
        first, levels, units = own[0], {channel.level for channel in own}, self._settings.units
        model, name = first.model_level, first.variable
        if first.level is None or (model and len(levels) == 1):  # ECMWF files lnsp and z under level 1
            return False
        if self._along:
            common = self._common_with_along(own)
            if common == len(levels):
                return True
            if model or common:
                raise GridshardError(
                    f"'{name}' has levels that '{self._settings.along}' lacks. Choose the same `levels` for "
                    f"both, or leave '{name}' out. A variable on half levels is averaged to full levels if "
                    "`variables` also names one on full levels."
                )
        if model and not all(channel.model_level and channel.model_level.terms for channel in own):
            raise GridshardError(
                f"'{name}' lies on model levels, and its files give no formula for them, or different "
                "formulas. CF's `formula_terms`, `hyam` and `hybm`, and GRIB's `pv` are read. "
                f"{_ALONG_ADVICE}"
            )
        if model and not same_dimension(model.units, units):
            raise GridshardError(
                f"the formula of the levels of '{name}' gives {model.units}, and not {units}. "
                f"Set `units: {model.units.replace('Pa', 'hPa')}`. Or: {_ALONG_ADVICE}"
            )
        is_opposite = self._meant and first.level_positive not in {"", *self._meant}
        return bool(model) or (not self._along and _has_fixed_levels_in(first, units) and not is_opposite)

    def _common_with_along(self, own: Sequence[Channel]) -> int:
        """How many of a variable's levels `along` has too, in whatever units."""
        first, along = own[0], self._along[0]
        units = along.level_units
        is_alike = first.level_units == units or _has_fixed_levels_in(first, level_measure(units))
        if not is_alike or len({one.model_level and one.model_level.is_half for one in (first, along)}) > 1:
            return 0
        levels, theirs = (
            {channel.level_in(units) for channel in channels} for channels in (own, self._along)
        )
        # Levels that are only counted could be those of any axis, unless there are just as many.
        return len(levels & theirs) if units or first.model_level or levels == theirs else 0

    def at(self, level: float, column: Column) -> tuple[Channel, str | Formula]:
        first, text = column[0], f"{level + 0.0:g}"
        positive = _positive(first)
        made: str | Formula
        if self._along:
            made, positive = self._along_a_variable(level, column), ""
        elif first.model_level:
            made = self._on_model_levels(level, column)
        else:
            made = self._on_fixed_levels(level, column)
        channel = replace(
            first,
            name="_".join(filter(None, [first.variable, text, first.lead_text])),
            level=text,
            level_units=self._settings.units,
            level_positive=positive,
            model_level=None,
            varies="with_weather" if first.model_level else most_varying([first, *self._along[:1]]),
        )
        return channel, made

    def _target(self, level: float, units: str, name: str) -> Target:
        """The wanted level, in these units."""
        line = conversion(Quantity(units), self._settings.units, name, None)
        is_log, takes_nearest = self._settings.method == "log", self._settings.outside == "nearest"
        return Target((level - line.offset) / line.scale, is_log, takes_nearest)

    def _on_fixed_levels(self, level: float, column: Column) -> str | Formula:
        target = self._target(level, level_measure(column[0].level_units), column[0].variable)
        positions = np.array([float(str(channel.level)) for channel in column])
        nearest = int(np.abs(positions - target.position).argmin())
        is_inside = positions[0] < target.position < positions[-1]
        # A level's name has six digits, and some models write 1000 hPa as 100000.00000001 Pa.
        if np.isclose(positions[nearest], target.position, 1e-5, 0) or (
            target.takes_nearest and not is_inside
        ):
            return column[nearest].name
        if not is_inside:
            return Formula(Absent())
        after = int(np.searchsorted(positions, target.position))
        operation = BetweenTwo(
            float(target.weight(*positions[after - 1 : after + 1])), column[0].quantity.for_averaging
        )
        return Formula(operation, (column[after - 1].name, column[after].name))

    def _on_model_levels(self, level: float, column: Column) -> Formula:
        levels = [channel.model_level for channel in column if channel.model_level]
        target = self._target(level, levels[0].units, column[0].variable)
        near = range(len(levels))
        if levels[0].is_linear:
            near = levels_around(levels, target.position, SURFACE_RANGE[levels[0].form])
        operation = InColumn(target, column[0].quantity.for_averaging, tuple(levels[n] for n in near))
        return Formula(operation, (*(column[n].name for n in near), *self._surface(levels[0], column[0])))

    def _surface(self, level: ModelLevel, of: Channel) -> list[str]:
        """The keys of the fields of a formula, at the lead of a channel."""
        at_lead = (channel for channel in self._channels if channel.lead_text in (None, of.lead_text))
        by_variable = grouped(at_lead, lambda channel: channel.variable)
        flat = {name: own[0] for name, own in by_variable.items() if len(own) == 1}
        keys = []
        for n, name in enumerate(level.fields_among({name: own.quantity for name, own in flat.items()})):
            if name is None:
                wanted = "the surface pressure, as `ps`, `sp` or `lnsp`"
                raise GridshardError(
                    f"the levels of '{of.variable}' need "
                    f"{wanted if level.form == 'pressure' else level.fields[n]}. Add the files that hold it, "
                    "and check that no `variables` or `select` leaves it out. If it has another name, "
                    "`rename` it."
                )
            field, is_log = flat[name], is_log_of_pressure(name)
            scale = (
                1.0
                if is_log or not field.units
                else conversion(field.quantity, level.units, name, None).scale
            )
            formula = Formula(SurfaceField(name, scale, is_log, SURFACE_RANGE.get(level.form)), (field.name,))
            self.surface_formulas.append(formula)
            self.shared.add(field.name)
            keys.append(formula.key)
        return keys

    def _along_a_variable(self, level: float, column: Column) -> Formula:
        find, lead = self._along_at.get, column[0].lead_text
        levels = [channel.level_in(self._along[0].level_units) for channel in column]
        found = [find((own, lead)) or find((own, None)) for own in levels]
        positions = [channel.name for channel in found if channel]
        if len(positions) < len(column):
            raise GridshardError(
                f"'{self._settings.along}' lacks the lead of '{column[0].name}'. Choose `leads` that both "
                "variables have."
            )
        self.shared.update(positions)
        target = self._target(level, self._along[0].units, self._along[0].variable)
        operation = InColumn(target, column[0].quantity.for_averaging)
        return Formula(operation, (*(channel.name for channel in column), *positions))


def _has_fixed_levels_in(channel: Channel, units: str) -> bool:
    return not channel.model_level and same_dimension(level_measure(channel.level_units), units)


def _heights_or_depths(channels: Sequence[Channel]) -> set[str]:
    """Whether levels in m go `up` or `down`. Model levels decide that, and else heights win over depths."""
    in_model = [channel for channel in channels if channel.model_level and channel.model_level.units == "m"]
    fixed = [channel for channel in channels if _has_fixed_levels_in(channel, "m")]
    return set(map(_positive, in_model)) or set(map(_positive, fixed)) & {"up"}


def _positive(channel: Channel) -> str:
    """The way in which the positions of its levels grow: `up`, `down`, or nothing if unknown."""
    if channel.model_level:
        return "up" if channel.model_level.form == "height" else "down"
    return channel.level_positive


def _in_order(column: Column) -> Column:
    """Sort a variable's channels by level, since files and configs may list levels in any order."""
    return sorted(column, key=lambda channel: float(str(channel.level)))
