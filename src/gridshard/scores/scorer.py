"""`data.scorer`: the scores of a model's predictions, a batch at a time."""

import copy
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gridshard.config.scores import ScoreOptions
from gridshard.digest import digest
from gridshard.errors import GridshardError, warn
from gridshard.predictions.metadata import Metadata
from gridshard.predictions.tensors import integers_of, to_numpy
from gridshard.scores.areas import Areas
from gridshard.scores.question import Maps, Question
from gridshard.scores.states import States
from gridshard.scores.sums import Sums, warnings_about

if TYPE_CHECKING:
    import xarray


class Scorer:
    """Adds up scores, one batch at a time. A dataset's `scorer` makes one.

    It can be pickled. The scorers of several ranks can be added with `+` or `sum`.

    Example:
        scorer = data.scorer("y")
    """

    def __init__(
        self, metadata: Metadata, target: str, climatology: str | None, options: ScoreOptions
    ) -> None:
        self._metadata, self._target = metadata, target
        self._states = states = States(metadata, target, climatology)
        self._grid = metadata.grid(target)[0]
        self._areas = Areas.of(self._grid, options.regions)
        leads = states.leads
        question = Question.of(
            states.channels, leads.values, leads.in_seconds, self._grid, options, bool(climatology)
        )
        self._sums = Sums(question.with_slack(states.rounding(question.cutoffs)))
        self._times_added: Counter[tuple[int, ...]] = Counter()  # by time, member, row and column

    def add(self, prediction: Any, batch: Mapping[str, Any], member_axis: int | None = None) -> None:
        """Score one batch. Each sample may be added only once.

        Args:
            prediction: Normalized values, shaped like the batch's target. It may have fewer offsets.
            batch: The batch from which it was made.
            member_axis: For an ensemble: the position of its extra axis, which holds the members.

        Example:
            scorer = data.scorer("y")
            scorer.add(data.rollout(model, batch), batch)
        """
        truth, at_start, climate = self._states.observed(batch)
        members = self._states.predicted(self._fitted(to_numpy(prediction), truth.shape, member_axis), batch)
        weights = to_numpy(batch["weight"]).astype(np.float64) if "weight" in batch else np.ones(len(truth))
        places = np.column_stack([integers_of(batch, key) for key in ("time", "member", "row", "col")])
        corners = places[:, 2:]
        if not self._metadata.places_may_repeat:
            self._times_added.update(map(tuple, places.tolist()))
        for corner in np.unique(corners, axis=0):
            own = np.flatnonzero((corners == corner).all(1))
            areas = self._areas_at(corner, truth.shape[-2:])
            for lead, channel in np.ndindex(members.shape[2:4]):
                maps = Maps(
                    channel,
                    lead,
                    members[own, :, lead, channel],
                    truth[own, lead, channel],
                    None if at_start is None else at_start[own, channel],
                    None if climate is None else climate[own, lead, channel],
                )
                self._sums.add(self._sums.question.shares(maps, areas), weights[own])

    def result(self) -> "xarray.Dataset":
        """Return the scores in physical units, as an `xarray.Dataset` on (system, region, channel, lead).

        Example:
            print(scorer.result().rmse.sel(region="all", channel="z_500"))
        """
        if not self._sums.totals:
            raise GridshardError("the scorer has no batch yet. Call `add` first.")
        if repeats := self._times_added.total() - len(self._times_added):
            raise GridshardError(
                f"{repeats:,} samples were added again, and would count twice. Give the loader "
                '`remainder="keep"`, which repeats none, and make a new scorer for each epoch.'
            )
        scores = self._sums.result()
        for text in warnings_about(scores):
            warn(text)
        return scores

    def __add__(self, other: "Scorer") -> "Scorer":
        if digest([self._sums.question, self._grid]) != digest([other._sums.question, other._grid]):
            raise GridshardError("the scorers differ in their target or their options. Make both alike.")
        both = copy.copy(self)
        both._sums, both._times_added = self._sums + other._sums, self._times_added + other._times_added
        return both

    def __radd__(self, zero: int) -> "Scorer":
        return self if zero == 0 else NotImplemented

    def _fitted(self, prediction: np.ndarray, shape: tuple[int, ...], member_axis: int | None) -> np.ndarray:
        """(sample, member, offset, channel, y, x). A model of one step may leave out the axis of offsets."""
        found = prediction[:, None] if member_axis is None else np.moveaxis(prediction, member_axis, 1)
        found = found[:, :, None] if found.ndim == 5 else found
        if (len(found), *found.shape[3:]) != (shape[0], *shape[2:]) or found.shape[2] > shape[1]:
            raise GridshardError(
                f"the batch's '{self._target}' has the shape {shape}, and the prediction {prediction.shape}. "
                "Pass the batch that it was made from, and for an ensemble `member_axis`."
            )
        return found

    def _areas_at(self, corner: np.ndarray, size: tuple[int, ...]) -> Areas:
        if size == self._grid.shape and not corner.any():
            return self._areas
        row, col = self._metadata.recipe.corners(self._metadata.array(self._target)[1], *corner)
        return self._areas.patch(row + np.arange(size[0]), col + np.arange(size[1]), self._grid.shape[1])
