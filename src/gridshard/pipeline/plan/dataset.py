"""Planning one dataset: its checks, its normalization, its samples, and the job that describes it."""

from collections import defaultdict

from gridshard.config.chains import made_from
from gridshard.config.values import parse_offset
from gridshard.errors import about
from gridshard.grids.areas import area_weights
from gridshard.layouts import layout_named
from gridshard.layouts.describe_preparation import PreparationOutline, outline_series
from gridshard.layouts.manifest import FORMAT_VERSION, DatasetOutline, Provenance
from gridshard.layouts.outline import check_dataset, source_entry
from gridshard.pipeline.catalog import Plan
from gridshard.pipeline.plan.samples import SamplePlanner
from gridshard.pipeline.plan.sources import PlannedSources
from gridshard.pipeline.plan.statistics import StatisticsPass
from gridshard.pipeline.stage import JobId
from gridshard.pipeline.stages.describe import Describe
from gridshard.pipeline.stages.normalize import Normalize, Sketched
from gridshard.pipeline.target import Target
from gridshard.report.text import chain_lines
from gridshard.sampling.conformed import conformed
from gridshard.sampling.rounding import check_rounding
from gridshard.sampling.scalings import wanted_scalings
from gridshard.sampling.splits import SplitSource
from gridshard.sources.running_totals import refuse_unmarked_totals
from gridshard.sources.series import Series
from gridshard.sources.stamp import FileStamp
from gridshard.stats.fit import FitRequest
from gridshard.stats.given import GivenFiles
from gridshard.stats.rules import ScalingResolver
from gridshard.transforms.conform import Like, conform
from gridshard.units import size_text


def plan_dataset(target: Target, planned: PlannedSources) -> Plan:
    as_built = {name: planned.build(name) for name in target.sources}  # its errors name the source
    with about(f"dataset '{target.name}'"):
        return _DatasetPlanner(target, planned, as_built).plan()


class _DatasetPlanner:
    def __init__(self, target: Target, planned: PlannedSources, as_built: dict[str, SplitSource]) -> None:
        self._target, self._planned, self._as_built = target, planned, as_built
        config, name, given = target.config, target.name, GivenFiles()
        agreeing = conformed(
            config.datasets[name], [as_built[source] for source in config.sources_of(name)], given
        )
        self._dataset = dataset = check_dataset(name, config, agreeing)
        self._layout = layout_named(dataset.config.format)
        self._wanted = wanted_scalings(
            dataset.config, dataset.schema, dataset.sources, ScalingResolver(given)
        )
        scalings = (scaling for channels in self._wanted.values() for scaling in channels.values())
        self._requests = [scaling for scaling in scalings if isinstance(scaling, FitRequest)]
        self._passes = {source: StatisticsPass(agreeing.sources[source], planned) for source in as_built}
        self._measuring = {request.source: self._passes[request.source] for request in self._requests}

    def plan(self) -> Plan:
        name, dataset, graph = self._target.name, self._dataset, self._planned.graph
        normalize = self._add_normalize()
        self._check_values()
        samples = SamplePlanner(name, dataset, self._planned, self._measuring, normalize)
        size = self._layout.plan(dataset, samples)
        outline, preparation = self._outline(), self._preparation()
        describe = Describe(
            outline=outline,
            inputs={name: self._input_files(name) for name in self._as_built},
            splits=dataset.splits,
            run_times={split: dataset.anchor_source.run_times(split) for split in dataset.splits},
            grids={name: source.series.grid for name, source in dataset.sources.items()},
            preparation=preparation,
            zarr_stores=self._planned.zarr_stores,
            normalize=normalize,
            shards=dict(samples.shards),
            stores=samples.stores,
            fits=tuple(graph.writers[file.path] for file in preparation.fitted_files()),
            label=name,
        )
        return Plan(
            last_jobs=(graph.add(describe),),
            statistics=tuple(self._measuring),
            announcement=self._announcement(size),
            transforms=tuple(chain_lines(outline.sources)),
            checks_zarr_stores=True,
        )

    def _add_normalize(self) -> JobId:
        def sketched(source: str, jobs: list[JobId], channels: list[str]) -> Sketched:
            return Sketched(
                jobs, channels, area_weights(self._dataset.sources[source].series.grid) is not None
            )

        values = {
            source: sketched(source, own.jobs, [channel.name for channel in own.source.series.channels])
            for source, own in self._measuring.items()
        }
        differenced: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)  # the channels, in order
        for request in self._requests:
            if request.difference:
                differenced[request.source, request.difference][request.channel] = None
        differences = {
            (source, offset): sketched(source, jobs, list(channels))
            for (source, offset), channels in differenced.items()
            if (jobs := self._passes[source].add_differences(parse_offset(offset), list(channels)))
        }
        fitted_on = [own.fitted_on for own in self._measuring.values()]
        return self._planned.graph.add(
            Normalize(self._wanted, fitted_on, values, differences, label=self._target.name)
        )

    def _check_values(self) -> None:
        """Read a few steps of the input, and refuse now what would otherwise fail late or go unnoticed."""
        dataset, recipe = self._dataset, self._dataset.schema.recipe
        for own in self._measuring.values():
            self._planned.check_files_for_markers(own.source)
        for field in recipe.fields:
            is_summed = field.reduce == "sum" and field.offsets > 1 and field.values
            if is_summed and (series := self._preview(field.source)):
                refuse_unmarked_totals(series, series.channels_named(field.values))
        if dataset.config.precision == 16:
            anchors = next(iter(dataset.anchors.values()))
            check_rounding(
                dataset.config.format, recipe, anchors, dataset.sources, self._wanted, self._preview
            )

    def _preview(self, name: str) -> Series | None:
        """A source as the dataset reads it, in a form that can be read before any job has run."""
        series = self._planned.builder.preview(name)
        return series and conform(series, Like(self._passes[name].source.series.channels))

    def _outline(self) -> DatasetOutline:
        dataset, target = self._dataset, self._target
        return DatasetOutline(
            format_version=FORMAT_VERSION,
            name=target.name,
            kind=dataset.config.kind,
            format=dataset.config.format,
            compression=self._layout.compression(dataset.config),
            features=dataset.schema.features,
            sources={name: source_entry(source) for name, source in dataset.sources.items()},
            recipe=dataset.schema.recipe,
            provenance=Provenance(
                config=target.settings,
                inputs={},  # `describe` lists them
                stages=target.versions(),
                snapshot=self._planned.snapshot,
                fitted_sources=list(self._measuring),
            ),
        )

    def _input_files(self, name: str) -> list[FileStamp]:
        sources, files, stamps = self._target.config.sources, self._planned.files, self._target.inputs.stamps
        behind = made_from(sources, name)
        used = [file for source in behind if source in files for file in files[source].input_files()]
        used += [file for source in behind for path in sources[source].other_files() for file in stamps(path)]
        # A job's stamp of a Zarr store also changes with the store's owner, and that of a snapshot does not.
        lasting = {
            file.path: file
            for source in behind
            for pattern in sources[source].files
            for file in stamps(pattern)
        }
        return list(dict.fromkeys(lasting.get(file.path, file) for file in used))

    def _preparation(self) -> PreparationOutline:
        """What a preprocessor needs, to prepare new files as these were."""
        planned, sources = self._planned, self._target.config.sources
        behind = dict.fromkeys(name for source in self._as_built for name in made_from(sources, source))
        return PreparationOutline(
            sources={name: outline_series(own.source.series, False) for name, own in self._passes.items()},
            files={
                name: outline_series(planned.files[name], True) for name in behind if name in planned.files
            },
            learned={name: planned.builder.learned(name) for name in behind},
            fitted_on={name: self._fitted_on(name) for name in self._as_built},
        )

    def _fitted_on(self, name: str) -> str:
        """The digest in the source's moments.json, if those statistics hold for this dataset.

        They do after its rows were flipped, and do not after its units were converted.
        """
        own, source = self._passes[name], self._as_built[name]
        is_only_flipped = own.source.series is not source.series and set(own.source.series.channels) == set(
            source.series.channels
        )
        return (StatisticsPass(source, self._planned) if is_only_flipped else own).fitted_on

    def _announcement(self, size: int) -> str:
        recipe = self._dataset.schema.recipe
        may_drop = recipe.selects_by_value or any(field.channels_where("skip") for field in recipe.fields)
        counts = ", ".join(f"{name} {split.planned:,}" for name, split in self._dataset.splits.items())
        samples = f"{'at most ' if may_drop else ''}{counts} samples"
        return f"Planned {self._target.name}: {samples}, {size_text(size)} {self._layout.size_note}."
