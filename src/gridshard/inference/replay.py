"""Training's transforms, run again on other files or on none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gridshard.errors import collected_warnings
from gridshard.inference.stand_ins import StandIn, stand_ins
from gridshard.layouts.preparation import LearnedEntry
from gridshard.predictions.metadata import Metadata
from gridshard.records.entries import FileEntry
from gridshard.sampling.sources import SourceBuilder, Training
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Series
from gridshard.transforms.computed import Computed
from gridshard.transforms.conform import Like, conform, only_channels
from gridshard.transforms.fitted import Fitted, Learned

SPLIT = "new"  # all steps are in it
# By source with files, and then by its channel: the statistic over time that is taken of it, such as `mean`.
Needs = dict[str, dict[str, str]]


class Replay:
    def __init__(self, metadata: Metadata) -> None:
        self._metadata, preparation = metadata, metadata.preparation
        learned = {
            name: {n: self._learned(entry) for n, entry in own.items()}
            for name, own in preparation.learned.items()
        }
        self._training = Training(learned, preparation.took_plain_numbers)
        last = min((entry.last_time for entry in preparation.files.values() if not entry.constant), default=0)
        self.trained_files = stand_ins(metadata, {}, metadata.calendar, last, last)
        self._trained_sources = self.without_values(self.trained_files)

    def without_values(self, files: Mapping[str, Any]) -> dict[str, SplitSource]:
        """Each source that a field reads. Only what needs no dated file has values."""
        builder, sources = self._builder(files, has_values=False), {}
        for name, entry in self._metadata.preparation.sources.items():
            with collected_warnings():  # they would be about values
                built = builder.build(name)
            like = Like.of_grid(self._metadata.source_grid(name), entry.channels)
            sources[name] = replace(built, series=conform(built.series, like))
        return sources

    def with_values(self, files: Mapping[str, Any], source: str, channels: Sequence[str]) -> Series:
        """Some channels of a source, in the units and the way up that its fields had."""
        wanted = [channel for channel in self._metadata.source(source).channels if channel.name in channels]
        series = only_channels(self._builder(files, has_values=True).build(source).series, wanted)
        return conform(series, Like.of_grid(self._metadata.source_grid(source), wanted))

    def needs(self, source: str, channels: Sequence[str]) -> Needs:
        """What some channels of a source are made from."""
        series, needs = self._trained_sources[source].series, Needs()
        for files, statistic in _origins(series.with_channels(series.channels_named(channels)), ""):
            own = needs.setdefault(files.source, {})
            own |= {channel.name: own.get(channel.name) or statistic for channel in files.channels}
        return needs

    def dated_files(self, source: str, channels: Sequence[str]) -> list[str]:
        """The sources whose files they need. Constants are in the preprocessor."""
        return [name for name in self.needs(source, channels) if not self.trained_files[name].constant]

    def summarized_files(self, source: str, channels: Sequence[str]) -> list[str]:
        """The sources with files whose members `summarize_members` turns into some of these channels."""
        series = self._trained_sources[source].series
        return list(dict.fromkeys(_summarized(series.with_channels(series.channels_named(channels)))))

    def _builder(self, files: Mapping[str, Any], has_values: bool) -> SourceBuilder:
        # `exclude` names the bad dates of training's files, so it does not apply to new files.
        sources = {
            name: source.model_copy(update={"exclude": None})
            for name, source in self._metadata.config.sources.items()
        }
        return SourceBuilder(sources, {SPLIT: 1.0}, files, is_preview=not has_values, training=self._training)

    def _learned(self, entry: LearnedEntry) -> Learned:
        folder = self._metadata.folder

        def fitted(stored: FileEntry) -> Fitted:
            return Fitted(str(folder / stored.file), stored.file, stored.bytes)

        file = fitted(entry.file) if entry.file else None
        exceptions = {method: fitted(stored) for method, stored in entry.exceptions.items()}
        calendar = self._metadata.calendar
        return Learned(entry.grid.load(folder), file, entry.dates, entry.signs, calendar, exceptions)


def _summarized(series: Series) -> Iterator[str]:
    for parent in series.parents if isinstance(series, Computed) else ():
        if parent.members == "all":
            yield from (files.source for files, _ in _origins(parent.series, ""))
        else:
            yield from _summarized(parent.series)


def _origins(series: Series, statistic: str) -> Iterator[tuple[StandIn, str]]:
    """The files behind a series, each with the first statistic over time that it goes into."""
    if isinstance(series, StandIn):
        yield series, statistic
    for parent in series.parents if isinstance(series, Computed) else ():
        yield from _origins(parent.series, (parent.fold and parent.fold.statistic) or statistic)
