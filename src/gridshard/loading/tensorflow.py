"""Epochs as a `tf.data.Dataset`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from gridshard.layouts.samples import Samples
from gridshard.loading.order import Epoch
from gridshard.loading.prefetch import Prefetch
from gridshard.sampling.recipe import Feature


def to_tensorflow(samples: Samples, first: Epoch, prefetch: Prefetch, epochs: int | None) -> Any:
    """Chain `epochs` epochs, or endless ones if it is None. Only the first begins at its `start`."""
    dataset = _epoch(samples, first, prefetch, 0)
    whole = replace(first, start=0)
    if epochs != 1 and len(whole):
        later = tf.data.Dataset.range(1, epochs or 2**62)
        dataset = dataset.concatenate(later.flat_map(lambda n: _epoch(samples, whole, prefetch, n)))
    endless = epochs is None and len(whole)
    length = tf.data.INFINITE_CARDINALITY if endless else len(first) + ((epochs or 1) - 1) * len(whole)
    options = tf.data.Options()
    if first.world_size > 1:  # a distribution strategy would divide this rank's share again
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    options.experimental_optimization.apply_default_optimizations = False  # they only delay the first batch
    options.autotune.enabled = False  # it would size its buffers by the machine's memory
    counted = dataset.apply(tf.data.experimental.assert_cardinality(length))
    return counted.prefetch(prefetch.group).with_options(options)


def _epoch(samples: Samples, epoch: Epoch, prefetch: Prefetch, later: Any) -> Any:
    """Return the epoch that comes `later` epochs after `epoch`.

    It maps over batch numbers, not a generator, so it runs on several threads and can be iterated again.
    """
    features, size = samples.features, epoch.batch_size
    dtypes = [tf.as_dtype(each.dtype) for each in features.values()]

    def grouped(first: int, end: int, group: int, length: int) -> Any:
        """Batches `first` to `end`, of `length` samples each, read `group` at a time."""

        def read_group(later: np.ndarray, start: np.ndarray) -> list[np.ndarray]:
            own = replace(epoch, epoch=epoch.epoch + int(later)) if later else epoch
            batch = prefetch.read(samples, own.positions(int(start), min(group, end - int(start))))
            return [
                each.reshape(-1, length, *each.shape[1:]) if group > 1 else each for each in batch.values()
            ]

        def tensors(start: Any) -> dict[str, Any]:
            found = tf.numpy_function(read_group, [later, start], dtypes, stateful=False)
            return {
                name: tf.ensure_shape(tensor, (*[None] * (group > 1), length, *features[name].shape))
                for name, tensor in zip(features, found, strict=True)
            }

        starts = tf.data.Dataset.range(first, end, group)
        groups = starts.map(tensors, num_parallel_calls=prefetch.concurrent_groups, deterministic=True)
        # These slices share the group's memory, where `unbatch` would copy each.
        return groups.flat_map(tf.data.Dataset.from_tensor_slices) if group > 1 else groups

    full, rest = divmod(epoch.samples, size)
    dataset = grouped(0, full, prefetch.group, size)
    return dataset.concatenate(grouped(full, full + 1, 1, rest)) if rest else dataset


def feature_spec(features: Mapping[str, Feature]) -> dict[str, Any]:
    return {
        name: tf.io.FixedLenFeature([], tf.string)
        if each.encoding == "bytes"
        else tf.io.FixedLenFeature(each.shape, tf.as_dtype(each.dtype))
        for name, each in features.items()
    }
