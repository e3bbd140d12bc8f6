"""Grouping a file's messages into variables, and noting where each lies."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import eccodes
import numpy as np
from cfgrib import messages

from gridshard.config.source import Axes, Source
from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid
from gridshard.quantities.quantity import Quantity
from gridshard.sources.calendars import time_text
from gridshard.sources.conventions.mrms import mrms_markers
from gridshard.sources.conventions.quantities import grib_quantity
from gridshard.sources.files.header import ROLES, Header, Layers, StoredVariable, Times, Trait, Variable
from gridshard.sources.files.packing import Packing
from gridshard.sources.formats.grib import fields
from gridshard.sources.formats.grib.grids import grid_of
from gridshard.sources.formats.grib.reader import LOCK, Place, message_at, values_of
from gridshard.sources.formats.grib.times import (
    AXIS_NAMES,
    CALENDAR,
    SEASONAL_AXES,
    Timing,
    is_filed_by_valid_time,
    timing_of,
)
from gridshard.sources.stamp import FileStamp

_Key = tuple[int, int, float, int]  # time, member, level, lead
_SEASONAL_NOTE = (
    "it is a seasonal forecast, whose leads in hours differ from start to start. "
    "Set `axes: {time: indexing_time, lead: forecastMonth}`."
)
_ONE_PERIOD_NOTE = (
    "it has totals over several periods, of which `duplicates` keeps one. Without that, all are read."
)


@dataclass(frozen=True)
class _Field:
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
    quantity: Quantity
    markers: tuple[float, ...]
    notes: tuple[str, ...]
    long_name: str
    coefficients: np.ndarray  # of its hybrid levels, if it has those
    places: dict[_Key, list[Place]] = field(default_factory=dict)
    timings: dict[_Key, Timing] = field(default_factory=dict)
    # For each type of a reanalysis's messages, such as `fc`: their valid times, each with its start.
    forecast_times: dict[str, set[tuple[int, int]]] = field(default_factory=dict)


def scan(file: FileStamp, source: Source) -> Header:
    axes = source.axes if isinstance(source.axes, Axes) else Axes()
    stream = messages.FileStream(file.path, errors="raise")
    refuse_duplicates = source.duplicates == "error"
    with LOCK:
        found, unusable = _group_messages(stream, axes, [] if refuse_duplicates else None)
        if refuse_duplicates and (keys := _keys_that_differ_between_duplicates(stream, found)):
            found, unusable = _group_messages(stream, axes, keys)
        if not refuse_duplicates:
            _keep_one_period(found, source.duplicates)
        variables: list[Variable] = []
        for each, own in found.items():
            try:
                variables += _variables(file, each, own, _one_place_each(stream, own, source), axes)
            except GridshardError as error:
                unusable[each.path] = str(error)
    _check_end(file)
    seasonal = any(_SEASONAL_NOTE in own.notes for own in found.values())
    return Header(
        file,
        tuple(each for each in variables if each.path not in unusable),
        unusable,
        axis_names=AXIS_NAMES,
        advice={"axes": SEASONAL_AXES} if seasonal else {},
        forecast_times={
            (each.name, each.path, each.period, kind): np.array(sorted(times))
            for each, own in found.items()
            for kind, times in own.forecast_times.items()
        },
    )


def _group_messages(
    stream: Any, axes: Axes, origin_keys: list[str] | None
) -> tuple[dict[_Field, _Messages], dict[str, str]]:
    """Return the messages of each variable, and why the other variables cannot be read.

    If `origin_keys` is None, messages are not told apart by who produced them.
    """
    found: dict[_Field, _Messages] = {}
    unusable = {}
    try:
        for place, message in stream.items():
            name = fields.name_of(message)
            try:
                grid = grid_of(message)
            except GridshardError as error:
                unusable[name] = str(error)
                continue
            timing, member = timing_of(message, axes), fields.member_of(message)
            traits = fields.field_traits(message)
            traits += [] if origin_keys is None else fields.origin_traits(message, origin_keys)
            shared = _Field(
                name,
                message.get("typeOfLevel", ""),
                message.get("stepType", "instant"),
                message["md5GridSection"],
                member is not None,
                (*traits, Trait("origin", "edition", str(message["edition"]))),
                timing.period,
                timing.is_a_month,
                fields.layer_end(message),
            )
            if shared not in found:
                found[shared] = _first_message(message, grid, axes)
            key = timing.time, member or 0, fields.level_of(message), timing.lead
            found[shared].places.setdefault(key, []).append(place if isinstance(place, tuple) else (place, 0))
            found[shared].timings[key] = timing
            if is_filed_by_valid_time(message, axes):
                times = found[shared].forecast_times.setdefault(message.get("marsType", ""), set())
                times.add((timing.time, timing.time - timing.forecast_lead))
    except (eccodes.PrematureEndOfFileError, eccodes.WrongLengthError, EOFError):
        raise GridshardError("it is truncated, or damaged within a message. Fetch it again.") from None
    return found, unusable


def _first_message(message: Any, grid: Grid, axes: Axes) -> _Messages:
    codes = (message.message_get(key, int, 0) for key in ("centre", "discipline", "parameterCategory"))
    is_seasonal = message.get("forecastMonth") and not (axes.time or axes.lead)
    keys = {key: str(message.get(key, "")) for key in ("shortName", "name", "cfName", "units", "stepType")}
    quantity = grib_quantity(keys, is_along_grid=bool(message.get("uvRelativeToGrid")))
    long_name = keys["name"].removeprefix("unknown")
    notes = (_SEASONAL_NOTE,) * bool(is_seasonal)
    return _Messages(
        grid, quantity, mrms_markers(*codes), notes, long_name, fields.hybrid_coefficients(message)
    )


def _keys_that_differ_between_duplicates(stream: Any, found: dict[_Field, _Messages]) -> list[str]:
    keys: list[str] = []
    for own in found.values():
        first, *others = max(own.places.values(), key=len)
        for other in others:
            keys += fields.differing_keys(message_at(stream, first), message_at(stream, other))
    return list(dict.fromkeys(keys))


def _keep_one_period(found: dict[_Field, _Messages], duplicates: str) -> None:
    """`duplicates` also chooses between a file's totals over two periods up to the same time."""
    rivals: dict[tuple[_Field, _Key], list[_Messages]] = {}
    for each, own in found.items():
        without_period = replace(each, period="", is_a_month=False)
        for key in own.places if each.period else ():
            rivals.setdefault((without_period, key), []).append(own)
    for (_, key), those in ((place, those) for place, those in rivals.items() if len(those) > 1):
        chosen = (max if duplicates == "last" else min)(those, key=lambda own: own.places[key])
        chosen.notes = tuple(dict.fromkeys([*chosen.notes, _ONE_PERIOD_NOTE]))
        for own in (own for own in those if own is not chosen):
            del own.places[key], own.timings[key]
    for each in [each for each, own in found.items() if not own.places]:
        del found[each]


def _one_place_each(stream: Any, own: _Messages, source: Source) -> dict[_Key, Place]:
    """Settle duplicates. Exact twins need no choice: in their first hours, GFS and HRRR write rain twice."""
    for (time, _, level, _), (first, *others) in own.places.items() if source.duplicates == "error" else ():
        for other in others:
            ours, theirs = (values_of(message_at(stream, place)) for place in (first, other))
            if not np.array_equal(ours, theirs, equal_nan=True):
                raise GridshardError(
                    f"it has two messages for {time_text(time, CALENDAR)} at level {level:g}. "
                    "Set `duplicates: first` or `last`."
                )
    return {key: places[-1 if source.duplicates == "last" else 0] for key, places in own.places.items()}


def _check_end(file: FileStamp) -> None:
    """Refuse a file that ends within the "GRIB" that starts a message. eccodes would silently skip that.

    A lone "G" is sound: HTTP's byte ranges include their end, so downloads often take one byte too many.
    """
    with open(file.path, "rb") as stream:
        stream.seek(max(0, file.size - 3))
        if stream.read().endswith((b"GR", b"GRI")):
            raise GridshardError("it is truncated. Fetch it again.")


def _variables(
    file: FileStamp, shared: _Field, own: _Messages, places: dict[_Key, Place], axes: Axes
) -> Iterator[Variable]:
    level_units = {"isobaricInhPa": "hPa", "isobaricInPa": "Pa"}.get(shared.level_type, shared.level_type)
    layered = shared.level_type.startswith("isobaric" if own.grid.points else ("isobaric", "hybrid"))
    # The period of a mean of amounts is not that of the amounts.
    has_period = shared.period and (shared.step_type == "accum" or own.quantity.kind != "amount")
    lead_units = "months" if axes.lead == "forecastMonth" else "s"
    for times, members, levels, leads in _full_tables(list(places)):
        shape = len(times), len(members), len(levels), len(leads)
        keys = list(itertools.product(times, members, levels, leads))
        table = np.array([places[key] for key in keys])
        stored = StoredVariable(
            file,
            "grib",
            shared.path,
            ROLES[1:],
            (*shape, *own.grid.shape),
            None,
            Packing("f4", own.markers),
            messages=table.reshape(*shape, 2),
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
            quantity=own.quantity,
            time=Times(np.array(times, np.int64), CALENDAR),
            members=tuple(members) if shared.has_members else None,
            levels=Layers(
                tuple(levels),
                level_units,
                incidental=len(levels) == 1 and not layered,
                model=fields.model_levels(shared.level_type, levels, own.coefficients),
            ),
            leads=Layers(tuple(map(float, leads)), lead_units, incidental=leads == [0]),
            intervals=_intervals(
                [[own.timings[time, members[0], levels[0], lead] for lead in leads] for time in times]
            )
            if has_period
            else None,
            may_skip_time=True,
            notes=own.notes,
            long_name=own.long_name,
            traits=(*shared.traits, *(each for each in spans if each.value)),
        )


def _intervals(timings: list[list[Timing]]) -> np.ndarray:
    return np.array([[(each.lead - each.length, each.lead) for each in row] for row in timings], np.int64)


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
