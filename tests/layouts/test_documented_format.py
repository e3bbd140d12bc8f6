"""Readers written from docs/reference/format.md alone, which call nothing of gridshard's."""

import json
import zlib

import numpy as np
import pytest
from support import ROOT, close

import gridshard

DATASETS = ROOT / "tests/released"


def opened(name):
    manifest = json.loads((DATASETS / name / "manifest.json").read_text())
    assert manifest.pop("checksum") == zlib.crc32(json.dumps(manifest, separators=(",", ":")).encode())
    return manifest, lambda entry: np.load(DATASETS / name / entry["file"])


@pytest.mark.parametrize("name", ["format-1/datasets/superres", "format-2/datasets/superres"])
def test_shards(name):
    import tensorflow as tf

    manifest, load = opened(name)
    records = []
    for shard in manifest["splits"]["train"]["shards"]:
        content = (DATASETS / name / shard["file"]).read_bytes()
        for row in load(shard["index"]):
            piece = content[row["offset"] : row["offset"] + row["size"]]
            assert zlib.crc32(piece) == row["crc32"]
            records.append(tf.train.Example.FromString(zlib.decompressobj(-15).decompress(piece)[12:-4]))
    found = [each.features.feature["data_HR"].bytes_list.value[0] for each in records]
    stored = manifest["features"]["data_HR"].get("stored_dtype") or "float32"
    values = [np.frombuffer(each, stored).astype("f4").tobytes() for each in found]
    assert values == [each["data_HR"].tobytes() for each in gridshard.open(DATASETS / name)]


def normalized(x, given):
    if given["method"] == "none":
        return x
    z = (x - given["mean"]) / given["std"]
    if given["method"] == "zscore":
        return z
    return (np.sign(z) * np.log1p(given["alpha"] * np.abs(z)) - given["mean_log1p"]) / given["std_log1p"]


def cells_of(field, row, manifest, load, constants):
    """Steps 1 to 5."""
    store, slots = manifest["stores"][field["source"]], []
    channels = [store["channels"].index(name) for name in field["channels"]]
    for step, member in load(manifest["splits"]["train"]["frames"][field["name"]])[row["anchor"]]:
        step += row["lag"] * field["lagged"]
        (block,) = (each for each in store["blocks"] if 0 <= step - each["first"] < each["steps"])
        at = step - block["first"], row["member"] if member < 0 else member, channels
        frame = load(block)[at]
        if store.get("precision") == 16:
            low, high = load(block["ranges"])[at].astype(float).T[..., None, None]
            levels = np.float32(low + frame * ((high - low) / 65533))
            frame = np.select([frame == 65535, frame == 65534], [np.nan, 0], levels)
        first, own = (each.get("coarsening", 1) for each in (manifest["recipe"]["fields"][0], field))
        top, left = np.array([row["row"], row["col"]]) * first // own
        slots.append(np.roll(frame, -left, -1)[:, top:][:, : field["size"][0], : field["size"][1]])
    cells = np.array(slots, float)
    if field.get("difference"):
        cells, earlier = np.split(cells, 2)
        for n in set(range(len(channels))) - set(field.get("as_values", ())):
            cells[:, n] -= earlier[:, n]
            if turn := field.get("special", {}).get(str(n), {}).get("turn"):
                cells[:, n] = (cells[:, n] + turn / 2) % turn - turn / 2
    if field["reduce"] == "sum":
        divisors = [1 if each["method"] == "none" else field["slots"] for each in constants]
        cells = cells.sum(0, keepdims=True) / np.reshape(divisors, (-1, 1, 1))
    if field["slots_as_channels"]:
        cells = cells.swapaxes(0, 1)
    for name in field["coordinates"]:
        degrees = load(manifest["sources"][field["source"]][{"lat": "latitude", "lon": "longitude"}[name]])
        cells = np.concatenate([cells, np.broadcast_to(degrees, (1, 1, *field["size"]))], 1)
    return np.nan_to_num(np.stack([normalized(cells[:, n], each) for n, each in enumerate(constants)], 1))


def arranged(name, cells, field, recipe):
    """Step 6."""
    if name == "data_LR":
        factor, (_, channels, height, _) = recipe["settings"]["factor"], cells.shape
        cells = cells.reshape(1, channels, height // factor, factor, -1, factor).mean((3, 5))
    if recipe["kind"] in ("pairs", "superres"):
        return cells[0].transpose(1, 2, 0)
    if recipe["kind"] == "columns":
        return cells[0][recipe["settings"][name], ...]
    return cells if recipe["kind"] == "windows" or field["all_members"] else cells[0]


@pytest.mark.parametrize(
    "folder",
    sorted(DATASETS.glob("format-*/datasets/*-memmap")),
    ids=lambda path: f"{path.parts[-3]}/{path.name}",
)
def test_the_memmap_store(folder):
    manifest, load = opened(folder)
    fields = {each["name"]: each for each in manifest["recipe"]["fields"]}
    constants = json.loads((folder / manifest["normalization"]["file"]).read_text())["features"]
    samples = gridshard.open(folder, records=True)
    for row, sample in zip(load(manifest["splits"]["train"]["plan"]), samples, strict=True):
        for name, own in constants.items():
            field = fields[manifest["features"][name]["field"]]
            cells = cells_of(field, row, manifest, load, list(own.values()))
            close(arranged(name, cells, field, manifest["recipe"]), sample[name])
