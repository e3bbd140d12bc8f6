"""Telling a running total from an amount per step. Files call both accumulated, so the values decide.

A total's magnitude only grows, except where it starts again. That of evaporation grows below zero.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gridshard.quantities.periods import DAY
from gridshard.quantities.quantity import running_error
from gridshard.sources.series import Series
from gridshard.sources.slabs import frames_at

_MOST_BYTES = 256_000_000  # the most to decode per stretch of steps, since this runs on a login node
# Steps per stretch. Hourly steps then cover more than a day, and not just a morning's rising sunshine.
_STEPS = 33
_STRETCHES = 4  # the fewest stretches to read, since in spring real sunshine also grows for weeks
_MOST_STRETCHES = 128  # the most stretches to read, which is reached where it seldom rains
_ENOUGH = 20  # after this many rises and falls, stop reading a stretch, and start no further one
_MANY_RISES = 8  # rain per step may grow for a few steps, but hardly for this many
_FEW_RISES = 3
_NOISE = 0.05  # a fall below this share of the rise is put down to packing, or to dew
_HOUR = 3600
# Its multiples, modulo 1, are evenly spread however few of them are taken.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass
class _Changes:
    """Counts how a channel's magnitude has risen and fallen from step to step."""

    rises: list[float] = field(default_factory=list)
    # Rises in which no cell fell, although some hardly rose. That marks a total, whose increments are never
    # negative.
    clean_rises: int = 0
    pauses: int = 0  # steps without any change just after a rise, as in a total of sunshine at night
    falls: int = 0
    fell_twice: bool = False  # two falls in a row, which a running total never has

    def see(self, frames: Iterable[np.ndarray]) -> None:
        last, seen_before = "", self.count
        for before, after in itertools.pairwise(np.abs(frame) for frame in frames):
            with np.errstate(invalid="ignore"):
                change = after - before
            valid = np.isfinite(change)
            rise, fall = (
                float(difference.sum(where=valid & (difference > 0), dtype="f8"))
                for difference in (change, -change)
            )
            if fall > _NOISE * rise:
                self.fell_twice, self.falls, last = last == "fall", self.falls + 1, "fall"
            elif rise:
                wet = change[valid & (before > 0.01 * np.max(before, where=valid, initial=0))]
                touches_zero = len(wet) > 1 and wet.min() < 0.1 * wet.mean()
                self.clean_rises += touches_zero and fall < 1e-3 * rise
                self.rises.append(rise)
                last = "rise"
            elif last == "rise":
                self.pauses += 1
            else:
                last = ""
            if self.fell_twice or self.count - seen_before >= _ENOUGH:
                return

    @property
    def count(self) -> int:
        return len(self.rises) + self.falls

    def verdict(self, is_expected: bool) -> bool | None:
        rises = len(self.rises)
        if self.fell_twice:
            return False
        if self.falls and rises + self.pauses <= 2 * self.falls:
            # A total with only two steps between its restarts also falls at every other step.
            return None if self.clean_rises >= max(_FEW_RISES, rises / 2) else False
        # Six-hourly sunshine also rises twice for each fall.
        if self.falls and rises + self.pauses <= 2 * self.falls + 2:
            return None
        if not is_expected:  # any smooth field may grow for long, so also require clean rises or pauses
            return (rises >= _MANY_RISES and (2 * self.clean_rises > rises or self.pauses > 1)) or None
        is_clean = self.clean_rises >= max(_FEW_RISES, rises - 1 - self.falls)
        is_steady = rises >= _FEW_RISES and np.ptp(self.rises) < 0.01 * max(self.rises)
        return rises >= _MANY_RISES or is_clean or is_steady or min(rises, self.pauses) > 1 or None


def runs_along_time(series: Series, channel: int, is_expected: bool) -> bool | None:
    """Whether a channel's values show it to be a running total. None if they leave that open.

    Less evidence is needed if a total `is_expected`, which means that the files mark the variable as
    accumulated and give no period.
    """
    series, changes = series.with_channels([channel]), _Changes()
    length = min(_STEPS, _MOST_BYTES // series.decoded_frame_bytes)
    if length < 2 or series.chunking.frames * series.decoded_frame_bytes > _MOST_BYTES:
        return None
    affordable = (
        _STRETCHES * _MOST_BYTES // (max(length, series.chunking.frames) * series.decoded_frame_bytes)
    )
    for n, stretch in enumerate(_stretches(series, length)[: min(affordable, _MOST_STRETCHES)]):
        if changes.fell_twice or (n >= _STRETCHES and changes.count >= _ENOUGH):
            break
        changes.see(frames_at(series, stretch))
    verdict = changes.verdict(is_expected)
    if not verdict and is_expected and _restarts_at_midnight(series):
        return True
    return verdict if changes.rises else False


def runs_along_leads(series: Series, channels: Sequence[int], is_expected: bool) -> bool | None:
    """As `runs_along_time`, for channels in the order of their leads. Values that never change give None."""
    changes = _Changes()
    for step in np.unique(np.linspace(0, len(series) - 1, _STRETCHES).astype(np.intp))[:, None]:
        if not changes.fell_twice and changes.count < _ENOUGH:
            changes.see(
                frame for n in channels[:_STEPS] for frame in frames_at(series.with_channels([n]), step)
            )
    return changes.verdict(is_expected)


def refuse_unmarked_totals(series: Series | None, summed: Sequence[int]) -> None:
    """Refuse to sum a scalar whose values look like a running total. Rain without attributes is a scalar."""
    if series is None:
        return
    scalars = (n for n in summed if series.channels[n].quantity.kind == "scalar")
    for name, n in {series.channels[n].variable: n for n in scalars}.items():
        if runs_along_time(series, n, is_expected=False):
            raise running_error("running_total", name, "sum")


def _stretches(series: Series, length: int) -> list[np.ndarray]:
    """Stretches of consecutive steps, in an order in which the first few already spread over the series."""
    runs = np.split(np.arange(len(series)), np.flatnonzero(~series.follows[1:]) + 1)
    found = [run[n : n + length] for run in runs for n in range(0, len(run) - 1, length)]
    places = (np.arange(2 * _MOST_STRETCHES) * _GOLDEN_RATIO % 1 * len(found)).astype(np.intp)
    return [found[n] for n in dict.fromkeys(places.tolist())] if found else []


def _restarts_at_midnight(series: Series) -> bool:
    """Whether hourly values are a running total that restarts at 00 UTC, as ERA5-Land's are.

    Totals of heat fluxes both rise and fall, so only the restart gives them away. The value at 01 UTC is then
    close to the change in the hour before midnight, and far from the value at midnight.
    """
    if series.step != _HOUR:
        return False
    inner = np.flatnonzero(series.follows[1:-1] & series.follows[2:]) + 1
    midnights = inner[series.times[inner] % DAY == 0]
    for step in midnights[:: max(1, len(midnights) // _STRETCHES)]:
        before, full, after = frames_at(series, np.arange(step - 1, step + 2))
        if not np.nansum(np.abs(after - (full - before))) < 0.3 * np.nansum(np.abs(after - full)):
            return False
    return len(midnights) > 1
