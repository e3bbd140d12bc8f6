"""Which of the drawn samples stay: by their missing values, by `keep`, and by `importance`."""

from dataclasses import replace

import numpy as np

from gridshard.sampling.draws import IMPORTANCE, draw, random_share
from gridshard.sampling.features import Cells, combine_slots
from gridshard.sampling.recipe import Field, ImportanceRule, KeepRule, Recipe
from gridshard.sources.indexing import pick


class MissingValue(Exception):
    def __init__(self, field: Field, sample: int, slot: int, channel: int) -> None:
        self.field, self.sample, self.slot, self.channel = field, sample, slot, channel


def select_samples(recipe: Recipe, plan: np.ndarray, raw: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Return why each sample is dropped, or "" if it stays, and the chance that it had under `importance`.

    Under `missing: error`, a missing value raises MissingValue, but only in a sample that stays.
    """
    reasons, chances = np.zeros(len(plan), "U10"), np.ones(len(plan))
    if rule := recipe.importance:
        chances = _chances(rule, _tested(recipe, rule, raw))
        # A sample's shuffle key depends only on the seed and the draw, so this choice does too.
        reasons[random_share(draw(0, IMPORTANCE, plan["key"])) >= chances] = "importance"
    for field in recipe.fields:
        if skipped := field.channels_where("skip"):
            reasons[~_is_valid(raw[field.name], skipped).all((1, 2))] = "missing"
    for keep in recipe.keep:
        reasons[~_passes(keep, _tested(recipe, keep, raw))] = "keep"
    for field in recipe.fields:
        if refused := field.channels_where("error"):
            for sample, slot, n in np.argwhere(
                ~_is_valid(raw[field.name], refused) & (reasons == "")[:, None, None]
            )[:1].tolist():
                raise MissingValue(field, sample, slot, refused[n])
    return reasons, chances


def _is_valid(values: np.ndarray, channels: list[int]) -> np.ndarray:
    """(sample, slot, channel): whether each of these channels has all its values."""
    return np.isfinite(pick(values, 2, np.array(channels))).all((3, 4))


def _tested(recipe: Recipe, rule: KeepRule | ImportanceRule, raw: Cells) -> np.ndarray:
    """The (sample, cell) physical values that a rule looks at."""
    field, values = recipe.field_named(rule.field), raw[rule.field]
    if rule.channel is not None:
        special = {0: field.special[rule.channel]} if rule.channel in field.special else {}
        field = replace(field, special=special, as_values=(0,) * (rule.channel in field.as_values))
        values = values[:, :, rule.channel, None]
    return combine_slots(field, values).reshape(len(values), -1)


def _passes(rule: KeepRule, values: np.ndarray) -> np.ndarray:
    def share(wanted: np.ndarray) -> np.ndarray:
        return np.array([np.count_nonzero(sample) for sample in wanted]) / wanted.shape[1]

    valid = np.isfinite(values)
    passes = share(valid) >= (rule.valid or 0)
    if rule.above is not None:
        # Compared as float32, or a stored 0.1 would be above 0.1.
        passes &= share((values > np.float32(rule.above)) & valid) >= (rule.fraction or 0)
    return passes


def _chances(rule: ImportanceRule, values: np.ndarray) -> np.ndarray:
    """As in Ravuri et al. (2021), who sampled radar for DGMR this way."""
    # Most cells are dry, and add nothing. A sample at a time, its sum does not depend on the others.
    wet = (sample[(sample > 0) & (sample < np.inf)].astype(np.float64) for sample in values)
    saturated = np.array([-np.expm1(sample / -rule.scale).sum() for sample in wet]) / values.shape[1]
    return np.minimum(1, rule.floor + rule.multiplier * saturated)
