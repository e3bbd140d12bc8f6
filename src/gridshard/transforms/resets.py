"""Noticing that a running total starts again where the config expects no reset.

A look at the source's first steps shows which totals only rise. The jobs then check every step of those.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from gridshard.errors import GridshardError
from gridshard.sources.files.series import FileSeries
from gridshard.sources.series import Series
from gridshard.transforms.computed import Computed
from gridshard.units import duration_text

_MOST_STEPS = 50  # two days of hours
_MOST_BYTES = 200_000_000
_NOISE_OF_FRAME = 0.01  # of a frame's largest total; packing to 8 bits leaves less
_NOISE_OF_SOURCE = 0.001  # of the largest total in the steps that were looked at


@dataclass(frozen=True)
class ResetGuard:
    channel: str
    sign: int  # -1 for a total that only falls, such as thermal radiation
    noise: float
    reset: int | None  # the config's

    def sees_reset(self, before: np.ndarray, after: np.ndarray) -> bool:
        change = after - before if self.sign > 0 else before - after
        if not np.fmin.reduce(change, axis=None) < -self.noise:
            return False
        noise = np.maximum(self.noise, _NOISE_OF_FRAME * _largest(before, axis=(-2, -1)))
        return bool((np.isfinite(change) & (change < -noise)).any())

    def error(self, when: str) -> GridshardError:
        advice = "Set `reset` to how often it does, such as `1d` for ERA5-Land"
        if self.reset:
            advice = f"`reset: {duration_text(self.reset)}` does not explain that. Correct it"
        return GridshardError(
            f"the running total '{self.channel}' starts again at {when}. "
            f"{advice}, or make a source of each model run."
        )


def guards_along_time(
    preview: Series | None, chosen: Sequence[int], continues: np.ndarray, reset: int | None
) -> dict[str, ResetGuard]:
    """`continues` says which steps go on from the total of the step before."""
    guards = {}
    for n in chosen if preview else ():
        assert preview is not None
        values = _first_steps(preview, [n], least=5)[:, 0]
        steps = np.flatnonzero(continues[: len(values)]).tolist()
        pairs = [(values[step - 1], values[step], preview.when(step)) for step in steps]
        if guard := _guard(preview, preview.channels[n].name, values, pairs, reset):
            guards[guard.channel] = guard
    return guards


def guards_along_leads(
    preview: Series | None, before: Mapping[str, str], reset: int | None
) -> dict[str, ResetGuard]:
    """`before` maps each channel that goes on from the total of the lead before to that lead's channel."""
    if preview is None:
        return {}
    guards: dict[str, ResetGuard] = {}
    by_variable: dict[str, list[str]] = {}
    for each in (each for each in preview.channels if each.name in before):
        by_variable.setdefault(each.variable, []).append(each.name)
    for own in by_variable.values():
        seen = own[
            : max(4, min(_MOST_STEPS, _MOST_BYTES * len(preview.channels) // (2 * preview.frame_bytes)))
        ]
        names = list(dict.fromkeys([*seen, *(before[name] for name in seen)]))
        first = preview.select(np.arange(1))
        values = dict(zip(names, _first_steps(first, preview.channels_named(names), least=1)[0], strict=True))
        pairs = [(values[before[name]], values[name], f"'{name}' of {preview.when(0)}") for name in seen]
        if guard := _guard(preview, own[0], np.array(list(values.values())), pairs, reset):
            guards |= {name: replace(guard, channel=name) for name in own}
    return guards


def _first_steps(series: Series, channels: Sequence[int], least: int) -> np.ndarray:
    """(time, channel, y, x) of the first step's first member."""
    part = series.with_channels(channels)
    count = min(len(series), _MOST_STEPS, max(least, _MOST_BYTES // part.decoded_frame_bytes))
    member = int(series.present[0].argmax())
    with closing(part.select(np.arange(count)).open()) as reader:
        return reader.read(range(count), range(member, member + 1))[:, 0]


def _guard(
    series: Series,
    name: str,
    values: np.ndarray,
    pairs: Sequence[tuple[np.ndarray, np.ndarray, str]],
    reset: int | None,
) -> ResetGuard | None:
    """Return a guard if the field moves one way in most steps. A reset among these is refused at once."""
    noise = max(_NOISE_OF_SOURCE * float(_largest(values, None).item()), 2 * _packing_step(series, name))
    finite = values[np.isfinite(values)]
    sign = 1 if finite.min(initial=0) >= -noise else -1 if finite.max(initial=0) <= noise else 0
    guard = ResetGuard(name, sign, noise, reset)
    with np.errstate(invalid="ignore"):
        resets = [when for before, after, when in pairs if guard.sees_reset(before, after)]
    if not sign or 3 * len(resets) > 2 * len(pairs):
        return None
    if resets:
        raise guard.error(resets[0])
    return guard


def _largest(values: np.ndarray, axis: tuple[int, ...] | None) -> np.ndarray:
    return np.abs(values).max(axis, where=np.isfinite(values), initial=0, keepdims=True)


def _packing_step(series: Series, name: str) -> float:
    """The coarsest step between the numbers that the files can hold for a channel, or 0."""
    if isinstance(series, Computed):
        return max((_packing_step(each.series, name) for each in series.parents), default=0)
    own = [n for n, each in enumerate(series.channels) if each.name == name]
    slices = series.with_channels(own).slices if own and isinstance(series, FileSeries) else ()
    packed = (each for each in slices if each.stored.packing.dtype[0] in "iu")
    return max((abs(each.stored.packing.scale * (each.scale or (1,))[0]) for each in packed), default=0)
