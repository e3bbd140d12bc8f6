"""From a model's arrays to physical units, the next input, and NetCDF."""

import gc
import subprocess
import weakref

import netCDF4
import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, build, cdo, close, config, noise, pairs, refused, same, whole, windows, write

import gridshard

FOLDER = "results/datasets/d"
LEVELS = {"level": ([500.0, 850], {"units": "hPa"})}
Z, T = 5e4 + 900 * noise(12, 2, 6, 12), 280 + noise(12, 6, 12, seed=1)
NAMES = {
    "z": {"units": "m2 s-2", "standard_name": "geopotential"},
    "t": {"units": "K", "long_name": "Temperature"},
}


def weather(dataset, **source):
    write("a.nc", {"z": Z, "t": T}, extra=LEVELS, attrs=NAMES)
    build(config(dataset, **source))
    return (data := gridshard.open(FOLDER)), whole(data)


def through_a_file(result):
    result.to_netcdf("out.nc")
    return xarray.load_dataset("out.nc", decode_timedelta=True)


@settings(max_examples=20)
@given(
    st.tuples(st.integers(1, 7), st.integers(1, 9)),
    st.tuples(st.integers(1, 8), st.integers(1, 10)),
    st.booleans(),
    st.sampled_from(["mean", "hann"]),
    st.sampled_from(["tfrecord", "memmap"]),
    st.integers(1, 9),
)
def test_stitching_a_datasets_own_tiles_gives_back_its_frames(
    patch, stride, is_global, blend, form, batch_size
):
    values = np.where(noise(3, 2, 7, 9, seed=1) > 2, np.nan, noise(3, 2, 7, 9))
    members = {"number": ([0, 1], {"standard_name": "realization"})}
    write("a.nc", {"a": values}, extra=members, lon=np.arange(9) * (40.0 if is_global else 1))
    dataset = windows(
        {"x": {"offsets": [0, 1]}}, patch=patch, stride=stride, format=form, normalize={}, shuffle=True
    )
    build(config(dataset, missing="fill"))
    data, covered = gridshard.open(FOLDER), np.zeros((7, 9), bool)
    for each in data:
        covered[np.ix_(each["row"] + np.arange(patch[0]), (each["col"] + np.arange(patch[1])) % 9)] = True
    assert covered.all() or stride[0] > patch[0] or stride[1] > patch[1]
    found = data.stitch("x", ((each["x"], each) for each in data.batches(batch_size, remainder="pad")), blend)
    assert found.a.dims == ("time", "member", "lead", "latitude", "longitude")
    close(found.a, np.where(covered, np.stack([values[:2], values[1:]], 2), np.nan))


def test_hann_weighs_the_middle_of_a_tile_and_no_tile_is_kept():
    write("a.nc", {"a": noise(1, 2, 6)}, lon=np.arange(6.0))
    build(config(windows(patch=[2, 4], stride=[2, 2])))
    data, alive = gridshard.open(FOLDER), []

    def tiles():
        for batch in data.batches(1, shuffle=False):
            alive.append(weakref.ref(tile := np.full_like(batch["x"], batch["col"][0])))
            yield tile, batch
        del tile
        gc.collect()
        assert alive[-2]() is None

    edge, middle = np.hanning(9)[[1, 3]]
    close(data.stitch("x", tiles(), "hann").a[0, 0, 0], [0, 0, 2 * edge, 2 * middle, 2, 2])
    close(data.stitch("x", tiles()).a[0, 0, 0], [0, 0, 1, 1, 2, 2])
    with refused("`stitch`"):
        data.to_xarray("x", data[0]["x"], data[0])
    with refused("no tile"):
        data.stitch("x", [])


def test_a_coarse_field_is_stitched_on_its_own_grid():
    write("a.nc", {"a": (fine := noise(2, 8, 12))})
    sources = {"s": {"files": "a.nc"}, "coarse": {"source": "s", "transforms": [{"coarsen": 2}]}}
    fields = {"hr": {"source": "s"}, "lr": {"source": "coarse"}}
    build({"sources": sources, "datasets": {"d": windows(fields, patch=[4, 4], stride=[2, 2])}})
    data = gridshard.open(FOLDER)
    found = data.stitch("lr", [(whole(data)["lr"], whole(data))])
    cdo("gridboxmean,2,2 a.nc cdo.nc")
    close(found.a[:, 0], xarray.load_dataset("cdo.nc").a, 0.01)
    close(data.stitch("hr", [(whole(data)["hr"], whole(data))]).a[:, 0], fine)


def test_xarray_and_cdo_read_the_dates_levels_and_units():
    data, batch = weather(windows({"y": {"offsets": ["6h", "18h"]}}, normalize={}, shuffle=True))
    found = through_a_file(data.to_xarray("y", batch["y"], batch))
    assert found.z.attrs == NAMES["z"] | {"long_name": "z"} and found.t.attrs == NAMES["t"]
    assert (found.time.values == np.datetime64("2000-01-01") + np.arange(0, 54, 6).astype("m8[h]")).all()
    close(found.z.sel(lead=np.timedelta64(18, "h"), level=850), Z[3:, 1])

    first = data[int(batch["time"].argmin())]
    data.to_xarray("y", first["y"], first, valid_times=True).to_netcdf("valid.nc")
    cdo("selname,z -sellevel,850 -seldate,2000-01-01T18:00:00 valid.nc cdo.nc")
    close(xarray.load_dataset("cdo.nc").z[0, 0], Z[3, 1])
    shown = subprocess.run(["cdo", "-s", "sinfon", "valid.nc"], capture_output=True, text=True)
    assert not shown.stderr and all(word in shown.stdout for word in ("lonlat", "pressure", "500 to 850 hPa"))
    with refused("single start"):
        data.to_xarray("y", batch["y"], batch, valid_times=True)


def test_a_name_is_kept_only_while_it_is_true():
    fields = {"x": {}, "change": {"difference": "6h"}}
    data, batch = weather(
        windows(fields), scale={"z": 1 / 9.81}, offset={"t": -273.15}, units={"z": "m", "t": "degC"}
    )
    assert data.to_xarray("x", batch["x"], batch).z.attrs == {"units": "m", "long_name": "z"}
    data, batch = weather(windows(fields))
    assert data.to_xarray("change", batch["change"], batch).z.attrs == {
        "units": "m2 s-2",
        "long_name": "change of z over 6h",
    }


def test_levels_that_differ_and_leads_that_count_months():
    write(
        "a.nc",
        {"z": Z, "q": Z / 2},
        [0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335],
        "days since 2000-01-01",
        extra=LEVELS,
    )
    write(
        "b.nc",
        {"soil": Z / 4},
        [0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335],
        "days since 2000-01-01",
        extra={"depth": ([0.1, 2], {"units": "m", "positive": "down"})},
    )
    build(config(windows({"x": {"offsets": [1], "channels": ["z_850", "soil", "q"]}}), "?.nc"))
    data = gridshard.open(FOLDER)
    found = through_a_file(data.to_xarray("x", whole(data)["x"], whole(data)))
    assert found.lead.values.tolist() == [1] and found.level_2.values.tolist() == [0.1, 2]
    assert found.z.sel(level=500).isnull().all()
    for ours, theirs in (
        (found.z.sel(level=850), Z[1:, 1]),
        (found.q.sel(level=500), Z[1:, 0] / 2),
        (found.soil, Z[1:] / 4),
    ):
        same(ours[:, 0], theirs)


def test_a_rotated_grid_keeps_its_pole():
    pole = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 39.25,
        "grid_north_pole_longitude": -162.0,
    }
    axes = {
        name: (name, np.arange(size) - 2.0, {"units": "degrees", "standard_name": f"grid_{what}"})
        for name, size, what in (("rlat", 4, "latitude"), ("rlon", 5, "longitude"))
    }
    variables = {
        "a": (("time", "rlat", "rlon"), noise(2, 4, 5), {"grid_mapping": "pole"}),
        "pole": ((), 0, pole),
    }
    xarray.Dataset(variables, axes | {"time": np.array(["2000-01-01", "2000-01-02"], "M8[ns]")}).to_netcdf(
        "a.nc"
    )
    build(config(windows(), crop={"cols": [1, 5]}))
    data = gridshard.open(FOLDER)
    found = through_a_file(data.to_xarray("x", whole(data)["x"], whole(data), valid_times=True))
    assert (
        found.a.dims == ("time", "y", "x")
        and found.crs.attrs == pole
        and found.x.values.tolist() == [-1, 0, 1, 2]
    )
    cdo("setgridtype,curvilinear a.nc cdo.nc")
    close(found.latitude, xarray.load_dataset("cdo.nc").lat[:, 1:])


@pytest.mark.parametrize(
    "dataset, feature",
    [
        ({"kind": "superres", "factor": 2}, "data_HR"),
        (pairs(patch=None, per_step=None, max_lag=1), "patch1"),
        (
            {
                "kind": "columns",
                "inputs": ["t", "lat", "z"],
                "targets": ["z"],
                "normalize": {"method": "zscore"},
            },
            "X",
        ),
    ],
)
def test_the_other_kinds(dataset, feature):
    data, batch = weather(dataset)
    found = data.stitch(feature, [(batch[feature], batch)])
    assert set(found) == {"z", "t"} and found.z.dims == ("time", "level", "latitude", "longitude")
    close(found.z, Z[: len(found.time)])
    close(found.t, T[: len(found.time)])
    close(data.statistics(feature)["max"][data.channels(feature).index("z_850")], Z[:, 1].max())


@pytest.mark.parametrize("members", ["each", "all"])
def test_an_ensemble_and_its_truth(members):
    extra = {
        "number": ([0, 1], {"standard_name": "realization"}),
        "step": ([6, 12], {"units": "hours", "standard_name": "forecast_period"}),
    }
    write("a.nc", {"t": (forecasts := noise(3, 2, 2, 6, 12))}, extra=extra), write("b.nc", {"t": T})
    dataset = {
        "kind": "ensemble",
        "source": "a",
        "truth": "b",
        "members": members,
        "normalize": {"method": "zscore"},
    }
    build({"sources": {name: {"files": f"{name}.nc"} for name in "ab"}, "datasets": {"d": dataset}})
    data = gridshard.open(FOLDER)
    found, truth = (data.to_xarray(name, whole(data)[name], whole(data)).t for name in ("t", "obs"))
    close(found, forecasts)
    close(truth.sel(lead=np.timedelta64(12, "h")), T[2:5])


def test_a_dataset_of_release_1_0_gives_maps_and_asks_for_a_rebuild_for_the_rest():
    folder = next(
        path.parent
        for path in sorted(ROOT.glob("tests/released/format-1/**/manifest.json"))
        if '"windows"' in path.read_text()
    )
    data = gridshard.open(folder)
    feature, batch = data.manifest["recipe"]["fields"][0]["name"], whole(data)
    assert list(data.stitch(feature, [(batch[feature], batch)])) == data.channels(feature)
    with refused("release 1.0", "Run the workflow again"):
        data.save_preprocessor("model.gridshard")


def test_what_a_loss_needs():
    data, batch = weather(
        windows({"x": {"channels": ["t", "z_850"], "offsets": [0, 1], "reduce": "sum"}}, normalize={})
    )
    close(data.normalize("x", np.stack([T[0] + T[1], Z[0, 1] + Z[1, 1]])[None]), batch["x"][0], 1e-4)
    close(data.statistics("x")["diff_std"], [np.diff(T, axis=0).std(), np.diff(Z[:, 1], axis=0).std()])
    close(data.statistics("x")["quantiles"]["0.5"], [np.median(T), np.median(Z[:, 1])], 1e-3)
    cdo("gridweights a.nc cdo.nc")
    close(data.area_weights("x"), 72 * xarray.load_dataset("cdo.nc").cell_weights, 0.03)
    assert data.dates(data[2]) == np.datetime64("2000-01-01T12")
    with refused("int64"):
        data.dates({"time": batch["time"].astype("f4")})
    with netCDF4.Dataset("a.nc") as file:
        assert np.isnan(data.normalize("x", np.ma.masked_greater(file["z"][:1], 0))).all()


def test_statistics_that_no_normalization_needs():
    with refused("statistics: {}"):
        weather(windows())[0].statistics("x")
    close(
        weather(windows(), statistics={})[0].statistics("x")["mean"],
        [*Z.mean((0, 2, 3), "f8"), T.mean(dtype="f8")],
    )


def as_tensors(framework, batch):
    import tensorflow as tf
    import torch

    convert = {"numpy": np.asarray, "torch": torch.from_numpy, "tensorflow": tf.constant}[framework]
    return {name: convert(each) for name, each in batch.items()}


def rolling(method, difference, **source):
    fields = {
        "x": {"channels": ["t", "z"], "offsets": [-1, 0]},
        "sun": {"channels": ["cos_day"], "offsets": {"from": 0, "to": 3}},
        "y": {
            "channels": ["z_850", "cos_day", "t", "z_500"],
            "offsets": {"from": "6h", "to": "18h"},
            "difference": difference,
        },
    }
    normalize = {"method": method, "variables": {"z_500": {"method": "minmax"}}}
    return weather(windows(fields, normalize=normalize), transforms=[{"forcings": ["cos_day"]}], **source)


@pytest.mark.parametrize("difference", [None, "6h"])
@pytest.mark.parametrize("method", ["zscore", "log1p", "log_positive", "none"])
def test_a_perfect_model_sees_the_inputs_of_the_later_samples(method, difference):
    data, stored = rolling(method, difference)
    for framework in "numpy", "torch", "tensorflow":
        batch, seen = as_tensors(framework, stored), []

        def perfect(inputs, batch=batch, seen=seen):
            seen.append(inputs)
            return batch["y"][:, len(seen) - 1]

        same(np.asarray(data.rollout(perfect, batch)), stored["y"])
        assert "y" not in seen[0] and type(seen[2]["x"]) is type(batch["x"])
        close(np.asarray(seen[2]["x"])[:-2], stored["x"][2:], 1e-4)
        same(np.asarray(seen[2]["sun"])[:-2], stored["sun"][2:, :2])


def test_gradients_pass_through_a_step_and_tensors_come_back():
    import torch

    data, stored = rolling("zscore", "6h")
    batch = as_tensors("torch", stored)
    change = batch["y"][:, 0].to(torch.bfloat16).requires_grad_()
    data.advance(batch["x"], change).sum().backward()
    close(change.grad[0, 2, 0, 0].item(), np.diff(T, axis=0).std() / T.std(), 0.01)
    assert not change.grad[:, 1].any()
    close(data.to_xarray("y", change, batch).t[:, 0], np.diff(T, axis=0)[1:-2], 0.05)


def test_mistakes_in_a_rollout():
    data, batch = rolling("zscore", "12h")
    with refused("change over 12h", "6h"):
        data.advance(batch["x"], batch["y"][:, 0])
    data, batch = rolling("zscore", "6h")
    with refused("'sun'", "3 steps"):
        data.rollout(lambda inputs: batch["y"][:, 0], batch, 4)
    with refused("one step of 'y'"):
        data.advance(batch["x"], batch["y"])
    with refused("Pass the batch that it was made from"):
        data.to_xarray("y", batch["y"][:3], batch)


def test_a_lead_of_half_a_month_is_not_taken_for_none():
    lead = {"lead": ([0.5], {"units": "months"})}
    write("a.nc", {"a": noise(3, 1, 4, 6)}, extra=lead)
    build(config({"kind": "superres", "factor": 2}))
    batch = whole(data := gridshard.open(FOLDER))
    with refused("valid_times"):
        data.to_xarray("data_HR", batch["data_HR"], batch, valid_times=True)
