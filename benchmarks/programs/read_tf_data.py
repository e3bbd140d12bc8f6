"""The pipeline of TensorFlow's performance guide: parallel interleave, parsing by batch, and prefetching."""

import json
import sys
from pathlib import Path

import tensorflow as tf
from epochs import report

folder, feature, count = sys.argv[1:]
manifest = json.loads(Path(folder, "manifest.json").read_text())
features, codec = manifest["features"], {"zlib": "ZLIB", "none": ""}[manifest["compression"]]
spec = {
    name: tf.io.FixedLenFeature([], tf.string if described["shape"] else described["dtype"])
    for name, described in features.items()
}


def parse(records):
    batch = tf.io.parse_example(records, spec)
    for name, feature in features.items():
        if feature["shape"]:
            batch[name] = tf.reshape(tf.io.decode_raw(batch[name], tf.float32), [-1, *feature["shape"]])
    return batch


batches = (
    tf.data.Dataset.list_files(f"{folder}/train.*.tfrecords")
    .interleave(
        lambda path: tf.data.TFRecordDataset(path, codec),
        num_parallel_calls=tf.data.AUTOTUNE,
        deterministic=False,
    )
    .shuffle(256)
    .batch(32)
    .map(parse, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)
    .prefetch(tf.data.AUTOTUNE)
)
report(lambda _: batches, int(count), lambda batch: batch[feature])
