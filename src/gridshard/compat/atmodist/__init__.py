"""A replacement for AtmoDist's `data_tool.py`."""

from typing import Any

from gridshard.compat.atmodist.sampler import DataSampler

__all__ = ["DataSampler", "parse_samples", "rplearn_features"]

rplearn_features: dict[str, Any]  # made when it is asked for, so that writing shards needs no TensorFlow


def parse_samples(serialized: Any) -> dict[str, Any]:
    """Parse a batch of `rplearn` records with `rplearn_features`. The patches stay bytes.

    Args:
        serialized: A tensor of serialized records.

    Example:
        records = tf.data.TFRecordDataset(shards, compression_type="ZLIB")
        batches = records.batch(32).map(parse_samples)
    """
    import tensorflow as tf

    return tf.io.parse_example(serialized, __getattr__("rplearn_features"))


def __getattr__(name: str) -> Any:
    if name != "rplearn_features":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import tensorflow as tf

    from gridshard.compat.atmodist.records import FEATURES

    dtypes = {"int64": tf.int64, "bytes": tf.string, "float": tf.float32}
    spec = {key: tf.io.FixedLenFeature([], dtypes[encoding]) for key, encoding in FEATURES["rplearn"].items()}
    return globals().setdefault(name, spec)
