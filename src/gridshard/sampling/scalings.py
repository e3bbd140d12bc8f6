"""What each channel of a dataset needs in order to be normalized."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from gridshard.config.datasets import AnyKind
from gridshard.errors import GridshardError
from gridshard.sampling.recipe import Design, Field
from gridshard.sampling.splits import Divided
from gridshard.sources.series import Channel, check_names
from gridshard.stats.fit import Request, fit
from gridshard.stats.normalization import Scaling
from gridshard.stats.rules import Resolver, Subject
from gridshard.stats.sketch import Extras, sketch_values

Needs = dict[str, dict[str, Scaling | Request]]  # by feature, then channel
_DEGREES = {"lat": "degrees_north", "lon": "degrees_east"}


def normalization_needs(
    config: AnyKind, design: Design, sources: Mapping[str, Divided], resolver: Resolver
) -> Needs:
    needs: Needs = {}
    all_channels: list[Channel] = []
    for field in design.recipe.fields:
        if field.scaled_like:
            needs[field.name] = needs[field.scaled_like]
            continue
        source, own = sources[field.source], design.normalize.get(field.name)
        by_name = {channel.name: channel for channel in source.series.channels}
        channels = [by_name[name] for name in field.channels]
        channels += [Channel(name, name, _DEGREES[name]) for name in field.coordinates]
        all_channels += channels
        check_names("normalize", own.variables if own else {}, channels)
        subject = Subject(field.name, field.source, channels, source.series.channels)
        resolved = resolver.resolve(subject, config.default_method, config.normalize, own)
        weights = functools.cache(source.series.grid.area_weights)  # slow on a curvilinear grid
        needs[field.name] = {name: _ready(need, field, source, weights) for name, need in resolved.items()}
    check_names("normalize", config.normalize.variables, all_channels)
    arrays = {
        name: each.field for name, each in design.features.items() if each.field and each.dtype == "float32"
    }
    return {name: needs[field] for name, field in arrays.items()}


def _ready(
    need: Scaling | Request, field: Field, source: Divided, weights: Callable[[], np.ndarray | None]
) -> Scaling | Request:
    """Refuses a fit that cannot be made, and makes that of a coordinate, which needs no pass."""
    if isinstance(need, Scaling):
        return need
    grid = source.series.grid
    area = weights() if need.by_area else np.ones((grid.shape[0], 1))
    if area is None:
        grid.coordinates("`weights: area`")
        raise GridshardError("`weights: area` needs a latitude and longitude for every cell. Remove it.")
    if need.channel in field.coordinates:
        degrees = grid.coordinates(need.channel)[need.channel == "lon"]
        return fit(
            need,
            sketch_values(
                np.broadcast_to(degrees, (1, *grid.shape)).astype(np.float32), area, Extras(area_bins=True)
            ),
        )
    if not len(source.fitted_steps()):
        cause = (
            "there is none"
            if "train" not in source.splits
            else f"it has no step of '{source.name}' ({source.period()})"
        )
        raise GridshardError(
            f"normalization is fitted on the split named train, but {cause}. "
            "Change `splits`, or use `given` or `method: none`."
        )
    return need
