"""From a model's prediction to its next input, without leaving the framework, so that gradients pass."""

import itertools
from typing import Any

import numpy as np

from gridshard.config.values import parse_offset
from gridshard.errors import GridshardError, listing
from gridshard.predictions.metadata import Leads, Metadata
from gridshard.predictions.scale import Scale
from gridshard.predictions.tensors import concatenate, like, math_of, traceable
from gridshard.quantities.units import same_units
from gridshard.sampling.offsets import seconds_of
from gridshard.units import duration_text


def step_text(step: int, leads: Leads) -> str:
    return duration_text(step) if leads.in_seconds else f"{step} step(s)"


class Advance:
    """One step of a rollout: `target` predicts what follows the last offset of `state`."""

    def __init__(self, metadata: Metadata, state: str, target: str) -> None:
        self.step, self.leads = _step_between(metadata, state, target)
        _check_channels(metadata, state, target)
        old, (new, new_field) = metadata.features[state], metadata.array(target)
        self.state, self.target = state, target
        self.shapes = {state: old.shape, target: new.shape}
        self.places = [new.channels.index(channel) for channel in old.channels]  # in the target
        ours, theirs = (
            [metadata.normalization[name][channel] for channel in old.channels] for name in (state, target)
        )
        # These are (channel, 1, 1), for the state's channels.
        self.is_change = np.array([channel not in new_field.values for channel in old.channels])[
            :, None, None
        ]
        special = metadata.array(state)[1].special
        turns = [
            special[n].turn * (special[n].kind == "direction") if n in special else 0
            for n in range(len(ours))
        ]
        # The full circle of each direction that a change is added to, such as 360. Other channels have 0.
        self.turns = np.array(turns)[:, None, None] * self.is_change
        bounds = metadata.bounds(state, target)
        self._bounds = np.array([bounds[channel] for channel in old.channels]).T[..., None, None]
        # Neighbouring channels with the same methods are computed together.
        self._groups: list[tuple[slice, slice, Scale, Scale]] = []
        kinds = [
            (place - n, ours[n].method, theirs[n].method, self.is_change[n].item())
            for n, place in enumerate(self.places)
        ]
        for (shift, *_), group in itertools.groupby(range(len(kinds)), kinds.__getitem__):
            numbers = list(group)
            own = slice(numbers[0], numbers[-1] + 1)
            there = slice(own.start + shift, own.stop + shift)
            self._groups.append((own, there, Scale(ours[own]), Scale(theirs[own])))

    def as_one_offset(self, prediction: Any) -> Any:
        """(sample, 1, channel, y, x), from that or from a prediction without the axis of offsets."""
        prediction = prediction[:, None] if len(prediction.shape) == 4 else prediction
        if len(prediction.shape) != 5 or tuple(prediction.shape[1:3]) != (1, self.shapes[self.target][1]):
            raise GridshardError(
                f"the prediction has the shape {tuple(prediction.shape)}, but one step of '{self.target}' is "
                f"(sample, {self.shapes[self.target][1]}, y, x). Make the model return one step, with the "
                f"channels that `channels('{self.target}')` lists."
            )
        return prediction

    def __call__(self, state: Any, prediction: Any, mask: Any = None) -> Any:
        """`mask` is that of the state's last offset. Its missing cells stay 0."""
        if len(state.shape) != 5 or tuple(state.shape[1:3]) != self.shapes[self.state][:2]:
            raise GridshardError(
                f"'{self.state}' has the shape {self.shapes[self.state]} per sample, but the array has "
                f"{tuple(state.shape)}. Pass it with the axes (sample, offset, channel, y, x), as in "
                f"`batch['{self.state}']`."
            )
        state = traceable(state, prediction, mask)
        prediction, parts = like(self.as_one_offset(prediction), state), []
        for ours, theirs, old, new in self._groups:
            # Convert straight from the target's normalization to the state's. In physical units, float32
            # would lose digits of a pressure.
            is_change = self.is_change[ours].all()
            slope, intercept = new.scale / old.scale, (new.shift - old.shift * (not is_change)) / old.scale
            linear = new.to_linear(prediction[:, :, theirs]) * like(slope, state) + like(intercept, state)
            if is_change:
                linear = linear + old.to_linear(state[:, -1:, ours])
            if (turns := self.turns[ours]).any():  # 350 degrees plus 20 is 10, as in the model's training
                per_turn = np.divide(1, turns, out=np.zeros(turns.shape), where=turns > 0)
                circles = linear * like(old.scale * per_turn, state) + like(old.shift * per_turn, state)
                linear = linear - math_of(linear).floor(circles) * like(turns / old.scale, state)
            if np.isfinite(bounds := self._bounds[:, ours]).any():
                low, high = (like((bound - old.shift) / old.scale, state) for bound in bounds)
                linear = math_of(linear).minimum(math_of(linear).maximum(linear, low), high)
            parts.append(old.from_linear(linear))
        latest = concatenate(parts, 2)
        return concatenate([state[:, 1:], latest if mask is None else latest * like(mask, state)], 1)


def _step_between(metadata: Metadata, state: str, target: str) -> tuple[int, Leads]:
    """Return the length of one step and the target's leads. Refuse fields that cannot be rolled out."""
    old, new = metadata.values(state)[1], metadata.values(target)[1]
    past, future = metadata.leads(state), metadata.leads(target)
    if past is None or future is None or old.reduce or new.reduce or old.difference:
        raise GridshardError(
            f"cannot roll out from '{state}' to '{target}': both must be fields of a `windows` dataset "
            f"without `reduce`, and '{state}' must have no `difference`. Name other fields with `state=` and "
            "`target=`, or change these in the config."
        )
    step = int(future.values[0] - past.values[-1])
    if (
        past.in_seconds != future.in_seconds
        or step <= 0
        or any(np.diff([*past.values, *future.values]) != step)
    ):
        raise GridshardError(
            f"the offsets of '{state}' and then '{target}' must rise in equal steps, as [-6h, 0h] and [6h, "
            "12h] do. Change their `offsets` in the config, or name other fields with `state=` and `target=`."
        )
    unit = metadata.source(new.source).step if future.in_seconds else 1
    if new.difference and seconds_of(parse_offset(new.difference), unit) != step:
        raise GridshardError(
            f"'{target}' is the change over {new.difference}, but a step of the rollout is "
            f"{step_text(step, future)}. In the config, make its `difference` equal to the spacing of its "
            "`offsets`."
        )
    return step, future


def _check_channels(metadata: Metadata, state: str, target: str) -> None:
    if metadata.features[state].shape[-2:] != metadata.features[target].shape[-2:]:
        raise GridshardError(
            f"'{state}' and '{target}' lie on different grids, so a prediction cannot become the next state. "
            "For a model that takes no steps, such as a downscaler, call it directly or use the "
            "preprocessor's `predict`."
        )
    ours, theirs = metadata.normalization[state], metadata.normalization[target]
    if lacking := [name for name in ours if name not in theirs]:
        raise GridshardError(
            f"'{state}' has {listing(lacking)}, which '{target}' does not predict, so a rollout has no next "
            f"value for them. Add them to the `channels` of '{target}'. If they are forcings or constants, "
            f"move them from '{state}' to a field of their own."
        )
    for name in (name for name in ours if not same_units(ours[name].units, theirs[name].units)):
        raise GridshardError(
            f"'{name}' is in '{ours[name].units}' in '{state}', and in '{theirs[name].units}' in '{target}'. "
            "Give the source of one field the transform `convert`, so that both have the same units."
        )
