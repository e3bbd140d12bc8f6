"""A dataset's sources, made to run as its first field does, or as the data of its `given` constants did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gridshard.config.datasets import AnyKind, Ensemble, Windows
from gridshard.config.normalize import Normalize
from gridshard.errors import about
from gridshard.grids.orientation import Orientation
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Channel, Series
from gridshard.stats.given import GivenFeature, GivenFiles
from gridshard.transforms.conform import Like, conform, matched


@dataclass(frozen=True)
class Conformed:
    config: AnyKind  # in which a field with `given` constants lists its channels in their order
    sources: dict[str, SplitSource]


def conformed(config: AnyKind, listed: Sequence[SplitSource], given: GivenFiles) -> Conformed:
    """`listed` has a source for each of the config's `source_names`."""
    sources = {source.name: source for source in listed}
    trained: dict[str, list[GivenFeature]] = {name: [] for name in sources}
    if isinstance(config, Windows):
        windows = dict(config.fields)
        for (name, window), source in zip(config.fields.items(), listed, strict=True):
            with about(f"field '{name}'"):
                channels = _channels(source.series, window.channels)
            if found := _trained(given, [config.normalize, window.normalize], name, channels):
                windows[name] = window.model_copy(
                    update={"channels": [channel.name for channel in found.channels]}
                )
                trained[source.name].append(found)
        config = config.model_copy(update={"fields": windows})
    elif found := _trained(given, [config.normalize], "", listed[0].series.channels):
        trained[listed[0].name].append(found)

    # Sources that follow training come first, so that the others follow those.
    earlier: list[Series] = []
    for name in sorted(sources, key=lambda name: not trained[name]):
        series = sources[name].series
        with about(f"source '{name}'"):
            for feature in reversed(trained[name]):
                with about(f"matching it to the data of {feature.path}"):
                    series = conform(series, Like(feature.channels, feature.orientation))
            if earlier and not any(feature.orientation.to_json() for feature in trained[name]):
                series = conform(series, _like_all(earlier, series))
        earlier.append(series)
        sources[name] = replace(sources[name], series=series)
    if isinstance(config, Ensemble):
        forecast, truth = (sources[source.name] for source in listed)
        with about(f"matching the truth, '{truth.name}', to the forecasts"):
            sources[truth.name] = replace(truth, series=_in_units_of(truth.series, forecast.series))
    return Conformed(config, sources)


def _channels(series: Series, names: Sequence[str] | None) -> Sequence[Channel]:
    return [series.channels[n] for n in series.channels_named(names)] if names else series.channels


def _trained(
    given: GivenFiles, levels: Sequence[Normalize | None], feature: str, channels: Sequence[Channel]
) -> GivenFeature | None:
    """The feature of a normalization.json that has these channels, if the config names such a file."""
    rules = [rule for normalize in reversed(levels) if normalize for rule in normalize.rules()]
    for rule in (rule for rule in rules if isinstance(rule.given, str) and rule.method != "none"):
        for found in given.features(str(rule.given), feature):
            if len(matched(channels, found.channels)) == len(channels) == len(found.channels):
                return found
    return None


def _like_all(earlier: Sequence[Series], series: Series) -> Like:
    """Return the orientation of the earlier sources, for `series` to follow.

    The first source decides. What it leaves open, the next decides: a regional grid, for example, does not
    say at which longitude a global one should start.
    """
    orientation = Orientation()
    for other in earlier:
        orientation = orientation.completed_by(Orientation.of(other.grid))
    same_shape = (other.grid for other in earlier if other.grid.shape == series.grid.shape)
    return Like(orientation=orientation, grid=next(same_shape, None))


def _in_units_of(truth: Series, forecast: Series) -> Series:
    """Each lead's truth is the one of that lead, or the only one."""
    by_lead: Mapping[float | None, Channel] = {at_lead.lead: at_lead for at_lead in truth.channels}
    for channel in forecast.channels:
        if observed := by_lead.get(channel.lead, by_lead.get(None)):
            wanted = [
                replace(at_lead, quantity=channel.quantity) if at_lead.name == observed.name else at_lead
                for at_lead in truth.channels
            ]
            truth = conform(truth, Like(wanted))
    return truth
