"""Each example, against its input as xarray or h5py reads it."""

import re
import runpy
from glob import glob
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray
import yaml
from grib_buckets import write_ecmwf, write_gfs, write_hrrr
from servers import serving
from support import ROOT, as_tensorflow_reads, build, close, log1p, patch_of, same, samples, zscore

import gridshard
from gridshard.config.load import load_config

pytestmark = pytest.mark.filterwarnings("error::gridshard.GridshardWarning")


def example(name):
    runpy.run_path(str(ROOT / "examples" / name / "make_input.py"))
    build(ROOT / "examples" / name / "config.yaml")


def joined(pattern, dim="time", **options):
    return xarray.concat(
        [xarray.load_dataset(path, **options) for path in sorted(glob(pattern))], dim, data_vars="minimal"
    )


def whole(path, name):
    with h5py.File(path) as file:
        return file[name][:]


def test_atmodist():
    example("atmodist")
    train, held = (
        whole(f"data/ds_{name}.hdf5", "data").swapaxes(0, 1) for name in ("train_1979_1998", "eval_2000_2005")
    )
    expected = log1p(held, train)
    assert [len(samples(*each)) for each in [("train", "rplearn"), ("eval", "rplearn"), ("train", "sr")]] == [
        820,
        340,
        1440,
    ]
    for each in samples("eval", "rplearn"):
        close(
            each["patch2"].transpose(2, 0, 1), patch_of(expected[each["index"] + each["label"]], each, 8, 8)
        )
    close(np.stack([each["data_HR"] for each in samples("eval", "sr_whole")]), expected.transpose(0, 2, 3, 1))


def test_cbrain():
    example("cbrain")
    day = xarray.load_dataset(max(glob("data/*.nc")), decode_times=False)
    assert (len(samples("train", "columns")), len(samples("valid", "columns"))) == (192, 48)
    for each in samples("valid", "columns"):
        step = day.isel(time=each["index"])
        names = ["TBP", "QBP", "PS", "lat", "SOLIN", "SHFLX", "LHFLX", "dTdt_adiabatic", "dQdt_adiabatic"]
        same(each["X"], [step[name].broadcast_like(step.TBP).transpose(*step.TBP.dims) for name in names])
        same(each["Y"], [step.SPDT, step.SPDQ.astype("f8") * 2500])


def test_nersc():
    example("nersc")
    train = np.concatenate([whole(f"data/train/{year}.h5", "fields") for year in (1979, 1980)])[:, :, :18]
    found = samples("train", "forecast")
    assert sorted(each["index"] for each in found) == [*range(19), *range(20, 43)]
    for each in found:
        close(np.concatenate([each["input"], each["target"]]), zscore(train, train)[each["index"] :][:2])


def test_rainbench():
    example("rainbench")
    rain = joined("data/imerg/*").precipitationcal.astype("f8")
    images = joined("data/simsat/*").clbt
    scaled = images.copy(data=zscore(images.values, images.sel(time="2017").values))
    found = samples("valid", "rain")
    assert sorted(each["index"] for each in found) == list(range(12, 48))
    for each in found:
        now, hour = np.datetime64(int(each["time"]), "s"), np.timedelta64(1, "h")
        total = rain.sel(time=slice(now + 115 * hour, now + 120 * hour)).sum("time")
        close(each["rain"][0, 0], np.log1p(total / 6 / rain.sel(time="2017").std()))
        close(each["satellite"], scaled.sel(time=now + np.arange(-12, 1, 3) * hour, method="ffill"))
        assert (each["state"].shape, each["constants"].shape) == ((5, 4, 8, 16), (1, 2, 8, 16))


def test_s2s():
    example("s2s")
    for split, folder, count in ("train", "training", 6 * 11), ("test", "test", 2 * 51):
        forecasts, observed = (
            joined(f"data/{folder}-{part}/*.nc", "forecast_time", drop_variables="valid_time").t2m.sortby(
                "forecast_time"
            )
            for part in ("input/0.3.0/netcdf", "output-reference/0.3.1")
        )
        records = as_tensorflow_reads(Path("results/datasets/t2m").glob(f"{split}.*"), "")
        assert len({(each["index"][0], each["member"][0]) for each in records}) == len(records) == count
        for each in records:
            same(np.float32(each["t2m"]), forecasts[each["member"][0], each["index"][0]].values.ravel())
            same(np.float32(each["obs"]), observed[1:, each["index"][0]].fillna(0).values.ravel())


def test_a_reader_of_the_s2s_scripts_records_parses_ours():
    import tensorflow as tf

    example("s2s")
    data = gridshard.open("results/datasets/t2m", "test")
    expected = next(data.batches(len(data), shuffle=False))
    spec = dict.fromkeys(["t2m", "obs"], tf.io.FixedLenFeature([46, *expected["obs"].shape[2:]], tf.float32))
    records = tf.data.TFRecordDataset(sorted(glob("results/datasets/t2m/test.*")))
    (found,) = records.map(lambda record: tf.io.parse_single_example(record, spec)).batch(1000)
    for name in spec:
        same(found[name].numpy(), expected[name])


def from_a_look_alike(name):
    """Build an example from the folder `bucket`, on a server of the test's own in place of the real one."""
    with serving("bucket") as server:
        text = re.sub(r"s3://[^/]+", server.url, (ROOT / "examples" / name / "config.yaml").read_text())
        settings = yaml.safe_load(text)
        (source,) = settings["sources"].values()
        assert source.pop("storage_options") == {"anon": True}
        assert set(re.findall(r"\w+://[^/]+", text)) == {server.url}
        build(settings)


def test_gfs():
    starts = [2024010100 + 100 * day + hour for day in range(3) for hour in (0, 6, 12, 18)][:10]
    written = {key: values for start in starts for key, values in write_gfs("bucket", start, 0).items()}
    from_a_look_alike("gfs")
    fields = [("TMP", "2 m above ground"), *((name, "10 m above ground") for name in ("UGRD", "VGRD"))]
    fields += [("PRMSL", "mean sea level"), ("HGT", "500 mb"), ("TMP", "850 mb")]
    values = np.array([[written[*field, start, 0] for field in fields] for start in starts])
    (found,) = samples("eval", "next_step")
    close(np.concatenate([found["x"], found["y"]]), zscore(values, values[:8])[8:])


def test_hrrr():
    starts = range(2024060100, 2024060115)
    written = {key: values for start in starts for key, values in write_hrrr("bucket", start, 1).items()}
    from_a_look_alike("hrrr")
    values = np.array(
        [[written["REFC", "entire atmosphere", n, 1], written["APCP", "surface", n, 1, 0]] for n in starts]
    )
    (found,) = samples("eval", "next_hour")
    assert found["time"] == np.datetime64("2024-06-01T14:00:00").astype("i8")
    close(found["y"], zscore(values, values[:12])[14:])


def test_ecmwf_open_data():
    starts, written = range(2024060100, 2024060600, 100), {}
    for start in starts:
        for lead in 0, 24, 240:
            written |= write_ecmwf("bucket", start, lead)
    from_a_look_alike("ecmwf_open_data")
    fields = ("2t", None), ("msl", None), ("gh", 500)
    (found,) = samples("eval", "day_ahead")
    for feature, lead in ("x", 0), ("y", 24):
        values = np.array([[written[*field, start, lead] for field in fields] for start in starts])
        close(found[feature], zscore(values, values[:4])[4:])


def test_the_readmes_config_is_valid():
    (text,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    Path("readme.yaml").write_text(text)
    assert load_config(Path("readme.yaml")).datasets
