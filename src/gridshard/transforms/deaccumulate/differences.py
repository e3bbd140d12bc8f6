"""The difference of two running values, whether they are two steps or two leads."""

import numpy as np

from gridshard.errors import GridshardError
from gridshard.quantities.periods import Span, period_text
from gridshard.sources.series import Channel


def since_last(before: np.ndarray | None, total: np.ndarray, earlier_share: float, sign: int) -> np.ndarray:
    """`earlier_share` is the part of a mean's period that lies before this step, or 0 for a total.

    A result whose sign is the opposite of `sign` becomes 0.
    """
    result = total if before is None else total - before
    if before is not None and earlier_share:
        result = before + result / (1 - earlier_share)
    return np.where(np.isfinite(result) & (sign * result < 0), 0, result) if sign else result


def per_step(channel: Channel, seconds: int | None, span: Span | None) -> Channel:
    kind = "scalar" if channel.quantity.kind == "running_mean" else "amount"
    return channel.having(
        kind=kind, period=seconds, period_is_stated=False, span=span, restarts=None, may_be_running=False
    )


def contradicted_reset(channel: Channel, reset: int, stated: str) -> GridshardError:
    return GridshardError(
        f"`reset: {period_text(reset)}` contradicts the files, which state that '{channel.name}' {stated}. "
        "Remove `reset`."
    )
