"""The sources of a preprocessor's fields, made from the files that the user gives."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import xarray

from gridshard.config.chains import made_from
from gridshard.errors import GridshardError, about, listing, unknown
from gridshard.inference.as_trained import AsTrained, as_trained
from gridshard.inference.new_files import read_new_files
from gridshard.inference.new_source import NewSource
from gridshard.inference.new_steps import moved_spans
from gridshard.inference.replay import Replay
from gridshard.inference.stand_ins import stand_ins
from gridshard.predictions.metadata import Metadata
from gridshard.quantities.periods import Span, same_length
from gridshard.sampling.recipe import Field
from gridshard.sources.calendars import same_dates
from gridshard.sources.series import Channel, Series


class NewSources:
    """Scans the files that some fields need. `covering` then makes the fields' sources."""

    def __init__(self, metadata: Metadata, files: Any, fields: Sequence[Field]) -> None:
        self._metadata, self._fields, self._replay = metadata, fields, Replay(metadata)
        needed = (name for field in fields for name in self._replay.dated_files(field.source, field.channels))
        self._needed = list(dict.fromkeys(needed))
        given = self._by_source(files)
        self._new = {name: new for name in self._replay.trained_files if (new := self._read(name, given))}
        dated = [new.series for new in self._new.values() if not new.series.constant]
        self.calendar = _common_calendar(dated) or metadata.calendar
        ends = [time for series in dated for time in series.times[[0, -1]].tolist()]
        self._spans: dict[Span, Span] = {}  # from training's to those of the new files' values
        self.period = (min(ends), max(ends)) if ends else None

    def covering(self, first: int, last: int) -> dict[str, NewSource]:
        """Every source of the dataset, on a timeline that covers these times."""
        new = {name: files.series for name, files in self._new.items()}
        blank = stand_ins(self._metadata, new, self.calendar, first, last)
        constants = {name: series for name, series in new.items() if series.constant}
        sources = {}
        for name, timeline in self._replay.without_values(blank | constants).items():
            asked = dict.fromkeys(
                channel for field in self._fields if field.source == name for channel in field.channels
            )
            read = [channel for channel in asked if self._replay.dated_files(name, [channel])]
            series = self._from_files(blank | new, name, read) if read else None
            statistics = self._metadata.source_statistics(name) or {}
            unchanging = [
                channel.name
                for channel in (series.channels if series else ())
                if channel.varies == "never" or _never_changed(statistics.get(channel.name, {}))
            ]
            sources[name] = NewSource(timeline, series, unchanging)
        return sources

    def as_stamped(self, channel: Channel) -> Channel:
        """Stamp an output channel as the new files are: at noon, say, where training had midnight."""
        span = channel.quantity.span
        return channel.having(span=self._spans.get(span, span)) if span else channel

    def last_time(self, field: Field) -> int:
        """The newest time at which the files hold all that a field is made from, before any transform."""
        return min(
            self._new[name].last_time for name in self._replay.dated_files(field.source, field.channels)
        )

    def _by_source(self, files: Any) -> Mapping[str, Any]:
        trained = self._replay.trained_files
        is_one_source = not isinstance(files, Mapping) or isinstance(files, xarray.Dataset)
        if is_one_source or ("files" in files and "files" not in trained):
            dated = self._needed or [name for name, series in trained.items() if not series.constant]
            if len(dated) != 1:
                raise GridshardError(
                    f"say which files belong to which source, as in {dict.fromkeys(dated, '*.nc')}."
                )
            return {dated[0]: files}
        for name in (key for key in files if key not in trained):
            if name in self._metadata.preparation.learned or name in self._metadata.preparation.sources:
                behind = (key for key in made_from(self._metadata.config.sources, name) if key in trained)
                raise GridshardError(
                    f"the source '{name}' is computed from others. Give the files of {listing(behind)} "
                    "instead."
                )
            raise unknown("source", str(name), trained)
        return files

    def _read(self, name: str, given: Mapping[str, Any]) -> AsTrained | None:
        trained, source = self._replay.trained_files[name], self._metadata.config.sources[name]
        by_field = {
            field.name: self._replay.needs(field.source, field.channels).get(name) for field in self._fields
        }
        if name in self._needed and name not in given:
            raise GridshardError(
                f"{listing(field for field, own in by_field.items() if own)} needs files of the source "
                f"'{name}'. Give them, or leave out of `fields` whatever needs them."
            )
        needs: dict[str, str] = {}
        for own in filter(None, by_field.values()):
            needs |= {channel: needs.get(channel) or statistic for channel, statistic in own.items()}
        if name not in given or (self._needed and not needs):
            return None
        needs = needs or {trained.channels[0].name: ""}  # forcings alone take their times from the files
        wanted = [channel for channel in trained.channels if channel.name in needs]
        with _about_new_files(name):
            read = read_new_files(given[name], name, source, self._replay.trained_files, wanted)
            return as_trained(read, source, trained, needs, self._metadata.preparation.took_plain_numbers)

    def _from_files(self, files: Mapping[str, Series], source: str, channels: Sequence[str]) -> Series:
        """Files with another step are refused here, unless training's transforms make up for it."""
        names, step = self._replay.dated_files(source, channels), self._metadata.source(source).step
        others = {name: other for name in names if (other := self._new[name].other_step)}
        for name in filter(self._new.__contains__, self._replay.summarized_files(source, channels)):
            self._check_members(name)
        try:
            series = self._replay.with_values(files, source, channels)
        except GridshardError as error:
            for name, other in others.items():
                with _about_new_files(name):
                    raise GridshardError(
                        f"{other.refusal}\n  At the new files' own time step: {error}"
                    ) from None
            raise
        for name, other in others.items():
            if series.step and step and not same_length(series.step, step):
                with _about_new_files(name):
                    if not other.may_leave_gaps or series.step % step:
                        raise GridshardError(other.refusal)
        with _about_new_files(names[0]):
            self._spans |= moved_spans(series.channels, self._metadata.source(source).channels)
        return series

    def _check_members(self, name: str) -> None:
        """Fewer members have a noisier mean and milder extremes than those that the model has learnt from."""
        found, trained = (
            self._new[name].series.present.shape[1],
            self._metadata.preparation.files[name].members,
        )
        if found < trained:
            raise GridshardError(
                f"the new files of '{name}' have {found} member{'s' * (found > 1)}, but `summarize_members` "
                f"had {trained} in training, so its results would not be comparable. Give the files of all "
                "members, or build the dataset from equally few members."
            )


@contextmanager
def _about_new_files(name: str) -> Iterator[None]:
    """The advice in an error is worded for a config, so say where it goes here."""
    try:
        with about(f"the new files of '{name}'"):
            yield
    except GridshardError as error:
        form = f"{{'{name}': {{'files': ..., 'transforms': [...]}}}}"
        where = (
            f"\n  For new files, pass such settings and transforms together with the files, as in {form}."
        ) * ("`" in str(error))
        raise GridshardError(f"{error}{where}") from None


def _common_calendar(dated: Sequence[Series]) -> str | None:
    for one, other in itertools.pairwise(dated):
        if (
            one.calendar
            and other.calendar
            and not same_dates(one.calendar, other.calendar, *other.times[[0, -1]])
        ):
            raise GridshardError(
                f"some new files have the {one.calendar} calendar, and others the {other.calendar} calendar, "
                "so their dates do not match. Convert one of them."
            )
    return dated[0].calendar if dated else None


def _never_changed(statistics: Mapping[str, Any]) -> bool:
    """Whether a channel had one fixed map throughout training, as ERA5's orography has despite its time axis.

    A map with one value everywhere does not count, since such a field may yet change.
    """
    return statistics.get("diff_std") == 0 == statistics.get("diff_mean") and bool(statistics.get("std"))
