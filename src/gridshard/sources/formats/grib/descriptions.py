"""What ecCodes says of a field's header.

Asking it takes over a millisecond, and an archive repeats a few thousand headers with nothing changed but the
date and the lead. So it is asked once for each of those.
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
_When = tuple[int, int]  # a date and a lead, in seconds
_MOST_KEPT = 100_000
_AT_AN_INSTANT = (0, 1)  # GRIB 2's product templates for a plain forecast and for a member
_LEAD_UNITS = {0: 60, 1: 3600}  # in seconds, by their codes
_answers: dict[Hashable, tuple[_When, Any]] = {}  # each with the times of the header that was asked about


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
    """The properties that are read only from a variable's first message."""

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
    if any(later) and not clock.is_movable:
        with opened(without_values(header)) as keys:
            return description, clock_of(keys)
    return description, clock.moved(*later)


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


def _asked(header: bytes, question: Hashable, ask: Callable[[Any], Answer]) -> tuple[_When, Answer]:
    """Call `ask`, or reuse its answer for a header that differs from this one only in its date and lead.

    Also return how many seconds later this header's date and lead are than those of the header that was
    asked.
    """
    rest = without_values(header)
    (date, span), lead = _take_out_date(rest), _take_out_lead(rest)
    if not (known := _answers.get(key := (hashlib.sha256(rest).digest(), span, lead > 0, question))):
        if len(_answers) >= _MOST_KEPT:
            _answers.clear()
        with opened(without_values(header)) as keys:
            known = _answers[key] = (date, lead), ask(keys)
    return (date - known[0][0], lead - known[0][1]), known[1]


def _take_out_date(message: bytearray) -> tuple[int, timedelta | None]:
    """Set a message's date to zeros, down to the minute. Return it, and the time until its period ends.

    An invalid date is left in the message.
    """
    sections, span = sections_of(memoryview(message)), None
    first = sections[1]
    try:
        if message[7] == 1:
            start = datetime(100 * (first[24] - 1) + first[12], *first[13:17])  # type: ignore[arg-type]
            first[12:17], first[24] = bytes(5), 0
        else:
            start = _date(first[12:18])
            if at := PERIOD_ENDS.get(number(sections[4], 7, 2)):
                span = _date(sections[4][at : at + 6]) - start
                sections[4][at : at + 6] = bytes(6)
            first[12:18] = bytes(6)
    except (ValueError, TypeError):
        start = datetime.min
    return (start - datetime.min) // timedelta(seconds=1), span


def _take_out_lead(message: bytearray) -> int:
    """Set the lead of an instantaneous field to zero, and return it. Leave any other lead, and return 0."""
    product = sections_of(memoryview(message))[4]
    if message[7] == 1 or len(product) < 22 or number(product, 7, 2) not in _AT_AN_INSTANT:
        return 0
    if product[17] not in _LEAD_UNITS or product[18]:  # the first bit marks a negative lead
        return 0
    lead, product[18:22] = number(product, 18, 4), bytes(4)
    return lead * _LEAD_UNITS[product[17]]


def _date(stored: memoryview) -> datetime:
    return datetime(number(stored, 0, 2), *stored[2:])  # type: ignore[arg-type]
