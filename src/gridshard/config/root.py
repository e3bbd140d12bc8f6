"""The whole config."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from gridshard.config.base import Model, Name, PathText, Seed
from gridshard.config.chains import check_chains
from gridshard.config.datasets import Dataset
from gridshard.config.exports import Export
from gridshard.config.scores import Scores
from gridshard.config.source import Source
from gridshard.config.splits import Splits
from gridshard.config.values import Size
from gridshard.errors import about, listing, unknown
from gridshard.remote.access import Access
from gridshard.remote.urls import origin_of


class Config(Model):
    """The top level of a config."""

    output: PathText = "results"
    """The folder to write to."""
    seed: Seed = 0
    """The seed of every random draw, and of the order of the records."""
    block_size: Size = Field(default="4GB", validate_default=True)
    """Bytes of decoded input per job. It changes neither the samples nor their order."""
    sources: Annotated[dict[Name, Source], Field(min_length=1)]
    """The input data: each source, by name."""
    splits: Splits = Field(default={"train": 1.0})
    """The splits by name, given as dates, fractions, cycles or files. They may not overlap."""
    datasets: dict[Name, Dataset] = Field(default_factory=dict)
    """The datasets to build, by name."""
    scores: dict[Name, Scores] = Field(default_factory=dict)
    """The forecasts to score, by name."""
    exports: dict[Name, Export] = Field(default_factory=dict)
    """The Zarr stores to write for other tools, by name."""

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        self._check_targets()
        check_chains(self.sources)
        self._check_servers()
        for name, dataset in self.datasets.items():
            with about(f"datasets.{name}"):
                for source in dataset.source_names():
                    if source is not None and source not in self.sources:
                        raise unknown("source", source, self.sources)
                for split in dataset.split_names():
                    if split not in self.splits:
                        raise unknown("split", split, self.splits)
            if None in dataset.source_names() and len(self.sources) > 1:
                raise ValueError(f"datasets.{name}: add `source`, one of: {listing(self.sources)}.")
        for name, scores in self.scores.items():
            with about(f"scores.{name}"):
                for source in (source for source in scores.sources if source not in self.sources):
                    raise unknown("source", source, self.sources)
                if scores.split and scores.split not in self.splits:
                    raise unknown("split", scores.split, self.splits)
        for name, export in self.exports.items():
            with about(f"exports.{name}"):
                if export.source is not None and export.source not in self.sources:
                    raise unknown("source", export.source, self.sources)
            if export.source is None and len(self.sources) > 1:
                raise ValueError(f"exports.{name}: add `source`, one of: {listing(self.sources)}.")
        return self

    def _check_targets(self) -> None:
        if not (self.datasets or self.scores or self.exports) and not any(
            source.statistics for source in self.sources.values()
        ):
            raise ValueError(
                "there is nothing to build. Add `datasets`, `scores` or `exports`, "
                "or `statistics: {}` to a source."
            )

    def _check_servers(self) -> None:
        """A URL without its secrets names an object, so it must mean only one."""
        servers: dict[str, dict[str, str]] = {}
        queries: dict[str, str] = {}
        for url, access in (pair for source in self.sources.values() for pair in source.access.items()):
            if servers.setdefault(origin_of(url), access.public_options) != access.public_options:
                raise ValueError(
                    f"two sources give {origin_of(url)} different `endpoint_url`s. Give both the same."
                )
            if queries.setdefault(url, access.query) != access.query:
                raise ValueError(f"two sources give {url} different signatures. Give both the same.")

    @property
    def access(self) -> dict[str, Access]:
        return {url: access for source in self.sources.values() for url, access in source.access.items()}

    def wants_time_mean(self, source: str) -> bool:
        statistics = self.sources[source].statistics
        return bool(statistics and statistics.time_mean)

    def audits_all(self, source: str) -> bool:
        statistics = self.sources[source].statistics
        return bool(statistics and statistics.audit == "all")

    def wants_area_weights(self, source: str) -> bool:
        """Whether any dataset that reads this source weighs its cells by area."""
        readers = (dataset for name, dataset in self.datasets.items() if source in self.sources_of(name))
        return any(rule.weights == "area" for dataset in readers for rule in dataset.normalize_rules())

    def seed_of(self, dataset: str) -> int:
        own = self.datasets[dataset].seed
        return self.seed if own is None else own

    def sources_of(self, dataset: str) -> list[str]:
        """The sources that a dataset reads, in the order of its `source_names`."""
        return [name or next(iter(self.sources)) for name in self.datasets[dataset].source_names()]


class ConfigToRead(Config):
    """A config whose sources are only read, as by `open_source`. It need not have anything to build."""

    def _check_targets(self) -> None:
        pass
