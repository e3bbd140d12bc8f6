"""Feeding a dataset to a small TensorFlow model, to see whether the loader keeps a device busy."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from gridshard.layouts.manifest import read_manifest
from gridshard.loading.dataset import Dataset

_BATCH, _COLUMNS_BATCH = 32, 1024
_BATCH_BYTES = 256_000_000
_WARM_STEPS = 3
_SECONDS = 5.0


@dataclass(frozen=True)
class ProbeResult:
    split: str
    batch_size: int
    steps: int
    samples_a_second: float
    waiting: float  # the share of the time spent waiting for batches


def device_name() -> str | None:
    """Return the name of the first GPU, or None if there is none."""
    for gpu in tf.config.list_physical_devices("GPU"):
        return tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
    return None


def probe(folder: Path) -> ProbeResult:
    manifest = read_manifest(folder)
    data = Dataset(folder, manifest.usual_split())
    first = data[0]
    arrays = {name: value for name, value in first.items() if value.ndim and value.dtype == "float32"}
    usual = _COLUMNS_BATCH if manifest.kind == "columns" else _BATCH
    size = max(1, min(usual, len(data), _BATCH_BYTES // sum(each.nbytes for each in arrays.values())))
    axes = {name: manifest.features[name].axes[: value.ndim] for name, value in arrays.items()}
    model = _model({name: value.shape for name, value in arrays.items()}, axes)
    # With a learning rate of 0, it does all the work of an update, and no input can make it diverge.
    optimizer = keras.optimizers.SGD(0.0)
    optimizer.build(model.trainable_variables)

    def step(batch: list[Any]) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(batch)))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    compiled = tf.function(step)
    batches = iter(data.to_tensorflow(size, epochs=None).map(lambda batch: [batch[name] for name in arrays]))
    for _ in range(_WARM_STEPS):
        compiled(list(next(batches))).numpy()
    steps, waited, start = 0, 0.0, time.perf_counter()
    while (asked := time.perf_counter()) - start < _SECONDS or steps < _WARM_STEPS:
        batch = list(next(batches))
        waited += time.perf_counter() - asked
        compiled(batch).numpy()  # a GPU returns before it is done, unless its result is fetched
        steps += 1
    return ProbeResult(data.split, size, steps, steps * size / (asked - start), waited / (asked - start))


def _model(shapes: dict[str, tuple[int, ...]], axes: dict[str, tuple[str, ...]]) -> Any:
    """Two convolutions for each feature on a grid, and two dense layers for a column."""
    inputs, summaries = [], []
    for name, shape in shapes.items():
        inputs.append(hidden := keras.Input(shape))
        if "y" in axes[name]:
            y, x = axes[name].index("y"), axes[name].index("x")
            hidden = keras.ops.moveaxis(hidden, (y + 1, x + 1), (1, 2))
            hidden = keras.layers.Reshape((shape[y], shape[x], math.prod(shape) // (shape[y] * shape[x])))(
                hidden
            )
            for filters in 16, 32:
                hidden = keras.layers.Conv2D(filters, 3, 2, "same", activation="tanh")(hidden)
            summaries.append(keras.layers.GlobalAveragePooling2D()(hidden))
        else:
            summaries.append(keras.layers.Dense(128, "tanh")(keras.layers.Flatten()(hidden)))
    return keras.Model(inputs, keras.layers.Dense(1)(keras.ops.concatenate(summaries, -1)))
