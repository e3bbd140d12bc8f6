"""A cut is one patch of one sample: which frame it comes from, and which slot it fills."""

import numpy as np

from gridshard.sampling.plan import Block
from gridshard.sampling.recipe import Field

CUT = np.dtype([(name, "i8") for name in ("source", "step", "member", "line", "field", "slot")])


def frames_of(block: Block, field: Field, plan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (line, slot) steps and members that a field takes for these lines of a plan."""
    present = block.series[field.source].present
    steps = block.slot_steps[field.name][plan["anchor"]] + field.lagged * plan["lag"][:, None]
    members = np.minimum(plan["member"], present.shape[1] - 1)[:, None]
    if field.all_members:
        members = np.nonzero(present[steps[:, 0]])[1].reshape(len(plan), -1)
    steps, members = np.broadcast_arrays(steps, members)
    return steps, members


def list_cuts(block: Block, plan: np.ndarray) -> np.ndarray:
    """Return a (line, cut) table. A line has its fields in order, and each field its slots."""
    tables, sources = [], list(block.series)
    for n, field in enumerate(block.recipe.fields):
        steps, members = frames_of(block, field, plan)
        table = np.empty(steps.shape, CUT)
        table["source"], table["step"], table["member"] = sources.index(field.source), steps, members
        table["line"], table["field"], table["slot"] = (
            np.arange(len(plan))[:, None],
            n,
            np.arange(steps.shape[1]),
        )
        tables.append(table)
    return np.concatenate(tables, 1)
