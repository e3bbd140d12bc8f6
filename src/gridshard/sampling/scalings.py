"""What each channel of a dataset needs in order to be normalized."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from gridshard.config.datasets import AnyKind
from gridshard.errors import GridshardError
from gridshard.grids.areas import area_weights
from gridshard.quantities.quantity import Quantity
from gridshard.sampling.recipe import Field, SampleSchema
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Channel, check_names
from gridshard.stats.fit import FitRequest, fit
from gridshard.stats.normalization import Scaling
from gridshard.stats.rules import FieldChannels, ScalingResolver
from gridshard.stats.sketch import SketchOptions, sketch_values

WantedScalings = dict[str, dict[str, Scaling | FitRequest]]  # by feature, then channel
_DEGREES = {"lat": "degrees_north", "lon": "degrees_east"}


def wanted_scalings(
    config: AnyKind, schema: SampleSchema, sources: Mapping[str, SplitSource], resolver: ScalingResolver
) -> WantedScalings:
    wanted: WantedScalings = {}
    all_channels: list[Channel] = []
    for field in schema.recipe.fields:
        if field.scaled_like:
            wanted[field.name] = wanted[field.scaled_like]
            continue
        source, own = sources[field.source], schema.normalize.get(field.name)
        by_name = {channel.name: channel for channel in source.series.channels}
        channels = [by_name[name] for name in field.channels]
        channels += [Channel(name, name, Quantity(_DEGREES[name])) for name in field.coordinates]
        all_channels += channels
        check_names("normalize", own.variables if own else {}, channels)
        differences = dict.fromkeys(set(field.channels) - set(field.values), field.difference or "")
        subject = FieldChannels(field.name, field.source, channels, source.series.channels, differences)
        resolved = resolver.resolve(subject, config.default_method, config.normalize, own)
        weights = functools.cache(functools.partial(area_weights, source.series.grid))  # it can be slow
        wanted[field.name] = {
            name: _checked_or_fitted(scaling, field, source, weights) for name, scaling in resolved.items()
        }
    check_names("normalize", config.normalize.variables, all_channels)
    arrays = {
        name: feature.field
        for name, feature in schema.features.items()
        if feature.field and feature.dtype == "float32"
    }
    return {name: wanted[field] for name, field in arrays.items()}


def _checked_or_fitted(
    scaling: Scaling | FitRequest, field: Field, source: SplitSource, weights: Callable[[], np.ndarray | None]
) -> Scaling | FitRequest:
    """Refuse a fit that cannot be made. Fit a coordinate at once, since that needs no pass over the data."""
    if isinstance(scaling, Scaling):
        return scaling
    grid = source.series.grid
    area = weights() if scaling.by_area else np.ones((grid.shape[0], 1))
    if area is None:
        if not grid.points:
            grid.coordinates("`weights: area`")
        raise grid.why_no_areas("`weights: area`")
    if scaling.channel in field.coordinates:
        degrees = grid.coordinates(scaling.channel)[scaling.channel == "lon"]
        return fit(
            scaling,
            sketch_values(
                np.broadcast_to(degrees, (1, *grid.shape)).astype(np.float32),
                area,
                SketchOptions(area_bins=True),
            ),
        )
    if not len(source.fitted_steps()):
        cause = (
            "there is none"
            if "train" not in source.splits
            else f"it covers no time step of '{source.name}' ({source.period()})"
        )
        raise GridshardError(
            f"normalization is fitted on the split named train, but {cause}. "
            "Change `splits`, or use `given` or `method: none`."
        )
    return scaling
