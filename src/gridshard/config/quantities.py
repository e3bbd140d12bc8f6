"""The keys that say what a variable's numbers are, where its files do not."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from gridshard.config.base import Model
from gridshard.config.values import CalendarPeriod
from gridshard.errors import unknown

Kind = Literal["scalar", "direction", "class", "amount", "running_total", "running_mean"]


class Amount(Model):
    """An amount that fell or flowed over a period."""

    amount: CalendarPeriod
    """That period: a duration such as `1h`, `month` or `year`."""


def _known_kind(value: Any) -> Any:
    name = value.strip().lower().replace(" ", "_") if isinstance(value, str) else value
    if isinstance(name, str) and name not in get_args(Kind):
        raise unknown("kind of quantity", value, get_args(Kind))
    return name


TreatAs = Annotated[
    Annotated[Kind, Tag("<one>")] | Annotated[Amount, Tag("<mapping>")],
    Discriminator(lambda value: "<mapping>" if isinstance(value, dict | Amount) else "<one>"),
    BeforeValidator(_known_kind),
]


def _lone_pair_as_list(value: Any) -> Any:
    return [value] if isinstance(value, list | tuple) and value and isinstance(value[0], str) else value


Pairs = Annotated[list[tuple[str, str]], BeforeValidator(_lone_pair_as_list)]


class Vectors(Model):
    """Pairs of variables that are the two components of a vector, each as `[u, v]`."""

    grid: Pairs = Field(default_factory=list)
    """Those that point along the grid's x and y axes."""
    earth: Pairs = Field(default_factory=list)
    """Those that point east and north."""

    @model_validator(mode="after")
    def _each_name_once(self) -> Self:
        names = [name for pair in (*self.grid, *self.earth) for name in pair]
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(f"'{name}' is listed twice. Put each variable into only one pair of `vectors`.")
        return self
