"""A program that reads TFRecord shards with TensorFlow alone."""

import glob
from pathlib import Path

from gridshard.layouts.manifest import Manifest


def plain_reader_lines(folder: Path, manifest: Manifest) -> list[str]:
    split = manifest.usual_split()
    spec, decoding = [], []
    for name, each in manifest.features_of(split).items():
        shape = list(each.shape)
        stored = "[], tf.string" if each.encoding == "bytes" else f"{shape}, tf.{each.dtype}"
        spec.append(f"    {name!r}: tf.io.FixedLenFeature({stored}),")
        if each.encoding == "bytes":
            raw = f"tf.io.decode_raw(batch[{name!r}], tf.{each.stored_dtype or each.dtype})"
            raw = f"tf.cast({raw}, tf.{each.dtype})" if each.stored_dtype else raw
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
