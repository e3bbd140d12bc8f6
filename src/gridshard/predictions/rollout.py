"""Running a model for several steps, each on its own last prediction."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.predictions.advance import Advance, step_text
from gridshard.predictions.metadata import Metadata
from gridshard.predictions.tensors import concatenate


def width_of(metadata: Metadata, advance: Advance, name: str) -> int | None:
    """How many of a field's offsets one step sees, if it has enough of them to last a rollout of training's.

    With y at 6h to 24h and sun at 0h to 30h, that is three: 0h to 12h in step 1, and 6h to 18h in step 2.
    """
    leads = metadata.leads(name)
    assert leads is not None
    width = len(leads.values) - len(advance.leads.values) + 1
    return width if width > 0 else None


def is_in_step(metadata: Metadata, advance: Advance, name: str) -> bool:
    leads = metadata.leads(name)
    assert leads is not None
    return leads.in_seconds == advance.leads.in_seconds and bool(
        (np.diff(leads.values) == advance.step).all()
    )


def moving_fields(metadata: Metadata, advance: Advance, names: Iterable[str], steps: int) -> dict[str, int]:
    """Return the fields that move on by one offset in each step, each with the offsets that a step sees.

    The batch's other fields stay the same in every step.
    """
    widths, step = dict[str, int](), step_text(advance.step, advance.leads)
    for name in (name for name in names if name in metadata.normalization):
        field, varies = (
            metadata.array(name)[1],
            {channel.varies for channel in metadata.channels(name) if channel},
        )
        if name in (advance.state, advance.target) or metadata.source(field.source).constant:
            continue
        width = width_of(metadata, advance, name)
        if width is None and "with_time" in varies and steps > 1:
            raise GridshardError(
                f"'{name}' holds a forcing, which must move on with each step of the rollout, but it has "
                f"fewer offsets than '{advance.target}'. In the config, give it at least "
                f"{len(advance.leads.values)} `offsets`, {step} apart."
            )
        if width and steps > 1 and (field.reduce or not is_in_step(metadata, advance, name)):
            raise GridshardError(
                f"'{name}' cannot move along with the rollout, whose step is {step}. "
                "Give it offsets that far apart and no `reduce`, or leave it out of the batch."
            )
        widths |= {name: width} if width else {}
    return widths


def roll_out(
    metadata: Metadata,
    advance: Advance,
    model: Callable[[dict[str, Any]], Any],
    batch: Mapping[str, Any],
    steps: int,
) -> Iterator[Any]:
    """Yield each step's prediction, as (sample, 1, channel, y, x). The model never sees the target."""
    if advance.state not in batch:
        raise GridshardError(f"the batch has no '{advance.state}'. Pass it whole, as the loader gave it.")
    widths = moving_fields(metadata, advance, batch, steps)
    for name, width in widths.items():
        if (most := batch[name].shape[1] - width + 1) < steps:
            raise GridshardError(
                f"a rollout of {steps} steps moves '{name}' on by one offset in each step, but the batch has "
                f"only enough offsets of it for {max(most, 0)} steps. Lower `steps`, or give '{name}' "
                f"{steps - most} more `offsets`. To run further from files, use the preprocessor's "
                "`forecast`."
            )
    widths |= {f"{name}_mask": width for name, width in widths.items() if f"{name}_mask" in batch}

    def moved(step: int) -> dict[str, Any]:
        return {name: batch[name][:, step : step + width] for name, width in widths.items()}

    return predictions(advance, model, batch, moved, steps)


def predictions(
    advance: Advance,
    model: Callable[[dict[str, Any]], Any],
    batch: Mapping[str, Any],
    moved: Callable[[int], Mapping[str, Any]],
    steps: int,
) -> Iterator[Any]:
    """As `roll_out`. `moved` gives the fields that move along, as they are at a step."""
    state, state_mask = advance.state, f"{advance.state}_mask"
    inputs = {
        name: values
        for name, values in batch.items()
        if name not in (advance.target, f"{advance.target}_mask")
    }
    for step in range(steps):
        inputs |= moved(step)
        yield (prediction := advance.as_one_offset(model(dict(inputs))))
        if step + 1 < steps:
            mask = inputs[state_mask][:, -1:] if state_mask in inputs else None
            inputs[state] = advance(inputs[state], prediction, mask)
            if mask is not None:
                inputs[state_mask] = concatenate([inputs[state_mask][:, 1:], mask], 1)
