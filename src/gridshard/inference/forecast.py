"""From new files to a forecast of several steps."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray

from gridshard import limits
from gridshard.config.values import Duration
from gridshard.errors import GridshardError
from gridshard.inference.inputs import new_inputs
from gridshard.predictions import cf
from gridshard.predictions.advance import Advance
from gridshard.predictions.frames import Frames
from gridshard.predictions.metadata import Leads, Metadata
from gridshard.predictions.methods import masked
from gridshard.predictions.rollout import moving_fields, roll_out
from gridshard.predictions.tensors import predict
from gridshard.sampling.offsets import Offsets


def forecast(
    metadata: Metadata,
    advance: Advance,
    model: Any,
    files: Any,
    features: Sequence[str],
    time: Any,
    steps: int,
    valid_times: bool,
) -> xarray.Dataset:
    if steps > limits.OFFSETS:
        raise GridshardError(f"`steps` is {steps:,}, and the limit is {limits.OFFSETS:,}.")
    widths = moving_fields(metadata, advance, features, steps)
    offsets = {
        name: _offsets(metadata, name, width + steps - 1, advance.step) for name, width in widths.items()
    }
    batch = new_inputs(
        metadata, files, features, time, {name: each for name, each in offsets.items() if each}
    )

    (state, _), (target, field) = metadata.array(advance.state), metadata.array(advance.target)
    mask = batch[f"{advance.state}_mask"][:, -1:] if f"{advance.state}_mask" in batch else None
    latest = masked(metadata.denormalize(advance.state, batch[advance.state][:, -1:], [state]), mask).astype(
        "f8"
    )
    (times, at_time), (members, at_member) = (
        np.unique(batch[key], return_inverse=True) for key in ("time", "member")
    )
    values = np.full(
        (len(times), len(members), steps, len(target.channels), *latest.shape[-2:]), np.nan, np.float32
    )
    never_negative = [
        each.method == "log_positive" for each in metadata.normalization[advance.state].values()
    ]
    for step, prediction in enumerate(
        roll_out(metadata, advance, functools.partial(predict, model), batch, steps)
    ):
        physical = metadata.denormalize(advance.target, prediction, [target])
        # Times 0, it still carries the state's missing cells along.
        latest = latest * advance.is_change + physical[:, :, advance.places]
        np.mod(latest, advance.turns, out=latest, where=advance.turns > 0)
        latest[:, :, never_negative] = latest[:, :, never_negative].clip(0)
        physical[:, :, advance.places] = latest
        values[at_time, at_member, step] = physical[:, 0]

    channels = metadata.channels(advance.target)
    changes = cf.described_channels(field, channels)  # what the state lacks has nothing to be added to
    channels = [each if n in advance.places else changes[n] for n, each in enumerate(channels)]
    leads = Leads(advance.leads.values[0] + advance.step * np.arange(steps), advance.leads.in_seconds)
    result = cf.as_cf_dataset(metadata, advance.target, Frames(times, members, values), leads, channels)
    return cf.at_valid_times(result) if valid_times else result


def _offsets(metadata: Metadata, name: str, count: int, step: int) -> Offsets:
    """So many from a field's first on, or none if it has just that many."""
    leads = metadata.leads(name)
    assert leads is not None
    if count == len(leads.values):
        return []
    values = leads.values[:count] if count < len(leads.values) else leads.values[0] + step * np.arange(count)
    return [Duration(each) if leads.in_seconds else each for each in values.tolist()]
