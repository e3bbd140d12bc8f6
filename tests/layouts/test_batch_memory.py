"""A batch's memory is used again, but only once nothing refers to it."""

import numpy as np
import pytest
import tensorflow as tf
import torch
from support import build, config, noise, same, windows, write

import gridshard
from gridshard.layouts.batch_memory import BatchMemory

SHAPE = (2, 1024, 1024)


@pytest.mark.parametrize(
    "kept", [lambda a: a[1, ::2].T, torch.from_numpy, memoryview, lambda a: a.view("u1")[0]]
)
def test_a_block_is_lent_again_only_after_its_last_user(kept):
    memory = BatchMemory()
    first = memory.empty(SHAPE, "f4")
    address, user = first.ctypes.data, kept(first)
    del first
    second = memory.empty(SHAPE, "f4")
    assert second.ctypes.data != address
    del user
    other = np.empty(SHAPE, "f4")  # it would get the block, had that been freed
    assert memory.empty(SHAPE, "f4").ctypes.data == address != other.ctypes.data


def test_batches_that_are_kept_keep_their_values():
    write("a.nc", {"a": (values := noise(8, 720, 1440))})
    build(config(windows(format="memmap", normalize={"method": "none"})))
    data = gridshard.open("results/datasets/d")
    for batches in data.batches(1, False), data.to_torch(1, False), data.to_tensorflow(1, False):
        kept = [
            tf.identity(batch["x"])[0] if tf.is_tensor(batch["x"]) else batch["x"][0] for batch in batches
        ]
        same(np.stack(kept).reshape(values.shape), values)
