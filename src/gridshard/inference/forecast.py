"""From new files to a forecast of several steps."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import xarray

from gridshard import limits
from gridshard.errors import GridshardError, listing, unknown
from gridshard.inference.candidates import Candidates
from gridshard.inference.inputs import Inputs
from gridshard.inference.models import Call
from gridshard.inference.moving import MovingFields, moves
from gridshard.inference.run import Output, run
from gridshard.inference.times import WantedTimes
from gridshard.predictions.advance import Advance
from gridshard.predictions.metadata import Metadata
from gridshard.predictions.methods import masked
from gridshard.predictions.rollout import is_in_step, predictions, width_of
from gridshard.quantities.periods import DAY
from gridshard.records.example import Batch


def forecast(
    metadata: Metadata,
    advance: Advance,
    model: Call,
    files: Any,
    features: Sequence[str],
    wanted: WantedTimes,
    output: Output,
    *,
    steps: int,
    hold: Sequence[str],
    batch_size: int | None,
    check: bool,
) -> xarray.Dataset:
    if steps > limits.OFFSETS:
        raise GridshardError(f"`steps` is {steps:,}, and the limit is {limits.OFFSETS:,}.")
    _check_changes_have_a_state(metadata, advance)
    others = [name for name in features if name != advance.state]
    for name in (name for name in hold if name not in others):
        raise unknown("field in `hold`,", str(name), others)
    # A step sees as many of a field's offsets as it did in training's rollouts.
    widths = {
        name: width
        for name in others
        if not metadata.source((field := metadata.values(name)[1]).source).constant
        and not field.reduce
        and is_in_step(metadata, advance, name)
        and (width := width_of(metadata, advance, name))
    }
    seconds = advance.step
    if not advance.leads.in_seconds:  # it counts steps of the source
        seconds *= metadata.source(metadata.array(advance.target)[1].source).step or 0
    candidates = Candidates(metadata, files, features, wanted, widths, ahead=steps * seconds)
    trained = metadata.leads(advance.target, candidates.calendar)
    assert trained is not None
    # Training's months of 30 days are counted as calendar months if the new files have another calendar.
    step = advance.step if trained.in_seconds == advance.leads.in_seconds else advance.step // (30 * DAY)
    moving = [
        field for field in candidates.recipe.fields if field.name in others and moves(candidates, field)
    ]
    at_start = [field for field in candidates.recipe.fields if field not in moving]
    with (
        closing(Inputs(candidates, at_start, check, is_for_a_model=True)) as inputs,
        closing(
            MovingFields(
                candidates, moving, advance.target, replace(trained, values=np.array([step])), hold, check
            )
        ) as moved,
    ):
        moved.check_they_last(inputs.times, steps)

        def produce(plan: np.ndarray, batch: Batch) -> Iterator[np.ndarray]:
            predicted = predictions(advance, model, batch, functools.partial(moved.at, plan), steps)
            return _in_physical_units(metadata, advance, batch, predicted)

        leads = replace(trained, values=trained.values[0] + step * np.arange(steps))
        return run(
            inputs, produce, batch_size, advance.target, metadata.channels(advance.target), leads, output
        )


def _check_changes_have_a_state(metadata: Metadata, advance: Advance) -> None:
    field, state = metadata.array(advance.target)[1], metadata.features[advance.state].channels
    changes = (
        channel
        for channel in metadata.channels(advance.target)
        if channel and channel.name not in field.values
    )
    if lacking := list(dict.fromkeys(channel.variable for channel in changes if channel.name not in state)):
        raise GridshardError(
            f"'{advance.target}' holds the change of {listing(lacking)}, and '{advance.state}' has no value "
            "to which that change could be added. Train with "
            f"`difference: {{step: {field.difference}, except: [{listing(lacking)}]}}`, or add what is "
            f"lacking to '{advance.state}'. `predict` gives the changes as they are."
        )


def _in_physical_units(
    metadata: Metadata, advance: Advance, batch: Batch, predicted: Iterator[np.ndarray]
) -> Iterator[np.ndarray]:
    """The states are added up here in float64, apart from the normalized ones that the model gets."""
    state, target, mask = advance.state, advance.target, batch.get(f"{advance.state}_mask")
    latest = metadata.denormalize(state, batch[state][:, -1], [metadata.features[state]])
    latest = masked(latest, None if mask is None else mask[:, -1]).astype("f8")
    bounds = metadata.bounds(state, target)
    for name in (
        name for name, scaling in metadata.normalization[state].items() if scaling.method == "log_positive"
    ):
        bounds[name] = max(bounds[name][0], 0), bounds[name][1]
    low, high = np.array([bounds[channel] for channel in metadata.features[target].channels]).T[
        ..., None, None
    ]
    has_bounds = np.isfinite([low, high]).any()
    for prediction in predicted:
        if prediction.shape[:1] + prediction.shape[-2:] != latest.shape[:1] + latest.shape[-2:]:
            raise GridshardError(
                f"the model was given {len(latest)} sample(s) of {latest.shape[-2:]} cells, "
                f"and returned the shape {prediction.shape}."
            )
        physical = metadata.denormalize(target, prediction[:, 0], [metadata.features[target]])
        # Where the target is not a change, the old state is multiplied by 0. Its missing cells stay NaN even
        # so.
        latest = latest * advance.is_change + physical[:, advance.places]
        np.mod(latest, advance.turns, out=latest, where=advance.turns > 0)
        physical[:, advance.places] = latest
        if has_bounds:
            latest, physical = (
                latest.clip(low[advance.places], high[advance.places]),
                physical.clip(low, high),
            )
        yield physical.astype(np.float32, copy=False)
