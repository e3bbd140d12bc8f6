import functools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import noise

from gridshard.stats.histogram import histogram_of
from gridshard.stats.sketch import QUANTILES, Sketcher, SketchOptions, sketch_values

BASE = noise(24, 40, 60)
FIELDS = {
    "heavy tails": BASE * 3e-5,
    "far from zero": 1e5 + 30 * BASE,
    "far from zero, with one outlier": np.where(BASE.max() == BASE, 0, 1e5 + 30 * BASE),
    "rain": np.maximum(BASE - 1, 0) ** 2 * 1e-3,
    "humidity": (100 - 10 * np.abs(BASE)).clip(0) * np.where(BASE > 9, np.exp(-BASE), 1),
    "sea ice": np.maximum(271.35, 272 + 5 * BASE),
    "tiny": np.abs(BASE) * 1e-30,
    "huge": BASE * 1e30,
    "with holes": np.where(BASE > 1, np.nan, np.where(BASE < -3, np.inf, BASE)),
}
BY_ROW = np.cos(np.linspace(-1.5, 1.5, 40))[:, None]
BY_CELL = BY_ROW * np.linspace(0.2, 1, 60)


def changes_sketched(before, after, area):
    (sketcher := Sketcher(area, SketchOptions())).add(after, before)
    return sketcher.sketch()


def sketched(frames, cuts=(), area=None):
    area = np.ones((frames.shape[1], 1)) if area is None else area
    parts = [part for part in np.split(frames, sorted(cuts)) if len(part)]
    return functools.reduce(
        operator.add, (sketch_values(part, area, SketchOptions(area_bins=True)) for part in parts)
    )


def mean_and_std(values, weights):
    valid = np.isfinite(values)
    values, weights = values[valid].astype("f8"), np.broadcast_to(weights, valid.shape)[valid]
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))


def check(moments, values, weights, tolerance):
    mean, std = mean_and_std(values, weights)
    assert abs(moments.mean - mean) <= tolerance * std + 1e-14 * abs(mean)
    assert abs(moments.std - std) <= tolerance * std + 1e-14 * abs(mean)


@pytest.mark.parametrize("area", [BY_ROW, BY_CELL], ids=["by row", "by cell"])
@pytest.mark.parametrize("name", FIELDS)
def test_moments_before_and_after_log1p(name, area):
    values = FIELDS[name].astype("f4")
    sketch = sketched(values, [5, 6], area)
    check(sketch.plain, values, 1.0, 1e-11)
    check(sketch.area, values, area, 1e-11)
    mean, std = mean_and_std(values, 1.0)
    for alpha in 0.2, 5:

        def squashed(x, alpha=alpha):
            return np.sign(x - mean) * np.log1p(alpha * np.abs(x - mean) / std)

        check(sketch.moments_after(squashed, by_area=False), squashed(values.astype("f8")), 1.0, 2e-5)
        check(sketch.moments_after(squashed, by_area=True), squashed(values.astype("f8")), area, 1e-4)


@pytest.mark.parametrize("name", FIELDS)
def test_changes(name):
    values = FIELDS[name].astype("f4")
    sketch = changes_sketched(values[:-1], values[1:], BY_ROW)
    with np.errstate(invalid="ignore"):
        changes = np.diff(values.astype("f8"), axis=0)
    check(sketch.changes, changes, 1.0, 1e-6)
    check(sketch.area_changes, changes, BY_ROW, 1e-6)


def test_changes_that_are_nearly_all_trend():
    before = BASE[0] * 0
    after = before + 1000 + 1e-2 * BASE[1]
    check(changes_sketched(before, after, BY_ROW).changes, after, 1.0, 1e-6)


@pytest.mark.parametrize("name", FIELDS)
def test_quantiles_are_within_a_bin(name):
    values = FIELDS[name].astype("f4")
    finite = values[np.isfinite(values)].astype("f8")
    expected = np.quantile(finite, QUANTILES)
    allowed = np.minimum(np.abs(expected) / 128, finite.std() / 20) + 1e-44
    assert (np.abs(sketched(values, [9]).histogram.quantiles(QUANTILES) - expected) <= allowed).all()


@given(st.sampled_from(sorted(FIELDS)), st.lists(st.integers(0, 24), max_size=5))
def test_the_bins_do_not_depend_on_the_blocks(name, cuts):
    values = FIELDS[name].astype("f4")
    whole, parts = sketched(values).histogram, sketched(values, cuts).histogram
    assert np.array_equal(whole.keys, parts.keys)
    np.testing.assert_allclose(parts.totals, whole.totals, rtol=1e-12)


@given(arrays("f4", (6, 2, 3), elements=st.floats(width=32)), st.lists(st.integers(0, 6), max_size=3))
def test_any_floats(values, cuts):
    sketch, finite = sketched(values, cuts), values[np.isfinite(values)]
    assert (sketch.cells, sketch.plain.weight) == (36, len(finite))
    if len(finite):
        assert (sketch.low, sketch.high) == (finite.min(), finite.max())
        assert sketch.histogram.totals[0].sum() == len(finite)
        check(sketch.plain, values, 1.0, 1e-10)


def test_a_constant_has_no_spread_at_all():
    sketch = sketched(np.full((9, 5, 7), 273.15, "f4"), [2, 7])
    assert (sketch.plain.mean, sketch.plain.std) == (np.float32(273.15), 0)


@given(st.integers(0, 99), st.floats(-1e5, 1e5), st.floats(1e-3, 100))
def test_the_shortcut_for_narrow_fields_changes_no_bin(seed, mean, spread):
    rows = np.float32(mean + spread * noise(60, 50, seed=seed))
    short, full = histogram_of(rows, None, rows.min(), rows.max()), histogram_of(rows, None, -1, 1)
    np.testing.assert_equal(vars(short), vars(full))


@pytest.mark.parametrize("name", FIELDS)
@given(st.lists(st.integers(1, 23), max_size=6), st.sampled_from([0, 1e-4, 0.3]), st.booleans())
@settings(max_examples=14)
def test_slabs_that_outgrow_the_bins_so_far_give_the_histogram_of_the_whole(name, cuts, drift, keeps_bins):
    frames = np.float32(FIELDS[name] * (1 + drift * np.arange(24))[:, None, None])
    sketcher = Sketcher(BY_ROW, SketchOptions(), keeps_bins)
    sketcher.add(frames[:1])
    for steps in filter(len, np.split(np.arange(1, 24), sorted(cuts))):
        sketcher.add(frames[steps], frames[steps - 1])
    found, finite = sketcher.sketch(), frames[np.isfinite(frames)]
    # A bin's key is its values' leading bits.
    cut = 16 - sketched(frames).histogram.extra_bits
    keys, places, counts = np.unique(finite.view("u4") >> cut << cut, return_inverse=True, return_counts=True)
    np.testing.assert_equal((found.histogram.keys, found.histogram.totals[0]), (keys, counts))
    np.testing.assert_allclose(found.histogram.totals[1], np.bincount(places, finite), rtol=1e-12)
    with np.errstate(invalid="ignore"):
        changes = np.diff(frames, axis=0)
    for moments, values in (found.area, frames), (found.area_changes, changes):
        assert moments.std == pytest.approx(mean_and_std(values, BY_ROW)[1], rel=1e-9)


@pytest.mark.parametrize("first", [np.ones((1, 1, 1), "f4"), BASE.reshape(1, 1, -1)])
def test_a_bin_takes_more_values_than_one_tally_holds(first):
    frames, sketcher = np.full((3, 1, 2**22 - 2**15), -3e38, "f4"), Sketcher(np.ones((1, 1)), SketchOptions())
    for each in first, frames[:1], frames[:2], frames[:1], frames[:1], frames:
        sketcher.add(each)
    histogram = sketcher.sketch().histogram
    assert (histogram.totals[0, -1], histogram.centres[-1]) == (8 * frames[0].size, frames[0, 0, 0])


def test_a_bin_that_takes_nearly_every_value_does_not_overflow():
    """A tally is emptied only when one of its bins is full."""
    frames = noise(1, 1000, 2000)
    frames[:, 100:] = -np.float32(3.0078)  # at the far end of its bin
    sketcher = Sketcher(np.ones((1000, 1)), SketchOptions())
    for _ in range(12):
        sketcher.add(frames)
    counts, sums = sketcher.sketch().histogram.totals
    assert counts.sum() == 12 * frames.size and counts.max() > 2**24
    assert sums.sum() == pytest.approx(12 * frames.sum(dtype="f8"), rel=1e-12)
