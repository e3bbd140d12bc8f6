"""Which columns of a table say when and where a row was observed."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gridshard.config.source import Table
from gridshard.errors import GridshardError, listing, unknown

NEEDS_KEYS = (
    "a table needs a column of times, and either a column of stations or columns of latitude and longitude"
)
# Customary names in lower case, with only their letters and digits. An earlier pattern wins.
_DATE, _TIME = "(obs|observation|mess|valid)?dat(e|um)(utc)?", "(obs|observation|valid)?time(utc)?"
_MINUTE = "min(ute)?"
_TIMES = (
    ["(valid|obs)?(datetime|timestamp)(utc)?"],
    [_DATE, _TIME],
    [_DATE, "hour", _MINUTE],
    [_DATE, "hour"],
    [_TIME],
    [_DATE],
    ["valid"],
    *(["year", "month", "day", "hour", _MINUTE][:count] for count in (5, 4, 3, 2)),
)
_STATION = (
    "(stations?|stn|site|wmo)(id|code|number|no|nr)|staid|stid",
    "station|stn|site|wmo|icao",
    "id",
    "(station|site)name|name",
)
_DEGREES = "(station)?{}(deg(rees?)?)?({})?"
_LATITUDE, _LONGITUDE = (
    _DEGREES.format("lat(itude)?", "n|north"),
    _DEGREES.format("(lon|lng|long|longitude)", "e|east"),
)


@dataclass(frozen=True)
class Keys:
    time: tuple[str, ...]
    station: str | None
    place: tuple[str, ...]  # the latitude and the longitude, or neither

    @property
    def all(self) -> tuple[str, ...]:
        return *self.time, *filter(None, [self.station]), *self.place


def find_keys(names: Sequence[str], settings: Table) -> Keys | None:
    """Find the columns of time, station and place among `names`.

    Return None if a column that `table` names is absent, if there is no time, or if there is neither a
    station nor a place.
    """
    plain = {re.sub(r"[\W_]", "", name.casefold()): name for name in reversed(names)}

    if "max" in plain:  # then `min` is a minimum, and not the minute
        plain.pop("min", None)

    def stated(wanted: str) -> str | None:
        alike = (name for name in names if name.casefold() == wanted.strip().casefold())
        return wanted if wanted in names else next(alike, None)

    def customary(*patterns: str) -> str | None:
        return next(
            (plain[name] for pattern in patterns for name in plain if re.fullmatch(pattern, name)), None
        )

    if not all(map(stated, _stated_names(settings))):
        return None
    choices = (
        [list(map(stated, settings.time))] if settings.time else [list(map(customary, own)) for own in _TIMES]
    )
    time = next((tuple(filter(None, own)) for own in choices if all(own)), ())
    station = (
        stated(settings.station) if settings.station else customary(*_STATION * (settings.station is None))
    )
    latitude = stated(settings.latitude) if settings.latitude else customary(_LATITUDE)
    longitude = stated(settings.longitude) if settings.longitude else customary(_LONGITUDE)
    if bool(latitude) != bool(longitude) and time and station:
        lacking = "longitude" if latitude else "latitude"
        raise GridshardError(
            f"it has the column '{latitude or longitude}', but no column of {lacking} was recognized. Name "
            f"that column, as in `table: {{{lacking}: NAME}}`."
        )
    place = (latitude, longitude) if latitude and longitude else ()
    return Keys(time, station, place) if time and (station or place) else None


def no_keys_error(names: Sequence[str], settings: Table) -> GridshardError:
    for wanted in _stated_names(settings):
        if wanted.strip().casefold() not in map(str.casefold, names):
            return unknown("column in `table`,", wanted, names)
    return GridshardError(
        f"{NEEDS_KEYS}. Its columns are {listing(name[:30] for name in names)}. Say which is which, as in "
        "`table: {time: date, station: id}`, or narrow `files`."
    )


def is_row_number(name: str) -> bool:
    """Whether a column is the row index that pandas or R saved, such as `Unnamed: 0`."""
    return bool(re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name))


def check_names(names: Sequence[str]) -> None:
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise GridshardError(f"it has {count} columns named '{name}'. Give each a name of its own.")


def _stated_names(settings: Table) -> list[str]:
    others = settings.station, settings.latitude, settings.longitude
    return [*(settings.time or ()), *(name for name in others if name)]
