"""Epochs as a `tf.data.Dataset`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from gridshard.layouts.samples import Samples
from gridshard.loading.order import Epoch
from gridshard.loading.prefetch import Prefetch
from gridshard.sampling.recipe import Feature


def to_tensorflow(samples: Samples, first: Epoch, prefetch: Prefetch, epochs: int | None) -> Any:
    """Each pass chains the next `epochs` epochs, or endless ones if that is None.

    Only the very first epoch begins at its `start`.
    """
    whole, done = replace(first, start=0), 0  # `done` counts the epochs of earlier passes

    def length(start: Epoch) -> int:
        is_endless = epochs is None and len(whole)
        return tf.data.INFINITE_CARDINALITY if is_endless else len(start) + ((epochs or 1) - 1) * len(whole)

    def count_pass(before: np.ndarray) -> np.ndarray:
        nonlocal done
        done = int(before) + (epochs or 1)
        return before

    def one_pass(start: Epoch, before: Any) -> Any:
        def after_first_batch(before: Any) -> Any:
            rest = _batches(samples, start, prefetch, before, range(1, len(start)))
            if epochs != 1 and len(whole):
                later = tf.data.Dataset.range(before + 1, before + (epochs or 2**62))
                rest = rest.concatenate(
                    later.flat_map(lambda n: _batches(samples, whole, prefetch, n, range(len(whole))))
                )
            return rest.prefetch(prefetch.group)

        # The pass counts only once its second batch is asked for, so nothing may read ahead across this join.
        counted = _called(count_pass, before).flat_map(after_first_batch)
        return _batches(samples, start, prefetch, before, range(len(start))[:1]).concatenate(counted)

    passes = _called(lambda _: np.int64(done), tf.constant(0, tf.int64))
    dataset = passes.flat_map(lambda before: one_pass(whole, before))
    if first.start:
        is_resumed = passes.map(lambda before: tf.cast(before == 0, tf.int64))
        choices = [dataset, one_pass(first, tf.constant(0, tf.int64))]
        # `take` gives nothing for 0, and everything for -1.
        dataset = is_resumed.flat_map(lambda n: choices[0].take(n - 1).concatenate(choices[1].take(-n)))
    options = tf.data.Options()
    if first.world_size > 1:  # a distribution strategy would divide this rank's share again
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    options.experimental_optimization.apply_default_optimizations = False  # they only delay the first batch
    options.experimental_optimization.inject_prefetch = False
    options.autotune.enabled = False  # it would size its buffers by the machine's memory
    if length(first) == length(whole):
        return dataset.apply(tf.data.experimental.assert_cardinality(length(whole))).with_options(options)
    # The resumed pass is shorter than the later ones, and a graph can state only one length.
    dataset = dataset.with_options(options)
    dataset.cardinality = lambda: tf.constant(length(whole if done else first), tf.int64)
    return dataset


def _called(function: Callable[[np.ndarray], Any], number: Any) -> Any:
    """A dataset of one int64: what `function` makes of `number` at the moment when that is asked for."""
    return tf.data.Dataset.from_tensors(number).map(
        lambda tensor: tf.ensure_shape(tf.numpy_function(function, [tensor], tf.int64), ())
    )


def _batches(samples: Samples, epoch: Epoch, prefetch: Prefetch, later: Any, numbers: range) -> Any:
    """Return some batches of the epoch that comes `later` epochs after `epoch`.

    It maps over batch numbers, not a generator, so it runs on several threads and can be iterated again.
    """
    features, size = samples.features, epoch.batch_size
    dtypes = [tf.as_dtype(feature.dtype) for feature in features.values()]

    def grouped(first: int, end: int, group: int, length: int) -> Any:
        """Batches `first` to `end`, of `length` samples each, read `group` at a time."""

        def read_group(later: np.ndarray, start: np.ndarray) -> list[np.ndarray]:
            own = replace(epoch, epoch=epoch.epoch + int(later)) if later else epoch
            batch = prefetch.read(samples, own.positions(int(start), min(group, end - int(start))))
            return [
                values.reshape(-1, length, *values.shape[1:]) if group > 1 else values
                for values in batch.values()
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
    end = min(full, numbers.stop)
    dataset = grouped(min(numbers.start, end), end, prefetch.group, size)
    # The short batch is joined on even where it is not wanted, so that all parts have one shape.
    return dataset.concatenate(grouped(full, full + (full in numbers), 1, rest)) if rest else dataset


def feature_spec(features: Mapping[str, Feature]) -> dict[str, Any]:
    return {
        name: tf.io.FixedLenFeature([], tf.string)
        if feature.encoding == "bytes"
        else tf.io.FixedLenFeature(feature.shape, tf.as_dtype(feature.dtype))
        for name, feature in features.items()
    }
