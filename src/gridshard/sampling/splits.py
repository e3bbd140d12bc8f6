"""Which split each step of a source belongs to."""

import fnmatch
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from gridshard.config.splits import Cycle, Dates, Files, Split, exact
from gridshard.errors import GridshardError, listing
from gridshard.sources.calendars import steps_within
from gridshard.sources.series import Series


@dataclass(frozen=True)
class AppliedTransform:
    """One link of the chain that makes a source, as the manifest records it."""

    source: str  # the source whose config has it
    transform: dict[str, Any]
    steps: int  # after it
    left_out: dict[str, int]  # steps, by reason


@dataclass(frozen=True)
class SplitSource:
    """A source with its splits."""

    name: str
    series: Series
    splits: tuple[str, ...]
    labels: np.ndarray  # (time,): a position in `splits`, or -1
    by_time: bool  # the labels follow from the date alone, so all sources agree on them
    chain: tuple[AppliedTransform, ...] = ()

    def steps(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.labels == self.splits.index(split))

    def fitted_steps(self) -> np.ndarray:
        """The steps that statistics come from: those of train, or a constant's only step."""
        if self.series.constant:
            return np.zeros(1, np.intp)
        return self.steps("train") if "train" in self.splits else np.zeros(0, np.intp)

    @cached_property
    def runs(self) -> np.ndarray:
        """(time,): each step's run number, which changes at every gap and wherever the split does."""
        return np.cumsum(~self.series.follows | np.r_[False, np.diff(self.labels) != 0])

    def longest_run(self, split: str) -> int:
        return int(np.unique(self.runs[self.steps(split)], return_counts=True)[1].max(initial=0))

    def run_times(self, split: str) -> np.ndarray:
        """(run, 2): the times of the first and the last step of each run in the split."""
        steps = self.steps(split)
        firsts = np.flatnonzero(np.diff(self.runs[steps], prepend=-1))
        return self.series.times[steps[np.column_stack([firsts, np.append(firsts[1:], len(steps)) - 1])]]

    def period(self) -> str:
        return " to ".join(self.series.when(n) for n in (0, -1))


def split_source(name: str, series: Series, splits: Mapping[str, Split]) -> SplitSource:
    forms = list(splits.values())
    by_time = isinstance(forms[0], list | Cycle) or forms == [1.0]
    labels = np.full(len(series), -1)
    if series.constant and series.calendar is None:
        labels[:] = list(splits).index("train") if "train" in splits else 0
    elif isinstance(forms[0], float):
        total, start = Fraction(0), 0
        for n, fraction in enumerate(form for form in forms if isinstance(form, float)):
            total += exact(fraction)
            end = math.floor(len(series) * total + Fraction(1, 2))
            labels[start:end], start = n, end
    elif isinstance(forms[0], Cycle):
        series.dated("a split by cycle")
        ends = np.cumsum([form.cycle.seconds for form in forms if isinstance(form, Cycle)])
        labels = np.searchsorted(ends, series.middles % ends[-1], side="right")
    elif isinstance(forms[0], Files):
        labels = _by_files(
            series, {split: form.files for split, form in splits.items() if isinstance(form, Files)}
        )
    else:
        for n, periods in enumerate(form for form in forms if isinstance(form, list)):
            for period in periods:
                labels[_within(series, period)] = n
    return SplitSource(name, series, tuple(splits), labels, by_time)


def _within(series: Series, period: Dates) -> slice:
    if period.start is None and period.end is None:
        return slice(None)
    try:
        calendar = series.dated("a split by date")
    except GridshardError as error:
        raise GridshardError(f"{error} Split by fraction or by files.") from None
    return steps_within(series.middles, period, calendar)


def _by_files(series: Series, patterns: Mapping[str, list[str]]) -> np.ndarray:
    timed = [(os.path.abspath(path), steps) for path, steps in series.steps_by_file()]
    common = os.path.commonpath([os.path.dirname(path) for path, _ in timed])
    labels, names = np.full(len(series), -1), list(patterns)
    for path, steps in timed:
        below = os.path.relpath(path, common)
        for n, own in enumerate(patterns.values()):
            if any(below == pattern or fnmatch.fnmatchcase(below, pattern) for pattern in own):
                if len(taken := labels[steps][(labels[steps] >= 0) & (labels[steps] != n)]):
                    raise GridshardError(
                        f"the splits '{names[taken[0]]}' and '{names[n]}' overlap in the steps of {below}. "
                        "Narrow their patterns."
                    )
                labels[steps] = n
    if (labels < 0).all() and not series.constant:
        seen = listing(dict.fromkeys(os.path.relpath(path, common) for path, _ in timed), 4)
        raise GridshardError(
            f"no file matches the `files` of any split. The patterns are relative to {common}, where the "
            f"files are {seen}. Change the patterns, or split by date."
        )
    return labels


def check_agreement(one: SplitSource, other: SplitSource) -> None:
    """Refuse splits that put one moment into train in one source and into eval in another, for example.

    Only splits by fraction or by files can do that.
    """
    for ours, theirs in ((one, other), (other, one)) if not one.by_time else ():
        times = ours.series.times
        before = (np.searchsorted(times, theirs.series.times, side="right") - 1).clip(0)
        after = np.searchsorted(times, theirs.series.times).clip(max=len(times) - 1)
        inside = (times[before] <= theirs.series.times) & (theirs.series.times <= times[after])
        inside &= (ours.runs[before] == ours.runs[after]) & (ours.labels[before] >= 0) & (theirs.labels >= 0)
        if len(clash := np.flatnonzero(inside & (ours.labels[before] != theirs.labels))):
            at = clash[0]
            raise GridshardError(
                f"the splits fall at different times in '{ours.name}' and '{theirs.name}': "
                f"{theirs.series.when(at)} is "
                f"{ours.splits[ours.labels[before[at]]]} "
                f"in the first and {theirs.splits[theirs.labels[at]]} in the second. Split by date."
            )
