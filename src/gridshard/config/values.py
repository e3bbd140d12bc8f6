"""Sizes, durations and dates, as people type them."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Self

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from gridshard.units import SECONDS, duration_text

_NUMBER = r"\d{1,15}(?:\.\d{0,15})?|\.\d{1,15}"
_DATE = re.compile(
    r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)(?:[T _](\d\d?)(?::(\d\d)(?::(\d\d))?)?)?)?)?(?:Z| ?UTC|\+00:?00)?"
)
_PACKED_DATE = re.compile(r"(\d{4})(\d\d)(\d\d)(?:T?(\d\d))?")
_FIRST = (0, 1, 1, 0, 0, 0)
_LAST = (9999, 12, 31, 23, 59, 59)


def parse_size(value: object) -> int:
    text = str(value).strip().lower()
    if text.isdecimal() and int(text) >= 1000:  # a smaller bare number was meant as MB or GB
        return int(text)
    match = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(i?)b?|b)", text)
    if match:
        power = "_kmgt".index(match[2] or "_")
        if size := int(Fraction(match[1]) * (1024 if match[3] else 1000) ** power):
            return size
    raise ValueError(f"'{value}' is not a size. Write it with a unit, as in 500MB or 4GB.")


@dataclass(frozen=True)
class Duration:
    seconds: int

    @classmethod
    def parse(cls, value: object) -> Self:
        if isinstance(value, cls):
            return value
        text = str(value).strip().lower().replace("\N{MINUS SIGN}", "-")
        if not re.fullmatch(rf"[+-]?\s*(?:(?:{_NUMBER})\s*[a-z]+\s*){{1,4}}", text):
            raise ValueError(f"'{value}' is not a duration. Write it with a unit, as in 30min, 6h or 5d.")
        total = Fraction(0)
        for number, unit in re.findall(rf"({_NUMBER})\s*([a-z]+)", text):
            if unit == "m":
                raise ValueError(f"'{value}' could be minutes or months. Write minutes as 'min'.")
            if unit not in SECONDS:
                raise ValueError(f"'{value}' has no fixed length. Use s, min, h, d or w.")
            total += Fraction(number) * SECONDS[unit]
        if total.denominator != 1 or total > 10**12:
            raise ValueError(f"'{value}' must be whole seconds, and under 30,000 years.")
        return cls(-int(total) if text.startswith("-") else int(total))

    def __str__(self) -> str:
        return duration_text(self.seconds)


@dataclass(frozen=True)
class Date:
    """A year, or a year and month, and so on down to the second. The source gives it a calendar."""

    parts: tuple[int, ...]

    @classmethod
    def parse(cls, value: object) -> Self:
        if isinstance(value, cls):
            return value
        text = f"{value:04d}" if isinstance(value, int) else str(value).strip()
        if re.fullmatch(r"\d{1,3}", text):
            text = text.zfill(4)
        match = _DATE.fullmatch(text) or _PACKED_DATE.fullmatch(text)
        if not match:
            raise ValueError(
                f"'{value}' is not a date, or is ambiguous. Put a four-digit year first, as in 1979, "
                "1979-01-31 or 1979-01-31T06:00."
            )
        parts = tuple(int(part) for part in match.groups() if part is not None)
        if not all(low <= part <= high for low, part, high in zip(_FIRST, parts, _LAST, strict=False)):
            raise ValueError(f"'{value}' is not a date in any calendar. Write year-month-day.")
        return cls(parts)

    @property
    def first(self) -> tuple[int, ...]:
        return self.parts + _FIRST[len(self.parts) :]

    @property
    def last(self) -> tuple[int, ...]:
        """An upper bound for every moment within this date.

        It is for comparing only: its day may not exist.
        """
        return self.parts + _LAST[len(self.parts) :]

    def __str__(self) -> str:
        rest = (f"{mark}{part:02d}" for mark, part in zip("--T::", self.parts[1:], strict=False))
        return f"{self.parts[0]:04d}" + "".join(rest)


def _positive_duration(value: object) -> Duration:
    duration = Duration.parse(value)
    if duration.seconds <= 0:
        raise ValueError(f"'{value}' must be longer than zero.")
    return duration


def _duration_month_or_year(value: object) -> Duration | str:
    for name, spellings in {"month": "month|monthly|mon|mo", "year": "year|yearly|annual|yr|y"}.items():
        if re.fullmatch(rf"(1\s*)?({spellings})", str(value).strip().lower()):
            return name
    return _positive_duration(value)


def parse_offset(value: object) -> int | Duration:
    return int(str(value)) if re.fullmatch(r"[+-]?\d{1,9}", str(value).strip()) else Duration.parse(value)


def _positive_steps_or_duration(value: object) -> int | Duration:
    length = parse_offset(value)
    if (length if isinstance(length, int) else length.seconds) <= 0:
        raise ValueError(f"'{value}' must be longer than zero.")
    return length


def _date_or_from_name(value: object) -> Date | str:
    return "from_name" if value == "from_name" else Date.parse(value)


def _json_type(title: str) -> WithJsonSchema:
    return WithJsonSchema({"title": title, "type": ["string", "integer"]})


_AS_TEXT = PlainSerializer(lambda value: value if isinstance(value, int) else str(value), when_used="json")

Size = Annotated[
    int, PlainValidator(parse_size), PlainSerializer(lambda size: f"{size}B"), _json_type("size")
]
Period = Annotated[Duration, PlainValidator(_positive_duration), _AS_TEXT, _json_type("duration")]
CalendarPeriod = Annotated[
    Duration | str, PlainValidator(_duration_month_or_year), _AS_TEXT, _json_type("duration, month or year")
]
Offset = Annotated[int | Duration, PlainValidator(parse_offset), _AS_TEXT, _json_type("duration or count")]
Interval = Annotated[
    int | Duration, PlainValidator(_positive_steps_or_duration), _AS_TEXT, _json_type("duration or count")
]
Day = Annotated[Date, PlainValidator(Date.parse), _AS_TEXT, _json_type("date")]
Start = Annotated[Date | str, PlainValidator(_date_or_from_name), _AS_TEXT, _json_type("date or from_name")]
