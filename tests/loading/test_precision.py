"""`precision: 16`, in both layouts."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from servers import serving
from support import (
    as_tensorflow_reads,
    build,
    close,
    config,
    manifest,
    moments,
    noise,
    pairs,
    patch_of,
    refused,
    same,
    samples,
    shard_bytes,
    whole,
    windows,
    without_kernels,
    write,
)
from test_loading import KINDS, RAW, joined

import gridshard
from gridshard.cli import main
from gridshard.records.blocks import stored_slab
from gridshard.records.example import decode_examples, encode_examples
from gridshard.records.float16 import to_float16
from gridshard.records.quantize import dequantize

FOLDER = "results/datasets/d"
ZSCORE = {"normalize": {"method": "zscore"}}
HALVES = np.arange(2**16, dtype="u2").view("f2")[np.isfinite(np.arange(2**16, dtype="u2").view("f2"))]


def test_rounding_to_float16_is_numpys_at_and_beside_every_tie():
    ascending = np.sort(HALVES).astype("f4")
    ties = (ascending[1:] + ascending[:-1]) / 2
    values = np.r_[
        ascending, ties, np.nextafter(ties, 1e9), np.nextafter(ties, -1e9), np.float32([65519.996, 1e-44])
    ]
    assert to_float16(values).tobytes() == values.astype("f2").tobytes()
    for too_large in 65520, -65520, 3e38, np.inf, np.nan:
        assert to_float16(np.float32([1] * 40 + [too_large])) is None
        with without_kernels():
            assert to_float16(np.float32([1, too_large])) is None


def test_every_float16_is_read_back_exactly():
    (record,) = encode_examples({"x": HALVES[None]}, {"x": "float16"})
    content, batch = np.frombuffer(record, "u1"), {"x": np.empty((1, len(HALVES)), "f4")}
    decode_examples(content, np.array([0]), np.array([len(record)]), {"x": "float16"}, batch, np.array([0]))
    assert batch["x"].tobytes() == HALVES.astype("f4").tobytes()


@given(
    st.one_of(
        arrays("f4", (3, 13), elements=st.floats(width=32)),
        st.builds(
            lambda seed, mean: noise(3, 13, seed=seed) + np.float32(mean),
            st.integers(0, 99),
            st.floats(-1e6, 1e6),
        ),
    )
)
def test_a_quantized_plane_is_within_its_bound_and_keeps_zero_and_missing(plane):
    stored = stored_slab(plane, 16)
    with without_kernels():
        np.testing.assert_equal(vars(stored_slab(plane, 16)), vars(stored))
    found, valid = dequantize(stored.values, stored.planes["range"]), np.isfinite(plane)
    assert (
        stored.planes["missing"] == np.count_nonzero(~valid)
        and (np.isnan(found) == ~valid).all()
        and (found[plane == 0] == 0).all()
    )
    exact = plane[valid].astype("f8")
    bound = (np.ptp(exact) if valid.any() else 0) / 131_000 + np.maximum(np.abs(exact) * 2**-23, 2**-149)
    assert (np.abs(found[valid] - exact) <= bound).all()


def both_precisions(dataset):
    values = RAW.copy()
    values[3, 1, 2, 4] = np.nan
    write("a.nc", {"a": values}, extra={"lev": ([1, 2, 3], {})})
    settings = config(dataset | {"precision": 16}, missing="fill") | {"block_size": "10KB"}
    settings["datasets"]["full"] = dataset
    build(settings)
    return [gridshard.open(f"results/datasets/{name}", records=True) for name in ("d", "full")]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_every_kind_and_front_end(kind, format):
    half, full = both_precisions(KINDS[kind] | ZSCORE | {"format": format})
    found, expected = whole(half), whole(full)
    for name, values in expected.items():
        if values.ndim == 1 or values.dtype == np.uint8:
            np.testing.assert_array_equal(found[name], values, strict=True)
        elif format == "tfrecord":
            same(found[name], values.astype("f2"))
        else:
            assert found[name].dtype == "f4" and 0 < np.abs(found[name] - values).max() < 2e-4
    for front_end in half.to_tensorflow, half.to_torch:
        np.testing.assert_equal(joined(front_end(4, shuffle=False)), found)
    with without_kernels():
        np.testing.assert_equal(whole(gridshard.open(FOLDER, records=True)), found)
    with serving("results") as server:
        np.testing.assert_equal(whole(gridshard.open(f"{server.url}/datasets/d", records=True)), found)
    assert main(["verify"]) == 0


def test_records_are_float16_to_tensorflow(capsys):
    half, _ = both_precisions(pairs(shards=1))
    records = as_tensorflow_reads(Path(FOLDER).glob("*.tfrecords"))
    same(
        np.float32([np.frombuffer(each["patch2"][0], "<f2").reshape(4, 6, 3) for each in records]),
        whole(half)["patch2"],
    )
    capsys.readouterr()
    assert main(["info", FOLDER, "--tensorflow"]) == 0
    exec(capsys.readouterr().out, names := {})
    same(next(names["batches"].as_numpy_iterator())["patch1"], whole(half)["patch1"][:32])


def test_each_precision_has_a_store_that_outlasts_clean():
    write("a.nc", {"a": noise(4, 100, 200)})
    settings = config(windows(format="memmap", precision=16))
    settings["datasets"]["full"] = windows(format="memmap")
    build(settings)
    half, full = (manifest(name)["stores"]["s"]["blocks"][0]["bytes"] for name in ("d", "full"))
    assert half < 0.51 * full and main(["clean"]) == main(["verify"]) == 0 and len(samples()) == 4
    build(config(windows(format="memmap")))
    assert not list(Path("results/sources/s/store").glob("*.ranges.npy"))


@pytest.mark.parametrize("part", ["npy", "ranges.npy"])
def test_damage_to_the_store_is_not_served(part):
    write("a.nc", {"a": noise(4, 6, 12)})
    build(config(windows(format="memmap", precision=16)))
    path = Path(FOLDER, manifest()["stores"]["s"]["blocks"][0]["file"].removesuffix("npy") + part)
    path.write_bytes(path.read_bytes()[:-1] + bytes([path.read_bytes()[-1] ^ 1]))
    with refused("damaged"):
        samples()


@pytest.mark.parametrize("transforms", [[], [{"derive": {"a": "a * 1"}}]])
def test_statistics_and_keep_go_by_unrounded_values(transforms):
    values = np.full((6, 6, 12), 0.1, "f4")
    values[:, :2, :6], values[:, :2, 6:], values[::2, 2:] = -1e4, 1e4, 0.11  # one step of the store is 0.3
    write("a.nc", {"a": values})
    keep = {"above": 0.105, "fraction": 0.5}
    build(config(windows(format="memmap", precision=16, keep=keep) | ZSCORE, transforms=transforms))
    assert [each["index"] for each in samples()] == [0, 2, 4]
    assert moments()["a"]["mean"] == pytest.approx(values.mean(dtype="f8"), 1e-9)


def test_fresh_patches_and_fewer_offsets():
    write("a.nc", {"a": (values := noise(8, 6, 12))})
    build(config(windows({"x": {"offsets": [0, 1]}}, patch=[3, 8], format="memmap", precision=16)))
    batch = whole(gridshard.open(FOLDER, redraw=True, offsets={"x": 1}), epoch=3)
    for n, step in enumerate(batch["index"]):
        close(batch["x"][n, 0, 0], patch_of(values[step], {key: batch[key][n] for key in batch}, 3, 8), 3e-4)


@pytest.mark.parametrize(
    "dataset",
    [windows(), pairs(normalize={"method": "none"}), KINDS["columns"] | {"normalize": {"method": "none"}}],
)
def test_a_value_that_does_not_fit_is_refused_and_the_earlier_dataset_stays(dataset):
    values = RAW.copy()
    values[7, 1] = -7e4
    write("a.nc", {"a": values}, extra={"lev": ([1, 2, 3], {})})
    build(config(dataset))
    before = shard_bytes()
    with refused("'a_2' reaches 70000", "precision: 32"):
        build(config(dataset | {"precision": 16}))
    assert shard_bytes() == before


def test_channels_that_lose_their_detail_are_named():
    values = noise(6, 6, 12)
    write(
        "a.nc",
        {"tiny": values * 1e-9, "kelvin": values + 280, "mask": np.float32(values > 0), "wind": values * 9},
    )
    with refused("round tiny by up to 100%", "`precision: 32`"):
        build(config(windows(precision=16)))
    assert "manifest" in build(config(windows(precision=16) | ZSCORE))


def test_other_ways_to_lose_detail():
    values = noise(6, 12, 24)
    marked, total = values + 280, np.float32(3000 * np.abs(values[0]) + 0.01 * np.abs(values).cumsum(0))
    marked[:, 3, 3] = 1e20
    write(
        "a.nc",
        {"marked": marked, "total": total, "rain": values.clip(1) - 1, "slow": 1e-8 * values},
        lon=300 + np.arange(24) / 50,
    )
    changes = {"y": {"channels": ["total"], "difference": 1}}
    for dataset, named in [
        (windows(format="memmap") | ZSCORE, "marked"),
        (windows(changes, format="memmap") | ZSCORE, "the change of total"),
        (windows({"y": {"channels": ["slow"], "difference": 1}}), "the change of slow"),
        ({"kind": "columns", "inputs": ["rain", "lon"], "targets": ["rain"]}, "lon"),
    ]:
        with refused(f"round {named} by"):
            build(config(dataset | {"precision": 16}))
    assert "manifest" in build(config(windows(changes, precision=16) | ZSCORE))


def test_what_cannot_be_stored_so():
    for dataset, words in (
        (pairs(precision=8), "16"),
        ({"kind": "ensemble", "truth": "s", "precision": 16}, "float lists"),
    ):
        with refused("precision", words):
            build(config(dataset))


def test_from_a_config_file():
    write("a.nc", {"a": noise(4, 6, 12)})
    Path("my.yaml").write_text("sources: {s: {files: a.nc}}\ndatasets: {d: {kind: superres, precision: 16}}")
    build(Path("my.yaml"))
    assert manifest()["features"]["data_LR"]["stored_dtype"] == "float16"
