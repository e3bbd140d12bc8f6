"""The fields that move along with a forecast: forcings, and dated fields such as the sea's temperature."""

from collections.abc import Collection, Sequence

import numpy as np

from gridshard.config.datasets import Windows
from gridshard.errors import GridshardError
from gridshard.inference.batches import BatchReader, Slots
from gridshard.inference.candidates import Candidates
from gridshard.inference.starts import last_where
from gridshard.predictions.metadata import Leads
from gridshard.records.example import Batch
from gridshard.sampling.join import ABSENT
from gridshard.sampling.kinds.windows import steps_of_slots
from gridshard.sampling.recipe import Field
from gridshard.sources.calendars import time_text


def moves(candidates: Candidates, field: Field) -> bool:
    source = candidates.sources[field.source]
    has_forcing = any(
        channel.varies == "with_time" and channel.name in field.channels
        for channel in source.computed.channels
    )
    return has_forcing or bool(source.dated(field.channels))


class MovingFields:
    """Reads them a step at a time, so that a long forecast takes no more memory. Close it afterwards.

    A field in `hold` goes no further than its last offset in training, or than its files.
    """

    def __init__(
        self,
        candidates: Candidates,
        fields: Sequence[Field],
        target: str,
        step: Leads,
        hold: Collection[str],
        check: bool,
    ) -> None:
        """`step` has the length of one step of `target`."""
        self._candidates, self._fields, self._check = candidates, fields, check
        self._target, self._step = target, step
        self._last_moves = {
            field.name: candidates.metadata.array(field.name)[1].offsets - field.offsets
            for field in fields
            if field.name in hold
        }
        self._reader = BatchReader(candidates, fields, check) if fields else None
        self._newest = {field.name: self._newest_with_values(field) for field in fields if field.name in hold}

    def _newest_with_values(self, field: Field) -> int:
        source, reader = self._candidates.sources[field.source], self._reader
        if not (dated := source.dated(field.channels)):
            return len(source.computed)
        assert reader is not None
        held = np.flatnonzero(source.holds(dated))
        found = last_where(len(held), lambda n: reader.has_values(field, int(held[n])))
        return ABSENT if found is None else int(held[found])

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def check_they_last(self, starts: np.ndarray, steps: int) -> None:
        candidates = self._candidates
        for field, step in ((field, step) for field in self._fields for step in range(steps)):
            source, slots = candidates.sources[field.source], self._slots(field, starts, step)
            taken, dated = slots.steps, source.dated(field.channels)
            if slots.held_steps is not None:
                taken = slots.held_steps
                lacking = source.latest_held(dated, taken) == ABSENT
                lacking |= (slots.steps == ABSENT) & (len(dated) < len(field.channels))
            else:
                lacking = ~candidates.are_held(field, taken)
            for n in np.flatnonzero(lacking.any(1))[:1]:
                keep = (
                    f"To go on using the field's last value, pass `hold=['{field.name}']`. Or add"
                    if dated
                    else "Add"
                )
                raise GridshardError(
                    f"in step {step + 1} of the forecast from {time_text(starts[n], candidates.calendar)}, "
                    f"{candidates.what_lacks(field, taken[n])}. "
                    f"{keep if slots.held_steps is None else 'Add'} files, or take fewer `steps`."
                )

    def at(self, plan: np.ndarray, step: int) -> Batch:
        if self._reader is None:
            return {}
        slots = {field.name: self._slots(field, plan["time"], step, plan["member"]) for field in self._fields}
        batch, reasons = self._reader.read(plan, slots, refuses_blanks=self._check)
        for line, why in ((line, why) for line, why in zip(plan, reasons, strict=True) if why):
            start = time_text(line["time"], self._candidates.calendar)
            raise GridshardError(
                f"step {step + 1} of the forecast from {start} cannot be made: {why}. Mend the files."
            )
        return {name: values for name, values in batch.items() if values.ndim > 1}

    def _slots(self, field: Field, starts: np.ndarray, step: int, members: np.ndarray | None = None) -> Slots:
        steps = self._steps(field, starts, step)
        members = np.broadcast_to(0 if members is None else members[:, None], steps.shape)
        if field.name not in self._last_moves:
            return Slots(steps, members)
        held = self._steps(field, starts, min(step, self._last_moves[field.name]))
        return Slots(steps, members, np.minimum(held, self._newest[field.name]))

    def _steps(self, field: Field, starts: np.ndarray, step: int) -> np.ndarray:
        config, sources = self._candidates.config, self._candidates.sources
        assert isinstance(config, Windows)
        if self._step.in_seconds:
            return steps_of_slots(
                config.fields[field.name],
                sources[field.source].timeline,
                starts + step * self._step.values[0],
            )
        # Months, and undated steps, are counted.
        times = sources[self._candidates.metadata.array(self._target)[1].source].computed.times
        later = np.searchsorted(times, starts) + step * self._step.values[0]
        steps = steps_of_slots(
            config.fields[field.name], sources[field.source].timeline, times[later.clip(max=len(times) - 1)]
        )
        return np.where((later < len(times))[:, None], steps, ABSENT)
