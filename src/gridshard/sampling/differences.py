"""Fields that hold the change over some time, and the pairs of steps that their statistics come from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridshard.config.values import Duration
from gridshard.quantities.averages import subtract
from gridshard.quantities.quantity import Quantity
from gridshard.sampling.join import ABSENT, steps_at
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Series
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Formula, Operation, Parent, Steps


def steps_before(source: SplitSource, steps: np.ndarray, difference: int | Duration) -> np.ndarray:
    """The step that lies `difference` before each of these in the same run, or ABSENT."""
    if isinstance(difference, Duration):
        earlier = steps_at(source, source.series.times[steps] - difference.seconds, "exact")
    else:
        earlier = (steps - difference).clip(ABSENT)
    found = (steps != ABSENT) & (earlier != ABSENT) & (source.runs[earlier] == source.runs[steps])
    return np.where(found, earlier, ABSENT)


def pairs_in_train(source: SplitSource, difference: int | Duration) -> np.ndarray:
    """(2, pair): the earlier and the later step of every such difference that some member has."""
    later, present = source.fitted_steps(), source.series.present
    earlier = steps_before(source, later, difference)
    return np.array([earlier, later])[:, (earlier != ABSENT) & (present[earlier] & present[later]).any(1)]


@dataclass(frozen=True)
class _Minus(Operation):
    quantity: Quantity

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        return subtract(self.quantity, inputs[0], inputs[1])


def differences(series: Series, earlier: np.ndarray, later: np.ndarray) -> Series:
    """A series with a step for each pair."""
    renamed = [
        (replace(channel, name=f"before {n}"), channel.name) for n, channel in enumerate(series.channels)
    ]
    before = series.select(earlier)
    present = series.present[earlier] & series.present[later]
    after = series.select(later)
    each_step = np.arange(len(later))
    return Computed.over(
        after,
        [
            (channel, Formula(_Minus(channel.quantity.for_averaging), (channel.name, f"before {n}")))
            for n, channel in enumerate(series.channels)
        ],
        [Parent.at(after, each_step), Parent.at(Computed.over(before, renamed), each_step)],
        follows=np.zeros(len(later), bool),
        present=present[:, : np.flatnonzero(present.any(0))[-1] + 1],
    )
