"""NERSC's loader."""

import pickle
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from support import noise, refused, same

from gridshard.compat.nersc import ERA5Dataset, get_data_loader

YEARS = [noise(10, 4, 5, 8), noise(12, 4, 5, 8, seed=1)]
MEANS, STDS = np.random.default_rng(0).uniform(1, 2, (2, 1, 5, 1, 1))


@pytest.fixture(autouse=True)
def files(in_a_folder_of_its_own):
    Path("train").mkdir()
    for year, values in enumerate(YEARS, 1979):
        save(year, values)
    np.save("means.npy", MEANS)
    np.save("stds.npy", STDS)


def save(name, values):
    with h5py.File(f"train/{name}.h5", "w") as file:
        file["fields"] = values


def params(**keys):
    given = {"dt": 2, "n_in_channels": 3, "n_out_channels": 2, "img_size": [4, 7], "local_batch_size": 4}
    given |= {"global_means_path": "means.npy", "global_stds_path": "stds.npy", "num_data_workers": 0}
    return SimpleNamespace(**given | {"limit_nsamples": None, "limit_nsamples_val": None} | keys)


def normalized(values):
    """Rounded to float32 twice."""
    return np.float32(np.float32(values[:, :, :4, :7] - MEANS[:, :4]) / STDS[:, :4])


INPUTS = np.concatenate([normalized(each)[:-2, :3] for each in YEARS])
TARGETS = np.concatenate([normalized(each)[2:, :2] for each in YEARS])


def positions(loader):
    return [
        int(np.flatnonzero(INPUTS[:, 0, 0, 0] == each[0, 0, 0].item())[0]) for x, _ in loader for each in x
    ]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_validation_is_ordered_and_complete():
    loader, dataset = get_data_loader(params(num_data_workers=2), "train", False, False)
    same(pickle.loads(pickle.dumps(dataset))[-1][1].numpy(), dataset[17][1])
    assert (len(loader), dataset.years) == (5, [1979, 1980])
    for found, expected in zip(zip(*loader, strict=True), (INPUTS, TARGETS), strict=True):
        same(np.concatenate(found), expected)


def test_training_is_shuffled_and_limited():
    loader, _, sampler = get_data_loader(params(limit_nsamples=17), "train", False, True)
    found = positions(loader)
    assert sampler is None and len(set(found)) == 16 and max(found) < 17 and found != sorted(found)


def test_model_parallel_shards():
    epochs = []
    for epoch in 0, 1:
        epochs.append([])
        for shard in 0, 1, 2:
            loader, _, sampler = get_data_loader(
                params(data_num_shards=3, data_shard_id=shard, local_batch_size=3), "train", True, True
            )
            sampler.set_epoch(epoch)
            epochs[-1] += positions(loader)
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(18)) and epochs[0] != epochs[1]
    with refused("data_shard_id"):
        get_data_loader(params(data_num_shards=3), "train", True, True)


def test_legacy_indexing():
    dataset = ERA5Dataset(params(legacy_indexing=True), "train", True)
    assert len(dataset) == 22
    same(np.stack([dataset[n][0] for n in range(10)]), INPUTS[[2, 3, 2, 3, 4, 5, 6, 7, 2, 3]])


def test_integers_and_odd_names():
    save("a", values := np.arange(480, dtype="i2").reshape(3, 4, 5, 8))
    same(ERA5Dataset(params(), "train", True)[-1][1].numpy(), normalized(values)[2, :2])


def test_refusals():
    with refused("no .h5"):
        ERA5Dataset(params(), ".", True)
    with refused("1979.h5", "img_size"):
        ERA5Dataset(params(img_size=[6, 8]), "train", True)
    save(1981, np.full((3, 4, 5, 8), np.nan))
    with refused("1981.h5", "step 0"):
        ERA5Dataset(params(), "train", True)[18]
    np.save("stds.npy", STDS * np.arange(5)[:, None, None])
    with refused("stds.npy", "channel 0"):
        ERA5Dataset(params(), "train", True)
