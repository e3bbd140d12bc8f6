"""Grouping a file's messages into variables, and noting where each lies."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gridshard.config.source import Axes, Source
from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid
from gridshard.sources.calendars import time_text
from gridshard.sources.files.header import ROLES, Header, Layers, StoredVariable, Times, Trait, Variable
from gridshard.sources.files.packing import Packing
from gridshard.sources.formats import wanted_among
from gridshard.sources.formats.grib import fields
from gridshard.sources.formats.grib.content import Content, Window
from gridshard.sources.formats.grib.descriptions import Description, Meaning, describe, meaning_of
from gridshard.sources.formats.grib.grids import grid_of
from gridshard.sources.formats.grib.library import opened
from gridshard.sources.formats.grib.messages import Field, walk, without_values
from gridshard.sources.formats.grib.reader import GribFile, Place
from gridshard.sources.formats.grib.remote import wanted_fields
from gridshard.sources.formats.grib.times import (
    AXIS_NAMES,
    CALENDAR,
    SEASONAL_AXES,
    Clock,
    Timing,
    is_empty_start,
    is_filed_by_valid_time,
    timing_of,
)
from gridshard.sources.formats.grib.values import decode
from gridshard.sources.stamp import FileStamp

_Key = tuple[int, int, float, int]  # time, member, level, lead
_SEASONAL_NOTE = (
    "it is a seasonal forecast, whose leads in hours differ from start to start. "
    "Set `axes: {time: indexing_time, lead: forecastMonth}`."
)
_ONE_PERIOD_NOTE = (
    "it has totals over several periods, such as 0 to 12 h and 6 to 12 h, and `duplicates` keeps only one. "
    "Remove `duplicates` to read them all."
)


@dataclass(frozen=True)
class _Shared:
    """What the messages of one variable have in common."""

    name: str
    level_type: str
    step_type: str
    grid_section: str
    has_members: bool
    traits: tuple[Trait, ...]
    period: str
    is_a_month: bool
    layer_end: str

    @property
    def path(self) -> str:
        parts = self.level_type, "" if self.step_type == "instant" else self.step_type, self.name
        return "/".join(filter(None, parts))


@dataclass
class _Messages:
    """The messages of one variable."""

    grid: Grid
    meaning: Meaning
    notes: tuple[str, ...]
    order: int
    places: dict[_Key, list[Field]] = field(default_factory=dict)
    timings: dict[_Key, Timing] = field(default_factory=dict)
    # For each type of a reanalysis's messages, such as `fc`: their valid times, each with its start.
    forecast_times: dict[str, set[tuple[int, int]]] = field(default_factory=dict)


def scan(file: FileStamp, source: Source) -> Header:
    axes = source.axes if isinstance(source.axes, Axes) else Axes()
    listed, skipped = _list_fields(file, source)
    refuse_duplicates = source.duplicates == "error"
    found, unusable = _group_messages(listed, axes, [] if refuse_duplicates else None)
    if refuse_duplicates and (keys := _keys_that_differ_between_duplicates(found)):
        found, unusable = _group_messages(listed, axes, keys)
    has_empty_totals = not all(own.places for own in found.values())
    if not refuse_duplicates:
        _keep_one_period(found, source.duplicates)
    variables: list[Variable] = []
    for shared, own in found.items():
        if refuse_duplicates and (conflict := _conflict(file, own)):
            unusable[shared.path] = conflict
        else:
            variables += _variables(file, shared, own, -1 if source.duplicates == "last" else 0, axes)
    seasonal = any(_SEASONAL_NOTE in own.notes for own in found.values())
    return Header(
        file,
        tuple(variable for variable in variables if variable.path not in unusable),
        unusable,
        skipped=tuple(sorted(skipped)),
        has_empty_totals=has_empty_totals,
        axis_names=AXIS_NAMES,
        advice={"axes": SEASONAL_AXES} if seasonal else {},
        forecast_times={
            (shared.name, shared.path, shared.period, kind): np.array(sorted(times))
            for shared, own in found.items()
            for kind, times in own.forecast_times.items()
        },
    )


def _list_fields(file: FileStamp, source: Source) -> tuple[list[Field], set[str]]:
    """List a file's fields, and the names of the variables left out. From a local file, none is left out."""
    with closing(Content(file.path)) as content:
        window = Window(content, file.size)
        if not content.remote:
            return [own for message in walk(window, {}) for own in message.fields], set()
        return wanted_fields(window, lambda names: wanted_among(names, source))


def _group_messages(
    listed: Sequence[Field], axes: Axes, origin_keys: list[str] | None
) -> tuple[dict[_Shared, _Messages], dict[str, str]]:
    """Return the messages of each variable, and why the other variables cannot be read.

    `origin_keys` is None if the source lets a message win over its duplicates, whoever produced them.
    """
    found: dict[_Shared, _Messages] = {}
    unusable = {}
    for place in listed:
        said, clock = describe(place.header, origin_keys)
        timing = timing_of(clock, axes)
        shared = _Shared(
            said.name,
            said.level_type,
            said.step_type,
            said.grid_section,
            said.member is not None,
            said.traits,
            timing.period,
            timing.is_a_month,
            said.layer_end,
        )
        if not (own := found.get(shared)):
            try:
                own = found[shared] = _first_message(place.header, said, clock, axes)
            except GridshardError as error:
                unusable[said.name] = str(error)
                continue
        # Nothing has fallen yet at lead 0, and those zeros must not replace the rain of the forecast before.
        if origin_keys is None and is_empty_start(clock, axes, own.meaning.quantity.kind == "amount"):
            continue
        key = timing.time, said.member or 0, said.level, timing.lead
        own.places.setdefault(key, []).append(place)
        own.timings[key] = timing
        if is_filed_by_valid_time(clock, axes):
            times = own.forecast_times.setdefault(clock.mars_type, set())
            times.add((timing.time, timing.time - timing.forecast_lead))
    return found, unusable


def _first_message(header: bytes, said: Description, clock: Clock, axes: Axes) -> _Messages:
    is_seasonal = clock.forecast_month and not (axes.time or axes.lead)
    notes = (_SEASONAL_NOTE,) * bool(is_seasonal)
    return _Messages(grid_of(header, said.grid_section), meaning_of(header), notes, said.order)


def _keys_that_differ_between_duplicates(found: dict[_Shared, _Messages]) -> list[str]:
    keys: list[str] = []
    for own in found.values():
        first, *others = max(own.places.values(), key=len)
        for other in others:
            with opened(without_values(first.header)) as ours, opened(without_values(other.header)) as theirs:
                keys += fields.differing_keys(ours, theirs)
    return list(dict.fromkeys(keys))


def _keep_one_period(found: dict[_Shared, _Messages], duplicates: str) -> None:
    """Keep one of a file's totals that end at the same time, such as 0-12 h and 6-12 h, by `duplicates`."""
    rivals: dict[tuple[_Shared, _Key], list[_Messages]] = {}
    for shared, own in found.items():
        without_period = replace(shared, period="", is_a_month=False)
        for key in own.places if shared.period else ():
            rivals.setdefault((without_period, key), []).append(own)
    for (_, key), those in ((place, those) for place, those in rivals.items() if len(those) > 1):
        chosen = (max if duplicates == "last" else min)(those, key=lambda own: _positions(own.places[key]))
        chosen.notes = tuple(dict.fromkeys([*chosen.notes, _ONE_PERIOD_NOTE]))
        for own in (own for own in those if own is not chosen):
            del own.places[key], own.timings[key]
    for shared in [shared for shared, own in found.items() if not own.places]:
        del found[shared]


def _positions(places: Sequence[Field]) -> list[int]:
    return [place.spans[-1][1] for place in places]


def _conflict(file: FileStamp, own: _Messages) -> str:
    """Return an error text if two messages for the same field have different values, or else "".

    Equal ones are allowed: in their first hours, GFS and HRRR write rain twice.
    """
    for (time, _, level, _), those in own.places.items():
        if len(those) > 1 and not _have_the_same_values(
            file, [Place.of(one, own.order) for one in those], own.grid
        ):
            return (
                f"it has two messages for {time_text(time, CALENDAR)} at level {level:g}. "
                "Set `duplicates: first` or `last`."
            )
    return ""


def _have_the_same_values(file: FileStamp, places: Sequence[Place], grid: Grid) -> bool:
    ours, theirs = np.empty((2, grid.shape[0] * grid.shape[1]))
    with closing(GribFile(file.path)) as reader:
        messages = reader.messages(places)
        first = next(messages)
        for other in (message for message in messages if bytes(message) != bytes(first)):
            decode(first, ours)
            decode(other, theirs)
            if not np.array_equal(ours, theirs, equal_nan=True):
                return False
    return True


def _variables(
    file: FileStamp, shared: _Shared, own: _Messages, duplicate: int, axes: Axes
) -> Iterator[Variable]:
    """Yield the Variables that these messages form. Of duplicates, take the one at index `duplicate`."""
    level_units = {"isobaricInhPa": "hPa", "isobaricInPa": "Pa"}.get(shared.level_type, shared.level_type)
    layered = shared.level_type.startswith("isobaric" if own.grid.points else ("isobaric", "hybrid"))
    # In a monthly mean of daily rain, for example, the message's period is the month, and not the rain's.
    has_period = shared.period and (shared.step_type == "accum" or own.meaning.quantity.kind != "amount")
    lead_units = "months" if axes.lead == "forecastMonth" else "s"
    for times, members, levels, leads in _full_tables(list(own.places)):
        shape = len(times), len(members), len(levels), len(leads)
        keys = list(itertools.product(times, members, levels, leads))
        table = Place.table([Place.of(own.places[key][duplicate], own.order) for key in keys])
        stored = StoredVariable(
            file,
            "grib",
            shared.path,
            ROLES[1:],
            (*shape, *own.grid.shape),
            (1, 1, 1, 1, *own.grid.shape),
            Packing("f4", own.meaning.markers),
            messages=table.reshape(*shape, -1),
        )
        spans = [
            Trait(
                "period",
                "month" if shared.is_a_month else "span",
                shared.period,
                frozenset(own.timings[key].forecast_lead for key in keys),
            ),
            Trait("layer", "end", shared.layer_end, frozenset(levels)),
        ]
        yield Variable(
            name=shared.name,
            stored=stored,
            grid=own.grid,
            quantity=own.meaning.quantity,
            time=Times(np.array(times, np.int64), CALENDAR),
            members=tuple(members) if shared.has_members else None,
            levels=Layers(
                tuple(levels),
                level_units,
                incidental=len(levels) == 1 and not layered,
                model=fields.model_levels(shared.level_type, levels, own.meaning.coefficients),
            ),
            leads=Layers(tuple(map(float, leads)), lead_units, incidental=leads == [0]),
            intervals=_intervals(
                [[own.timings[time, members[0], levels[0], lead] for lead in leads] for time in times]
            )
            if has_period
            else None,
            may_skip_time=True,
            notes=own.notes,
            long_name=own.meaning.long_name,
            traits=(*shared.traits, *(span for span in spans if span.value)),
        )


def _intervals(timings: list[list[Timing]]) -> np.ndarray:
    return np.array(
        [[(timing.lead - timing.length, timing.lead) for timing in row] for row in timings], np.int64
    )


def _full_tables(keys: list[_Key], axis: int = 0) -> Iterator[list[list[Any]]]:
    """Split message keys into complete (time, member, level, lead) tables, and yield each one's axes.

    A file may hold any combination of messages, and a hole in a table would count as a field that it holds.
    """
    times, members, levels, leads = (list(dict.fromkeys(column)) for column in zip(*keys, strict=True))
    if len(times) * len(members) * len(levels) * len(leads) == len(keys):
        yield [times, sorted(members), levels, sorted(leads)]
        return
    slices: dict[float, list[_Key]] = {}
    for key in keys:
        slices.setdefault(key[axis], []).append(key)
    alike: dict[frozenset[tuple[float, ...]], list[_Key]] = {}
    for own in slices.values():
        alike.setdefault(frozenset(key[axis + 1 :] for key in own), []).extend(own)
    for part in alike.values():
        yield from _full_tables(part, axis + 1)
