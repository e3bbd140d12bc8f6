"""`gridshard.mix`."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import build, close, config, noise, refused, whole, windows, write

import gridshard
from gridshard.layouts.order import ShuffleUnits
from gridshard.loading.mixed_samples import MixedOrder, shares_of
from gridshard.loading.order import Epoch

VALUES = noise(30, 4, 6)
PARTS = st.lists(
    st.tuples(st.integers(1, 900), st.integers(1, 3), st.floats(0.01, 10)), min_size=1, max_size=4
)


@given(PARTS, st.booleans(), st.integers(0, 2**63 - 1), st.integers(1, 5), st.floats(0, 1))
def test_shares_hold_on_any_number_of_ranks_and_after_resuming(parts, shuffle, seed, ranks, stop):
    orders, weights = tuple(ShuffleUnits(*each[:2]) for each in parts), np.array([each[2] for each in parts])
    total = sum(map(len, orders))
    order, start = MixedOrder(orders, shares_of(total, weights.tolist())), int(stop * total)

    def served(**keys):
        return Epoch(order, total, shuffle, seed, remainder="keep", **keys).positions(0).tolist()

    unbroken = served()
    for rank in range(ranks):
        assert served(start=start, rank=rank, world_size=ranks) == unbroken[start + rank :: ranks]
    positions, datasets = np.divmod(np.array(unbroken) - total, len(parts))
    assert (np.abs(np.bincount(datasets, minlength=len(parts)) - total * weights / weights.sum()) < 1).all()
    for n, own in enumerate(orders):
        counts = np.bincount(positions[datasets == n], minlength=len(own))
        assert len(counts) == len(own) and np.ptp(counts) <= 1


def test_the_parts_are_spread_over_the_epoch_and_a_short_share_changes_with_it():
    order = MixedOrder((ShuffleUnits(9000), ShuffleUnits(1000)), (2500, 7500))
    one, other = (np.divmod(order.positions(np.arange(10_000), True, 0, n) - 10_000, 2) for n in (0, 1))
    assert np.abs(one[1].reshape(20, 500).mean(1) - 0.75).max() < 0.06
    assert len(set(one[0][one[1] == 0]) & set(other[0][other[1] == 0])) == pytest.approx(
        2500**2 / 9000, rel=0.15
    )


def part(name, values, dataset=None, opening=None, **file):
    write(f"{name}.nc", {"a": values}, **file)
    build(config(windows(normalize={}) | (dataset or {}), f"{name}.nc") | {"output": name})
    return gridshard.open(f"{name}/datasets/d", **opening or {})


def test_each_keeps_its_own_normalization_and_calendar():
    a, b = part("a", VALUES, calendar="360_day"), part("b", 100 + 5 * VALUES[:10], {"format": "memmap"})
    mixed = pickle.loads(pickle.dumps(gridshard.mix([a, b])))
    assert len(mixed) == 40 and (mixed[29]["dataset"], mixed[30]["dataset"], mixed[-1]["index"]) == (0, 1, 9)
    (batch,) = mixed.batches(40)
    first = batch["dataset"] == 0
    assert sorted(zip(batch["dataset"], batch["index"], strict=True)) == [
        (n // 30, n % 30) for n in range(40)
    ]
    physical = mixed.denormalize("x", batch["x"], dataset=batch["dataset"])
    close(
        physical[:, 0, 0],
        np.where(first[:, None, None], VALUES[batch["index"]], 100 + 5 * VALUES[batch["index"]]),
    )
    close(mixed.normalize("x", physical, dataset=batch["dataset"]), batch["x"], 1e-4)
    dates = mixed.dates(batch)
    assert {each.calendar for each in dates[first]} == {"360_day"}
    assert [str(each) for each in dates] == [
        f"2000-01-{1 + n // 4:02} {n % 4 * 6:02}:00:00" for n in batch["index"]
    ]
    close(
        mixed.to_xarray("x", batch["x"][~first], {key: each[~first] for key, each in batch.items()}).a[:, 0],
        100 + 5 * VALUES[:10],
    )
    with refused("dataset=batch['dataset']"):
        mixed.denormalize("x", batch["x"])
    with refused("several datasets", "mixed.datasets[0]"):
        mixed.to_xarray("x", batch["x"], batch)


def test_every_front_end_serves_the_same_mix_of_redrawn_patches():
    patches = {"patch": [2, 2], "format": "memmap"}
    mixed = gridshard.mix(
        [part("a", VALUES, patches, {"redraw": True}), part("b", VALUES[:6], patches)], [1, 2]
    )
    assert Counter(whole(mixed)["dataset"].tolist()) == {0: 12, 1: 24}
    changed = whole(mixed, epoch=1)["col"] != whole(mixed)["col"]
    assert changed[:12].any() and not changed[12:].any()
    keys = {"epoch": 3, "rank": 1, "world_size": 2, "start": 8}
    for loader in (
        mixed.to_torch(2, **keys),
        mixed.to_torch(2, num_workers=1, **keys),
        mixed.to_tensorflow(2, **keys),
    ):
        found = [{name: each.numpy() for name, each in batch.items()} for batch in loader]
        np.testing.assert_equal(found, list(mixed.batches(2, **keys)))


def test_what_does_not_mix():
    a = part("a", VALUES, attrs={"a": {"units": "K"}})
    with refused("shape of 'x'", "(1, 1, 4, 6) and (1, 1, 3, 6)"):
        gridshard.mix([a, part("b", VALUES[:, :3])])
    with refused("only one", "y"):
        gridshard.mix([a, part("c", VALUES, {"fields": {"x": {}, "y": {}}})])
    unlike = part("e", VALUES, attrs={"a": {"units": "degC"}}, lat=np.arange(4.0))
    with refused("'degC', and not in 'K'", "convert: {a: K}", "northward", "orient", "check=False"):
        gridshard.mix([a, unlike])
    assert len(gridshard.mix([a, unlike], check=False)) == 2 * len(a)
    with refused("grid of 'x'", "mixed.datasets[0].coords('x')"):
        gridshard.mix([a, unlike], check=False).coords("x")
    for weights in [1], [0, 0], [1, -1], [1, np.nan], "ab":
        with refused("`weights`", "2 numbers"):
            gridshard.mix([a, a], weights)
    with refused("list of datasets"):
        gridshard.mix([])


def test_a_step_ahead_is_equally_far_in_all_datasets():
    def ahead(name, step, units, **file):
        fields = {"fields": {"x": {}, "y": {"offsets": [1]}}}
        return part(
            name, VALUES[:6], fields, time=step * np.arange(6), units=f"{units} since 2000-01-01", **file
        )

    hours, months, years = ahead("a", 6, "hours"), ahead("b", 1, "months"), ahead("c", 12, "months")
    days_30 = ahead("d", 30, "days", calendar="360_day")
    for unlike in (hours, months), (months, hours), (hours, years), (months, years), (days_30, years):
        with refused("offsets of 'y'", "other times"):
            gridshard.mix(unlike)
    assert len(gridshard.mix([months, days_30])) == len(gridshard.mix([days_30, months])) == 10


def test_a_batch_of_model_calendars_says_which_each_sample_has():
    a, b = part("a", VALUES[:4], calendar="360_day"), part("b", VALUES[:4], calendar="noleap")
    mixed = gridshard.mix([a, b, part("c", VALUES[:4])])
    batch = whole(mixed)
    assert batch["time_calendar"].tolist() == [6] * 4 + [4] * 4 + [1] * 4
    second = {name: values[4:8] for name, values in batch.items()}
    assert mixed.to_xarray("x", second["x"], second).time.dt.calendar == "noleap"


def test_a_mix_rolls_out_and_has_only_what_its_parts_share():
    fields = {"fields": {"x": {}, "y": {"offsets": [1, 2]}}, "normalize": {"method": "none"}}
    mixed = gridshard.mix([part("a", VALUES[:4], fields), part("b", VALUES[4:8], fields)])
    predicted = mixed.rollout(lambda inputs: inputs["x"][:, -1] + 1, whole(mixed))
    close(predicted[:, :, 0], VALUES[[0, 1, 4, 5], None] + np.reshape([1, 2], (2, 1, 1)))
    assert mixed.channels("x") == ["a"] and mixed.coords("x")["latitude"].tolist() == [75, 25, -25, -75]
    assert not any(hasattr(mixed, name) for name in ("manifest", "statistics", "save_preprocessor"))
    with refused("list of datasets"):
        gridshard.mix([mixed, mixed])
