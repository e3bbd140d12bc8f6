"""A model's inputs from new files: the starts are chosen, and their samples are read a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from gridshard.errors import GridshardError, listing, warn
from gridshard.inference.batches import BatchReader, Slots
from gridshard.inference.candidates import Candidates
from gridshard.inference.starts import choose_starts
from gridshard.predictions.batch_calendar import CALENDAR, CALENDARS, MODEL_CALENDARS
from gridshard.predictions.canvas import MEMBER_NUMBER
from gridshard.records.example import Batch
from gridshard.sampling.cuts import frames_of
from gridshard.sampling.plan import make_plan
from gridshard.sampling.recipe import Field
from gridshard.sources.calendars import time_text


class Inputs:
    """`plan` has a line for each start and member. Close it afterwards.

    With `is_for_a_model`, a sample is left out if one of its frames is all NaN, unless training had such.
    """

    def __init__(
        self, candidates: Candidates, fields: Sequence[Field], check: bool, is_for_a_model: bool
    ) -> None:
        self.candidates, self._fields = candidates, fields
        self._reader = BatchReader(candidates, fields, check)
        self._refuses_blanks = check and (is_for_a_model or candidates.wanted.is_latest)
        deciding = [field for field in candidates.dated_fields() if field in fields]
        try:
            starts = choose_starts(candidates, deciding, self._reader.has_values, is_for_a_model, check)
        except GridshardError:
            self.close()
            raise
        self._block = candidates.block(starts)
        self.times, self.plan = self._block.time, make_plan(self._block)
        self.members = self._member_labels()

    def _member_labels(self) -> tuple[float | str, ...]:
        """As in the new files. A lone member has a label only if training had an ensemble."""
        sources = {field.source for field in self._fields if not field.all_members}
        had_ensemble = any(self.candidates.metadata.source(name).members > 1 for name in sources)
        fields = (field for field in self.candidates.recipe.fields if not field.all_members)
        labels = max((self._block.series[field.source].members for field in fields), key=len, default=())
        if len(labels) <= 1 and not had_ensemble:
            return ()
        return (labels or (0,))[: self._block.members.shape[1]]

    def close(self) -> None:
        self._reader.close()

    def batches(self, size: int) -> Iterator[tuple[np.ndarray, Batch]]:
        """Yield each batch after its lines of the plan."""
        left_out, with_holes = [], set[str]()
        for first in range(0, len(self.plan), size):
            plan = self.plan[first : first + size]
            slots = {field.name: Slots(*frames_of(self._block, field, plan)) for field in self._fields}
            batch, reasons = self._reader.read(plan, slots, self._refuses_blanks)
            left_out += [(line, why) for line, why in zip(plan, reasons, strict=True) if why]
            if left_out and (not self.candidates.wanted.is_period or len(left_out) == len(self.plan)):
                raise GridshardError(
                    f"cannot start at {self._text(*left_out[0])}. Mend the files, or choose another `time`."
                )
            if batch:
                holed = (
                    name for name in batch if name in self.candidates.features and name not in with_holes
                )
                with_holes |= {name for name in holed if not np.isfinite(batch[name]).all()}
                yield (plan := plan[[why is None for why in reasons]]), batch | self._labels(plan)
        if left_out:
            warn(f"{len(left_out)} sample(s) are left out. The first is at {self._text(*left_out[0])}.")
        if with_holes:
            warn(
                f"{listing(sorted(with_holes))} has NaN where values are missing, as over land for "
                "the sea's temperature. Training left out the patches with such cells."
            )

    def _text(self, line: np.ndarray, why: str) -> str:
        return f"{time_text(int(line['time']), self.candidates.calendar)}: {why}"

    def _labels(self, plan: np.ndarray) -> Batch:
        """Return the new files' calendar and member numbers, as features for `dates` and `to_xarray`."""
        labels, calendar = {}, self.candidates.calendar
        if calendar in MODEL_CALENDARS or calendar != self.candidates.metadata.calendar:
            labels[CALENDAR] = np.full(len(plan), CALENDARS.index(calendar))
        if self.members:
            are_numbers = all(
                not isinstance(member, str) and member == int(member) for member in self.members
            )
            numbers = np.array(self.members if are_numbers else range(len(self.members)), np.int64)
            labels[MEMBER_NUMBER] = numbers[plan["member"]]
        return labels


def whole_batch(candidates: Candidates, check: bool) -> Batch:
    with closing(Inputs(candidates, candidates.recipe.fields, check, is_for_a_model=False)) as inputs:
        samples = [batch for _, batch in inputs.batches(1)]
    return {name: np.concatenate([sample.pop(name) for sample in samples]) for name in list(samples[0])}
