"""Learn how many steps lie between the two patches of a pair."""

import argparse

import keras
import numpy as np

import gridshard

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset", nargs="?", default="results/datasets/pairs")
parser.add_argument("--epochs", type=int, default=3)
arguments = parser.parse_args()
keras.utils.set_random_seed(0)

train, held_out = (gridshard.open(arguments.dataset, split) for split in ("train", "eval"))
shape, lags = train[0]["patch1"].shape, int(train[0]["T_max"])

patches = [keras.Input(shape), keras.Input(shape)]
hidden = keras.layers.Concatenate()([patches[0], patches[1] - patches[0]])
for filters in 16, 32:
    hidden = keras.layers.Conv2D(filters, 3, strides=2, activation="relu")(hidden)
hidden = keras.layers.Dense(32, activation="relu")(keras.layers.GlobalAveragePooling2D()(hidden))
model = keras.Model(patches, keras.layers.Dense(lags, activation="softmax")(hidden))
model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])


def inputs_and_label(batch):
    return (batch["patch1"], batch["patch2"]), batch["label"] - 1


# With `epochs`, each epoch has an order of its own.
batches = train.to_tensorflow(64, epochs=arguments.epochs).map(inputs_and_label)
model.fit(batches, epochs=arguments.epochs, steps_per_epoch=len(train) // 64, verbose=2)

_, accuracy = model.evaluate(held_out.to_tensorflow(256, shuffle=False).map(inputs_and_label), verbose=0)
labels = np.concatenate([batch["label"] for batch in held_out.batches(256, shuffle=False)])
print(f"eval accuracy: model {accuracy:.3f}, commonest lag {np.bincount(labels).max() / len(labels):.3f}")
