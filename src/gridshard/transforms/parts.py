"""What a Computed series is made of. A transform supplies an Operation or a Fold."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from gridshard.digest import digest, fields_digest
from gridshard.grids.grid import Grid
from gridshard.sources.series import Series
from gridshard.transforms.fitted import Fitted

# Which of a parent's members go into a member of the result: the same one, its only one, or all of them.
Members = Literal["same", "only", "all"]


@dataclass(frozen=True)
class Steps:
    """The steps that are being computed, and the grid of the result."""

    times: np.ndarray
    calendar: str | None
    grid: Grid
    windows: Sequence[np.ndarray] = ()  # for a Fold: the times of the parent's steps in each step's window

    def when(self, step: int) -> str:
        from gridshard.sources.calendars import time_text  # imported late: it loads pydantic

        return time_text(self.times[step], self.calendar)


@dataclass(frozen=True)
class _Fingerprinted:
    @cached_property
    def fingerprint(self) -> str:
        return digest([type(self).__name__, fields_digest(self)])


@dataclass(frozen=True)
class Operation(_Fingerprinted, ABC):
    """Arithmetic on whole arrays. A cell's result must not depend on which other steps come with it."""

    @abstractmethod
    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        """The inputs are read-only (time, member, y, x), and the result broadcasts to that.

        Any value that is not finite is missing.
        """

    @property
    def fitted(self) -> Fitted | None:
        return None

    @property
    def held_bytes(self) -> int:
        """What it keeps in memory, beside a few copies of its inputs."""
        return 0


@dataclass(frozen=True)
class Absent(Operation):
    """A channel that is missing everywhere."""

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        return np.full((1, 1, 1, 1), np.nan, np.float32)


@dataclass(frozen=True)
class Fold(_Fingerprinted, ABC):
    """Combines a window of a parent's steps into one step."""

    @property
    def statistic(self) -> str:
        """`sum`, `mean`, `min` or `max`, if it takes that of the window."""
        return ""

    @abstractmethod
    def __call__(
        self, frames: Iterator[Mapping[str, np.ndarray]], steps: Steps, step: int
    ) -> Mapping[str, np.ndarray]:
        """It takes all the frames. Each has every channel by name, as (member, y, x). So does the result."""


@dataclass(frozen=True)
class Formula:
    operation: Operation
    inputs: tuple[str, ...] = ()  # names of the parents' channels, or keys of earlier formulas

    @cached_property
    def key(self) -> str:
        return f"={digest([self.operation, self.inputs])}"


@dataclass(frozen=True)
class Parent:
    series: Series
    windows: np.ndarray  # (time, 2): for each step, the parent's first step and the one after its last
    fold: Fold | None = None  # needed unless each window is one step
    members: Members = "same"
    # Most channels need it, as they do the surface pressure. Each group of channels then reads it again,
    # or all would have to be computed at once.
    is_shared: bool = False

    @classmethod
    def at(cls, series: Series, steps: np.ndarray, members: Members = "same") -> Self:
        """Each step is the one of the parent that `steps` names."""
        return cls(series, np.column_stack([steps, steps + 1]), None, members)

    def members_for(self, members: range) -> range:
        """Its members that these members of the result are made from."""
        return {"same": members, "only": range(1), "all": range(self.series.present.shape[1])}[self.members]

    @property
    def frames_per_frame(self) -> int:
        """How many of its frames are read for each frame of the result."""
        steps = 1 if self.overlaps else int(np.diff(self.windows).max())
        return steps * len(self.members_for(range(1)))

    def select(self, steps: np.ndarray) -> Self:
        """Keep these windows, and only the parent's steps that lie in them."""
        windows = self.windows[steps]
        used = _steps_in(windows)
        return replace(self, series=self.series.select(used), windows=np.searchsorted(used, windows))

    def trimmed(self) -> Self:
        """Without the parent's steps that lie in no window."""
        is_whole = len(_steps_in(self.windows)) == len(self.series)
        return self if is_whole else self.select(np.arange(len(self.windows)))

    @cached_property
    def overlaps(self) -> bool:
        """Whether a window shares steps with the next. Those are at most its last two."""
        return self.fold is not None and bool((self.windows[1:, 0] < self.windows[:-1, 1]).any())


def _steps_in(windows: np.ndarray) -> np.ndarray:
    first, end = windows[0, 0], windows[-1, 1]
    opened = np.bincount(windows[:, 0] - first, minlength=end - first + 1)
    return first + np.flatnonzero(np.cumsum(opened - np.bincount(windows[:, 1] - first)))
