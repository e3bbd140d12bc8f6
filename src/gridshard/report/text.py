"""A dataset in a few lines, and the code that loads it."""

import glob
from pathlib import Path

from gridshard.records.manifest import Manifest, file_entries
from gridshard.units import size_text


def dataset_size(manifest: Manifest) -> str:
    return size_text(sum(each["bytes"] for each in file_entries(manifest)))


def shape_text(feature: Manifest) -> str:
    return f"({', '.join(str(n or 'members') for n in feature['shape'])})"


def dataset_lines(folder: Path, manifest: Manifest) -> list[str]:
    arrays = (f"{name} {shape_text(each)}" for name, each in manifest["features"].items() if each["shape"])
    lines = [f"{folder}: {manifest['kind']}, {dataset_size(manifest)}; {', '.join(arrays)}"]
    for name, split in manifest["splits"].items():
        line = f"  {name}: {split['samples']:,} {counted(manifest)} from {' to '.join(split['period'])}"
        if "shards" in split:
            line += f", in {len(split['shards'])} shard{'s' * (len(split['shards']) != 1)}"
        lines.append(
            line + "".join(f"; {count:,} dropped ({why})" for why, count in split["dropped"].items())
        )
    return lines


def counted(manifest: Manifest) -> str:
    """What the manifest's `samples` are."""
    return "steps of columns" if manifest["kind"] == "columns" else "samples"


def usual_split(manifest: Manifest) -> str:
    return "train" if "train" in manifest["splits"] else next(iter(manifest["splits"]))


def loading_lines(folder: Path, manifest: Manifest) -> list[str]:
    return [
        "import gridshard",
        f"data = gridshard.open({str(folder)!r}, split={usual_split(manifest)!r})",
        f"batch = next(data.batches({min(32, manifest['splits'][usual_split(manifest)]['samples'])}))"
        "  # or data.to_tensorflow, data.to_torch",
    ]


def tensorflow_lines(folder: Path, manifest: Manifest) -> list[str]:
    """A reader of TFRecord shards that needs no gridshard."""
    split = usual_split(manifest)
    spec, decoding = [], []
    for name, each in manifest["features"].items():
        shape = [n or manifest["splits"][split]["members"] for n in each["shape"]]
        stored = "[], tf.string" if each["encoding"] == "bytes" else f"{shape}, tf.{each['dtype']}"
        spec.append(f"    {name!r}: tf.io.FixedLenFeature({stored}),")
        if each["encoding"] == "bytes":
            raw = f"tf.io.decode_raw(batch[{name!r}], tf.{each['dtype']})"
            decoding.append(f"    batch[{name!r}] = tf.reshape({raw}, {[-1, *shape]})")
    codec = "" if manifest["compression"] == "none" else manifest["compression"].upper()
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
