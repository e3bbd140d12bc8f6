"""A source as a Zarr store for other tools, as a target. Its name is its folder's, such as cube.zarr."""

import functools
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridshard import serial
from gridshard.config import exports
from gridshard.config.root import Config
from gridshard.errors import about
from gridshard.exports import format_named
from gridshard.exports.chunks import Files, StoreLayout, Written, block_of
from gridshard.files import read_checked_json, write_checked_json
from gridshard.layouts.manifest import Snapshot
from gridshard.layouts.verify import Measure, faults_of
from gridshard.ownership import DAMAGED, ZARR_ROOT, OwnFiles, set_aside
from gridshard.pipeline.catalog import Catalog, Plan
from gridshard.pipeline.plan.blocks import in_blocks
from gridshard.pipeline.plan.graph import id_of
from gridshard.pipeline.plan.sources import PlannedSources
from gridshard.pipeline.stages.export import ExportBlock
from gridshard.pipeline.target import Examined, Record, Target
from gridshard.records.entries import FileEntry, measure_file
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Series
from gridshard.units import size_text

_SUFFIX = ".zarr"
Stretches = list[tuple[int, int]]  # the first step of each block, and the step after its last


class Export(Target):
    kind, record_name = "exports", "export.json"
    rule, version = "exports", 1
    stages = (ExportBlock,)

    @classmethod
    def names(cls, config: Config) -> Iterable[str]:
        return [name + _SUFFIX for name in config.exports]

    @property
    def _asked(self) -> exports.Export:
        return self.config.exports[self.name.removesuffix(_SUFFIX)]

    @property
    def sources(self) -> list[str]:
        return [self._asked.source or next(iter(self.config.sources))]

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        return self.source_settings("missing") | {"source": self.sources[0], "format": self._asked.format}

    def plan(self, sources: PlannedSources) -> Plan:
        if self.record and self.record.lost:
            self._close()
        source = sources.build(self.sources[0])
        with about(f"export '{self.name.removesuffix(_SUFFIX)}'"):
            layout = format_named(self._asked.format).lay_out(source)
            sources.check_files_for_markers(source, always=True)
        stretches = self._stretches(source.series, layout)
        jobs = [
            sources.graph.add(self._stage(source.series, layout, stretch, n))
            for n, stretch in enumerate(stretches, 1)
        ]
        announcement = f"Planned {self.name}: {_contents(source.series)}."
        return Plan(tuple(jobs), (source, stretches), announcement=announcement)

    def _stage(
        self, series: Series, layout: StoreLayout, stretch: tuple[int, int], n: int = 0
    ) -> ExportBlock:
        block = block_of(series, layout, np.arange(*stretch))
        return ExportBlock(f"{self.kind}/{self.name}", block, label=f"{self.name}, block {n}")

    def _stretches(self, series: Series, layout: StoreLayout) -> Stretches:
        """The published blocks that are still right stay as they are, even a short one at the end.

        So a month that is appended becomes a block of its own, and nothing else is written again.
        """
        kept = [
            stretch
            for stretch in serial.load_or_none(self._published_stretches) or ()
            if stretch[1] <= len(series) and self.cache.is_done(id_of(self._stage(series, layout, stretch)))
        ]
        edges = [0, *(edge for stretch in kept for edge in stretch), len(series)]
        between = (np.arange(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True))
        new = (block for steps in between for block in in_blocks(series, steps, self.config.block_size))
        return sorted([*kept, *((int(block[0]), int(block[-1]) + 1) for block in new)])

    @property
    def _published_stretches(self) -> Path:
        return self.output.cache / "blocks" / self.name

    def _close(self) -> None:
        """Zarr reads a lost chunk as NaN, so no program may open the store until that is written again."""
        own = self.own_files(self.path.parent)
        for name in filter(own.__contains__, ZARR_ROOT):
            set_aside(own.folder / name)

    def assemble(
        self, catalog: Catalog, notes: tuple[SplitSource, Stretches], staging: Path
    ) -> Mapping[str, Path]:
        (source, stretches), jobs = notes, catalog.plan.last_jobs
        results: list[Written] = [self.cache.result(job) for job in jobs]
        parts = [result.measured for result in results if result.measured]
        measured = functools.reduce(operator.add, parts) if parts else None
        warnings = format_named(self._asked.format).describe(staging, source, measured)

        paths = {path.relative_to(staging).as_posix(): path for path in staging.rglob("*") if path.is_file()}
        files: Files = {name: measure_file(paths[name]) for name in sorted(paths)}
        for job, result in zip(jobs, results, strict=True):
            made = {file.published: file for file in self.cache.receipt(job)}
            paths |= {
                name: self.cache.locate(made[f"{self.kind}/{self.name}/{name}"]) for name in result.files
            }
            files |= result.files
        record = {
            "source": source.name,
            "format": self._asked.format,
            "contents": _contents(source.series),
            "warnings": warnings,
            "snapshot": catalog.snapshot.model_dump(),
            "files": {name: f"{size} {checksum}" for name, (size, checksum) in files.items()},
        }
        write_checked_json(staging / self.record_name, record)
        serial.save(self._published_stretches, stretches)
        return paths | {self.record_name: staging / self.record_name}

    # A store may have a million files, and an object for each is slow. So `Record.files` stays empty.

    @classmethod
    def read_record(cls, path: Path) -> Record | None:
        if not (record := read_checked_json(path)):
            return None
        lost = [name for name, size, _ in _listed(record) if _size(f"{path.parent}/{name}") != size]
        return Record(Snapshot.model_validate(record["snapshot"]), lost=lost)

    @classmethod
    def own_files(cls, folder: Path) -> OwnFiles:
        record = read_checked_json(folder / cls.record_name) or read_checked_json(
            folder / (cls.record_name + DAMAGED)
        )
        names = [cls.record_name, *record["files"]] if record else []
        return OwnFiles(folder, names, advice="give the export another name")

    @classmethod
    def examine(cls, record: Path, measure: Measure) -> Examined:
        if not (content := read_checked_json(record)):
            return Examined({record.name: "fails its checksum"})
        folder = record.parent
        closed = {name: name + DAMAGED for name in ZARR_ROOT if not (folder / name).exists()}
        closed = {name: aside for name, aside in closed.items() if (folder / aside).exists()}
        entries = [
            FileEntry(file=closed.get(name, name), bytes=size, crc32=checksum)
            for name, size, checksum in _listed(content)
        ]
        size = f" {len(entries):,} files, {size_text(sum(entry.bytes for entry in entries))}."
        return Examined(faults_of(folder, entries, measure), size=size)

    def reserved_names(self) -> list[str]:
        """Even an array that would not be overwritten is in the way: it may be made from the old values."""
        folder = self.path.parent
        arrays = (path for name in (".zarray", "zarr.json") for path in folder.glob(f"*/{name}"))
        names = (path.relative_to(folder).as_posix() for path in arrays)
        return [self.record_name, *ZARR_ROOT, ".zattrs", "zarr.json", *sorted(names)]

    def warnings(self) -> list[str]:
        return (read_checked_json(self.path) or {}).get("warnings", [])

    def summary(self) -> Iterator[str]:
        if record := read_checked_json(self.path):
            size = size_text(sum(size for _, size, _ in _listed(record)))
            yield f"{self.path.parent}: {record['contents']}, in {size}"
            yield f'  {_OPENING[record["format"]]}("{self.path.parent}")'


_OPENING = {"zarr": "xarray.open_zarr", "anemoi": "anemoi.datasets.open_dataset"}


def _contents(series: Series) -> str:
    counts = {"step": len(series), "member": series.present.shape[1], "channel": len(series.channels)}
    return ", ".join(
        f"{count:,} {word}{'s' * (count > 1)}"
        for word, count in counts.items()
        if count > 1 or word != "member"
    )


def _listed(record: Mapping[str, Any]) -> Iterator[tuple[str, int, int]]:
    """Each file's name, size and CRC-32."""
    for name, text in record["files"].items():
        size, checksum = text.split()
        yield name, int(size), int(checksum)


def _size(path: str) -> int | None:
    try:
        return os.stat(path).st_size
    except OSError:
        return None
