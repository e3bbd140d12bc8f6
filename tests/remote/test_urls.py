"""Input and datasets on servers. Every server is the test's own, and every key is made up."""

import base64
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st
from servers import GoogleStorage, serving
from support import (
    build,
    command,
    config,
    frames,
    noise,
    pairs,
    refused,
    same,
    shard_bytes,
    whole,
    windows,
    write,
)

import gridshard
from gridshard.cli import main
from gridshard.remote import access
from gridshard.remote import path as remote_path
from gridshard.remote.file import fetch_spans
from gridshard.remote.urls import redacted, split_url

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
VALUES = noise(12, 2, 6, 12)
SECRET = "not-to-be-shown"
FORMS = {
    "two.zarr": {"zarr_format": 2},
    "three.zarr": {"zarr_format": 3},
    "unconsolidated two": {"zarr_format": 2, "consolidated": False},
    "unconsolidated three": {"zarr_format": 3, "consolidated": False},
    "sharded.zarr": {"zarr_format": 3, "shards": (4, 6, 12)},
}


def save(name, values=VALUES):
    Path("data").mkdir(exist_ok=True)
    options = {"chunksizes": (2, 6, 4), "zlib": True} if name == "chunked.nc" else {}
    path = write(
        f"data/{name}" if name.endswith(".nc") else "made.nc",
        dict(zip("ab", values.swapaxes(0, 1), strict=True)),
        **options,
    )
    if name in FORMS:
        options = dict(FORMS[name])
        encoding = {"chunks": (2, 6, 4)} | ({"shards": options.pop("shards")} if "shards" in options else {})
        data = xarray.load_dataset(path).drop_encoding()
        data.to_zarr(f"data/{name}", mode="w", encoding=dict.fromkeys("ab", encoding), **options)
    return name


@pytest.fixture
def web():
    with serving("data") as server:
        yield server


@pytest.fixture(scope="module")
def moto():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield {
        "key": "made-up",
        "secret": SECRET,
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
    }
    server.stop()


@pytest.fixture
def upload(moto):
    import s3fs

    store = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False, **moto)
    store.mkdir("weather")
    yield lambda folder="data": store.put(f"{folder}/", "weather/", recursive=True)
    store.rm("weather", recursive=True)


@pytest.mark.parametrize("name", [*FORMS, "plain.nc", "chunked.nc"])
@pytest.mark.parametrize("ranges", [True, False])
def test_the_web_gives_the_values_of_a_folder(web, name, ranges):
    web.ranges = ranges
    same(frames(f"{web.url}/{save(name)}"), VALUES)
    seam = frames(f"{web.url}/{name}", crop={"rows": [1, 4], "cols": [10, 2]})
    same(seam, VALUES[:, :, 1:4][..., [10, 11, 0, 1]])


@pytest.mark.parametrize("name", ["two.zarr", "unconsolidated three", "sharded.zarr", "chunked.nc"])
def test_buckets_give_the_records_of_a_folder(moto, upload, name):
    build(config(pairs(), f"data/{save(name)}") | {"output": "near"})
    upload()
    build(config(pairs(), f"s3://weather/{name[:3]}*", storage_options=moto), threads=2)
    assert shard_bytes() == shard_bytes(output="near") != {}
    with serving("data", GoogleStorage) as server:
        options = {"anon": "true", "endpoint_url": server.url}
        build(config(pairs(), "gs://weather/**/*", storage_options=options) | {"output": "google"})
    assert shard_bytes(output="google") == shard_bytes(output="near")


def test_globs_folders_and_lists(web):
    for n, name in enumerate(["2000/a b.nc", "2000/c%.nc", "2001/deep/d.nc"]):
        write(f"data/{name}", {"a": VALUES[4 * n : 4 * n + 4, 0]}, 6.0 * np.arange(4 * n, 4 * n + 4))
    for pattern, steps in ("**/*.nc", 12), ("*/*.nc", 8), ("2000/", 8), ("200[0]/a b.nc", 4):
        same(frames(f"{web.url}/{pattern}"), VALUES[:steps, :1])
    same(frames([f"{web.url}/2000/a%20b.nc", "data/2000/c%.nc"]), VALUES[:8, :1])
    web.fault = lambda request: 500 if "deep" in request.path else None
    with refused("500"):
        frames(f"{web.url}/**/*.nc")
    web.lists = False
    with refused("no file matches", "index pages"):
        frames(f"{web.url}/2000/*.nc")


def test_only_the_needed_chunks_are_fetched_and_none_is_listed(web):
    asked, web.lists = [], False
    web.fault = lambda request: asked.append((request.path, "Range" in request.headers))
    splits = {"train": {"from": "2000-01-02", "to": "2000-01-02"}}
    keys = {"variables": ["b"], "crop": {"cols": [10, 2]}}
    build(config(windows(), f"{web.url}/{save('two.zarr')}", splits, **keys))
    asked = [(path, is_a_look) for path, is_a_look in asked if re.match(r"/two.zarr/[ab]/\d", path)]
    fetched = Counter(path for path, is_a_look in asked if not is_a_look)
    assert fetched == {f"/two.zarr/b/{step}.0.{col}": 1 for step in (2, 3) for col in (0, 2)}
    assert {path for path, _ in asked} == set(fetched)


def test_netcdf_is_fetched_in_part(web):
    Path("data").mkdir()
    write("data/a.nc", {name: noise(40, 100, 200) for name in "abcde"}, chunksizes=(1, 100, 200), zlib=True)
    view = gridshard.open_source(f"{web.url}/a.nc", variables=["c"])
    same(view.values[:, 0, 0], noise(40, 100, 200))
    assert sum(size for _, size in web.sent) < 0.25 * os.path.getsize("data/a.nc")


def test_a_program_ends_cleanly_after_hdf5_met_a_failed_request():
    program = (
        "import test_urls\n"
        "with test_urls.serving('data') as web:\n"
        "    test_urls.test_no_failure_of_any_one_request_gives_a_wrong_value(web, 'chunked.nc')"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, Path(__file__).parents[:2]))}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0


@pytest.mark.parametrize("name", ["two.zarr", "sharded.zarr", "plain.nc", "chunked.nc"])
def test_no_failure_of_any_one_request_gives_a_wrong_value(web, name):
    save(name)
    asked = []
    web.fault = lambda request: asked.append(1)
    frames(f"{web.url}/{name}")
    for n in np.unique(np.linspace(0, len(asked) - 1, 9).astype(int)):
        for fault in 401, 503, "cut":
            os.utime(f"data/{name}")  # so that nothing is remembered
            count = iter(range(10**6))
            web.fault = lambda request, n=n, fault=fault, count=count: fault if next(count) == n else None
            try:
                same(frames(f"{web.url}/{name}"), VALUES)
            except gridshard.GridshardError as error:
                assert fault == 401 and "401" in str(error)


@pytest.mark.parametrize("status", [403, 410, 500])
def test_a_lasting_failure_ends_the_run_and_the_next_goes_on(web, status):
    settings = config(pairs(), f"{web.url}/{save('two.zarr')}", missing="fill") | {"block_size": "2KB"}
    all_jobs = build(settings | {"output": "whole"})

    def failing(chunk):
        """Planning looks at each chunk's first byte, and a job fetches all of it."""
        return lambda request: (
            status if request.path.endswith(chunk) and not request.headers["Range"] else None
        )

    web.fault = failing("a/0.0.1")
    with refused(str(status), "a/0.0.1"):
        build(settings)
    web.fault = failing("a/5.0.1")
    with refused(str(status), "a/5.0.1"):
        build(settings)
    web.fault = lambda request: None
    assert build(settings).count("moments") < all_jobs.count("moments")
    assert shard_bytes() == shard_bytes(output="whole")


def test_only_not_found_is_an_absent_chunk(web, moto, upload):
    Path(f"data/{save('two.zarr')}/a/1.0.0").unlink()
    upload()
    expected = VALUES.copy()
    expected[2:4, 0, :, :4] = np.nan
    same(frames(f"{web.url}/two.zarr"), expected)
    same(frames("s3://weather/two.zarr", storage_options=moto), expected)
    with refused("NoSuchBucket"):
        frames("s3://no-such-bucket/two.zarr", storage_options=moto)
    with serving("data", GoogleStorage) as server:
        options = {"token": "anon", "endpoint_url": server.url}
        same(frames("gs://weather/two.zarr", storage_options=options), expected)
        server.fault = lambda request: 403 if "1.0.0" in request.path else None
        with refused("403"):
            frames("gs://weather/two.zarr", storage_options=options)


def test_s3_repeats_what_fails_in_passing(web):
    """A plain web server answers S3's requests for objects."""
    save("chunked.nc")
    Path("data/weather").symlink_to(".")
    count, options = iter(range(10**6)), {"anon": True, "endpoint_url": web.url}
    web.fault = lambda request: (503, "cut", 500, None)[next(count) % 4]
    same(frames("s3://weather/chunked.nc", storage_options=options), VALUES)
    web.fault = lambda request: 403
    with refused("403"):
        frames("s3://weather/chunked.nc", storage_options=options)


@pytest.mark.parametrize("name", ["two.zarr", "three.zarr", "plain.nc"])
def test_a_changed_object_is_noticed(web, name):
    settings = config(windows(), f"{web.url}/{save(name)}")
    assert build(settings) and not build(settings)
    save(name, VALUES + 1)
    build(settings)
    same(whole(gridshard.open("results/datasets/d"))["x"][:, 0], VALUES + 1)


def test_a_chunk_that_is_rewritten_in_a_small_store_is_noticed(moto, upload):
    settings = config(windows(), f"s3://weather/{save('two.zarr')}", storage_options=moto)
    upload()
    assert build(settings) and not build(settings)
    zarr.open_array("data/two.zarr/a")[0] = 7
    shutil.copytree("data/two.zarr/a", "new/two.zarr/a", ignore=shutil.ignore_patterns(".z*"))
    upload("new")
    build(settings)
    assert (gridshard.open("results/datasets/d")[0]["x"][0, 0] == 7).all()


def test_an_object_that_changes_while_it_is_read(web):
    view = gridshard.open_source(f"{web.url}/{save('plain.nc')}")
    count = iter(range(10**6))
    web.fault = lambda request: os.utime("data/plain.nc") if next(count) == 1 else None
    with refused("changed"):
        view.compute()


def test_what_cannot_be_read_is_refused_with_the_reason(web, monkeypatch):
    Path("data").mkdir()
    write("data/a.nc", {"a": VALUES[:, 0]}, format="NETCDF3_CLASSIC")
    Path("data/page.nc").write_text("<html>Log in</html>")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        cases = {
            f"{web.url}/a.nc": "NetCDF 3",
            f"{web.url}/page.nc": "web page",
            f"{web.url}/lost.nc": "no file matches",
            "ftp://127.0.0.1/a.nc": "not ftp://",
            f"http://127.0.0.1:{unused.getsockname()[1]}/a.nc": "cannot be reached",
        }
        for url, words in cases.items():
            with refused(words):
                frames(url)
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with refused("pip install s3fs"):
        frames("s3://weather/a.nc", storage_options={"endpoint_url": web.url})


def test_one_bucket_name_cannot_mean_two(web):
    settings = config(windows(source="s"), "s3://weather/a.nc", storage_options={"endpoint_url": web.url})
    settings["sources"]["t"] = {
        "files": "s3://weather/a.nc",
        "storage_options": {"endpoint_url": f"{web.url}/b"},
    }
    with refused("endpoint_url"):
        build(settings)


@given(st.text("ab@/:%+=", min_size=1), st.sampled_from(["s3", "https"]), st.sampled_from(["", ":8080"]))
def test_no_password_stays_in_a_url(password, scheme, port):
    url = f"{scheme}://me:{password}@host{port}/a.nc"
    if scheme == "https" and re.match(r"[^/]*@[^/]*:.*/", password):
        return  # refused, or else taken for a server with a path
    assert split_url(url).public == redacted(url) == f"{scheme}://host{port}/a.nc"


def test_a_query_names_an_object_but_its_signature_does_not():
    one, renewed, other = (
        split_url(f"https://host/get?id={name}&X-Amz-Signature={signature}").public
        for name, signature in ("a1", "a2", "b1")
    )
    assert one == renewed != other and split_url(one).public == one and "id=" not in one


def test_queries_that_are_no_signatures_tell_objects_apart():
    for key in "species", "key", "skip", "design", "author":
        assert split_url(f"https://host/get?{key}=a").public != split_url(f"https://host/get?{key}=b").public


def test_a_url_in_the_wrong_place_is_refused_and_not_shown(capsys):
    url = f"http://me:{SECRET}@127.0.0.1/a?token={SECRET}"
    for attempt in (
        lambda: frames(Path(url)),
        lambda: frames(f"simplecache::{url}"),
        lambda: frames(f"s3://weather/a?X-Amz-Signature={SECRET}"),
        lambda: frames("a.nc", grid=url),
        lambda: gridshard.open(Path(url)),
        lambda: gridshard.load_preprocessor(url),
        lambda: build(config(windows(normalize={"given": url}))),
        lambda: build({"sources": [{"storage_options": {"secret": SECRET}}]}),
    ):
        with pytest.raises(gridshard.GridshardError) as caught:
            attempt()
        assert SECRET not in str(caught.value)
    assert main(["verify", url]) == 1 and SECRET not in capsys.readouterr().err


def test_a_store_that_is_gone_or_cut_off_has_no_absent_chunks(web):
    view = gridshard.open_source(f"{web.url}/{save('sharded.zarr')}")
    Path("data/sharded.zarr/a/c/1/0/0").write_bytes(b"")
    web.ranges = False
    for where in "data", web.url:
        with refused("is empty"):
            frames(f"{where}/sharded.zarr")
    web.fault = lambda request: 404
    with refused("404"):
        view.compute()


def test_a_variable_that_was_added_without_consolidating(web):
    more = xarray.open_zarr(f"data/{save('two.zarr')}").a.drop_encoding().load().rename("c")
    more.to_zarr("data/two.zarr", mode="a", consolidated=False)
    same(frames(f"{web.url}/two.zarr"), VALUES[:, [0, 1, 0]])


def test_no_secret_reaches_a_file_or_a_message(web, moto, upload):
    login = base64.b64encode(f"me:{SECRET}".encode()).decode()
    web.fault = lambda request: (
        None
        if request.headers["Authorization"] == f"Basic {login}" and request.path.endswith(f"sig={SECRET}")
        else 401
    )
    signed = web.url.replace("://", f"://me:{SECRET}@") + f"/{save('two.zarr')}?sig={SECRET}"
    settings = config(
        windows({"x": {"source": "s"}, "y": {"source": "t"}}, normalize={"method": "zscore"}), signed
    )
    settings["sources"]["t"] = {"files": f"s3://weather/{save('plain.nc')}", "storage_options": moto}
    upload()
    runs = [
        command("run", "my.yaml", "--verbose", "-p", settings=settings),
        command("run", "my.yaml", "--report", "dag.html"),
    ]
    assert [each.returncode for each in runs] == [0, 0], runs[0].stderr
    data = gridshard.open("results/datasets/d")
    data.save_preprocessor("model.gridshard")
    new = {"s": signed, "t": {"files": "s3://weather/plain.nc", "storage_options": moto}}
    same(gridshard.load_preprocessor("model.gridshard").inputs(new)["y"], whole(data)["x"])
    shutil.unpack_archive("model.gridshard", "unpacked", "zip")
    web.fault = lambda request: 403
    runs.append(command("run", "my.yaml"))
    assert runs[-1].returncode == 1 and "403" in runs[-1].stderr and "Traceback" not in runs[-1].stderr
    assert not [each for each in runs if SECRET in each.stdout + each.stderr]
    files = [each for each in Path().rglob("*") if each.is_file() and each.name != "my.yaml"]
    assert not [each for each in files if SECRET.encode() in each.read_bytes()]


def test_a_url_outside_a_source_s_files_loses_its_secrets():
    url = f"http://me:{SECRET}@127.0.0.1/{save('plain.nc')}?sig={SECRET}"
    build(config(windows(), "data/plain.nc", {"train": {"files": [url, "*.nc"]}}, units={"a": url}))
    assert len(gridshard.open("results/datasets/d")) == 12
    files = [path for path in Path("results").rglob("*") if path.is_file()]
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    "typed",
    [
        "storage_options: {secret:KEY}",
        "storage_options: {secret=KEY}",
        "storage_options: {secret KEY}",
        "storage_options: {secret:KEY key: a}",
        "storage_options: {secret:KEY, secret:KEY}",
        "storage_options: {client_kwargs: {aws_secret_access_key:KEY}}",
        "storage_options: {KEY}",
        "storage_options: {secret: abc,KEY}",
        "storage_options: secret:KEY",
        "storage_options:{secret:KEY, key: a}",
        "storage_option: {secret:KEY}",
        "scale: {secret:KEY}",
        "variables: [{secret: KEY}]",
    ],
)
def test_a_mistyped_secret_is_refused_and_not_shown(web, typed):
    source = f"files: {web.url}/{save('plain.nc')}\n    {typed.replace('KEY', SECRET)}"
    Path("my.yaml").write_text(f"sources:\n  s:\n    {source}\ndatasets:\n  d: {{kind: superres}}\n")
    with pytest.raises(gridshard.GridshardError) as caught:
        build(Path("my.yaml"))
    assert SECRET not in str(caught.value)


@pytest.fixture
def two_logins():
    """One URL, opened with two passwords. The server notes the password of each request."""
    write("a.nc", {"a": VALUES[:, 0]})
    build(config(windows()))
    with serving("results") as server:
        seen = set()
        server.fault = lambda request: seen.add(base64.b64decode(request.headers["Authorization"][6:]))
        url = server.url.replace("://", "://me:{}@") + "/datasets/d"
        yield (lambda n: gridshard.open(url.format(f"{SECRET}-{n}"))), seen


def test_a_pickle_holds_no_secret_and_each_finds_its_own(two_logins):
    opened, seen = two_logins
    pickles = [pickle.dumps(data) for data in (opened(0), opened(1))]
    program = "import pickle, sys; pickle.load(sys.stdin.buffer)[0]"
    for n, content in enumerate(pickles):
        seen.clear()
        subprocess.run([sys.executable, "-c", program], input=content, check=True)
        assert seen == {f"me:{SECRET}-{n}".encode()} and SECRET.encode() not in content
    unrelated = {name: text for name, text in os.environ.items() if not name.startswith("GRIDSHARD_")}
    with mock.patch.dict(os.environ, unrelated, clear=True), refused("Open the dataset"):
        pickle.loads(pickles[0])


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_get_the_secrets_of_their_own_dataset(two_logins, method):
    """The second dataset is opened after the fork server has started."""
    pytest.importorskip("torch")
    opened, seen = two_logins
    for n in range(2):
        seen.clear()
        (batch,) = opened(n).to_torch(12, shuffle=False, num_workers=1, multiprocessing_context=method)
        same(batch["x"].numpy()[:, 0, 0], VALUES[:, 0])
        assert seen == {f"me:{SECRET}-{n}".encode()}


def test_a_pickled_source_holds_no_secret(moto, upload):
    save("plain.nc")
    upload()
    content = pickle.dumps(gridshard.open_source("s3://weather/plain.nc", storage_options=moto))
    access._granted.clear()
    same(pickle.loads(content).values[:, 0], VALUES)
    assert SECRET.encode() not in content


def test_pieces_that_touch_or_overlap_share_a_request(web):
    Path("data").mkdir()
    Path("data/bytes").write_bytes(bytes(range(100)))
    path, spans = remote_path.located(f"{web.url}/bytes", {}), [(0, 10), (2, 5), (10, 12), (50, 60)]
    fetched = fetch_spans((path, span) for span in spans)
    assert [list(fetched[path, span]) for span in spans] == [list(range(*span)) for span in spans]
    assert sorted(size for _, size in web.sent) == [10, 12]


def test_inspect_and_init(moto, upload, capsys):
    save("two.zarr")
    upload()
    arguments = ["s3://weather/two.zarr", *(f"--storage-option={key}={value}" for key, value in moto.items())]
    assert main(["inspect", *arguments]) == 0 and "12 steps" in capsys.readouterr().out
    assert main(["init", *arguments]) == 0
    assert "sample" in build(Path("gridshard.yaml"))


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_training_from_a_server(format, moto, upload):
    write("a.nc", {name: noise(6, 70, 600, seed=n) for n, name in enumerate("ab")})  # several bands of rows
    build(config(pairs(patch=[30, 8], per_step=6, shards=3, format=format)) | {"block_size": "1MB"})
    expected = [batch["patch2"] for batch in gridshard.open("results/datasets/d").batches(5, seed=3)]
    shutil.rmtree("results/work")
    upload("results")
    data = gridshard.open("s3://weather/datasets/d/", storage_options=moto)
    same([batch["patch2"] for batch in pickle.loads(pickle.dumps(data)).batches(5, seed=3)], expected)
    if find_spec("torch"):  # `make floors` does without it
        same([batch["patch2"].numpy() for batch in data.to_torch(5, seed=3, num_workers=2)], expected)
    data.save_preprocessor("model.gridshard")
    assert gridshard.load_preprocessor("model.gridshard").channels("patch1") == ["a", "b"]
    assert SECRET not in repr(data)

    with serving("results") as server:
        data = gridshard.open(f"{server.url}/datasets/d")
        same([batch["patch2"] for batch in data.batches(5, seed=3)], expected)
        for path in [
            *Path("results").rglob("*.tfrecords"),
            *Path("results").rglob("store/" + "?" * 20 + ".npy"),
        ]:
            path.write_bytes(bytes(path.stat().st_size))
        with refused("checksum"):
            data[0]
        server.fault = lambda request: 403
        with refused("403"):
            gridshard.open(f"{server.url}/datasets/d")
