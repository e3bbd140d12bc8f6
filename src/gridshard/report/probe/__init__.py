"""Feeding a dataset to a small model, to see whether the loader keeps a device busy."""

import importlib
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from gridshard.errors import GridshardError
from gridshard.layouts.manifest import read_manifest
from gridshard.loading.dataset import Dataset

_BATCH, _COLUMNS_BATCH = 32, 1024
_BATCH_BYTES = 256_000_000
_WARM_STEPS = 3
_SECONDS = 5.0

Inputs = Mapping[str, Mapping[str, int]]  # per feature: the length of each of a sample's axes
Training = tuple[Iterator[Any], Callable[[Any], object]]  # endless batches, and a step on one of them


class Framework(Protocol):
    """A module of this package."""

    def device_name(self) -> str | None:
        """The name of the first GPU, or None if there is none."""

    def training(self, data: Dataset, batch_size: int, inputs: Inputs) -> Training:
        """The model has two convolutions for each feature on a grid, and two dense layers for a column.

        With a learning rate of 0, it does all the work of an update, and no input can make it diverge. A GPU
        returns before it is done, so a step must fetch its loss.
        """


@dataclass(frozen=True)
class ProbeResult:
    split: str
    batch_size: int
    steps: int
    samples_a_second: float
    waiting: float  # the share of the time spent waiting for batches


def installed_framework() -> Framework:
    for name in "tensorflow", "torch":
        if find_spec(name):
            return importlib.import_module(f"{__name__}.{name}")
    raise GridshardError("`probe` needs TensorFlow or PyTorch. Install `tensorflow[and-cuda]` or `torch`.")


def probe(folder: Path, framework: Framework) -> ProbeResult:
    manifest = read_manifest(folder)
    data = Dataset(folder, manifest.usual_split())
    arrays = {name: value for name, value in data[0].items() if value.ndim and value.dtype == "float32"}
    usual = _COLUMNS_BATCH if manifest.kind == "columns" else _BATCH
    size = max(1, min(usual, len(data), _BATCH_BYTES // sum(array.nbytes for array in arrays.values())))
    inputs = {
        name: dict(zip(manifest.features[name].axes, array.shape, strict=False))
        for name, array in arrays.items()
    }
    batches, step = framework.training(data, size, inputs)
    for _ in range(_WARM_STEPS):
        step(next(batches))
    steps, waited, start = 0, 0.0, time.perf_counter()
    while (asked := time.perf_counter()) - start < _SECONDS or steps < _WARM_STEPS:
        batch = next(batches)
        waited += time.perf_counter() - asked
        step(batch)
        steps += 1
    return ProbeResult(data.split, size, steps, steps * size / (asked - start), waited / (asked - start))
