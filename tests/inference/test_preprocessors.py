"""Preprocessors: new files get the values that training would have had, or a short error."""

import errno
import json
import pickle
import shutil
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import build, cdo, close, config, noise, pairs, refused, same, warned, whole, windows, write

import gridshard
from gridshard.predictions import preprocessor_file

LAT, LON, HOURS = np.linspace(75, -75, 6), np.arange(12) * 30.0, np.arange(24 * 6) * 1.0
Z, U = 5000 + 50 * noise(len(HOURS), 2, 6, 12), noise(len(HOURS), 6, 12, seed=1)
TP = np.abs(noise(len(HOURS), 6, 12, seed=2)).cumsum(0)
ATTRS = {"z": {"units": "m"}, "u": {"units": "m s-1"}, "tp": {"units": "mm", "cell_methods": "time: sum"}}


def archive(path, steps=slice(None), names=("z", "u", "tp"), turned=False, **keys):
    values, levels, lat, lon = {"z": Z[steps], "u": U[steps], "tp": TP[steps]}, [500, 850], LAT, LON
    if turned:
        values = {
            name: np.roll(each[..., ::-1, :], 6, -1)
            for name, each in (values | {"z": values["z"][:, ::-1]}).items()
        }
        levels, lat, lon = levels[::-1], LAT[::-1], LON - 180
    keys = {"lat": lat, "lon": lon, "attrs": ATTRS, "extra": {"level": (levels, {"units": "hPa"})}} | keys
    return write(path, {name: values[name] for name in names}, HOURS[steps], **keys)


def shipped(settings):
    """The preprocessor, and all of training's samples. Its dataset and its files are gone."""
    build(settings)
    data = gridshard.open("results/datasets/d", records=True)
    data.save_preprocessor("model.gridshard")
    trained = whole(data)
    shutil.rmtree("results")
    for path in Path().glob("*.nc"):
        path.unlink()
    return gridshard.load_preprocessor("model.gridshard"), trained


def simple(fields=None, **source):
    archive("a.nc")
    return shipped(config(windows(fields or {"x": {"offsets": [-1, 0]}}, normalize={}), **source))


def check_as_in_training(batch, trained, names):
    rows = [
        np.flatnonzero((trained["time"] == time) & (trained["member"] == member))[0]
        for time, member in zip(batch["time"], batch["member"], strict=True)
    ]
    for name in names:
        np.testing.assert_array_equal(batch[name], trained[name][rows], strict=True)


def chained(form="memmap"):
    (
        archive("a.nc"),
        write("land.nc", {"lsm": noise(9, 18)}),
        write("like.nc", {"a": noise(1, 3, 4)}, lat=np.arange(3.0)),
    )
    cdo("gencon,r8x4", "a.nc", "weights.nc")
    transforms = [
        {"deaccumulate": {"variables": "tp"}},
        {"resample": {"step": "6h", "variables": {"tp": "sum"}, "label": "end"}},
        {"regrid": {"weights": "weights.nc"}},
        {"orient": {"like": "like"}},
    ]
    sources = {
        "s": {"files": "a.nc", "scale": {"tp": 0.1}, "units": {"tp": "cm"}, "transforms": transforms},
        "like": {"files": "like.nc"},
        "land": {"files": "land.nc", "transforms": [{"regrid": {"to": "s"}}]},
        "all": {
            "source": ["s", "land"],
            "transforms": [{"derive": {"drag": "u * lsm"}}, {"forcings": ["tisr"]}],
        },
    }
    fields = {
        "x": {"channels": ["z", "drag"], "offsets": ["-6h", "0h"]},
        "sun": {"channels": ["tisr", "lsm"], "offsets": ["6h", "12h"]},
        "y": {
            "channels": ["tp", "z", "drag"],
            "offsets": ["6h", "12h"],
            "difference": {"step": "6h", "except": "tp"},
        },
    }
    return shipped(
        {"sources": sources, "datasets": {"d": windows(fields, source="all", normalize={}, format=form)}}
    )


@pytest.mark.parametrize("form, turned", [("tfrecord", False), ("memmap", True)])
def test_the_training_files_give_the_training_values_bit_for_bit(form, turned):
    pre, trained = chained(form)
    batch = pickle.loads(pickle.dumps(pre)).inputs({"s": archive("new.nc", turned=turned)})
    assert batch["time"].tolist() == trained["time"].tolist()
    check_as_in_training(batch, trained, ["x", "sun", "y"])


def test_only_what_the_fields_need_has_to_be_there():
    pre, trained = chained()
    archive("new.nc", slice(23, 44), names=["u", "z"])
    batch = pre.inputs("new.nc", ["x", "sun"])
    assert [str(each) for each in pre.dates(batch)] == ["2000-01-02T12:00:00", "2000-01-02T18:00:00"]
    check_as_in_training(batch, trained, ["x", "sun"])
    for time, row in ("latest", 1), ("2000-01-02 12:00", 0), (pre.dates(batch)[0], 0):
        same(pre.inputs({"s": Path("new.nc")}, ["x"], time)["x"], batch["x"][[row]])
    check_as_in_training(pre.inputs({}, ["sun"], "2000-01-04"), trained, ["sun"])
    for arguments, words in [
        (("new.nc",), ["'s'", "lack tp"]),
        (("new.nc", ["x"], "2000-01-02T13"), ["no step", "2000-01-02 12:00 to 2000-01-02 18:00"]),
        (("new.nc", ["x"], "02/01/2000"), ["`time`"]),
        (("new.nc", ["xx"]), ["'xx'", "'x'"]),
        (({"all": "new.nc"},), ["computed", "s, land"]),
        (({}, ["x"]), ["needs files", "'s'"]),
        (
            (archive("short.nc", slice(0, 8)), ["x"]),
            ["cannot start at 2000-01-01 06:00", "at 2000-01-01 00:00"],
        ),
    ]:
        with refused(*words):
            pre.inputs(*arguments)


def test_a_forecast_adds_up_the_changes_for_longer_than_training_did():
    pre, trained = chained()
    seen = []

    def perfect(inputs):
        seen.append(inputs)
        return trained["y"][[3 + len(seen)], 0]

    found = pre.forecast(perfect, archive("new.nc", slice(37), names=["u", "z"]), steps=5)
    assert found.time == np.datetime64("2000-01-02T12") and found.lead[-1] == np.timedelta64(30, "h")
    close(found.z[0], pre.denormalize("x", trained["x"])[5:10, 1, :2])
    close(found.tp[0], pre.denormalize("y", trained["y"])[4:9, 0, 0])
    same(seen[4]["sun"], trained["sun"][[8], :1])
    close(seen[4]["x"], trained["x"][[8]], 1e-4)


def test_anomalies_and_climatologies_are_trainings_in_any_year():
    def months(path, first, count):
        starts = (
            np.arange(f"{first}-01", np.datetime64(f"{first}-01") + count + 1, dtype="M8[M]")
            .astype("M8[h]")
            .astype(int)
        )
        return write(path, {"a": U[:count]}, (starts[:-1] + starts[1:]) / 2, "hours since 1970-01-01")

    sources = {
        name: {"files": months("a.nc", 2001, 24), "transforms": [name]} for name in ("anomaly", "climatology")
    }
    fields = {"x": {"source": "anomaly"}, "normal": {"source": "climatology", "offsets": [1, 2]}}
    pre, _ = shipped({"sources": sources, "datasets": {"d": windows(fields)}})
    batch, normal = pre.inputs({"anomaly": months("new.nc", 2024, 3)}), U[:24].reshape(2, 12, 6, 12).mean(0)
    close(batch["x"][:, 0, 0], U[:3] - normal[:3])
    close(batch["normal"][:, 1, 0], normal[2:5])


@pytest.mark.parametrize(
    "crop", [{"rows": [0, 2], "cols": [10, 3]}, {"latitude": [40, 80], "longitude": [-60, 60]}]
)
def test_a_crop_finds_its_cells_on_a_turned_grid_and_in_a_regional_file(crop):
    pre, trained = simple(crop=crop)
    check_as_in_training(pre.inputs(archive("new.nc", slice(3), turned=True)), trained, ["x"])
    cdo("sellonlatbox,-90,60,0,90 new.nc regional.nc")
    check_as_in_training(pre.inputs("regional.nc"), trained, ["x"])
    cdo("remapnn,r24x12 new.nc finer.nc")
    with refused("grids differ", "regrid"):
        pre.inputs("finer.nc")


def test_files_that_are_not_like_trainings():
    pre, _ = simple(scale={"z": 0.1}, units={"z": "dam"})
    for keys, words in [
        ({"attrs": ATTRS | {"z": {"units": "K"}}}, ["'z' is in 'K'", "'dam'"]),
        ({"extra": {"level": ([500, 850], {"units": "m"})}}, ["levels of 'z'", "hPa"]),
        ({"extra": {"level": ([500, 700], {"units": "hPa"})}}, ["lack z_850", "z_700"]),
        ({"lat": LAT + 2}, ["grid", "latitude"]),
        ({"steps": slice(None, None, 3)}, ["3h apart", "1h"]),
    ]:
        with refused("the new files of 's'", *words):
            pre.inputs(archive("new.nc", **keys))
    assert len(pre.inputs(archive("new.nc", slice(2), attrs=ATTRS | {"u": {"units": "m/s"}}))["x"]) == 1


def test_offsets_in_steps_count_trainings_steps():
    archive("a.nc", slice(None, None, 6))
    pre, trained = shipped(config(windows({"x": {"channels": ["u"], "offsets": [-1, 0]}})))
    with warned("1h apart.*6h"):
        batch = pre.inputs(archive("new.nc", slice(5, 20)))
    assert len(batch["x"]) == 2
    check_as_in_training(batch, trained, ["x"])
    with refused("'u' at 2000-01-01 06:00", "lack"):
        pre.inputs(archive("new.nc", [0, 12]))


@pytest.mark.parametrize("missing", ["fill", "skip", "error"])
def test_missing_values_are_treated_as_in_training(missing):
    pre, _ = simple({"x": {"channels": ["u"]}}, missing=missing)
    write("new.nc", {"u": np.where(np.arange(3)[:, None, None] == 1, np.nan, U[:3])}, HOURS[:3], attrs=ATTRS)
    if missing == "fill":
        assert pre.inputs("new.nc")["x_mask"].mean((1, 2, 3, 4)).tolist() == [1, 0, 1]
    elif missing == "skip":
        with warned("1 sample"):
            assert len(pre.inputs("new.nc")["x"]) == 2
    else:
        with refused("new.nc", "'u'", "01:00"):
            pre.inputs("new.nc")


@pytest.mark.parametrize(
    "dataset, names",
    [
        ({"kind": "superres", "factor": 2}, ["data_HR", "data_LR"]),
        (pairs(patch=None, per_step=None), ["patch1", "patch2"]),
        ({"kind": "columns", "inputs": ["z", "lat"], "targets": ["u"]}, ["X", "Y"]),
    ],
)
def test_the_other_kinds(dataset, names):
    archive("a.nc", slice(8))
    pre, trained = shipped(config(dataset))
    check_as_in_training(pre.inputs(archive("new.nc", slice(2, 6))), trained, names)
    assert len(pre.inputs("new.nc", names[:1])[names[0]]) == 4


def test_an_ensemble_needs_no_truth():
    extra = {
        "number": ([0, 1], {"standard_name": "realization"}),
        "step": ([6, 12], {"units": "hours", "standard_name": "forecast_period"}),
    }
    write("a.nc", {"t": (forecasts := noise(3, 2, 2, 6, 12))}, extra=extra), write("b.nc", {"t": U[:8]})
    dataset = {"kind": "ensemble", "source": "a", "truth": "b", "normalize": {"method": "zscore"}}
    pre, trained = shipped(
        {"sources": {name: {"files": f"{name}.nc"} for name in "ab"}, "datasets": {"d": dataset}}
    )
    batch = pre.inputs({"a": write("new.nc", {"t": forecasts[2:]}, [12.0], extra=extra)}, ["t"])
    assert batch["member"].tolist() == [0, 1]
    check_as_in_training(batch, trained, ["t"])


def test_whole_frames_for_a_model_of_patches_from_files_without_dates():
    write("a.nc", {"u": U[:9]}, units="none")
    pre, _ = shipped(config(windows({"x": {"offsets": [-1, 0]}}, patch=[2, 2], importance={"floor": 0.9})))
    batch = pre.inputs(write("new.nc", {"u": U[20:23]}, units="none"))
    same(batch["x"][:, 1, 0], U[21:23])
    same(pre.to_xarray("x", batch["x"], batch).u.sel(lead=-1), U[20:22])


def test_any_damage_to_the_file_is_noticed():
    simple({"x": {"channels": ["u"]}})
    content, random = Path("model.gridshard").read_bytes(), np.random.default_rng(0)
    for place in [*random.integers(len(content), size=150), *range(len(content) - 40, len(content))]:
        Path("bad").write_bytes(
            content[:place] + bytes([content[place] ^ 1 << random.integers(8)]) + content[place + 1 :]
        )
        with refused("damaged"):
            gridshard.load_preprocessor("bad")
    with refused("cannot be opened"):
        gridshard.load_preprocessor("absent")


def test_an_edited_file_with_a_right_checksum_is_refused():
    simple({"x": {"channels": ["u"]}})
    with zipfile.ZipFile("model.gridshard") as saved:
        members = {name: saved.read(name) for name in saved.namelist()}
    described = json.loads(members["preprocessor.json"])

    def load_with(name, content):
        with zipfile.ZipFile("edited", "w") as edited:
            for member, data in (members | {name: content}).items():
                edited.writestr(member, data)
            edited.comment = bytes(8)
        body = Path("edited").read_bytes()[:-8]
        Path("edited").write_bytes(body + b"%08x" % zlib.crc32(body))
        return gridshard.load_preprocessor("edited")

    load_with("preprocessor.json", json.dumps(described))
    changes = [
        {"format_version": "2"},
        {"name": "other"},
        {"config": {}},
        {"recipe": described["recipe"] | {"kind": "other"}},
        {"preparation": described["preparation"] | {"sources": {}}},
        {"preparation": described["preparation"] | {"files": {}}},
    ]
    edits = [("preprocessor.json", json.dumps(described | change)) for change in changes]
    edits += [
        ("preprocessor.json", "[]"),
        ("preprocessor.json", "[" * 100_000),
        ("preparation/grid-0.npz", ""),
    ]
    for name, content in edits:
        with refused("edited is damaged"):
            load_with(name, content)


def test_a_full_disk_is_named_and_leaves_the_earlier_file():
    archive("a.nc", slice(3))
    build(config(windows()))
    data, full = gridshard.open("results/datasets/d"), OSError(errno.ENOSPC, "No space left on device")
    data.save_preprocessor("out/model")
    with (
        mock.patch.object(zipfile.ZipFile, "write", side_effect=full),
        refused("out/model", "No space", "Free"),
    ):
        data.save_preprocessor("out/model")
    assert [path.name for path in Path("out").iterdir()] == ["model"]
    gridshard.load_preprocessor("out/model")
    with mock.patch.object(zipfile.ZipFile, "extract", side_effect=full), refused("TMPDIR"):
        gridshard.load_preprocessor("out/model")
    with refused("a.nc/model cannot be written"):
        data.save_preprocessor("a.nc/model")


def test_a_newer_format_asks_for_an_upgrade():
    archive("a.nc", slice(3))
    build(config(windows()))
    with mock.patch.object(preprocessor_file, "FORMAT_VERSION", 99):
        gridshard.open("results/datasets/d").save_preprocessor("model.gridshard")
    with refused("format 99", "Upgrade"):
        gridshard.load_preprocessor("model.gridshard")


def test_the_file_is_plain_data_and_using_it_imports_no_framework():
    chained()
    with zipfile.ZipFile("model.gridshard") as file:
        assert json.loads(file.read("preprocessor.json"))["format_version"] == 2
        assert {Path(name).suffix for name in file.namelist()} == {".json", ".npy", ".npz"}
    archive("new.nc")
    program = (
        "import gridshard, sys; pre = gridshard.load_preprocessor('model.gridshard');"
        "batch = pre.inputs('new.nc'); pre.to_xarray('y', batch['y'], batch);"
        "print(sorted({'snakemake', 'torch', 'tensorflow'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


def test_another_height_under_the_same_name_is_refused():
    for name, metres in ("a.nc", 10.0), ("b.nc", 100.0):
        height = {"height": (metres, {"units": "m", "standard_name": "height"})}
        write(name, {"u": noise(4, 3, 5)}, scalars=height, attrs={"u": {"coordinates": "height"}})
    build(config(windows()))
    gridshard.open("results/datasets/d").save_preprocessor("model.gridshard")
    with refused("level 100", "not at 10"):
        gridshard.load_preprocessor("model.gridshard").inputs("b.nc")
