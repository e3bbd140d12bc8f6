"""The keys of normalization."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from gridshard.config.base import Model, OneOrList, PathText

Method = Literal["log1p", "zscore", "minmax", "log_positive", "none"]


def _numbers_or_file(value: Any) -> str:
    return "<file>" if str(value).endswith(".npy") else "<numbers>"


def _constants_or_file(value: Any) -> str:
    return "<constants>" if isinstance(value, dict | Given) else "<file>"


Numbers = Annotated[
    Annotated[list[float], OneOrList(), Tag("<numbers>")] | Annotated[PathText, Tag("<file>")],
    Discriminator(_numbers_or_file),
]


class Given(Model):
    """Ready-made constants. Give all that the method needs, each a list in channel order or a `.npy` file."""

    mean: Numbers | None = None
    """The mean of each channel, for `zscore` and `log1p`."""
    std: Numbers | None = None
    """The standard deviation of each channel, for `zscore` and `log1p`."""
    mean_log1p: Numbers | None = None
    """The mean of each channel after the logarithm, for `log1p`."""
    std_log1p: Numbers | None = None
    """The standard deviation of each channel after the logarithm, for `log1p`."""
    min: Numbers | None = None
    """The value of each channel that becomes 0, for `minmax`."""
    max: Numbers | None = None
    """The value of each channel that becomes 1, for `minmax`."""
    epsilon: Numbers | None = None
    """The divisor of each channel, for `log_positive`. Default: the given `std`."""


GivenKey = Annotated[
    Annotated[Given, Tag("<constants>")] | Annotated[PathText, Tag("<file>")],
    Discriminator(_constants_or_file),
]


class Rule(Model):
    """How to normalize some channels. Keys that are left out come from the enclosing `normalize`."""

    method: Method | None = None
    """The method to use. Default: `log1p` for `pairs` and `superres`, `zscore` for `windows`, else `none`."""
    alpha: Annotated[float, Field(ge=1e-6, le=1e6)] = 0.2
    """How strongly `log1p` compresses the tails."""
    epsilon: Annotated[float, Field(gt=0)] | None = None
    """The divisor of `log_positive`, which is `log1p(max(x, 0) / epsilon)`. Default: the channel's std."""
    weights: Literal["none", "area"] = "none"
    """`area` weights each cell by its area when the mean and std are fitted."""
    given: GivenKey | None = None
    """Constants to use instead of fitting: a `normalization.json`, or the constants themselves."""

    def given_files(self) -> list[str]:
        values = vars(self.given).values() if isinstance(self.given, Given) else [self.given]
        return [value for value in values if isinstance(value, str)]


class Normalize(Rule):
    """How to normalize a dataset or a field. The constants are fitted on the split named `train` alone."""

    variables: dict[str, Rule] = Field(default_factory=dict)
    """Overrides of the keys above for single variables or channels, by name."""

    def rules(self) -> list[Rule]:
        return [self, *self.variables.values()]
