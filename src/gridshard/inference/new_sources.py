"""The sources of a preprocessor's fields, made from new files through training's transforms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.config.chains import made_from
from gridshard.errors import GridshardError, about, collected_warnings, listing, unknown
from gridshard.inference.new_files import read_new_files
from gridshard.inference.stand_ins import NamedFiles, times_around, without_values
from gridshard.layouts.preparation import LearnedEntry
from gridshard.predictions.metadata import Metadata
from gridshard.remote.path import Location
from gridshard.sampling.recipe import Field
from gridshard.sampling.sources import SourceBuilder, Training
from gridshard.sampling.splits import SplitSource
from gridshard.transforms.computed import origins
from gridshard.transforms.conform import Like, conform
from gridshard.transforms.fitted import Fitted, Learned

SPLIT = "new"  # all steps are in it
_SPARE_STEPS = 4  # of the longest kind: `resample` and `deaccumulate` lose some at the ends
_UNDATED_STEPS = 16


class NewSources:
    def __init__(
        self, metadata: Metadata, files: Any, fields: Sequence[Field], reach: int, anchor: int | None
    ) -> None:
        """`reach` is how far in seconds a sample lies from its anchor. `anchor` is the one wanted."""
        self._metadata, self._trained = metadata, metadata.preparation.files
        learned = {
            name: {n: _learned(each, metadata.folder) for n, each in own.items()}
            for name, own in metadata.preparation.learned.items()
        }
        self._training = Training(learned, metadata.preparation.took_plain_numbers)
        entries = *self._trained.values(), *metadata.preparation.sources.values()
        margin = _SPARE_STEPS * max(each.step or 0 for each in entries)
        given, self._new = self._by_source(files), dict[str, NamedFiles]()
        last = min((each.last_time for each in self._trained.values() if not each.constant), default=0)
        stand_ins = self._stand_ins(last - margin, last + margin)
        self._needs = {each.name: self._needs_of(self._builder(stand_ins, False), each) for each in fields}
        for name, trained in stand_ins.items():
            needed = {channel for own in self._needs.values() for channel in own.get(name, ())}
            if needed and name not in given and not trained.constant:
                asking = [field for field, own in self._needs.items() if name in own]
                raise GridshardError(
                    f"{listing(asking)} needs files of the source '{name}'. Give them, "
                    "or leave it out of `fields`."
                )
            if name in given and (needed or (anchor is None and not any(map(self.needs_files, self._needs)))):
                with about(f"the new files of '{name}'"):
                    source = metadata.config.sources[name]
                    self._new[name] = read_new_files(
                        given[name], source, trained, needed or [trained.channels[0].name]
                    )
        times = [
            time for each in self._new.values() if not each.constant for time in each.times[[0, -1]].tolist()
        ]
        if not times and anchor is None:
            raise GridshardError("no new file gives these fields a time. Give files, or a date as `time`.")
        self.period = (min(times), max(times)) if anchor is None else (anchor, anchor)
        blank = self._stand_ins(self.period[0] - 2 * reach - margin, self.period[1] + 2 * reach + margin)
        self._without_files = self._builder(
            blank | {name: each for name, each in self._new.items() if each.constant}, False
        )
        self._with_files = self._builder(
            self._stand_ins(min(times or self.period) - margin, max(times or self.period) + margin)
            | self._new,
            True,
        )

    def needs_files(self, field: str) -> bool:
        return any(not self._trained[name].constant for name in self._needs[field])

    def of_field(self, field: Field) -> SplitSource:
        if self.needs_files(field.name):
            return self._built(self._with_files, field.source)
        return replace(self.without_files(field.source), name=f"{field.source}, without files")

    def without_files(self, source: str) -> SplitSource:
        """It has the steps of the new files, and more on both sides."""
        with collected_warnings():  # they would be about values, and it has none
            return self._built(self._without_files, source)

    def _built(self, builder: SourceBuilder, name: str) -> SplitSource:
        """Conformed as it was for the dataset's fields, in its order, its units and its way up."""
        built = builder.build(name)
        like = Like.of_grid(self._metadata.source_grid(name), self._metadata.source(name).channels)
        return replace(built, series=conform(built.series, like))

    def _needs_of(self, builder: SourceBuilder, field: Field) -> dict[str, set[str]]:
        """For each source with files, the channels of it that a field is made from."""
        with collected_warnings():
            series = self._built(builder, field.source).series
        needs: dict[str, set[str]] = {}
        for each in origins(series.with_channels(series.channels_named(field.channels))):
            assert isinstance(each, NamedFiles)
            needs.setdefault(each.source, set()).update(channel.name for channel in each.channels)
        return needs

    def _by_source(self, files: Any) -> Mapping[str, Any]:
        timed = [name for name, each in self._trained.items() if not each.constant]
        if not isinstance(files, Mapping):
            if len(timed) != 1:
                raise GridshardError(f"give the files of each source, as in {dict.fromkeys(timed, '*.nc')}.")
            return {timed[0]: files}
        for name in (each for each in files if each not in self._trained):
            if name in self._metadata.preparation.learned or name in self._metadata.preparation.sources:
                behind = (
                    each for each in made_from(self._metadata.config.sources, name) if each in self._trained
                )
                raise GridshardError(f"'{name}' is computed. Give the files of {listing(behind)}.")
            raise unknown("source", str(name), self._trained)
        return files

    def _stand_ins(self, first: int, last: int) -> dict[str, NamedFiles]:
        undated = next((each for each in self._new.values() if not each.calendar and not each.constant), None)
        found = {}
        for name, trained in self._trained.items():
            times = times_around(trained, self._new[name].times if name in self._new else None, first, last)
            if not trained.calendar:
                times = undated.times if undated else np.arange(_UNDATED_STEPS)
            found[name] = without_values(name, trained, Path(str(self._metadata.folder)), times)
            if undated and not trained.constant:
                found[name] = replace(found[name], follows=undated.follows)
        return found

    def _builder(self, files: Mapping[str, NamedFiles], has_values: bool) -> SourceBuilder:
        # What was damaged in training's files says nothing of these.
        sources = {
            name: each.model_copy(update={"exclude": None})
            for name, each in self._metadata.config.sources.items()
        }
        return SourceBuilder(sources, {SPLIT: 1.0}, files, is_preview=not has_values, training=self._training)


def _learned(entry: LearnedEntry, folder: Location) -> Learned:
    file = Fitted(str(folder / entry.file.file), entry.file.file, entry.file.bytes) if entry.file else None
    return Learned(entry.grid.load(folder), file, entry.dates, entry.signs)
