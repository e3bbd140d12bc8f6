"""`DataSampler`, against the formulas that AtmoDist's readers rely on."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import as_tensorflow_reads, close, log1p, noise, refused, warned

from gridshard.compat import atmodist
from gridshard.compat.atmodist import DataSampler

RAW = noise(2, 14, 36, 72) * np.float32(3e-5)


@pytest.fixture(autouse=True)
def source(in_a_folder_of_its_own):
    save("ds_train_1979.hdf5", RAW.astype("f8"))


def save(path, values):
    with h5py.File(path, "w") as file:
        file["data"] = values


def sampler(mode="rplearn", outfile="out.{}.tfrecords", **keys):
    keys = {"patch_size": [8, 12], "n_patches": 30, "T_max": 3, "n_files": 2} | keys
    return DataSampler(mode, "ds_train_1979.hdf5", outfile, **keys)


def records(codec="ZLIB"):
    return [
        {key: value for key, (value,) in each.items()}
        for each in as_tensorflow_reads(Path().glob("out*.tfrecords"), codec)
    ]


def built_in(values):
    z = (values - [1.9464334e-08, 2.0547947e-07]) / [2.8568757e-05, 5.081943e-05]
    return (np.sign(z) * np.log1p(0.2 * np.abs(z)) - [0.0008821452, 0.00032483143]) / [0.15794525, 0.16044095]


FRAMES = built_in(RAW.transpose(1, 2, 3, 0))


def floats(content, *shape):
    return np.frombuffer(content, "<f4").reshape(shape)


@pytest.mark.parametrize("lat_range, centres", [((0, 180), range(4, 33)), ((30, 60), range(6, 12))])
def test_pairs(lat_range, centres):
    import tensorflow as tf

    made = sampler(lat_range=lat_range, long_range=(320, 360))
    made.run()
    found, places = records(), set()
    assert (made.N, made.n_processed, len(found), len(found[0])) == (14, 11, 330, 12)
    assert len({each["index"] for each in found[:10]}) > 3 and {each["label"] for each in found} == {1, 2, 3}
    for each in found:
        row, col = round(each["lat_start"] / 5), round(each["long_start"] / 5)
        places.add((row + 4, col))
        assert (each["lat_end"], each["long_end"]) == pytest.approx((5 * row + 40, 5 * col + 60))
        for name, step in ("patch1", each["index"]), ("patch2", each["index"] + each["label"]):
            close(
                floats(each[name], 8, 12, 2),
                FRAMES[step, row : row + 8].take(range(col, col + 12), 1, mode="wrap"),
            )
    assert [set(each) for each in zip(*places, strict=True)] == [set(centres), set(range(64, 72))]
    parsed = atmodist.parse_samples(next(iter(tf.data.TFRecordDataset("out.0.tfrecords", "ZLIB").batch(500))))
    assert set(parsed) == set(atmodist.rplearn_features) == set(found[0])
    assert parsed["label"].numpy().tolist() == [each["label"] for each in found[:180]]


def test_the_seed_fixes_the_bytes():
    contents = []
    for seed in 0, 0, 1:
        sampler(seed=seed).run()
        contents.append(Path("out.1.tfrecords").read_bytes())
    assert contents[0] == contents[1] != contents[2]


def test_whole_frames_for_super_resolution():
    import tensorflow as tf

    sampler("stengel-train", patch_size=(-2, -2), n_patches=0, shuffle=False, gzip=False, K=5).run()
    found = records("")
    assert set(found[0]) == {"index", "data_LR", "h_LR", "w_LR", "data_HR", "h_HR", "w_HR", "c"}
    close([floats(each["data_HR"], 36, 72, 2) for each in found], FRAMES)
    close(
        [floats(each["data_LR"], 8, 15, 2) for each in found],
        tf.nn.avg_pool2d(np.float32(FRAMES), 5, 5, "SAME"),
    )


def test_evaluation_records_hold_the_unpooled_field():
    made = sampler(
        "stengel-eval", "out.tfrecords", n_patches=0, n_files=1, lat_range=(10, 90), long_range=(0, 180)
    )
    made.preprocess = lambda patch: 2 * patch  # as a subclass might
    made.run()
    for each in records():
        assert (each.pop("h_LR"), each.pop("w_LR"), each.pop("c"), set(each)) == (
            16,
            36,
            2,
            {"index", "data_LR"},
        )
        assert each["data_LR"] == (2 * RAW[:, each["index"], 2:18, :36]).transpose(1, 2, 0).tobytes()


def test_fitted_statistics_are_saved_and_reused():
    made = sampler("stengel-eval", None, n_patches=0)
    made.mean, made.alpha = None, 0.5
    made.run()
    train = RAW.swapaxes(0, 1)
    expected = log1p(train, train, 0.5).transpose(0, 2, 3, 1)
    close(made.preprocess(RAW.transpose(1, 2, 3, 0)), expected, 1e-4)
    assert len(list(Path().glob("sr_train_1979.*.tfrecords"))) == 2
    assert json.loads(Path("sr_train_1979.moments.json").read_text())["alpha"] == 0.5
    save("ds_eval.hdf5", 3 * RAW)
    other = DataSampler("stengel-eval", "ds_eval.hdf5", None, (2, 2), 0)
    other.mean = None
    with warned("load_moments"):
        other.calc_moments()
    other.load_moments("sr_train_1979.moments.json")
    other.calc_moments()
    close(other.preprocess(RAW.transpose(1, 2, 3, 0)), expected, 1e-4)


@pytest.mark.parametrize("cleared", ["mean", "std", "mean_log1p", "std_log1p"])
def test_what_depends_on_a_cleared_statistic_is_fitted_too(cleared):
    made = sampler()
    for made.alpha in 0.2, 2:
        setattr(made, cleared, None)
        made.calc_moments()
        found = made.preprocess(RAW.transpose(1, 2, 3, 0)).astype("f8")
        close([found.mean((0, 1, 2)), found.std((0, 1, 2))], [[0, 0], [1, 1]], 1e-4)


def test_the_switches():
    made = sampler()
    made.log1p_norm = False
    close(made.preprocess(np.ones((1, 2))), [[1, 1]])
    made.z_norm, made.mean, made.std = True, [1, 2], [2, 4]
    close(made.preprocess(np.ones((1, 2))), [[0, -0.25]])
    made.log1p_norm = True
    with refused("mean_log1p", "None"):
        made.calc_moments()


def test_a_regional_grid_does_not_wrap():
    sampler(periodic=False).run()
    assert max(each["long_end"] for each in records()) == 360


@pytest.mark.parametrize(
    "keys, values, words",
    [
        ({"outfile": "out.tfrecords"}, RAW, ["{}"]),
        ({"outfile": "ds_train_1979.hdf5", "n_files": 1}, RAW, ["input"]),
        ({"T_max": None}, RAW, ["T_max"]),
        ({"T_max": 14}, RAW, ["T_max", "15 steps"]),
        ({"patch_size": (3, 4)}, RAW, ["even"]),
        ({"mode": "stengel"}, RAW, ["stengel-"]),
        ({"lat_range": (-60, 60)}, RAW, ["lat_range", "0 to 180"]),
        ({"lat_range": (0, 10)}, RAW, ["8 x 12"]),
        ({}, RAW[:1], ["1 channels", "None"]),
        ({}, np.where(RAW > 1e-4, np.nan, RAW), ["ds_train_1979.hdf5", "missing"]),
    ],
)
def test_refusals_leave_nothing(keys, values, words):
    save("ds_train_1979.hdf5", values)
    with refused(*words):
        sampler(**keys).run()
    assert [path.name for path in Path().iterdir()] == ["ds_train_1979.hdf5"]
