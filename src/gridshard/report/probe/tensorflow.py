"""The probe's model in Keras."""

import math
from typing import Any

import keras
import tensorflow as tf

from gridshard.loading.dataset import Dataset
from gridshard.report.probe import Inputs, Training


def device_name() -> str | None:
    for gpu in tf.config.list_physical_devices("GPU"):
        return tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
    return None


def training(data: Dataset, batch_size: int, inputs: Inputs) -> Training:
    model, optimizer = _model(inputs), keras.optimizers.SGD(0.0)
    optimizer.build(model.trainable_variables)

    def step(batch: list[Any]) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(batch)))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    compiled = tf.function(step)
    batches = data.to_tensorflow(batch_size, epochs=None).map(lambda batch: [batch[name] for name in inputs])
    return iter(batches), lambda batch: compiled(list(batch)).numpy()


def _model(inputs: Inputs) -> Any:
    entries, summaries = [], []
    for axes in inputs.values():
        entries.append(hidden := keras.Input(tuple(axes.values())))
        if "y" in axes:
            hidden = keras.ops.moveaxis(hidden, [list(axes).index(axis) + 1 for axis in "yx"], (1, 2))
            planes = math.prod(axes.values()) // (axes["y"] * axes["x"])
            hidden = keras.layers.Reshape((axes["y"], axes["x"], planes))(hidden)
            for filters in 16, 32:
                hidden = keras.layers.Conv2D(filters, 3, 2, "same", activation="tanh")(hidden)
            summaries.append(keras.layers.GlobalAveragePooling2D()(hidden))
        else:
            summaries.append(keras.layers.Dense(128, "tanh")(keras.layers.Flatten()(hidden)))
    return keras.Model(entries, keras.layers.Dense(1)(keras.ops.concatenate(summaries, -1)))
