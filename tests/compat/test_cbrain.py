"""CBRAIN's `DataLoader`, against records that stock TensorFlow writes and reads."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import netCDF4
import numpy as np
import pytest
from support import as_tensorflow_reads, noise, refused, same, warned, write

from gridshard.compat.cbrain import DataLoader

T, Q, PS, LAND = noise(5, 3, 4, 2, 6), noise(5, 3, 4, 2, 6, seed=1), noise(5, 3, 2, 6, seed=2), noise(2, 6)
DATES = [f"0000-01-0{day}-00000" for day in range(1, 6)]
_LAT, _LON, _LEV = (
    np.float32([[75], [-75]]),
    np.arange(6, dtype="f4") * 60,
    np.float32([1, 2, 3, 4])[:, None, None],
)
X = np.stack(
    np.broadcast_arrays(T, PS[:, :, None], _LAT, _LON, _LEV, LAND), 2
)  # (day, step, variable, lev, lat, lon)
Y = (Q * np.float32(2.5e6) / np.float32(1000))[:, :, None]


def write_day(day, steps=3, prefix="cam2.h1"):
    variables = {
        "TBP": T[day, :steps].astype("f8"),
        "SPDQ": Q[day, :steps],
        "PS": PS[day, :steps],
        "LAND": LAND,
    }
    return write(
        f"raw/{prefix}.{DATES[day]}.nc",
        variables,
        extra={"lev": ([1.0, 2, 3, 4], {})},
        format="NETCDF3_CLASSIC",
    )


@pytest.fixture(autouse=True)
def days(in_a_folder_of_its_own):
    for day in range(5):
        write_day(day)


def loader(folder="raw", missing="error", **keys):
    config = {
        "input_names": "TBP,PS,lat,lon,lev,LAND",
        "output_names": "SPDQ",
        "convert_units": True,
        "epoch": 1,
    }
    config |= {"nlevs_imposed": 0, "frac_train": 0.7, "batch_size": 12, "randomize": False, "is_train": True}
    return DataLoader(folder, SimpleNamespace(**config | keys), missing=missing)


def served(made):
    return [np.concatenate(each) for each in zip(*made.get_inputs(), strict=True)]


def as_columns(fields, levels=4):
    surface_first = fields[:, :, :, ::-1][:, :, :, :levels]
    return surface_first.transpose(0, 1, 4, 5, 2, 3).reshape(-1, fields.shape[2], levels, 1)


def test_records_and_batches():
    with loader(nlevs_imposed=3) as made:
        made.makeTfRecords()
    (record,) = as_tensorflow_reads([f"data/tfRecords/{DATES[1]}/t02_c.tfrecords"], "")
    assert record == {"X": [X[1, 2].tobytes()], "Y": [Y[1, 2].tobytes()]}
    assert (made.NumBatch, made.n_lat, made.n_lon, made.n_lev, made.outputNames) == (12, 2, 6, 3, ["SPDQ"])
    assert made.get_inputs().element_spec[0].shape == (12, 6, 3, 1)
    shutil.rmtree("raw")
    for found, fields in zip(served(made), (X, Y), strict=True):
        same(found, as_columns(fields[:4], 3))
    same(served(loader(is_train=False))[1], as_columns(Y[4:]))


def test_each_epoch_is_shuffled_anew():
    made = loader(randomize=True, epoch=2, random_seed=123)
    made.makeTfRecords()
    rows = np.concatenate(served(made), 1).reshape(2, 144, -1)
    expected = np.concatenate([as_columns(X[:4]), as_columns(Y[:4])], 1).reshape(144, -1)
    assert sorted(rows[0].tolist()) == sorted(rows[1].tolist()) == sorted(expected.tolist())
    assert rows[0].tolist() != rows[1].tolist()


def test_graph_mode_gives_two_tensors():
    import tensorflow as tf

    (made := loader()).makeTfRecords()
    with tf.Graph().as_default(), tf.compat.v1.Session() as running:
        _, targets = made.get_inputs()
        same(running.run(targets), as_columns(Y)[:12])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_records_of_the_script_are_found_through_its_folder_module(dtype, monkeypatch):
    import tensorflow as tf

    folders = {
        "trainingDataDir": "unused/",
        "trainingDataDirRaw": "raw/cam2",
        "trainingDataDirTFRecords": "old/",
    }
    monkeypatch.setitem(sys.modules, "folderDefs", SimpleNamespace(__spec__=None, **folders))
    for day, step in np.ndindex(5, 3):
        Path("old", DATES[day]).mkdir(parents=True, exist_ok=True)
        values = {"X": X[day, step], "Y": Y[day, step]}
        features = {
            name: {"bytes_list": {"value": [each.astype(dtype).tobytes()]}} for name, each in values.items()
        }
        with tf.io.TFRecordWriter(f"old/{DATES[day]}/t0{step}_c.tfrecords") as writer:
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    same(served(loader("unused/"))[0], as_columns(X[:4]))
    with pytest.raises(tf.errors.OpError, match=r"_c.tfrecords.*other variables"):
        served(loader("unused/", input_names="TBP"))


def test_days_of_unequal_length():
    write_day(4, steps=1)
    loader().makeTfRecords()
    assert [loader(is_train=each).Nsamples for each in (True, False)] == [144, 12]


def test_missing_values():
    with netCDF4.Dataset(f"raw/cam2.h1.{DATES[0]}.nc", "a") as file:
        file["PS"][1, 0, 0] = np.ma.masked
    with refused(DATES[0], "'PS'", "step 1", "skip"):
        loader().makeTfRecords()
    with refused("unfinished"):
        loader().get_inputs()
    (made := loader(missing="fill")).makeTfRecords()
    assert served(made)[0][12, 1].tolist() == [[0]] * 4
    with refused("0 for missing"):
        loader().get_inputs()
    (made := loader(missing="skip")).makeTfRecords()
    same(served(made)[0], np.delete(as_columns(X[:4]), range(12, 24), 0))


def test_refusals():
    with refused("makeTfRecords"):
        loader().get_inputs()
    with refused("'TBp'", "'TBP'"):
        loader(input_names="TBp")
    with refused("nowhere*.nc"):
        loader("nowhere")
    with refused("none for validation"):
        loader(frac_train=0.95, is_train=False).get_inputs()
    loader().makeTfRecords()
    with refused("convert_units=True", "convert_units=False"):
        loader(convert_units=False)
    with warned("TAP"), refused("TAP"):
        loader(input_names="TAP")
    write_day(0, prefix="cam2.h0")
    with refused("h0", "h1"):
        loader()
