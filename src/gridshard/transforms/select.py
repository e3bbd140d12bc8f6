"""`select`: some of the variables or channels, in a new order."""

from gridshard.transforms import Context, Labelled


def apply(names: list[str], source: Labelled, context: Context) -> Labelled:
    return source.with_series(source.series.with_channels(source.series.channels_named(names)))
