"""A program that reads TFRecord shards with TensorFlow alone."""

import glob
from pathlib import Path

from gridshard.layouts.manifest import Manifest


def plain_reader_lines(folder: Path, manifest: Manifest) -> list[str]:
    split = manifest.usual_split()
    spec, decoding = [], []
    for name, feature in manifest.features_of(split).items():
        shape = list(feature.shape)
        stored = "[], tf.string" if feature.encoding == "bytes" else f"{shape}, tf.{feature.dtype}"
        spec.append(f"    {name!r}: tf.io.FixedLenFeature({stored}),")
        if feature.encoding == "bytes":
            raw = f"tf.io.decode_raw(batch[{name!r}], tf.{feature.stored_dtype or feature.dtype})"
            raw = f"tf.cast({raw}, tf.{feature.dtype})" if feature.stored_dtype else raw
            decoding.append(f"    batch[{name!r}] = tf.reshape({raw}, {[-1, *shape]})")
    codec = "" if manifest.compression == "none" else manifest.compression.upper()
    pattern = f"{glob.escape(str(folder / split))}.?????-of-?????.tfrecords"
    return [
        "import glob",
        "import tensorflow as tf",
        "",
        "FEATURES = {",
        *spec,
        "}",
        "",
        "def parse(records):",
        "    batch = tf.io.parse_example(records, FEATURES)",
        *decoding,
        "    return batch",
        "",
        f"paths = sorted(glob.glob({pattern!r}))",
        f"records = tf.data.TFRecordDataset(paths, {codec!r}, num_parallel_reads=tf.data.AUTOTUNE)",
        "batches = records.batch(32).map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)",
    ]
