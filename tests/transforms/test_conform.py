"""Fields that run as the first does, and as the data of `given` constants did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyproj
import pytest
from support import build, close, config, moments, noise, pairs, refused, same, whole, windows, write

import gridshard
from gridshard.grids.grid import Grid
from gridshard.grids.orientation import Orientation, differences

LAT, LON, VALUES = np.linspace(75, -75, 6), np.arange(12) * 30.0, noise(4, 6, 12)
ZSCORE, FOLDER = {"method": "zscore"}, "results/datasets/d"
TURNS = {
    "flipped": (np.s_[::-1], np.arange(12)),
    "rolled": (np.s_[:], np.roll(np.arange(12), 6)),
    "westward": (np.s_[:], np.arange(12)[::-1]),
    "both": (np.s_[::-1], np.roll(np.arange(12), 5)),
}


def turned(path, turn, values=VALUES):
    rows, cols = TURNS[turn]
    return write(path, {"a": values[:, rows][:, :, cols]}, lat=LAT[rows], lon=LON[cols])


def two_fields(**keys):
    sources = {"s": {"files": write("a.nc", {"a": VALUES})}, "t": {"files": "b.nc"}}
    return {
        "sources": sources,
        "datasets": {"d": windows({"x": {"source": "s"}, "y": {"source": "t"}}, **keys)},
    }


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
@pytest.mark.parametrize("turn", TURNS)
def test_a_field_runs_as_the_first_does_also_in_a_preprocessor(turn, format):
    turned("b.nc", turn)
    build(settings := two_fields(format=format, normalize=ZSCORE))
    data = gridshard.open(FOLDER)
    close(whole(data)["y"], whole(data)["x"])
    close(data.coords("y")["latitude"], LAT), close(data.coords("y")["longitude"], LON)
    assert build(settings) == [] and moments("t")["a"]["mean"] == pytest.approx(VALUES.mean(), 1e-4)
    data.save_preprocessor("model.gridshard")
    close(
        gridshard.load_preprocessor("model.gridshard").inputs({"s": "a.nc", "t": turned("c.nc", "both")})[
            "y"
        ],
        whole(data)["x"],
    )


def test_patches_of_nested_grids_line_up():
    coarse = VALUES.reshape(4, 3, 2, 6, 2).mean((2, 4))
    write("b.nc", {"a": np.roll(coarse[:, ::-1], 3, 2)}, lat=[-60.0, 0, 60], lon=np.arange(6) * 60.0 - 165)
    settings = two_fields(patch=[2, 4], per_step=5)
    for fields in (
        {"x": {"source": "s"}, "y": {"source": "t"}},
        {"y": {"source": "t"}, "x": {"source": "s"}},
    ):
        settings["datasets"]["d"]["fields"] = fields
        build(settings)
        batch = whole(gridshard.open(FOLDER))
        close(batch["x"].reshape(*batch["y"].shape[:4], 2, -1, 2).mean((4, 6)), batch["y"])


def test_a_coarser_globe_starts_at_the_same_meridian():
    longitudes = np.arange(4) * 90.0 - 180
    write("b.nc", {"a": np.broadcast_to(longitudes % 360, (4, 3, 4))}, lon=longitudes)
    build(two_fields())
    assert whole(gridshard.open(FOLDER))["y"][0, 0, 0, 0].tolist() == [0, 90, 180, 270]


def test_a_join_needs_no_orient():
    sources = {
        "a": {"files": write("a.nc", {"b": VALUES})},
        "b": {"files": turned("b.nc", "both")},
        "s": {"source": ["a", "b"]},
    }
    build({"sources": sources, "datasets": {"d": windows(source="s")}})
    same(whole(gridshard.open(FOLDER))["x"][:, 0, 1], VALUES)


def weather(path, is_other_centre):
    t, tp = noise(4, 2, 6, 12) + 280, np.abs(VALUES) / 1000
    if not is_other_centre:
        attrs = {"t": {"units": "K"}, "tp": {"units": "m", "cell_methods": "time: sum"}}
        return write(path, {"t": t, "tp": tp}, extra={"level": ([500, 850], {"units": "hPa"})}, attrs=attrs)
    attrs = {"t": {"units": "degC"}, "tp": {"units": "kg m-2 s-1"}}
    variables = {"tp": tp[:, ::-1] * 1000 / 21600, "t": t[:, ::-1, ::-1] - np.float32(273.15)}
    return write(
        path, variables, lat=LAT[::-1], extra={"plev": ([85000, 50000], {"units": "Pa"})}, attrs=attrs
    )


@pytest.mark.parametrize(
    "dataset, feature",
    [
        (windows(), "x"),
        (
            windows(
                {"x": {"channels": ["tp", "t"]}, "y": {"channels": ["t"], "offsets": [1]}}, format="memmap"
            ),
            "y",
        ),
        (pairs(shuffle=False), "patch2"),
    ],
)
def test_given_constants_bring_units_levels_order_and_way_up(dataset, feature):
    build(config(dataset | {"normalize": ZSCORE}, weather("a.nc", False)) | {"output": "first"})
    trained = gridshard.open("first/datasets/d")
    build(
        config(
            dataset | {"normalize": {"given": "first/datasets/d/normalization.json"}}, weather("b.nc", True)
        )
    )
    data = gridshard.open(FOLDER)
    assert data.channels(feature) == trained.channels(feature)
    close(whole(data)[feature], whole(trained)[feature], 1e-4)
    data.save_preprocessor("model.gridshard")
    if feature == "x":
        close(gridshard.load_preprocessor("model.gridshard").inputs("b.nc")["x"], whole(trained)["x"], 1e-4)


def test_constants_of_other_periods_are_refused():
    attrs = {"tp": {"units": "mm", "cell_methods": "time: sum"}}
    build(config(windows(normalize=ZSCORE), write("a.nc", {"tp": VALUES}, attrs=attrs)))
    given = shutil.copy(f"{FOLDER}/normalization.json", "trained.json")
    with refused("trained.json", "'tp' is an amount over 1h, and not an amount over 6h", "`resample`"):
        build(
            config(
                windows(normalize={"given": given}),
                write("b.nc", {"tp": VALUES}, np.arange(4.0), attrs=attrs),
            )
        )


def test_a_file_of_constants_alone_leaves_the_grid_as_it_is():
    scaling = {"method": "zscore", "units": "", "mean": 0, "std": 1}
    Path("given.json").write_text(json.dumps({"features": {"x": {"a": scaling}}}))
    build(config(windows(normalize={"given": "given.json"}), turned("a.nc", "flipped")))
    same(whole(gridshard.open(FOLDER))["x"][:, 0, 0], VALUES[:, ::-1])


def test_an_ensembles_truth_comes_in_the_forecasts_units():
    lead = {"step": ([6], {"units": "hours", "standard_name": "forecast_period"})}
    write("a.nc", {"t": VALUES[:, None]}, extra=lead, attrs={"t": {"units": "K"}})
    write("b.nc", {"tas": VALUES[:, ::-1]}, lat=LAT[::-1], attrs={"tas": {"units": "degC"}})
    sources = {"s": {"files": "a.nc"}, "truth": {"files": "b.nc"}}
    settings = {
        "sources": sources,
        "datasets": {"d": {"kind": "ensemble", "source": "s", "truth": "truth", "shuffle": False}},
    }
    build(settings)
    close(whole(gridshard.open(FOLDER))["obs"][:, 0], VALUES[1:] + 273.15)
    write("b.nc", {"tas": VALUES})
    with refused("'tas' has no units", "`units`"):
        build(settings)


def test_a_mix_of_patches_may_start_at_other_meridians():
    parts = []
    for name, path in ("d", write("a.nc", {"a": VALUES})), ("e", turned("b.nc", "rolled")):
        build(
            {
                "sources": {"s": {"files": path}},
                "datasets": {name: windows(patch=[2, 2]), f"{name}2": windows()},
            }
        )
        parts.append([gridshard.open(f"results/datasets/{each}") for each in (name, f"{name}2")])
    patches, whole_frames = zip(*parts, strict=True)
    assert len(gridshard.mix(patches)) == 8
    with refused("starts at longitude 180, not 0"):
        gridshard.mix(whole_frames)


@pytest.mark.parametrize(
    "crs, word", [("+proj=lcc +lat_0=45 +lat_1=45 +lon_0=180", "northward"), ("EPSG:3413", "mirror image")]
)
def test_which_way_projected_grids_run(crs, word):
    def projected(x, y):
        lon, lat = pyproj.Proj(crs)(*np.meshgrid(x, y), inverse=True)
        return Grid(lat.shape, lat, lon)

    fine, coarse = np.linspace(-2e6, 2e6, 40), np.linspace(-1.5e6, 1.5e6, 9)
    for reference in projected(fine, fine[::-1]), Grid((6, 12), LAT[:, None], LON[None]):
        assert differences(projected(coarse, coarse[::-1]), Orientation.of(reference)) == []
        assert word in differences(projected(coarse, coarse), Orientation.of(reference))[0]


def test_grids_that_say_little_of_their_way():
    assert Orientation.of(Grid((6, 2), LAT[:, None], np.array([[0, 187.5]]))).columns is None
    axis = np.arange(4.0)
    upright = Orientation.of(Grid((4, 4), y=-axis, x=axis))
    assert "northward" in differences(Grid((4, 4), y=axis, x=axis), upright)[0]
    assert differences(Grid((4, 4)), upright) == []
