"""Properties of plans, on data whose value is its own time stamp."""

import tempfile
import warnings
from collections import Counter
from contextlib import chdir

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import build, config, manifest, noise, pairs, refused, samples, shard_bytes, windows, write

from gridshard import GridshardError
from gridshard.sampling.draws import LAG, PLACE, draw, random_below


@st.composite
def archives(draw, step=1):
    """Hours, mostly one step apart, and where they are cut into files."""
    jumps = draw(st.lists(st.sampled_from([1] * 7 + [2, 5]), min_size=8, max_size=40))
    hours = step * np.cumsum([0, *jumps, *[1] * (jumps.count(2) + jumps.count(5))])
    return hours, sorted(draw(st.sets(st.integers(1, len(hours) - 1), max_size=3)))


def write_archive(name, hours, cuts):
    for n, part in enumerate(np.split(hours, cuts)):
        values = part.astype("f4")[:, None, None] + np.zeros((1, 2, 4), "f4")
        write(f"{name}{9 - n}.nc", {"hour": values}, part, "hours since 1970-01-01")


def stamp(hour):
    return f"1970-01-{1 + hour // 24:02d}T{hour % 24:02d}"


@st.composite
def splits_by_time(draw):
    """The config's splits, and the split of any hour."""
    if draw(st.booleans()):
        train, held = draw(st.integers(3, 20)), draw(st.integers(1, 8))
        splits = {"train": {"cycle": f"{train}h"}, "eval": {"cycle": f"{held}h"}}
        return splits, lambda hour: "train" if hour % (train + held) < train else "eval"
    last, unused = draw(st.integers(0, 40)), draw(st.integers(0, 3))
    splits = {"train": {"to": stamp(last)}, "eval": {"from": stamp(last + unused + 1)}}
    return splits, lambda hour: "train" if hour <= last else "eval" if hour > last + unused else None


def built(settings, archives):
    """By split, the samples. Empty if the build is refused because none fits."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, archive in archives.items():
            write_archive(name, *archive)
        try:
            build(settings)
        except GridshardError as error:
            assert "no sample fits" in str(error) or "no time in common" in str(error)
            return {}
        return {split: samples(split) for split in manifest()["splits"]}


BLOCKS = st.integers(1, 50).map(lambda steps: f"{32 * steps}B")
FORMATS = st.sampled_from(["tfrecord", "memmap"])
OFFSETS = st.lists(st.integers(-4, 6), min_size=1, max_size=3, unique=True)


@given(archives(), splits_by_time(), OFFSETS, st.booleans(), BLOCKS, FORMATS, st.booleans())
def test_every_window_that_fits_appears_once_and_none_leaks(
    archive, splits, offsets, in_steps, block_size, format, shuffle
):
    hours, (keys, split_of) = archive[0].tolist(), splits
    fields = {"x": {"offsets": offsets if in_steps else [f"{each}h" for each in offsets]}}
    dataset = windows(fields, format=format, shuffle=shuffle, shards=2)
    found = built(config(dataset, "a*.nc", keys) | {"block_size": block_size}, {"a": archive})
    for split in "train", "eval":
        own = [hour for hour in hours if split_of(hour) == split]
        expected = [
            hour
            for hour in own
            if set(range(hour + min(0, *offsets), hour + max(0, *offsets) + 1)) <= set(own)
        ]
        anchors = [each["time"] // 3600 for each in found.get(split, [])]
        assert (sorted(anchors) if shuffle else anchors) == expected
        for each, hour in zip(found.get(split, []), anchors, strict=True):
            assert each["x"][:, 0, 1, 3].tolist() == [hour + offset for offset in offsets]
            assert each["index"] == own.index(hour)


@given(
    archives(), archives(3), splits_by_time(), OFFSETS, st.sampled_from(["past", "future"]), BLOCKS, FORMATS
)
def test_a_coarser_source_is_met_at_its_nearest_step(
    fine, coarse, splits, offsets, align, block_size, format
):
    keys, split_of = splits
    fields = {
        "x": {"source": "a"},
        "y": {"source": "b", "offsets": [f"{each}h" for each in offsets], "align": align},
    }
    sources = {"a": {"files": "a*.nc"}, "b": {"files": "b*.nc"}}
    settings = {"sources": sources, "splits": keys, "datasets": {"d": windows(fields, format=format)}}
    found = built(settings | {"block_size": block_size}, {"a": fine, "b": coarse})
    everything = {*fine[0].tolist(), *coarse[0].tolist()}
    for split in "train", "eval":
        expected = []
        for hour in fine[0].tolist():
            met = [
                (hour + each) // 3 * 3 if align == "past" else -(-(hour + each) // 3) * 3 for each in offsets
            ]
            unbroken = set(range(min(met), max(met) + 1, 3)) <= set(coarse[0].tolist())
            spanned = [each for each in everything if min(hour, *met) <= each <= max(hour, *met)]
            if unbroken and all(split_of(each) == split for each in spanned):
                expected.append([hour, *met])
        assert [[*each["x"][:, 0, 0, 0], *each["y"][:, 0, 0, 0]] for each in found.get(split, [])] == expected


@given(archives(), st.integers(1, 9), st.integers(1, 5), BLOCKS, FORMATS)
def test_a_run_of_n_steps_has_n_minus_max_lag_anchors(archive, tenths, max_lag, block_size, format):
    hours = archive[0].tolist()
    boundary = (len(hours) * tenths * 2 + 10) // 20
    dataset = pairs(patch=[1, 2], max_lag=max_lag, normalize={"method": "none"}, format=format)
    splits = {"train": tenths / 10, "eval": (10 - tenths) / 10}
    found = built(config(dataset, "a*.nc", splits) | {"block_size": block_size}, {"a": archive})
    for split, own in ("train", hours[:boundary]), ("eval", hours[boundary:]):
        expected = {hour: 3 for hour in own if set(range(hour, hour + max_lag + 1)) <= set(own)}
        assert Counter(each["patch1"].flat[0] for each in found.get(split, [])) == expected
        for each in found.get(split, []):
            assert 1 <= each["patch2"].flat[0] - each["patch1"].flat[0] == each["label"] <= max_lag


@pytest.mark.parametrize(
    "field", [noise(60, 40, 80), 1e5 + 30 * noise(60, 40, 80)], ids=["near zero", "far from zero"]
)
def test_blocks_and_threads_change_no_byte_but_the_seed_does(field):
    write("a.nc", {"a": field})
    settings = config(pairs(patch=[20, 30], max_lag=9, shards=3))
    build(settings)
    for n, (block_size, threads) in enumerate([("90KB", 1), ("300KB", 3)]):
        build(settings | {"block_size": block_size, "output": f"other{n}"}, threads)
        assert shard_bytes(output=f"other{n}") == shard_bytes()
    build(settings | {"seed": 1, "output": "seeded"})
    assert sum(a["col"] == b["col"] for a, b in zip(samples(), samples(output="seeded"), strict=True)) < 15


def test_a_steps_draws_do_not_depend_on_the_other_steps():
    def draws():
        return {(each["time"], each["label"], each["row"], each["col"]) for each in samples()}

    write("b.nc", {"a": noise(10, 6, 12)}, np.arange(10, 20))
    build(config(pairs(), "*.nc"))
    before = draws()
    write("a.nc", {"a": noise(10, 6, 12)}, np.arange(10))
    build(config(pairs(), "*.nc"))
    assert before < draws()


def test_draws_are_uniform_and_independent():
    identity = np.arange(0, 21600 * 3000, 21600)[:, None], np.zeros(1, int), np.arange(20)
    lags, places = random_below(draw(0, LAG, *identity), 8), random_below(draw(0, PLACE, *identity), 8)
    for one, other in (
        (lags, places),
        (lags[1:], lags[:-1]),
        (lags[:, 1:], lags[:, :-1]),
        (lags, random_below(draw(1, LAG, *identity), 8)),
    ):
        counts = np.bincount((8 * one + other).ravel(), minlength=64)
        assert (
            (counts - counts.mean()) ** 2 / counts.mean()
        ).sum() < 110  # chi-squared, 63 degrees: p = 2e-4


def test_the_shuffle_is_global():
    write("a.nc", {"a": noise(400, 6, 12)})
    build(config(pairs(shards=4)) | {"block_size": "10KB"})
    steps = np.array([each["index"] for each in samples()])
    assert abs(np.corrcoef(steps, np.arange(len(steps)))[0, 1]) < 0.1
    assert abs(np.corrcoef(steps[1:], steps[:-1])[0, 1]) < 0.1
    assert [shard["records"] for shard in manifest()["splits"]["train"]["shards"]] == [299, 299, 298, 298]
    with refused("`shards: 99999`", "only 1,194 samples"):
        build(config(pairs(shards=99999)))
