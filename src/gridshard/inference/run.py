"""The loop that `forecast` and `predict` share: read a batch, call the model, and hand the result on."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray
from tqdm import tqdm

from gridshard import limits
from gridshard.errors import GridshardError, whole_number
from gridshard.inference.inputs import Inputs
from gridshard.predictions.cf import Maps, OuterAxes
from gridshard.predictions.metadata import Leads
from gridshard.predictions.writing import arrays_in_file, checked_path, opened
from gridshard.records.example import Batch
from gridshard.sources.series import Channel
from gridshard.units import size_text

# From a batch and its lines of the plan to one lead after another: (sample, channel, y, x) in physical units.
Produce = Callable[[np.ndarray, Batch], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Output:
    """The arguments that say what to make of a model's results."""

    to: Path | None
    draws: int | None  # how often to call the model for each sample
    valid_times: bool

    @classmethod
    def parse(cls, to: Any, members: Any, valid_times: bool) -> Self:
        draws = None if members is None else whole_number("members", members, 1)
        if draws and draws > limits.MEMBERS:
            raise GridshardError(f"`members` is {draws:,}, and the limit is {limits.MEMBERS:,}.")
        return cls(None if to is None else checked_path(to), draws, valid_times)


def run(
    inputs: Inputs,
    produce: Produce,
    batch_size: int | None,
    target: str,
    channels: Sequence[Channel | None],
    leads: Leads | None,
    output: Output,
) -> xarray.Dataset:
    """By default, a batch is the members of one start."""
    candidates, draws = inputs.candidates, output.draws or 1
    members = _member_labels(inputs.members, output.draws)
    axes = OuterAxes(inputs.times, candidates.calendar, members, leads, output.valid_times)
    maps = Maps(
        candidates.metadata.grid(target)[0],
        [channel and candidates.new.as_stamped(channel) for channel in channels],
        axes,
    )
    _check_destination(output.to, maps, inputs)
    frames = len(inputs.plan) * draws * (len(leads.values) if leads else 1)
    # In a job's log, each update of the bar would be another line.
    progress = tqdm(
        total=frames, unit="frame", disable=not output.to, mininterval=0.2 if sys.stderr.isatty() else 30
    )
    with arrays_in_file(output.to, maps) if output.to else nullcontext(maps.in_memory()) as arrays, progress:
        for plan, batch in inputs.batches(batch_size or len(inputs.members) or 1):
            for draw in range(draws):
                for lead, values in enumerate(produce(plan, batch)):
                    for line, frame in zip(plan, values, strict=True):
                        maps.put(arrays, int(line["anchor"]), int(line["member"]) * draws + draw, lead, frame)
                    progress.update(len(plan))
    return opened(output.to) if output.to else maps.dataset(arrays)


def _member_labels(own: Sequence[float | str], draws: int | None) -> Sequence[float | str]:
    if not own:
        return list(range(draws or 0))
    return own if (draws or 1) == 1 else [f"{label}-{draw}" for label in own for draw in range(draws or 1)]


def _check_destination(to: Path | None, maps: Maps, inputs: Inputs) -> None:
    if to is None:
        size = sum(maps.template[name].nbytes for name in maps.names)
        if size > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            raise GridshardError(
                f"the result would be {size_text(size)}, which is more than this machine's memory. "
                "Pass `to='forecast.zarr'`, and it is written as it comes."
            )
    elif to.exists():
        read = (source.from_files for source in inputs.candidates.sources.values() if source.from_files)
        if any(
            os.path.exists(file.path) and to.samefile(file.path)
            for series in read
            for file in series.input_files()
        ):
            raise GridshardError(f"{to} is one of the new files, and would be lost. Give `to` another name.")
