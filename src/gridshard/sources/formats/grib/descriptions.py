"""What ecCodes says of a field's header.

Asking it takes over a millisecond, and an archive repeats a few thousand headers with nothing changed but the
date. So it is asked once for each of those.
"""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

import numpy as np

from gridshard.quantities.quantity import Quantity
from gridshard.sources.conventions.mrms import mrms_markers
from gridshard.sources.conventions.quantities import grib_quantity
from gridshard.sources.files.header import Trait
from gridshard.sources.formats.grib import fields
from gridshard.sources.formats.grib.grids import CellOrder, order_of
from gridshard.sources.formats.grib.library import opened
from gridshard.sources.formats.grib.messages import number, sections_of, without_values
from gridshard.sources.formats.grib.times import PERIOD_ENDS, Clock, clock_of

Answer = TypeVar("Answer")
_MOST_KEPT = 100_000  # GFS has 750 fields at each of 200 leads
_answers: dict[Hashable, tuple[int, Any]] = {}  # each with the date of the header that was asked about


@dataclass(frozen=True, slots=True)
class Description:
    name: str
    level_type: str
    step_type: str
    grid_section: str  # a digest of it
    order: CellOrder
    member: int | None
    level: float
    layer_end: str
    traits: tuple[Trait, ...]


@dataclass(frozen=True)
class Meaning:
    """What is asked only of a variable's first message."""

    quantity: Quantity
    long_name: str
    markers: tuple[float, ...]  # of missing cells
    coefficients: np.ndarray  # of its hybrid levels, if it has those


def meaning_of(header: bytes) -> Meaning:
    return _asked(header, "meaning", _meaning)[1]


def name_of(header: bytes) -> str:
    return _asked(header, "name", fields.name_of)[1]


def describe(header: bytes, origin_keys: Sequence[str] | None) -> tuple[Description, Clock]:
    """If `origin_keys` is None, fields are not told apart by who produced them."""
    question = origin_keys if origin_keys is None else tuple(origin_keys)
    later, (description, clock) = _asked(header, question, lambda keys: _described(keys, origin_keys))
    if later and not clock.moves_with_date:
        with opened(without_values(header)) as keys:
            return description, clock_of(keys)
    return description, clock.later(later)


def _described(message: Any, origin_keys: Sequence[str] | None) -> tuple[Description, Clock]:
    name, clock = fields.name_of(message), clock_of(message)  # the latter changes the unit of its steps
    traits = fields.field_traits(message)
    traits += [] if origin_keys is None else fields.origin_traits(message, origin_keys)
    description = Description(
        name,
        message.get("typeOfLevel", ""),
        message.get("stepType", "instant"),
        message["md5GridSection"],
        order_of(message),
        fields.member_of(message),
        fields.level_of(message),
        fields.layer_end(message),
        (*traits, Trait("origin", "edition", str(message["edition"]))),
    )
    return description, clock


def _meaning(message: Any) -> Meaning:
    codes = (message.message_get(key, int, 0) for key in ("centre", "discipline", "parameterCategory"))
    keys = {key: str(message.get(key, "")) for key in ("shortName", "name", "cfName", "units", "stepType")}
    quantity = grib_quantity(keys, is_along_grid=bool(message.get("uvRelativeToGrid")))
    long_name = keys["name"].removeprefix("unknown")
    return Meaning(quantity, long_name, mrms_markers(*codes), fields.hybrid_coefficients(message))


def _asked(header: bytes, question: Hashable, ask: Callable[[Any], Answer]) -> tuple[int, Answer]:
    """The answer for a header like this one, and by how many seconds this one's date is later."""
    date, rest = _split_off_date(without_values(header))
    if not (known := _answers.get(key := (rest, question))):
        if len(_answers) >= _MOST_KEPT:
            _answers.clear()
        with opened(without_values(header)) as keys:
            known = _answers[key] = date, ask(keys)
    return date - known[0], known[1]


def _split_off_date(message: bytearray) -> tuple[int, Hashable]:
    """A message's date in seconds, to the minute, and a digest of all else, or of all if it is no date."""
    sections, length = sections_of(memoryview(message)), None
    first = sections[1]
    try:
        if message[7] == 1:
            start = datetime(100 * (first[24] - 1) + first[12], *first[13:17])  # type: ignore[arg-type]
            first[12:17], first[24] = bytes(5), 0
        else:
            start = _date(first[12:18])
            if at := PERIOD_ENDS.get(number(sections[4], 7, 2)):
                length = _date(sections[4][at : at + 6]) - start
                sections[4][at : at + 6] = bytes(6)
            first[12:18] = bytes(6)
    except (ValueError, TypeError):
        start = datetime.min
    return (start - datetime.min) // timedelta(seconds=1), (hashlib.sha256(message).digest(), length)


def _date(stored: memoryview) -> datetime:
    return datetime(number(stored, 0, 2), *stored[2:])  # type: ignore[arg-type]
