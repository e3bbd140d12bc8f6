"""Large stores that are updated daily, and odd servers. Every server is the test's own."""

import shutil
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
import xarray
import yaml
from arco import LEVELS, Arco, hours
from hypothesis import given
from hypothesis import strategies as st
from servers import GoogleStorage, Web, serving
from support import (
    ROOT,
    build,
    close,
    command,
    config,
    due_jobs,
    frames,
    noise,
    plan,
    refused,
    run_job,
    same,
    series_of,
    whole,
    windows,
    write,
)

import gridshard
from gridshard.cli import main
from gridshard.sources.remote_chunks import Chunks

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
DAY = range(hours("2020-01-01"), hours("2020-01-02"))
TRAIN = {"train": {"from": "2020-01-01", "to": "2020-01-01"}}
SURFACE = "2m_temperature"
VALUES = noise(6, 6, 8)


def small_arco(**options):
    """Its valid period is short, which makes planning quick."""
    store = Arco("data/era5.zarr-v3", **{"variables": 3} | options)
    store.update(
        valid_time_start="2019-12-01", valid_time_stop="2020-01-01", valid_time_stop_era5t="2020-01-09"
    )
    store.write(DAY)
    return store


@pytest.fixture(params=["web", "bucket"])
def server(request):
    with serving("data", Web if request.param == "web" else GoogleStorage) as server:
        server.page, server.keys = 1000, {"files": f"{server.url}/era5.zarr-v3"}
        if request.param == "bucket":
            options = {"anon": True, "endpoint_url": server.url}
            server.keys = {"files": "gs://weather/era5.zarr-v3", "storage_options": options}
        yield server


@pytest.fixture
def web():
    with serving("data") as server:
        yield server


def settings_for(server, **keys):
    """Four blocks of six steps."""
    dataset = windows(format="memmap", normalize={"method": "zscore"})
    return config(dataset, splits=TRAIN, variables=[SURFACE], **server.keys, **keys) | {
        "block_size": 6 * 7 * 12 * 4
    }


def built():
    data = gridshard.open("results/datasets/d")
    batch = whole(data)
    return data.denormalize("x", batch["x"], batch.get("x_mask"))[:, 0, 0]


def test_only_the_jobs_whose_chunks_changed_run_again(server):
    store, settings = small_arco(), settings_for(server)
    expected = np.stack([store.values(SURFACE, hour) for hour in DAY])
    assert build(settings).count("moments") == 4
    store.update(last_updated="2025-07-30")
    store.write([DAY[-1] + 1])
    store.write(DAY[:2], 1, ["geopotential"])
    assert build(settings) == []
    store.update(valid_time_stop_era5t="2020-01-10")
    assert build(settings) == []
    store.write([DAY[8]], 1)  # final ERA5 takes the place of ERA5T, and the metadata stays
    expected[8] = store.values(SURFACE, DAY[8], 1)
    ran = build(settings)
    assert (ran.count("moments"), ran.count("store")) == (1, 1)
    close(built(), expected)
    close(gridshard.open("results/datasets/d").statistics("x")["mean"], [expected.mean(dtype="f8")], 1e-9)
    shutil.rmtree("results/work")
    assert build(settings) == []


@pytest.mark.parametrize("splits", [{"train": {"from": "2020-01-01"}}, TRAIN])
def test_a_valid_period_that_grows_into_a_split_or_shrinks(web, splits):
    web.keys = {"files": f"{web.url}/era5.zarr-v3"}
    store, settings = small_arco(), settings_for(web) | {"splits": splits}
    for stop, steps, blocks in ("2020-01-01T11", 12, 2), ("2020-01-01", 24, 2), ("2020-01-01T05", 6, 0):
        store.update(valid_time_stop="2019-12-31", valid_time_stop_era5t=stop)
        assert build(settings).count("moments") == blocks and len(built()) == steps


def test_an_export_follows_a_rewritten_chunk_and_a_longer_period(web):
    web.keys = {"files": f"{web.url}/era5.zarr-v3"}
    store = small_arco()
    store.update(valid_time_start="2020-01-01", valid_time_stop="2019", valid_time_stop_era5t="2020-01-01T17")
    settings = settings_for(web) | {"datasets": {}, "exports": {"cube": {"source": "s", "format": "zarr"}}}
    settings["splits"] = {"train": {"to": "2020-01-01T05"}}
    assert build(settings) and not build(settings)
    expected = np.stack([store.values(SURFACE, hour, int(hour == DAY[8])) for hour in DAY])
    store.write([DAY[8]], 1)
    for stop, steps in ("2020-01-01T17", 18), ("2020-01-01", 24):
        store.update(valid_time_stop_era5t=stop)
        build(settings)
        same(xarray.open_zarr("results/exports/cube.zarr")[SURFACE].values, expected[:steps])


def test_a_chunk_that_comes_back_after_a_404(server):
    store, settings = small_arco(), settings_for(server, missing="fill")
    (store.folder / store.key(SURFACE, DAY[20])).unlink()
    build(settings)
    assert np.isnan(built()).any((1, 2)).nonzero()[0].tolist() == [20]
    store.write([DAY[20]])
    assert build(settings).count("moments") == 1
    close(built()[20], store.values(SURFACE, DAY[20]))


@pytest.mark.parametrize("fault", ["404", "short", "rewritten"])
def test_a_chunk_that_changes_during_a_run_never_becomes_a_number(web, fault):
    web.keys = {"files": f"{web.url}/era5.zarr-v3"}
    store, settings = small_arco(), settings_for(web, missing="fill")
    path = store.folder / store.key(SURFACE, DAY[2])

    def misbehave(request):
        if request.path.endswith(path.name) and "Range" not in request.headers:
            if fault == "404":
                return 404
            store.write([DAY[2]], 1)
            path.write_bytes(path.read_bytes()[: -9 if fault == "short" else None])

    web.fault = misbehave
    with refused("404" if fault == "404" else "truncated" if fault == "short" else "changed"):
        build(settings)
    assert not Path("results/datasets/d/manifest.json").exists()
    web.fault = lambda request: None
    store.write([DAY[2]], 2)
    assert build(settings).count("moments") == 1
    close(built()[2], store.values(SURFACE, DAY[2], 2))


@pytest.mark.parametrize("answer", ["empty", "refused", "without one"])
def test_a_listing_that_lies_makes_no_chunk_absent(answer):
    store = small_arco()

    class Lying(GoogleStorage):
        def answer(self, status, content=b"", headers=None):
            if f"{SURFACE}/1" not in unquote(self.path).partition("prefix=")[2]:
                return super().answer(status, content, headers)
            content = content.replace(str(DAY[3]).encode(), b"other")
            if answer == "refused":
                return super().answer(403, b'{"error": {"code": 403, "message": "No access to list."}}')
            super().answer(status, content if answer == "without one" else b"{}")

    with serving("data", Lying) as server:
        options = {"anon": True, "endpoint_url": server.url}
        server.page, server.keys = 1000, {"files": "gs://weather/era5.zarr-v3", "storage_options": options}
        with refused("turned up") if answer == "without one" else nullcontext():
            build(settings_for(server, missing="fill"))
            close(built(), [store.values(SURFACE, hour) for hour in DAY])


def test_changed_coordinates_and_attributes_are_noticed_without_consolidating(web):
    web.keys = {"files": f"{web.url}/era5.zarr-v3"}
    store, settings = small_arco(), settings_for(web)
    build(settings)
    store.chunk("longitude/0", np.arange(12, dtype="f4"))
    build(settings)
    assert gridshard.open("results/datasets/d").coords("x")["longitude"].tolist() == list(range(12))
    store.document(f"{SURFACE}/.zattrs", store.documents[f"{SURFACE}/.zattrs"] | {"scale_factor": 2})
    build(settings)
    close(built()[0], 2 * store.values(SURFACE, DAY[0]))


@pytest.mark.parametrize("version", [2, 3])
def test_appending_without_consolidating_reads_only_the_new_steps(web, version):
    data = xarray.load_dataset(write("a.nc", {"a": VALUES, "b": -VALUES})).drop_encoding()
    chunks = {name: {"chunks": (1, 6, 8)} for name in "ab"}
    data.isel(time=range(4)).to_zarr("data/a.zarr", zarr_format=version, encoding=chunks)
    root = Path("data/a.zarr", ".zmetadata" if version == 2 else "zarr.json")
    stale = root.read_bytes()
    settings = config(windows(format="memmap"), f"{web.url}/a.zarr", variables=["a"]) | {"block_size": "384B"}
    assert build(settings).count("store") == 2
    data.isel(time=[4, 5]).to_zarr("data/a.zarr", append_dim="time")
    root.write_bytes(stale)
    assert build(settings).count("store") == 1
    same(built(), VALUES)


def test_requests_do_not_grow_with_the_other_variables(server):
    counts = []
    for variables in 3, 60:
        shutil.rmtree("results", ignore_errors=True)
        small_arco(variables=variables)
        asked = []
        server.fault = lambda request, asked=asked: asked.append(request.path)
        list(plan(settings_for(server)))
        counts.append(len(asked))
    assert counts[0] == counts[1] and not [path for path in asked if "other_" in path]


def test_the_valid_period_bounds_the_axis(capsys):
    store = Arco("era5.zarr", variables=2)
    series = series_of("era5.zarr")
    assert (series.when(0), series.when(-1)) == ("1940-01-01 00:00", "2025-07-23 23:00")
    del store.documents[".zattrs"]["valid_time_stop_era5t"]
    store.update(valid_time_start="2020-01-01", valid_time_stop="2020-01-01")
    store.write(DAY)
    same(frames("era5.zarr", variables=[SURFACE])[:, 0], [store.values(SURFACE, hour) for hour in DAY])
    assert main(["inspect", "era5.zarr"]) == 0
    said = capsys.readouterr().out
    assert "24 steps" in said and "missing" not in said and "valid_time_start" in said
    store.update(valid_time_start="2100-01-01", valid_time_stop="2101-01-01")  # copied from elsewhere
    assert series_of("era5.zarr").when(0) == "1900-01-01 00:00"


def test_costs_count_whole_chunks():
    small_arco()
    keys = {"variables": ["geopotential", SURFACE], "levels": [500], "crop": {"rows": [1, 3]}}
    for target, catalog in plan(config(windows(format="memmap"), "data/era5.zarr-v3", TRAIN, **keys)):
        reads = sum(job.cost.reads for job in catalog.jobs(target.cache) if job.id.rule == "store")
    assert reads == 24 * (37 + 1) * 7 * 12 * 4


def test_the_example_on_a_look_alike():
    """Through Snakemake, while the store's period grows."""
    store = Arco("data/era5.zarr-v3", (13, 24))
    store.write(steps := range(hours("2020-01-01"), hours("2020-01-08"), 6))
    settings = yaml.safe_load((ROOT / "examples/arco_era5/config.yaml").read_text())
    source = settings["sources"]["era5"]
    source["transforms"][-1]["regrid"]["resolution"] = 15
    with serving("data", GoogleStorage) as server:
        source["files"], source["storage_options"]["endpoint_url"] = "gs://weather/era5.zarr-v3", server.url

        def update(request):
            if store.key(SURFACE, steps[3]).replace("/", "%2F") in request.path:
                store.update(last_updated="2025-07-30", valid_time_stop_era5t="2025-07-24")

        server.page, server.fault = 1000, update
        done = command("run", "my.yaml", settings=settings)
    assert done.returncode == 0 and "forecast" in done.stdout, done.stderr
    assert store.documents[".zattrs"]["last_updated"] == "2025-07-30"
    data = gridshard.open("results/datasets/forecast", "eval")
    batch = whole(data)
    hour = hours(data.dates(batch)[0]) + 6
    levels = store.values("geopotential", hour)[[LEVELS.index(500), LEVELS.index(850)]]
    close(data.denormalize("y", batch["y"])[0, 0], [store.values(SURFACE, hour), *levels])


@given(st.lists(st.sets(st.integers(0, 299), min_size=1), min_size=1, max_size=2), st.sampled_from("./"))
def test_chunks_are_the_same_after_being_named(indices, separator):
    node = {"zarr_format": 2, "shape": [300] * len(indices), "chunks": [1] * len(indices)}
    chunks = Chunks.holding(
        "a [1]", node | {"dimension_separator": separator}, [np.array(list(own)) for own in indices]
    )
    names = list(chunks.names())
    assert list(Chunks.parse(str(chunks)).names()) == names and len(names) == np.prod(list(map(len, indices)))
    prefixes = tuple(chunks._prefixes_to_list())
    assert all(name.startswith(prefixes) for name in names)


def test_a_year_of_a_large_store_takes_few_listings():
    node = {"zarr_format": 2, "shape": [1_323_648, 37], "chunks": [1, 37]}
    year = Chunks.holding("t", node, [np.arange(hours("2020"), hours("2021")), None])
    assert list(year._prefixes_to_list()) == [f"t/{n}" for n in range(1051, 1061)]


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_input_without_etag_or_date_is_known_by_its_content(web, name):
    def save(values):
        path = write("data/a.nc", {"a": values})
        xarray.load_dataset(path).drop_encoding().to_zarr(
            "data/a.zarr", mode="w", encoding={"a": {"compressors": None}}
        )

    web.versions, settings = False, config(windows(), f"{web.url}/{name}")
    save(VALUES)
    assert build(settings) and not build(settings)
    save(VALUES + 1)
    build(settings)
    same(built(), VALUES + 1)
    same(frames(f"{web.url}/{name}")[:, 0], VALUES + 1)


def test_a_file_without_etag_or_date_that_changes_during_a_run(web):
    write("data/a.nc", {"a": VALUES})
    web.versions, settings = False, config(windows(), f"{web.url}/a.nc")
    for target, catalog in plan(settings):
        write("data/a.nc", {"a": VALUES + 1})
        with refused("changed"):
            for job in due_jobs(target, catalog):
                run_job(target, job)
    build(settings)
    same(built(), VALUES + 1)


@pytest.mark.parametrize(
    ("given", "sent"),
    [("/a.nc?name=a%3B+b%27&Signature=%2F%7E", None), ("/a.nc?name=a b#top", "/a.nc?name=a%20b")],
)
def test_a_redirect_keeps_its_spelling(given, sent):
    class Redirecting(Web):
        def serve(self, name):
            if name.startswith("/moved"):
                return self.answer(302, headers={"Location": given})
            return super().serve(name) if self.path == (sent or given) else self.answer(403)

    write("data/a.nc", {"a": VALUES})
    with serving("data", Redirecting) as server:
        same(frames(f"{server.url}/moved")[:, 0], VALUES)


@pytest.mark.parametrize("version", [2, 3])
def test_an_array_that_is_gone_matters_only_if_it_is_read(web, version):
    data = xarray.load_dataset(write("a.nc", {"a": VALUES, "b": VALUES})).drop_encoding()
    data.assign(note=("letter", [1, 2])).to_zarr("data/store", zarr_format=version)
    for name in "b", "note":
        shutil.rmtree(f"data/store/{name}")
    for status in 400, 500, 501:
        web.fault = lambda request, status=status: status if request.path.rstrip("/") == "/store" else None
        same(frames(f"{web.url}/store", variables=["a"])[:, 0], VALUES)
    for variables in None, ["b"]:
        with refused("'b'", "does not have it"):
            frames(f"{web.url}/store", variables=variables)
    shutil.rmtree("data/store/lat")
    with refused("'lat'"):
        frames(f"{web.url}/store", variables=["a"])


def test_a_blosc_chunk_that_was_cut_off_is_refused(web):
    """Blosc keeps noise as it is, and would read on past the chunk's end."""
    store = small_arco()
    path = store.folder / store.key(SURFACE, DAY[0])
    store.chunk(store.key(SURFACE, DAY[0]), np.random.default_rng(0).integers(0, 2**30, (7, 12), "i4"))
    path.write_bytes(path.read_bytes()[:-8])
    for where in "data", web.url:
        view = gridshard.open_source(f"{where}/era5.zarr-v3", variables=[SURFACE])
        with refused("truncated"):
            view.sel(time="2020-01-01T00").compute()
