"""Code that knows only a protocol works with an implementation that it has never seen."""

import copy
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from support import build, close, config, noise, pairs, patch_of, same, write

import gridshard
from gridshard.config.datasets import Pairs
from gridshard.digest import digest
from gridshard.grids.grid import Grid
from gridshard.layouts.samples import Samples
from gridshard.sampling.cutter import PatchCutter
from gridshard.sampling.kinds import kind_named
from gridshard.sampling.patches import Placement
from gridshard.sampling.plan import make_blocks, make_plan
from gridshard.sampling.schema import dataset_schema
from gridshard.sampling.splits import split_source
from gridshard.sources.series import Channel, Chunking, Series
from gridshard.sources.view import as_data_array
from gridshard.stats.measure import measure
from gridshard.stats.sketch import SketchOptions

VALUES = noise(10, 1, 2, 6, 12)


@dataclass(frozen=True)
class InMemory(Series):
    values: np.ndarray
    times: np.ndarray
    channels: tuple

    grid, chunking = Grid((6, 12), periodic=True), Chunking()
    calendar, step, constant, why_undated, span, members = "standard", 3600, False, "", None, ()
    fingerprint = property(lambda self: digest(self.values))
    follows = property(lambda self: np.r_[False, np.diff(self.times) == 3600])
    present = property(lambda self: np.ones(self.values.shape[:2], bool))

    def open(self):
        return self

    def read(self, steps, members):
        return self.values[steps.start : steps.stop]

    def close(self):
        pass

    def select(self, steps):
        return replace(self, values=self.values[steps], times=self.times[steps])

    def with_channels(self, chosen):
        return replace(
            self, values=self.values[:, :, chosen], channels=tuple(self.channels[n] for n in chosen)
        )

    input_files = opened_paths = steps_by_file = file_holding = None  # it has no files, and nothing here asks


SERIES = InMemory(VALUES, 3600 * np.arange(10), (Channel("a", "a"), Channel("b", "b")))


def test_statistics_and_the_view_of_any_series():
    sketches = measure(SERIES, 0, SketchOptions(), 1).sketches
    close([each.plain.std for each in sketches], VALUES.std((0, 1, 3, 4)))
    close([each.changes.std for each in sketches], np.diff(VALUES, axis=0).std((0, 1, 3, 4)))
    same(as_data_array(SERIES, {}).values, VALUES)


def test_samples_of_any_series():
    dataset, source = Pairs.model_validate(pairs()), split_source("s", SERIES, {"train": 1.0})
    recipe = dataset_schema(dataset, [source]).recipe
    anchors = kind_named("pairs").anchors(dataset, [source], "train")
    count = 0
    for block in make_blocks(recipe, Placement.of(dataset, recipe), 0, {"s": source}, "train", anchors, 2000):
        cutter = PatchCutter(block, plan := make_plan(block))
        for sample in cutter.gather(1):
            row, count = plan[sample.line], count + 1
            same(cutter.cells([sample])["patch2"][0], patch_of(VALUES[row["index"] + row["lag"]], row, 4, 6))
    assert count == 8 * 3


class EveryOther(Samples):
    def __init__(self, parent):
        self._parent, self.features = parent, parent.features

    def __len__(self):
        return len(self._parent) // 2

    def fill(self, positions, batch):
        self._parent.fill(2 * positions, batch)


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_a_dataset_of_any_samples(format):
    write("a.nc", {"a": VALUES[:, 0, 0]})
    build(config(pairs(format=format)))
    whole = gridshard.open("results/datasets/d")
    half = copy.copy(whole)
    half._samples = EveryOther(whole._samples)
    half = pickle.loads(pickle.dumps(half))
    np.testing.assert_equal(list(half), list(whole)[::2])
    served = np.concatenate([batch["patch1"] for batch in half.batches(4)])
    assert sorted(served.ravel()) == sorted(np.ravel([each["patch1"] for each in half]))
