"""Running a model for several steps, each on its own last prediction."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.predictions.advance import Advance, step_text
from gridshard.predictions.metadata import Metadata
from gridshard.predictions.tensors import concatenate


def moving_fields(metadata: Metadata, advance: Advance, names: Iterable[str], steps: int) -> dict[str, int]:
    """The fields that move along with a rollout, each with the number of offsets that one step sees.

    Those are the ones with at least as many offsets as the target. Any other is the same in every step.
    """
    widths = {}
    for name in (
        each
        for each in names
        if each in metadata.normalization and each not in (advance.state, advance.target)
    ):
        leads, field = metadata.leads(name), metadata.array(name)[1]
        assert leads is not None
        if (
            metadata.source(field.source).constant
            or (width := len(leads.values) - len(advance.leads.values) + 1) < 1
        ):
            continue
        in_step = (
            leads.in_seconds == advance.leads.in_seconds and (np.diff(leads.values) == advance.step).all()
        )
        if steps > 1 and (field.reduce or not in_step):
            raise GridshardError(
                f"'{name}' cannot move along with the rollout, "
                f"whose step is {step_text(advance.step, advance.leads)}. "
                "Give it offsets that far apart and no `reduce`, or leave it out of the batch."
            )
        widths[name] = width
    return widths


def roll_out(
    metadata: Metadata,
    advance: Advance,
    model: Callable[[dict[str, Any]], Any],
    batch: Mapping[str, Any],
    steps: int,
) -> Iterator[Any]:
    """Yield each step's prediction, as (sample, 1, channel, y, x). The model never sees the target."""
    state, state_mask = advance.state, f"{advance.state}_mask"
    if state not in batch:
        raise GridshardError(f"the batch has no '{state}'. Pass it whole, as the loader gave it.")
    widths = moving_fields(metadata, advance, batch, steps)
    for name, width in widths.items():
        if (most := batch[name].shape[1] - width + 1) < steps:
            raise GridshardError(
                f"the offsets of '{name}' in this batch last for {max(most, 0)} steps, and not {steps}."
            )
    widths |= {f"{name}_mask": width for name, width in widths.items()}
    inputs = {
        name: each for name, each in batch.items() if name not in (advance.target, f"{advance.target}_mask")
    }
    for step in range(steps):
        inputs |= {
            name: batch[name][:, step : step + width] for name, width in widths.items() if name in batch
        }
        yield (prediction := advance.as_one_offset(model(dict(inputs))))
        if step + 1 < steps:
            mask = inputs[state_mask][:, -1:] if state_mask in inputs else None
            inputs[state] = advance(inputs[state], prediction, mask)
            if mask is not None:
                inputs[state_mask] = concatenate([inputs[state_mask][:, 1:], mask], 1)
