"""`format: memmap`: each source is stored once, and a split is a table of where to cut its samples."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gridshard.config.datasets import AnyKind
from gridshard.errors import GridshardError
from gridshard.layouts.layout import DatasetToBuild, JobPlanner, KeptSamples, Layout, SampleCount, Staging
from gridshard.layouts.manifest import Manifest, Split, SplitFiles
from gridshard.layouts.memmap.samples import MemmapSamples
from gridshard.records.entries import load_array, write_array
from gridshard.remote.path import Location
from gridshard.sampling.plan import frame_tables, used_steps
from gridshard.sampling.recipe import Feature


@dataclass(frozen=True)
class TableTask:
    index: np.ndarray  # each anchor's position in its split
    frames: dict[str, np.ndarray]  # per field


class MemmapLayout(Layout):
    size_note = "in the memmap store"

    def compression(self, config: AnyKind) -> str:
        return "none"

    def plan(self, dataset: DatasetToBuild, planner: JobPlanner) -> int:
        recipe, total = dataset.schema.recipe, 0
        for source in dataset.sources:
            steps = [
                used_steps(recipe, source, split_anchors.slot_steps)
                for split_anchors in dataset.anchors.values()
            ]
            total += planner.add_store(source, np.concatenate(steps))
        for split, anchors in dataset.anchors.items():
            planner.add_selection(split)
            index = np.searchsorted(dataset.anchor_source.steps(split), anchors.steps)
            task = TableTask(index, frame_tables(recipe, dataset.sources, anchors))
            planner.add_shard(split, task, record_bytes=0, jobs=1)
        return total

    def write(
        self, task: TableTask, split: str, kept: KeptSamples, staging: Staging, threads: int
    ) -> SplitFiles:
        plan = kept.rows(slice(None)).table
        # Each block had numbered its anchors from 0.
        plan["anchor"] = np.searchsorted(task.index, plan["index"])
        frames = {
            name: write_array(staging.folder, f"index/{split}.frames-{n}.npy", table)
            for n, (name, table) in enumerate(task.frames.items())
        }
        return SplitFiles(plan=write_array(staging.folder, f"index/{split}.plan.npy", plan), frames=frames)

    def counts(self, folder: Path, split: Split) -> Iterator[SampleCount]:
        assert split.plan
        yield SampleCount(split.plan.file, split.samples, len(load_array(folder, split.plan)))

    def open(
        self, folder: Location, manifest: Manifest, split: str, offsets: Mapping[str, int]
    ) -> MemmapSamples:
        return MemmapSamples(folder, manifest, split, offsets)

    def label(self, manifest: Manifest) -> str:
        return "memmap" + " (16 bits)" * any(store.precision == 16 for store in manifest.stores.values())

    def record_features(self, manifest: Manifest, split: str) -> dict[str, Feature]:
        raise GridshardError(
            "a memmap dataset has no records to parse. Use `gridshard.open` and `to_tensorflow`."
        )

    def plain_reader(self, folder: Path, manifest: Manifest) -> list[str]:
        return []


LAYOUT = MemmapLayout()
