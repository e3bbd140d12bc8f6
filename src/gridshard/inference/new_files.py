"""Reading new files as the series that training's files made, or saying why they are not that."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gridshard.config.load import validate
from gridshard.config.quantities import Vectors
from gridshard.config.source import Source
from gridshard.errors import GridshardError, listing, unknown, warn
from gridshard.inference.matching_cells import training_cells
from gridshard.inference.stand_ins import NamedFiles
from gridshard.quantities.periods import DAY
from gridshard.quantities.units import same_units
from gridshard.sources.calendars import same_dates
from gridshard.sources.files.header import Header
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_source
from gridshard.sources.files.series import FileSeries
from gridshard.sources.intervals import following
from gridshard.sources.series import Channel
from gridshard.units import duration_text

_KEYS = ("files", "storage_options", "units", "treat_as")
_SAME_STEP = 0.15  # months differ by less


def read_new_files(files: Any, source: Source, trained: NamedFiles, needed: Collection[str]) -> NamedFiles:
    """`trained` is the source's stand-in. Only the `needed` channels have to be there."""
    wanted = [each for each in trained.channels if each.name in needed]
    settings = _settings(files, source, trained.channels, wanted)
    headers = scan_source(settings)
    found = merge_headers(
        headers if source.array else _with_training_names(headers, wanted), settings, wanted
    )
    found = found.with_channels(_find_channels(found.channels, wanted, settings.units))
    rows, cols = training_cells(found.grid, trained.grid, source.crop)
    found = _at_training_steps(found, trained, wanted)
    numbers = np.array([*(n for n, each in enumerate(trained.channels) if each.name in needed), -1])
    slices = (replace(each, channels=numbers[each.channels]) for each in found.with_cells(rows, cols).slices)
    timeline = {key: getattr(found, key) for key in ("times", "follows", "present", "members")}
    return replace(trained, slices=tuple(slices), **timeline)


def _settings(files: Any, source: Source, channels: Sequence[Channel], wanted: Sequence[Channel]) -> Source:
    """Levels and cells are chosen afterwards, by name and by place."""
    given = dict(files) if isinstance(files, Mapping) else {"files": files}
    for key in given.keys() - _KEYS:
        raise unknown("key", str(key), _KEYS)
    new = validate(Source, given)
    keys: dict[str, Any] = dict(source) | {"files": new.files, "crop": None, "grid": None, "exclude": None}
    keys |= {key: getattr(source, key) | getattr(new, key) for key in ("units", "treat_as")}
    if source.array:
        return new.model_copy(update=keys)
    others, own = (
        {name for each in some for name in (each.name, each.variable)} for some in (channels, wanted)
    )
    for key in "scale", "offset", "units", "fill_values", "treat_as":
        keys[key] = {name: each for name, each in keys[key].items() if name not in others - own}
    keys["vectors"] = Vectors()  # a partner may not be needed; the channels become training's anyway
    variables = list(dict.fromkeys(each.variable for each in wanted))
    return new.model_copy(
        update=keys | {"variables": variables, "levels": None, "leads": None, "periodic": None}
    )


def _with_training_names(headers: Sequence[Header], wanted: Sequence[Channel]) -> list[Header]:
    """Training named a variable by its path if its files had another of that name, which these may lack."""
    names = dict.fromkeys(each.variable for each in wanted)
    variables = [each for header in headers for each in header.variables]
    known = [
        *(name for each in variables for name in (each.name, each.path)),
        *(name for each in headers for name in each.unusable),
    ]
    if (lacking := [name for name in names if name not in known]) and not any(
        each.traits for each in variables
    ):
        raise _lacking(lacking, dict.fromkeys(each.name for each in variables))
    return [
        replace(
            header,
            variables=tuple(
                replace(each, name=each.path) if each.path in names else each for each in header.variables
            ),
        )
        for header in headers
    ]


def _lacking(names: Sequence[str], found: Collection[str]) -> GridshardError:
    return GridshardError(
        f"they lack {listing(names)}, and have {listing(found, 24)}. Add files that hold it."
    )


def _find_channels(
    found: Sequence[Channel], wanted: Sequence[Channel], stated_units: Mapping[str, str]
) -> list[int]:
    places = {each.name: n for n, each in enumerate(found)}
    if lacking := [each.name for each in wanted if each.name not in places]:
        raise _lacking(lacking, places)
    for old in wanted:
        new = found[places[old.name]]
        if old.lone_level and new.lone_level and old.lone_level != new.lone_level:
            raise GridshardError(
                f"they have '{old.name}' at the level {new.lone_level}, "
                f"and training's had {old.lone_level}. Give that one."
            )
        for what, ours, theirs in (
            (f"'{old.variable}'", old.file_units, new.file_units),
            (f"the levels of '{old.variable}'", old.level_units, new.level_units),
        ):
            if ours and theirs and not same_units(ours, theirs):
                raise GridshardError(
                    f"they have {what} in '{theirs}', and training's had '{ours}'. Convert them."
                )
        if old.file_units and not new.file_units and not same_units(new.setting(stated_units, ""), old.units):
            raise GridshardError(
                f"they give no units for '{old.variable}', and training's had '{old.file_units}'. If theirs "
                "are the same, give the source as "
                f"{{'files': ..., 'units': {{'{old.variable}': '{old.units}'}}}}."
            )
        if new.quantity.is_running and old.quantity.kind == "amount":
            raise GridshardError(f"their '{old.name}' {new.quantity.difference_from(old.quantity)}")
    return [places[each.name] for each in wanted]


def _at_training_steps(found: FileSeries, trained: FileSeries, wanted: Sequence[Channel]) -> FileSeries:
    """Offsets may count steps, so a step must be as long as in training."""
    if trained.constant:
        if len(found) > 1:
            raise GridshardError(
                f"they have {len(found)} steps, and the source is a constant. Give one step."
            )
        return replace(found, times=trained.times)
    calendars = found.calendar, trained.calendar
    if calendars[0] != calendars[1] and not (
        calendars[0] and calendars[1] and same_dates(calendars[0], calendars[1], *found.times[[0, -1]])
    ):
        new, old = (f"the {each} calendar" if each else "no dates" for each in calendars)
        raise GridshardError(f"they have {new}, and training's had {old}. Convert them.")
    step = trained.step
    if not step or not found.step:
        return found
    has_gaps = len(found) == 2 or (np.abs(np.diff(found.times) - step) <= _SAME_STEP * step).any()
    if abs(found.step - step) > _SAME_STEP * step and (found.step < step or not has_gaps):
        steps = (
            f"their steps are {duration_text(found.step)} apart, and training's were {duration_text(step)}"
        )
        longer = max(step, found.step)
        # Amounts and daily means are of another quantity at another step, and the files may not say so.
        if (
            any(each.quantity.covers_time for each in wanted)
            or (longer >= DAY and step > found.step)
            or longer % min(step, found.step)
        ):
            raise GridshardError(f"{steps}. Give files with training's step.")
        warn(f"{steps}. They are taken to be values at those moments, and not means or amounts.")
        if found.step < step:
            if not len(kept := np.flatnonzero((found.times - trained.times[0]) % step == 0)):
                raise GridshardError(f"{steps}, and none lies at a time of day of training's. Add files.")
            found = replace(found.select(kept), members=found.members)
    return replace(found, follows=following(found.times, step))
