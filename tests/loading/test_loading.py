"""Batches, in NumPy, TensorFlow and PyTorch, against what stock TensorFlow reads from the shards."""

import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support import (
    as_tensorflow_reads,
    build,
    close,
    config,
    flip,
    noise,
    pairs,
    refused,
    same,
    windows,
    write,
)

import gridshard
from gridshard.layouts.tfrecord.samples import TFRecordSamples
from gridshard.loading import columns, prefetch

RAW = noise(30, 3, 6, 12)
FOLDER = Path("results/datasets/d")
COLUMNS = {"kind": "columns", "inputs": ["a", "lat"], "targets": ["a"], "normalize": {"method": "zscore"}}
KINDS = {
    "pairs": pairs(),
    "superres": {"kind": "superres", "patch": [5, 6], "per_step": 2, "factor": 2},
    "windows": windows({"x": {"offsets": [-1, 0]}, "y": {"offsets": [1, 2], "reduce": "sum"}}, shuffle=True),
    "columns": COLUMNS,
}
ORDER = {"seed": 3, "epoch": 2, "rank": 1, "world_size": 2, "start": 5}


def opened(dataset=None, **keys):
    values = RAW.copy()
    values[3, 1, 2, 4] = np.nan
    write("a.nc", {"a": values}, extra={"lev": ([1, 2, 3], {})})
    build(config((dataset or pairs()) | keys, missing="fill") | {"block_size": "10KB"})
    return gridshard.open(FOLDER)


def joined(found):
    found = list(found)
    return {name: np.concatenate([np.asarray(batch[name]) for batch in found]) for name in found[0]}


def assert_same_batches(found, expected):
    found, expected = list(found), list(expected)
    assert len(found) == len(expected) > 0
    for one, other in zip(found, expected, strict=True):
        assert set(one) == set(other)
        for name in other:
            np.testing.assert_array_equal(np.asarray(one[name]), other[name], strict=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("compression, codec", [("zlib", "ZLIB"), ("gzip", "GZIP"), ("none", "")])
def test_batches_hold_what_tensorflow_reads(kind, compression, codec, monkeypatch):
    monkeypatch.setattr(TFRecordSamples, "part_bytes", 5000)
    opened(KINDS[kind], compression=compression, shards=3)
    found = joined(gridshard.open(FOLDER, records=True).batches(7, shuffle=False))
    for n, record in enumerate(records := as_tensorflow_reads(FOLDER.glob("*.tfrecords"), codec)):
        assert set(record) == set(found)
        for name, (value,) in record.items():
            assert (found[name][n].tobytes() if isinstance(value, bytes) else found[name][n]) == value
    assert len(records) == len(found["index"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_memmap_gives_the_batches_of_tfrecords(kind):
    expected = list(opened(KINDS[kind]).batches(7, **ORDER))
    assert_same_batches(opened(KINDS[kind], format="memmap").batches(7, **ORDER), expected)


@pytest.mark.parametrize("group_bytes, ahead_bytes", [(1, 1), (1, 10**9), (20_000, 10**9)])
def test_prefetching_changes_nothing(group_bytes, ahead_bytes, monkeypatch):
    data = opened()
    expected = list(data.batches(4, threads=1, remainder="keep", **ORDER))
    monkeypatch.setattr(prefetch, "_GROUP_BYTES", group_bytes)
    monkeypatch.setattr(prefetch, "_AHEAD_BYTES", ahead_bytes)
    monkeypatch.setattr(TFRecordSamples, "part_bytes", 1)
    assert_same_batches(data.batches(4, threads=5, remainder="keep", **ORDER), expected)
    assert_same_batches(data.to_tensorflow(4, threads=5, remainder="keep", **ORDER), expected)


def test_reading_ahead_is_bounded():
    write("a.nc", {"a": noise(100, 128, 256)})
    build(config(windows({"x": {"offsets": list(range(16))}}, format="memmap")))
    tracemalloc.start()
    total = sum(batch["x"].nbytes for batch in gridshard.open(FOLDER).batches(1, threads=2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < total / 5


def test_a_sample_of_columns_is_one_column(monkeypatch):
    monkeypatch.setattr(columns, "_POOL_RECORDS", 4)
    data = opened(COLUMNS)
    found = joined(data.batches(50, remainder="keep"))
    assert len(data) == len(set(zip(found["index"], found["row"], found["col"], strict=True))) == 30 * 72
    assert len(set(found["index"][:288])) == 4
    physical, valid = data.denormalize("X", found["X"]), found["X_mask"][:, 0] == 1
    close(physical[:, 0][valid], RAW[found["index"], :, found["row"], found["col"]][valid])
    close(physical[:, 1, 2], np.linspace(75, -75, 6)[found["row"]])
    assert (~valid).sum() == 1
    record = gridshard.open(FOLDER, records=True)[2]
    same(data[2 * 72 + 15]["X"], record["X"][:, :, 1, 3])
    same(data.denormalize("X", record["X"])[:, :, 1, 3], data.denormalize("X", data[2 * 72 + 15]["X"]))


@pytest.mark.parametrize("remainder, first", [("drop", 4), ("pad", 4), ("keep", None)])
def test_tensorflow(remainder, first):
    data = opened()
    found = data.to_tensorflow(4, remainder=remainder, **ORDER)
    expected = list(data.batches(4, remainder=remainder, **ORDER))
    assert found.element_spec["patch1"].shape.as_list() == [first, 4, 6, 3] and len(found) == len(expected)
    next(iter(found))  # a look at one batch is no pass
    assert_same_batches(found, expected)
    for epoch in 3, 4:
        later = list(data.batches(4, remainder=remainder, **ORDER | {"epoch": epoch, "start": 0}))
        assert len(found) == len(later)
        assert_same_batches(found, later)
        expected += later
    assert_same_batches(data.to_tensorflow(4, remainder=remainder, epochs=3, **ORDER), expected)
    endless = data.to_tensorflow(4, remainder=remainder, epochs=None, **ORDER)
    assert_same_batches(endless.take(len(expected)), expected)


def test_the_feature_spec_parses_the_shards():
    import tensorflow as tf

    data = opened(shards=1)
    (raw,) = tf.data.TFRecordDataset(str(*FOLDER.glob("*.tfrecords")), "ZLIB").batch(1000)
    parsed, expected = tf.io.parse_example(raw, data.feature_spec()), joined(data.batches(9, shuffle=False))
    assert set(parsed) == set(expected)
    same(parsed["lat_end"].numpy(), expected["lat_end"])
    same(tf.io.decode_raw(parsed["patch2"], tf.float32).numpy().ravel(), expected["patch2"].ravel())


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind, context", [("pairs", None), ("columns", "fork"), ("windows", "spawn")])
def test_torch(kind, context, monkeypatch):
    import torch

    monkeypatch.setattr("gridshard.loading.shared_tensors._SENT_AS_BYTES", 5000)
    data = opened(KINDS[kind], format="memmap" if context == "spawn" else "tfrecord")
    size, workers = (
        len(data) // 8,
        {"num_workers": 2, "multiprocessing_context": context, "persistent_workers": True},
    )
    expected = list(data.batches(size, **ORDER))
    loader, state = data.to_torch(size, **ORDER, **workers if context else {}), torch.get_rng_state()
    assert isinstance(loader, torch.utils.data.DataLoader) and len(loader) == len(expected)
    assert len(loader.dataset) == len(data)
    assert_same_batches(found := list(loader), expected)
    assert type(found[0]) is dict and all(isinstance(each, torch.Tensor) for each in found[0].values())
    loader.sampler.set_epoch(7)
    assert_same_batches(loader, data.batches(size, **ORDER | {"epoch": 7, "start": 0}))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_a_pickle_holds_no_data_and_notices_a_rebuild(format):
    data = opened(format=format)
    expected, pickled = list(data.batches(4)), pickle.dumps(data)
    assert len(pickled) < 400 + len(str(FOLDER.resolve()))
    assert_same_batches(pickle.loads(pickled).batches(4), expected)
    opened(format=format, seed=1)
    with refused("rebuilt"):
        pickle.loads(pickled)


def test_an_unknown_split_lists_the_real_ones():
    opened()
    with refused("'valid'", "Choose from: train"):
        gridshard.open(FOLDER, "valid")


@pytest.mark.parametrize("harm", [flip, lambda path: os.truncate(path, path.stat().st_size - 30), os.remove])
@pytest.mark.parametrize(
    "keys, pattern",
    [
        ({}, "*.tfrecords"),
        ({"compression": "none"}, "*.tfrecords"),
        ({}, "index/*"),
        ({"format": "memmap"}, f"../../sources/s/store/{'?' * 20}.npy"),
        ({"format": "memmap"}, "../../sources/s/store/*.bands.npy"),
        ({"format": "memmap"}, "index/*plan*"),
    ],
)
def test_damage_is_named(keys, pattern, harm):
    opened(KINDS["windows"] | keys)
    harm(path := min(FOLDER.glob(pattern)))
    with refused(path.name):
        list(gridshard.open(FOLDER).batches(4, remainder="keep"))
    with refused(path.name):
        list(gridshard.open(FOLDER))


def test_damage_is_named_in_every_framework():
    data = opened(shards=1)
    flip(path := next(FOLDER.glob("*.tfrecords")))
    with pytest.raises(Exception, match=path.name):
        list(data.to_tensorflow(4))
    for workers in 0, 1:
        with pytest.raises(gridshard.GridshardError, match=path.name):
            list(data.to_torch(4, num_workers=workers))


def test_a_block_that_changes_after_it_was_read():
    data = opened(KINDS["windows"], format="memmap")
    list(data)
    flip(path := min(Path("results/sources/s/store").glob(f"{'?' * 20}.npy")))
    path.touch()
    with refused(path.name):
        list(data)


def test_only_the_rows_of_a_patch_are_checked():
    write("a.nc", {"a": noise(1, 96, 1024)})
    build(config(windows(patch=[24, 1024], stride=[24, 1024], format="memmap")))
    flip(
        next(Path("results/sources/s/store").glob(f"{'?' * 20}.npy"))
    )  # row 47, in the band of rows 32 to 47
    data = gridshard.open(FOLDER)
    same(
        np.concatenate([data[n]["x"][0] for n in (0, 2, 3)], 1),
        np.delete(noise(1, 96, 1024), range(24, 48), 1),
    )
    with refused("checksum"):
        data[1]


def test_a_sound_shard_in_the_place_of_another():
    opened(windows(), compression="none", shards=3)
    first, second, _ = sorted(FOLDER.glob("*.tfrecords"))
    assert first.stat().st_size == second.stat().st_size
    shutil.copy(first, second)
    with refused(second.name):
        list(gridshard.open(FOLDER).batches(4))


def test_more_shards_than_a_process_may_open_and_no_heavy_import():
    opened(per_step=10, shards=200)
    program = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
import gridshard
assert sum(len(batch["index"]) for batch in gridshard.open("{FOLDER}").batches(10)) == 280
assert not {{"xarray", "netCDF4", "h5py", "tensorflow", "torch"}} & set(sys.modules)
next(gridshard.open("{FOLDER}").batches(1))  # an unfinished epoch does not hold up the exit
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=100)


@pytest.mark.parametrize("workers", [0, 1])
def test_each_pass_over_a_torch_loader_is_the_next_epoch(workers):
    data = opened()
    loader = data.to_torch(4, epoch=2, start=8, num_workers=workers)
    next(iter(loader))  # a look at one batch is no pass
    for keys in {"epoch": 2, "start": 8}, {"epoch": 3}, {"epoch": 4}:
        expected = list(data.batches(4, **keys))
        assert len(loader) == len(expected)
        assert_same_batches(loader, expected)
    for _ in range(2):
        loader.sampler.set_epoch(9)
        assert_same_batches(loader, list(data.batches(4, epoch=9)))


def test_each_epoch_of_keras_fit_has_its_own_order():
    import keras
    import tensorflow as tf

    data, seen = opened(), []

    def noted(batch):
        rows = tf.numpy_function(lambda each: seen.append(each.tolist()) or each, [batch["col"]], tf.int64)
        inputs = tf.cast(tf.reshape(rows, (4, 1)), tf.float32)
        return inputs, inputs

    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(data.to_tensorflow(4).map(noted), epochs=3, verbose=0, shuffle=False)
    assert seen == [batch["col"].tolist() for epoch in range(3) for batch in data.batches(4, epoch=epoch)]


def test_a_torch_loader_has_a_dataset_and_an_iterator_like_any_other():
    torch = pytest.importorskip("torch")
    write("a.nc", {"a": (values := noise(6, 4, 6))})
    build(config(windows()))
    loader = gridshard.open("results/datasets/d").to_torch(4, remainder="keep")
    same(loader.dataset[-1]["x"][0, 0], values[-1])
    assert len(iter(loader)) == 2 and len(list(loader.dataset)) == 6
    (batch,) = torch.utils.data.DataLoader(torch.utils.data.Subset(loader.dataset, [4, 1]), 2)
    same(batch["x"][:, 0, 0].numpy(), values[[4, 1]])
