"""The four ways to define splits: by date, fraction, cycle or files."""

import itertools
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    GetJsonSchemaHandler,
    Tag,
    model_validator,
)
from pydantic_core import CoreSchema

from gridshard import limits
from gridshard.config.base import Many, Model, Name, OneOrList
from gridshard.config.periods import spell_out_period, spell_out_periods, spell_out_years
from gridshard.config.text import shown_key
from gridshard.config.values import Day, Period
from gridshard.errors import unknown


class Dates(Model):
    """A period in the source's calendar. Both ends are included in full: `to: 1998` takes all of 1998.

    It may also be text: `1979..1998`, `1979-1998` or `1979 to 1998`.
    """

    start: Day | None = Field(None, alias="from")
    """The first year, month, day or time. Default: the first step."""
    end: Day | None = Field(None, alias="to")
    """The last year, month, day or time. Default: the last step."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.overlaps(self):
            raise ValueError(f"`from` ({self.start}) is after `to` ({self.end}). Swap them.")
        return self

    def overlaps(self, other: Self) -> bool:
        return all(
            a.start is None or b.end is None or a.start.first <= b.end.last
            for a, b in ((self, other), (other, self))
        )

    def __str__(self) -> str:
        if self.start and self.start == self.end:
            return str(self.start)
        return f"{self.start or 'the start'} to {self.end or 'the end'}"


class Cycle(Model):
    """The splits take turns, in the order given, in a cycle that repeats from 1970-01-01."""

    cycle: Period
    """The length of this split's turn in each cycle."""


class Files(Model):
    """A split made of the time steps that some of the source's files hold."""

    files: Many[str]
    """Glob patterns, matched against each file's path relative to the folder that all the files share."""


def _form(value: Any) -> str:
    if isinstance(value, dict):
        return next((f"<{key}>" for key in ("cycle", "files") if key in value), "<dates>")
    forms: dict[type, str] = {list: "<dates>", Cycle: "<cycle>", Files: "<files>"}
    return forms.get(type(value), "<fraction>")


def _known_form(value: Any) -> Any:
    keys = ["from", "to", "cycle", "files"]
    for key in value if isinstance(value, dict) else ():
        if key not in keys:
            raise unknown("key", shown_key(key), keys)
    return spell_out_periods(value)


class _OrText:
    """An annotation that lets the JSON schema take a period as text or a year, as `_known_form` does."""

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        return {"anyOf": [handler(schema), {"type": "string"}, {"type": "integer", "minimum": 1000}]}


Split = Annotated[
    Annotated[list[Annotated[Dates, _OrText()]], Field(min_length=1), OneOrList(), Tag("<dates>")]
    | Annotated[float, Field(ge=0, le=1), Tag("<fraction>")]
    | Annotated[Cycle, Tag("<cycle>")]
    | Annotated[Files, Tag("<files>")],
    Discriminator(_form),
    BeforeValidator(_known_form),
]


def _dates_as_periods(value: Any) -> Any:
    return [spell_out_period(period) for period in (value if isinstance(value, list | tuple) else [value])]


Periods = Annotated[list[Annotated[Dates, _OrText()]], OneOrList(), BeforeValidator(_dates_as_periods)]


def exact(fraction: float) -> Fraction:
    """Return the fraction as it was typed, so that 0.7 + 0.1 is exactly 0.8, which it is not in floats."""
    return Fraction(fraction).limit_denominator(10**9)


def _disjoint(splits: dict[str, Split]) -> dict[str, Split]:
    if len({type(split) for split in splits.values()}) > 1:
        raise ValueError(
            "the splits are given in different ways. Give all by date, all by fraction, all by cycle or all "
            "by files."
        )
    total = sum(exact(split) for split in splits.values() if isinstance(split, float))
    if total > 1:
        raise ValueError(
            f"the fractions add up to {float(total):g}, so they overlap. Make the sum at most 1."
        )
    periods = [
        (name, period) for name, split in splits.items() if isinstance(split, list) for period in split
    ]
    if len(periods) > limits.PERIODS:
        raise ValueError(
            f"there are more than {limits.PERIODS:,} periods. Use `cycle` for a repeating pattern."
        )
    for (one, first), (other, second) in itertools.combinations(periods, 2):
        if one != other and first.overlaps(second):
            raise ValueError(
                f"'{one}' ({first}) and '{other}' ({second}) overlap. "
                "Both ends are included: end one before the other starts."
            )
    return splits


Splits = Annotated[
    dict[Name, Split],
    Field(min_length=1, max_length=100),
    BeforeValidator(spell_out_years),
    AfterValidator(_disjoint),
]
