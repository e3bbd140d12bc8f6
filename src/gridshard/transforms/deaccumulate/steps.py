"""Running totals along the time axis, as in ERA5-Land and WRF."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from gridshard.errors import GridshardError
from gridshard.quantities.periods import MONTH, Restarts, Span, period_text
from gridshard.sources.intervals import step_length
from gridshard.sources.series import Channel, Series
from gridshard.transforms import Labelled, keep_whole_steps
from gridshard.transforms.computed import Computed
from gridshard.transforms.deaccumulate.differences import contradicted_reset, per_step, since_last
from gridshard.transforms.deaccumulate.resets import ResetGuard, ResetSearch
from gridshard.transforms.parts import Fold, Parent, Steps

_JITTER = 0.02  # of a step: radar and model clocks stamp a few seconds early or late


@dataclass(frozen=True)
class SinceLastStep(Fold):
    """A window is a step and the one before it, or just the first step after a reset."""

    signs: Mapping[str, int]  # by channel
    means: tuple[Restarts, int] | None  # if these are running means: their restarts, and the step
    guards: Mapping[str, ResetGuard] = field(compare=False)  # by channel; they change no value

    def __call__(
        self, frames: Iterator[Mapping[str, np.ndarray]], steps: Steps, step: int
    ) -> dict[str, np.ndarray]:
        *earlier, totals = frames
        for name in (name for name in totals if name in self.guards and earlier):
            if self.guards[name].sees_reset(earlier[0][name], totals[name]):
                raise self.guards[name].error(steps.when(step))
        share = 1 - self.means[1] / int(self.means[0].elapsed(steps.times[step])) if self.means else 0
        return {
            name: since_last(earlier[0][name] if earlier else None, total, share, self.signs.get(name, 0))
            for name, total in totals.items()
        }


def along_time(
    source: Labelled, chosen: list[int], reset: int | None, signs: Mapping[str, int], search: ResetSearch
) -> Labelled:
    series, steps = source.series, np.arange(len(source.series))
    groups: dict[tuple[Restarts | None, bool], list[int]] = {}
    for n in chosen:
        channel = series.channels[n]
        groups.setdefault(
            (_restarts(series, channel, reset), channel.quantity.kind == "running_mean"), []
        ).append(n)
    fresh = {key: _after_a_reset(series, key[0]) for key in groups}
    all_fresh = np.all(list(fresh.values()), 0)
    first = (steps - ~all_fresh).clip(0)
    present = series.present & series.present[first]
    kept, left_out = keep_whole_steps(
        {
            "without the step before them": ~series.follows & ~all_fresh,
            "across two splits": source.labels != source.labels[first],
            "without a member that has both steps": ~present.any(1),
        }
    )
    parents = []
    for (restarts, are_means), own in groups.items():
        quantities = {n: series.channels[n].quantity for n in own if not are_means}
        unstated = [
            n for n, quantity in quantities.items() if not quantity.restarts and not quantity.period_is_stated
        ]
        fold = SinceLastStep(
            {name: signs[name] for n in own if (name := series.channels[n].name) in signs},
            (restarts, series.step) if are_means and restarts and series.step else None,
            search.along_time(unstated, series.follows, fresh[restarts, are_means]),
        )
        windows = np.column_stack([steps - ~fresh[restarts, are_means], steps + 1])[kept]
        parents.append(Parent(series.with_channels(own), windows, fold))
    if others := [n for n in range(len(series.channels)) if n not in chosen]:
        parents.append(Parent.at(series.with_channels(others), kept))
    is_monthly = step_length(series.times) == MONTH
    span = Span(MONTH if is_monthly else series.step, 1) if series.step else None
    made = [
        (per_step(channel, span.seconds if span else None, span) if n in chosen else channel, channel.name)
        for n, channel in enumerate(series.channels)
    ]
    amounts = Computed.over(
        series,
        made,
        parents,
        times=series.times[kept],
        follows=series.follows[kept] & np.r_[False, np.diff(kept) == 1],
        present=present[kept],
    )
    return Labelled(amounts, source.labels[kept], left_out)


def _restarts(series: Series, channel: Channel, reset: int | None) -> Restarts | None:
    """As the files state them, or else by `reset`. A stated amount starts again at each step."""
    quantity, given = channel.quantity, Restarts(0, reset) if reset and series.dated("`reset`") else None
    stated = quantity.restarts
    if quantity.period_is_stated and quantity.period:
        if quantity.period != series.step or quantity.span != Span(quantity.period, 1):
            raise GridshardError(
                f"the files state that '{channel.name}' is {quantity} already. Remove `deaccumulate`, "
                f"or set `treat_as: {{{channel.variable}: running_total}}` if they are wrong."
            )
        stated = Restarts(int(series.times[0]), quantity.period)
    if (
        reset
        and stated
        and given
        and (
            np.abs(stated.elapsed(series.times) - given.elapsed(series.times))
            * (series.times != stated.first)
        ).any()
    ):
        how = f"every {period_text(stated.every)}" if stated.every else "only once"
        raise contradicted_reset(channel, reset, f"starts from 0 {how}")
    return stated or given


def _after_a_reset(series: Series, restarts: Restarts | None) -> np.ndarray:
    """Whether each step's total holds that step's amount alone."""
    if restarts is None or series.step is None:
        return np.zeros(len(series), bool)
    slack = int(_JITTER * series.step)
    elapsed = restarts.elapsed(series.times - slack) + slack
    if restarts.every and len(within := np.flatnonzero(elapsed < series.step - slack)):
        raise GridshardError(
            f"the total is reset every {period_text(restarts.every)}, and a reset falls within the "
            f"{period_text(series.step)} up to {series.when(within[0])}, so that step's amount is unknown. "
            "Add files with the steps at the times of the resets."
        )
    return np.abs(elapsed - series.step) <= slack
