"""Encoding the S2S record, two float lists of 46 x 121 x 240, beside TensorFlow's own way."""

import timeit

import numpy as np
import tensorflow as tf

from gridshard.records.example import encode_examples

ARRAYS = dict(
    zip(["t2m", "obs"], np.random.default_rng(0).random((2, 46, 121, 240), np.float32), strict=True)
)


def ours() -> bytes:
    return encode_examples(
        {name: values[None] for name, values in ARRAYS.items()}, dict.fromkeys(ARRAYS, "float_list")
    )[0]


def theirs(prepare=np.ravel) -> bytes:
    lists = {name: tf.train.FloatList(value=prepare(values)) for name, values in ARRAYS.items()}
    features = {name: tf.train.Feature(float_list=float_list) for name, float_list in lists.items()}
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def seconds(encode) -> float:
    return float(np.median(timeit.repeat(encode, number=1, repeat=9)))


if __name__ == "__main__":
    assert tf.train.Example.FromString(ours()) == tf.train.Example.FromString(theirs())
    own = seconds(ours)
    print(f"gridshard                        {1000 * own:6.1f} ms")
    for name, prepare in ("an array", np.ravel), ("a list", lambda values: values.ravel().tolist()):
        time = seconds(lambda prepare=prepare: theirs(prepare))
        print(f"tf.train.FloatList of {name:<10} {1000 * time:6.1f} ms, {time / own:.0f}x as long")
