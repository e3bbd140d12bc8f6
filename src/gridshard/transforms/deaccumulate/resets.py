"""Noticing that a running total starts again where the config expects no reset, or is no total at all.

A look at the source's first steps shows which totals only grow. The jobs then check every step of those.
Magnitudes are compared, since totals such as thermal radiation's grow below zero.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid
from gridshard.sources.files.series import FileSeries
from gridshard.sources.series import Series
from gridshard.sources.slabs import frames_at
from gridshard.transforms.computed import origins
from gridshard.units import duration_text

_MOST_STEPS = 50  # two days of hours
_MOST_BYTES = 200_000_000
_NOISE_OF_FRAME = 0.01  # of a frame's largest total; packing to 8 bits leaves less
_NOISE_OF_SOURCE = 0.001  # of the largest total in the steps that were looked at
# The same two, for a total that has been seen to fall a little, as evaporation does under dew.
_COLLAPSE_OF_FRAME = 0.25
_COLLAPSE_OF_SOURCE = 0.05
_FEW_CELLS = 0.02  # of those that have a total
_FRAMES_FOR_A_SIGN = 12
_LEAST_TOTAL = 1e-7  # in any units: unpacking leaves less than this where nothing fell
_OTHER_SIGN = 0.05  # a field has one sign if the other makes up less than this share of it
_MAY_FALL = "If it can fall, as a heat flux does, set `may_fall: true`."
_Pair = tuple[np.ndarray, np.ndarray, str]  # a total, the next one, and where that is


@dataclass(frozen=True)
class ResetGuard:
    channel: str
    sign: int
    noise: float
    share: float  # of a frame's largest total: a smaller fall is no reset
    reset: int | None  # the config's

    def sees_reset(self, before: np.ndarray, after: np.ndarray) -> bool:
        change = np.abs(after) - np.abs(before)
        if not np.fmin.reduce(change, axis=None) < -self.noise:
            return False
        largest = _largest(before, axis=(-2, -1))
        noise = np.maximum(self.noise, self.share * largest)
        has_total = self.sign * before > noise  # and not just some dew against a total of evaporation
        fallen = has_total & np.isfinite(change) & (change < -noise)
        # A few cells may lose a little, as in NCEP's files. WRF's buckets empty a few cells altogether.
        emptied = fallen & (change < -np.maximum(np.abs(before) / 2, _COLLAPSE_OF_FRAME * largest))
        return bool(emptied.any() or fallen.sum() > _FEW_CELLS * has_total.sum())

    def error(self, when: str) -> GridshardError:
        advice = "Set `reset` to how often it starts again, such as `1d` for ERA5-Land"
        if self.reset:
            advice = f"`reset: {duration_text(self.reset)}` does not explain that. Correct it"
        return GridshardError(
            f"the running total '{self.channel}' starts again at {when}. "
            f"{advice}, or make a source of each model run. {_MAY_FALL}"
        )


@dataclass(frozen=True)
class ResetSearch:
    """Looks at the first steps of `preview`, refuses what they contradict, and makes guards for the rest."""

    preview: Series | None
    reset: int | None
    judges_config: bool  # False in a preprocessor, which only guards against what its new files do

    def along_time(
        self, chosen: Sequence[int], follows: np.ndarray, fresh: np.ndarray
    ) -> dict[str, ResetGuard]:
        """`follows` says which steps come right after another, and `fresh` which come right after a reset."""
        guards, preview = {}, self.preview
        for n in chosen if preview else ():
            assert preview is not None
            name, values = preview.channels[n].name, _first_steps(preview, [n], least=5)[:, 0]
            going_on, restarting = (
                [
                    (values[t - 1], values[t], preview.when(t))
                    for t in np.flatnonzero(own[: len(values)]).tolist()
                ]
                for own in (follows & ~fresh, follows & fresh)
            )
            if guard := self._guard(name, values, _packing_step(preview, n), going_on, restarting):
                guards[name] = guard
        return guards

    def along_leads(self, before: Mapping[str, tuple[str, bool]]) -> dict[str, ResetGuard]:
        """`before` has, by channel, the channel of the lead before it and whether it goes on from that."""
        if (preview := self.preview) is None:
            return {}
        guards: dict[str, ResetGuard] = {}
        by_variable: dict[str, list[str]] = {}
        for channel in (channel for channel in preview.channels if channel.name in before):
            by_variable.setdefault(channel.variable, []).append(channel.name)
        first = preview.select(np.arange(1))
        most = max(4, min(_MOST_STEPS, _MOST_BYTES * len(preview.channels) // (2 * preview.frame_bytes)))
        for variable, own in by_variable.items():
            names = list(dict.fromkeys([*own[:most], *(before[name][0] for name in own[:most])]))
            values = dict(
                zip(names, _first_steps(first, preview.channels_named(names), least=1)[0], strict=True)
            )
            pairs: dict[bool, list[_Pair]] = {True: [], False: []}
            for name in own[:most]:
                last, goes_on = before[name]
                pairs[goes_on].append((values[last], values[name], f"'{name}' of {preview.when(0)}"))
            step = _packing_step(first, preview.channels_named(own[-1:])[0])
            if guard := self._guard(
                variable, np.array(list(values.values())), step, pairs[True], pairs[False]
            ):
                guards |= {name: replace(guard, channel=name) for name in own}
        return guards

    def _guard(
        self,
        name: str,
        values: np.ndarray,
        packing_step: float,
        going_on: Sequence[_Pair],
        restarting: Sequence[_Pair],
    ) -> ResetGuard | None:
        """Return a guard if the field has one sign and grows. A reset in `going_on` is refused at once."""
        largest = float(_largest(values, None).item())
        noise = max(_NOISE_OF_SOURCE * largest, 2 * packing_step)
        if not (sign := _sign(*_above_and_below(values, noise))):
            return None
        strict = ResetGuard(name, sign, noise, _NOISE_OF_FRAME, self.reset)
        lenient = ResetGuard(
            name, sign, max(noise, _COLLAPSE_OF_SOURCE * largest), _COLLAPSE_OF_FRAME, self.reset
        )
        with np.errstate(invalid="ignore"):
            if self.judges_config:
                _refuse_absent_resets(strict, restarting, are_all_steps=not going_on)
            falls, collapses = (
                [pair[2] for pair in going_on if own.sees_reset(*pair[:2])] for own in (strict, lenient)
            )
            changes = [
                _above_and_below(np.abs(after) - np.abs(before), noise) for before, after, _ in going_on
            ]
        if not falls:
            return strict
        fix = f"Remove `deaccumulate`, or set `reset` to how often it starts again. {_MAY_FALL}"
        if not self.judges_config:
            fix = (
                "In training it was a running total. If the new files hold amounts per step, set "
                f"`treat_as: {{{name}: amount}}`."
            )
        no_total = GridshardError(
            f"'{name}' rises and falls, first at {falls[0]}, so it seems to hold amounts per step already. "
            f"{fix}"
        )
        if len(collapses) > 1 and 3 * len(collapses) > len(going_on):
            raise no_total
        if collapses or len(falls) == 1:
            raise strict.error((collapses or falls)[0])
        risen, fallen = np.sum(changes, 0)
        if 2 * fallen < risen:
            return lenient
        if self.judges_config:
            raise no_total
        return None


def signs_of_totals(series: Series, chosen: Sequence[int]) -> dict[str, int]:
    """By channel: 1 for a total that grows, -1 for one that grows below zero, and 0 for both."""
    sides: dict[str, np.ndarray] = {}
    by_variable = {
        series.channels[n].variable: n for n in sorted(chosen, key=lambda n: series.channels[n].lead or 0)
    }
    for variable, n in by_variable.items():
        own = series.with_channels([n])
        count = min(
            _FRAMES_FOR_A_SIGN, max(1, _MOST_BYTES // (own.chunking.frames * own.decoded_frame_bytes))
        )
        frames = frames_at(own, np.unique(np.linspace(len(own) - 1, 0, count).astype(np.intp)))
        noise = max(2 * _packing_step(series, n), _LEAST_TOTAL)
        sides[variable] = np.sum([_above_and_below(frame, noise) for frame in frames], 0)
    return {series.channels[n].name: _sign(*sides[series.channels[n].variable]) for n in chosen}


def _sign(above: float, below: float) -> int:
    return 0 if min(above, below) > _OTHER_SIGN * max(above, below) else -1 if below > above else 1


def _first_steps(series: Series, channels: Sequence[int], least: int) -> np.ndarray:
    """(time, channel, y, x) of the first step's first member."""
    part = series.with_channels(channels)
    count = min(len(series), _MOST_STEPS, max(least, _MOST_BYTES // part.decoded_frame_bytes))
    member = int(series.present[0].argmax())
    with closing(part.select(np.arange(count)).open()) as reader:
        return reader.read(range(count), range(member, member + 1))[:, 0]


def _refuse_absent_resets(guard: ResetGuard, pairs: Sequence[_Pair], are_all_steps: bool) -> None:
    """With too short a `reset`, a total of many steps would pass for the amount of one."""
    telling = [pair for pair in pairs if _largest(pair[0], None).item() > 10 * guard.noise]
    absent = [when for before, after, when in telling if not guard.sees_reset(before, after)]
    # With a reset at every step the values are amounts, and those also grow half of the time.
    enough = max(3, len(telling)) if are_all_steps else max(2, len(telling) / 2)
    if guard.reset and len(absent) >= enough:
        raise GridshardError(
            f"'{guard.channel}' goes on growing at {absent[0]} and {absent[1]}, where "
            f"`reset: {duration_text(guard.reset)}` says that it starts again. Correct `reset`, or remove "
            "it. If `reset` is right, `may_fall: true` turns this check off."
        )


def _above_and_below(values: np.ndarray, noise: float) -> tuple[float, float]:
    """The sums of the magnitudes above `noise`, and of those below its negative."""
    finite = values[np.isfinite(values)]
    return float(finite[finite > noise].sum(dtype="f8")), -float(finite[finite < -noise].sum(dtype="f8"))


def _largest(values: np.ndarray, axis: tuple[int, ...] | None) -> np.ndarray:
    return np.abs(values).max(axis, where=np.isfinite(values), initial=0, keepdims=True)


def _packing_step(series: Series, channel: int) -> float:
    """The coarsest step between the numbers that the files can hold for a channel, or 0."""
    total = 0.0
    for own in origins(series.with_channels([channel])):
        slices = own.slices if isinstance(own, FileSeries) else ()
        packed = (file_slice for file_slice in slices if file_slice.stored.packing.dtype[0] in "iu")
        steps = [
            abs(file_slice.stored.packing.scale * (file_slice.scale or (1,))[0]) for file_slice in packed
        ]
        total += len(own.channels) * max(steps, default=0)
        if isinstance(own, FileSeries) and any(file_slice.stored.format == "grib" for file_slice in slices):
            total += _NOISE_OF_SOURCE / 2 * _largest_before_crop(own)
    return total


def _largest_before_crop(series: FileSeries) -> float:
    """GRIB packs each field by its own largest value, which may lie far from a dry crop."""
    series = series.select(np.array([min(len(series), _MOST_STEPS // 2) - 1]))
    if not series.slices:
        return 0
    ny, nx = (min(file_slice.stored.size(axis) for file_slice in series.slices) for axis in "yx")
    slices = (
        replace(file_slice, take=file_slice.take | {"y": np.arange(ny), "x": np.arange(nx)})
        for file_slice in series.slices
    )
    whole = replace(series, grid=Grid((ny, nx)), slices=tuple(slices))
    return float(_largest(_first_steps(whole, range(len(whole.channels)), least=1), None).item())
