"""The channels that a source's variables become, by level and lead."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridshard import limits
from gridshard.config.source import Source
from gridshard.config.values import Duration
from gridshard.errors import GridshardError, UnlikeFiles, listing, unknown
from gridshard.quantities.levels import ModelLevel, is_log_of_pressure, level_measure, level_scale
from gridshard.quantities.quantity import Quantity
from gridshard.quantities.units import same_dimension, same_units
from gridshard.sources.files.header import Layers, Variable
from gridshard.sources.series import Channel
from gridshard.units import duration_text


@dataclass(frozen=True)
class ChannelChoice:
    """The levels and leads to take from a variable in one file, and their channels."""

    variable: Variable
    levels: np.ndarray
    leads: np.ndarray
    channels: np.ndarray  # (level, lead)


def choose_channels(
    variables: Sequence[Variable], source: Source
) -> tuple[list[Channel], list[ChannelChoice]]:
    """Return a source's channels, and what each variable of each file contributes to them.

    `variables` come earliest file first, which decides the default order.
    """
    if source.array:
        return _bare_channels(variables, source)
    by_name: dict[str, list[Variable]] = {}
    for variable in variables:
        by_name.setdefault(variable.name, []).append(variable)
    asked = dict.fromkeys(by_name)
    if source.variables:
        asked = {
            candidate.name: None
            for name in source.variables
            for candidate in variables
            if candidate.answers_to(name)
        }
        by_name = {name: by_name[name] for name in asked} | by_name
    _check_levels_by_variable(by_name, source)
    channels: list[Channel] = []
    choices = []
    for name, occurrences in by_name.items():
        quantity = _common_quantity(name, occurrences, has_stated_units=name in source.units)
        if name not in source.treat_as:
            _check_one_statistic(name, occurrences)
        levels = _LayerAxis("level", occurrences, _wanted_levels(occurrences[0], source))
        leads = _LayerAxis("lead", occurrences, source.leads)
        if len(channels) + len(levels.values) * len(leads.values) > limits.CHANNELS:
            raise GridshardError(
                f"it has more than {limits.CHANNELS:,} channels. "
                "Choose fewer `variables`, `levels` or `leads`."
            )
        first = len(channels)
        channels += [
            Channel(
                "_".join(filter(None, [name, level, lead])),
                name,
                quantity,
                level or None,
                delay if isinstance(delay, float) else None,
                leads.units,
                levels.units,
                level_positive=levels.positive,
                long_name=occurrences[0].long_name,
                model_level=levels.model.get(level),
                is_centred=any(role != "level" for role, _ in occurrences[0].stored.centred),
                is_for_levels=name not in asked,
                lone_level=levels.lone_value,
                varies="with_weather" if any(occurrence.time for occurrence in occurrences) else "never",
            )
            for level in levels.values
            for lead, delay in leads.values.items()
        ]
        found: dict[tuple[Layers | None, Layers | None], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        for occurrence in occurrences:
            if (alike := (occurrence.levels, occurrence.leads)) not in found:
                level_take, level_put = levels.find(occurrence)
                lead_take, lead_put = leads.find(occurrence)
                found[alike] = (
                    level_take,
                    lead_take,
                    first + level_put[:, None] * len(leads.values) + lead_put,
                )
            if found[alike][2].size:
                choices.append(ChannelChoice(occurrence, *found[alike]))
    for key, wanted in ("level", source.levels), ("lead", source.leads):
        if wanted and all(getattr(channel, key) is None for channel in channels):
            raise GridshardError(
                f"`{key}s` is set, but none of {listing(by_name)} has {key}s. "
                "Remove it, or name the axis with `axes`."
            )
    for name, count in Counter(channel.name for channel in channels).items():
        if count > 1:
            raise GridshardError(f"two channels would be named '{name}'. Leave one out with `variables`.")
    return channels, choices


def _wanted_levels(variable: Variable, source: Source) -> list[float | str] | None:
    if isinstance(source.levels, dict):
        return next((levels for name, levels in source.levels.items() if variable.answers_to(name)), None)
    # ECMWF stores the log of surface pressure (lnsp) on model level 1, so `levels` does not apply to it.
    return None if is_log_of_pressure(variable.name) else source.levels


def _check_levels_by_variable(by_name: dict[str, list[Variable]], source: Source) -> None:
    for name in source.levels if isinstance(source.levels, dict) else ():
        named = [variable for own in by_name.values() if own[0].answers_to(name) for variable in own]
        if not named:
            raise unknown("variable in `levels`,", name, by_name)
        if not any(variable.levels for variable in named):
            raise GridshardError(
                f"`levels` names '{name}', which has no levels. Remove it from `levels`, or name its level "
                "dimension with `axes`."
            )


def _bare_channels(
    variables: Sequence[Variable], source: Source
) -> tuple[list[Channel], list[ChannelChoice]]:
    first = variables[0]
    names = first.names or ()
    for variable in variables:
        if variable.names != names:
            raise GridshardError(
                f"{variable.stored.file.path} has {len(variable.names or ())} channels, "
                f"but {first.stored.file.path} has "
                f"{len(names)}. Check `axes`, or narrow `files`."
            )
    quantity = _common_quantity(first.name, variables, has_stated_units=bool(source.units))
    order = np.arange(len(names))
    choices = [ChannelChoice(variable, order, np.zeros(1, np.intp), order[:, None]) for variable in variables]
    return [Channel(name, name, quantity) for name in names], choices


def _common_quantity(name: str, occurrences: Sequence[Variable], has_stated_units: bool) -> Quantity:
    """Return one quantity for a variable that is in many files.

    The first file that gives it a kind, such as `amount`, decides. Other files may have lost their
    attributes.
    """
    units = _common_units(name, [(occurrence.units, occurrence) for occurrence in occurrences])
    if (
        units
        and not has_stated_units
        and (bare := next((occurrence for occurrence in occurrences if not occurrence.units), None))
    ):
        raise GridshardError(
            f"{bare.stored.file.path} gives no units for {name}, and other files give '{units}'. If its "
            f"units are the same, say so: `units: {{{name}: {units}}}`."
        )
    telling = next(
        (occurrence for occurrence in occurrences if occurrence.quantity.kind != "scalar"), occurrences[0]
    )
    return replace(telling.quantity, units=units)


def _check_one_statistic(name: str, occurrences: Sequence[Variable]) -> None:
    """A daily minimum and a daily maximum often have the same name, and must not become one channel."""
    files = {occurrence.quantity.time_method: occurrence.stored.file.path for occurrence in occurrences}
    if len(stated := [method for method in files if method in ("mean", "min", "max")]) > 1:
        raise GridshardError(
            f"{name} is a {stated[0]} over time in {files[stated[0]]}, but a {stated[1]} in "
            f"{files[stated[1]]}. Make a source of each. If the files are only labelled wrongly, set "
            f"`treat_as: {{{name}: scalar}}`."
        )


def _common_units(what: str, stated: list[tuple[str, Variable]]) -> str:
    spellings = {units: variable.stored.file.path for units, variable in reversed(stated) if units}
    first = next((units for units, _ in stated if units), "")
    for units, path in spellings.items():
        if not same_units(units, first):
            raise GridshardError(
                f"the units of {what} differ: '{first}' in {spellings[first]}, but '{units}' in {path}. "
                "Convert one of them, or narrow `files`."
            )
    return first


def _value_text(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value + 0.0:g}"


class _LayerAxis:
    """The levels or the leads of one variable, over all its files. Values are equal if they print alike."""

    def __init__(
        self, key: str, occurrences: list[Variable], wanted: Sequence[float | str | Duration] | None
    ) -> None:
        self._key = key
        name = occurrences[0].name
        having = [
            (layers, occurrence) for occurrence in occurrences if (layers := self._layers_of(occurrence))
        ]
        distinct = {_value_text(value) for layers, _ in having for value in layers.values}
        self._names_channels = len(distinct) > 1 or any(not layers.incidental for layers, _ in having)
        # On a grid of points, a single model level is left out of the channel's name, unless `levels` is set.
        self._names_channels |= bool(wanted) and any(
            layers.units.startswith("hybrid") for layers, _ in having
        )
        self.values: dict[str, float | str | None] = {"": None}
        self.units = self.lone_value = self.positive = ""
        self.model: dict[str, ModelLevel] = {}
        if not self._names_channels:
            self.lone_value = "".join(distinct)
            return
        if lacking := next(
            (occurrence for occurrence in occurrences if self._layers_of(occurrence) is None), None
        ):
            raise UnlikeFiles(
                f"'{name}' has {key}s in {having[0][1].stored.file.path}, "
                f"but none in {lacking.stored.file.path}. "
                "Make two sources of them.",
                {
                    occurrence.stored.file.path
                    for occurrence in occurrences
                    if self._layers_of(occurrence) is None
                },
            )
        self.units = next((layers.units for layers, _ in having if layers.units), "")
        having = [(self._in_own_units(layers), occurrence) for layers, occurrence in having]
        _common_units(f"the {key}s of {name}", [(layers.units, occurrence) for layers, occurrence in having])
        self.model = self._model_levels({layers for layers, _ in having})
        self.positive = having[0][0].positive
        self.values = {self._text(value): value for layers, _ in having for value in layers.values}
        if key == "lead" and len(self.values) > max(len(layers.values) for layers, _ in having):
            self.values = dict(
                sorted(self.values.items(), key=lambda item: item[1] if isinstance(item[1], float) else 0)
            )
        if wanted:
            texts = (
                self._level_texts(wanted, name) if key == "level" else list(map(self._config_text, wanted))
            )
            if absent := [
                str(wanted_value)
                for wanted_value, text in zip(wanted, texts, strict=True)
                if text not in self.values
            ]:
                absent = [re.sub(r"\.0$", "", text) for text in absent]
                raise GridshardError(
                    f"'{name}' has no {key} {listing(absent)}. Choose from: {listing(self.values, 50)}"
                    + (f" ({self.units})." if self.units and key == "level" else ".")
                )
            self.values = {text: self.values[text] for text in texts}

    def _layers_of(self, variable: Variable) -> Layers | None:
        return variable.levels if self._key == "level" else variable.leads

    def _in_own_units(self, layers: Layers) -> Layers:
        """Convert levels to this axis's units, since one file may give them in Pa and the next in hPa."""
        if (scale := level_scale(layers.units, self.units)) == 1:
            return layers
        return replace(
            layers, values=tuple(float(value) * scale for value in layers.values), units=self.units
        )

    def _model_levels(self, axes: set[Layers]) -> dict[str, ModelLevel]:
        """Return the formula of each model level. A level gets none if one file lacks it or gives another."""
        stated: dict[str, set[ModelLevel]] = {}
        for layers in axes:
            for value, level in zip(layers.values, layers.model, strict=False):
                stated.setdefault(self._text(value), set()).add(level)
        found = {}
        for text, levels in stated.items():
            first = min(levels, key=lambda level: level.terms)
            found[text] = ModelLevel(is_half=first.is_half) if any(map(first.contradicts, levels)) else first
        return found

    def _level_texts(self, wanted: Sequence[float | str | Duration], name: str) -> list[str]:
        """Spell the config's `levels` as the files do: 850 becomes `85000` if the files are in Pa.

        Plain numbers are tried in the files' units, then all in hPa, then all in Pa. A level such as `850
        hPa` has its own units.
        """
        own, in_hpa, in_pa = (
            [self._level_text(level, units) for level in wanted] for units in (self.units, "hPa", "Pa")
        )
        fitting = [texts for texts in (own, in_hpa, in_pa) if self.values.keys() >= set(texts)]
        if own != in_hpa and fitting[:2] == [own, in_hpa]:
            level = next(level for level in wanted if isinstance(level, float))
            raise GridshardError(
                f"'{name}' has levels at both {level:g} {self.units} and {level:g} hPa. Say which in "
                f"`levels`, as in `[{level:g} hPa]`."
            )
        return fitting[0] if fitting else own

    def _level_text(self, level: float | str | Duration, units: str) -> str:
        stated = None if level in self.values else re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-zA-Z]+)", str(level))
        if stated and same_dimension(stated[2], level_measure(self.units)):
            level, units = float(stated[1]), stated[2]
        return self._config_text(
            level * level_scale(units, self.units) if isinstance(level, float) else level
        )

    def _text(self, value: float | str) -> str:
        if self._key == "lead" and self.units == "s" and not isinstance(value, str):
            return f"{value / 3600:.10g}h" if value % 900 == 0 else duration_text(int(value))
        return _value_text(value)

    def _config_text(self, value: float | str | Duration) -> str:
        if isinstance(value, Duration):
            return self._text(value.seconds) if self.units == "s" else ""
        return self._text(value) if value == 0 else _value_text(value)

    def find(self, variable: Variable) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of the chosen values in this file, and among all the chosen values."""
        layers = self._layers_of(variable)
        if not self._names_channels or layers is None:
            return np.array([layers.first if layers else 0]), np.zeros(1, np.intp)
        layers = self._in_own_units(layers)
        here = {self._text(value): n for n, value in enumerate(layers.values, layers.first)}
        if len(here) < len(layers.values):
            raise GridshardError(
                f"{variable.stored.file.path}: '{variable.name}' has two {self._key}s with the same value. "
                "Correct the file."
            )
        pairs = [(here[text], n) for n, text in enumerate(self.values) if text in here]
        take, put = np.array(pairs, np.intp).reshape(-1, 2).T
        return take, put
