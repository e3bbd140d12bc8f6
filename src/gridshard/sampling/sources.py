"""Making each source of a config: from its files or other sources, and through its transforms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from gridshard.config.source import Source
from gridshard.config.splits import Split
from gridshard.errors import about, collected_warnings
from gridshard.grids.crop import choose_cells
from gridshard.grids.grid import Grid
from gridshard.quantities.quantity import Quantity
from gridshard.sampling.splits import AppliedTransform, SplitSource, split_source
from gridshard.sources.exclusion import remaining_steps, with_steps
from gridshard.sources.files.series import FileSeries
from gridshard.sources.series import Series, check_names
from gridshard.sources.stated_quantities import as_stated
from gridshard.transforms import Context, Labelled, apply_transform
from gridshard.transforms.cells import with_cells
from gridshard.transforms.fitted import FitOnDemand, Fitter, Learned
from gridshard.transforms.join import join


@dataclass(frozen=True)
class Training:
    """What a preprocessor keeps of how training's sources were made."""

    learned: Mapping[str, Mapping[int, Learned]]  # by source, as `SourceBuilder.learned` gave it
    took_plain_numbers: bool  # it knew no quantities, and the model expects the numbers that came of that


class SourceBuilder:
    """Makes each source once, when it is first asked for. It reads no more than a few steps."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        splits: Mapping[str, Split],
        files: Mapping[str, FileSeries],
        fitter: Fitter | None = None,
        prepare: Callable[[str, FileSeries], Series] | None = None,
        is_preview: bool = False,
        training: Training | None = None,
    ) -> None:
        """`prepare` may swap a source's files for copies, which like the fitter's files do not exist yet.

        With `training`, as in a preprocessor, nothing is fitted.
        """
        self._training = training
        self._sources, self._splits, self._files = sources, splits, files
        self._fitter, self._prepare, self._is_preview = fitter or FitOnDemand(), prepare, is_preview
        self._stages: dict[str, list[Labelled]] = {}  # per source: before its transforms, and after each
        self._by_time = False

    def build(self, name: str) -> SplitSource:
        made, missing = self._stage(name), self._sources[name].missing
        with about(subject_of(name)):
            channels = (channel for stage in self._stages[name] for channel in stage.series.channels)
            check_names("missing", missing if isinstance(missing, dict) else (), channels)
        return SplitSource(
            name, made.series, tuple(self._splits), made.labels, self._by_time, self._chain(name)
        )

    def before_transforms(self, name: str) -> SplitSource:
        made = self._stage(name, 0)
        return SplitSource(name, made.series, tuple(self._splits), made.labels, self._by_time)

    def learned(self, name: str) -> dict[int, Learned]:
        """By the position of each of a source's transforms that learns something."""
        self._stage(name)
        return {n: stage.learned for n, stage in enumerate(self._stages[name][1:]) if stage.learned}

    def preview(self, name: str, transforms: int | None = None) -> Series | None:
        """A source after so many of its transforms, in a form that can be read now.

        None if that would mean fitting a climatology.
        """
        if self._is_preview:
            return None
        with collected_warnings():  # the real source gives them
            series = self._previews._stage(name, transforms).series
        return None if any(path.endswith(".npy") for path in series.opened_paths()) else series

    @cached_property
    def _previews(self) -> "SourceBuilder":
        return SourceBuilder(
            self._sources, self._splits, self._files, is_preview=True, training=self._training
        )

    @cached_property
    def _unsplit(self) -> "SourceBuilder":
        """A source that only lends its grid need not fit the splits."""
        return SourceBuilder(self._sources, {"train": 1.0}, self._files, is_preview=True)

    def _grid_of(self, name: str) -> Grid:
        with collected_warnings():  # they are about its values
            return self._unsplit._stage(name).series.grid

    def _stage(self, name: str, count: int | None = None) -> Labelled:
        """The source after `count` of its transforms, or all of them."""
        source = self._sources[name]
        transforms = source.transforms[:count]
        if name not in self._stages:
            parents = {parent: self._stage(parent) for parent in source.source or ()}
            with about(subject_of(name)):
                start = self._from_sources(source, parents) if parents else self._from_files(name)
                self._stages[name] = [self._as_configured(start, source)]
        stages, training = self._stages[name], self._training
        for n, transform in list(enumerate(transforms))[len(stages) - 1 :]:
            learned = training.learned.get(name, {}).get(n) if training else None
            grids = {
                other: self._grid_of(other) for other in [transform.other_source] if other and not learned
            }
            train = list(self._splits).index("train") if "train" in self._splits else None
            preview = partial(self.preview, name, n)
            context = Context(grids.__getitem__, train, self._fitter, preview, learned, bool(training))
            with about(subject_of(name)), about(transform.name):
                stages.append(self._as_configured(apply_transform(transform, stages[-1], context), source))
        return stages[len(transforms)]

    def _as_configured(self, stage: Labelled, source: Source) -> Labelled:
        """`missing` may name a variable of any stage, and holds for whatever is computed from that."""
        series, missing = stage.series, source.missing
        if missing:
            series = series.described_as(
                replace(
                    channel,
                    missing=missing
                    if isinstance(missing, str)
                    else channel.setting(missing, channel.missing),
                )
                for channel in series.channels
            )
        if self._training and self._training.took_plain_numbers:
            plain = (replace(channel, quantity=Quantity(channel.units)) for channel in series.channels)
            series = replace(series.described_as(plain), span=None)  # type: ignore[type-var]
        return replace(stage, series=series)

    def _from_files(self, name: str) -> Labelled:
        series = self._files[name]
        divided = split_source(name, self._prepare(name, series) if self._prepare else series, self._splits)
        self._by_time = divided.by_time
        return Labelled(divided.series, divided.labels)

    def _from_sources(self, source: Source, parents: Mapping[str, Labelled]) -> Labelled:
        first = next(iter(parents.values()))
        joined = join(parents) if len(parents) > 1 else first.with_series(first.series)
        joined = replace(joined, series=joined.series.described_as(as_stated(joined.series.channels, source)))
        if source.exclude:
            kept = remaining_steps(joined.series, source.exclude)
            joined = Labelled(with_steps(joined.series, kept), joined.labels[kept], joined.left_out)
        if source.crop is None:
            return joined
        grid = joined.series.grid
        cropped, (rows, cols) = choose_cells(grid, source.crop, grid.periodic or None)
        return Labelled(with_cells(joined.series, rows, cols, cropped), joined.labels, joined.left_out)

    def _chain(self, name: str) -> tuple[AppliedTransform, ...]:
        source, (first, *stages) = self._sources[name], self._stages[name]
        chain = [link for parent in source.source or () for link in self._chain(parent)]
        if source.source:
            start = source.model_dump(mode="json", include={"source", "crop"}, exclude_none=True)
            chain.append(AppliedTransform(name, start, len(first.series), dict(first.left_out)))
        for transform, stage in zip(source.transforms, stages, strict=True):
            settings = transform.model_dump(mode="json", exclude_defaults=True)
            chain.append(AppliedTransform(name, settings, len(stage.series), dict(stage.left_out)))
        return tuple({repr(link): link for link in chain}.values())  # two parents may share one of their own


def subject_of(name: str) -> str:
    """What a message about a source starts with. The source of `open_source` has no name."""
    return f"source '{name}'" if name else ""
