"""Fitting a normalization method's constants to a channel's sketch."""

from dataclasses import dataclass

from gridshard.errors import GridshardError, warn
from gridshard.stats.moments import Moments
from gridshard.stats.normalization import Scaling, squash
from gridshard.stats.sketch import Sketch


@dataclass(frozen=True)
class FitRequest:
    """A channel whose constants are still to be fitted."""

    source: str
    channel: str
    units: str
    method: str
    alpha: float
    by_area: bool
    difference: str = ""  # fit the change over this time, and not the values
    unchecked: str = ""  # the files' variable, if its values may hold undeclared markers


def fit_difference(request: FitRequest, moments: Moments) -> Scaling:
    """The mean is not subtracted, so that no change stays 0."""
    where = f"the change over {request.difference} of '{request.channel}' of source '{request.source}'"
    if not moments.weight:
        raise GridshardError(
            f"{where} has no value at all in train, so it cannot be normalized. "
            "Shorten `difference`, or give the field `normalize: {method: none}`."
        )
    if not moments.std:
        warn(f"{where} is {moments.mean:g} everywhere in train, so it is stored as 0.")
        return Scaling("constant", request.units, {"value": moments.mean}, request.difference)
    return Scaling("zscore", request.units, {"mean": 0.0, "std": moments.std}, request.difference)


def fit(request: FitRequest, sketch: Sketch) -> Scaling:
    moments = sketch.area if request.by_area else sketch.plain
    where = f"'{request.channel}' of source '{request.source}'"
    if not moments.weight:
        raise GridshardError(
            f"{where} has no value at all in train, so it cannot be normalized. "
            "Leave it out with `variables` or `levels`, or check the files."
        )
    if sketch.low == sketch.high or not moments.std:
        warn(f"{where} is {moments.mean:g} everywhere in train, so it is stored as 0.")
        return Scaling("constant", request.units, {"value": moments.mean})
    constants = {"mean": moments.mean, "std": moments.std}
    if request.method == "minmax":
        constants = {"min": sketch.low, "max": sketch.high}
    elif request.method == "log_positive":
        constants = {"epsilon": moments.std}
    elif request.method == "log1p":
        after = after_log1p(sketch, moments.mean, moments.std, request.alpha, request.by_area)
        # A symmetric field's mean is rounding noise that varies with the block size. Round it away, far below
        # float32's precision.
        mean = round(after.mean / after.std, 10) * after.std
        constants |= {"alpha": request.alpha, "mean_log1p": mean, "std_log1p": after.std}
    return Scaling(request.method, request.units, constants)


def after_log1p(sketch: Sketch, mean: float, std: float, alpha: float, by_area: bool = False) -> Moments:
    """Return the moments that the values have once they are z-scored, multiplied by `alpha` and squashed."""
    return sketch.moments_after(lambda x: squash((x - mean) * (alpha / std)), by_area)
