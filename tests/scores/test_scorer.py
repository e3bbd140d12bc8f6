"""`data.scorer`, against the formulas written out."""

import pickle

import numpy as np
import pytest
import torch
from support import build, close, config, noise, refused, warned, whole, windows, without_kernels, write

import gridshard
from gridshard.quantities.quantity import Quantity
from gridshard.scores.ensemble import ensemble_maps

AREA = np.cos(np.radians(np.linspace(75, -75, 6)))[:, None] * np.ones(8)
TRUTH = 280 + noise(14, 6, 8).cumsum(0)
OBSERVED = np.stack([TRUTH[1:-1], TRUTH[2:]], 1)  # (start, lead, y, x)
MEMBERS = OBSERVED[:, None] + noise(12, 3, 2, 6, 8, seed=1)
AHEAD = {"offsets": ["6h", "12h"]}


def dataset(target=AHEAD, values=TRUTH, source=None, **keys):
    write("a.nc", {"t": values})
    build(config(windows({"x": {}, "y": target}, normalize={"method": "zscore"}) | keys, **source or {}))
    return gridshard.open("results/datasets/d")


def rmse(forecast, observed=OBSERVED, area=AREA):
    area = area * np.isfinite(observed)
    return np.sqrt((np.nansum(area * (forecast - observed) ** 2, (2, 3)) / area.sum((2, 3))).mean(0))


def of(scorer, system="forecast", region="all"):
    return scorer.result().sel(system=system, region=region, channel="t")


@pytest.mark.parametrize("batch_size", [1, 5])
def test_an_ensemble_of_changes_in_torch_on_three_ranks(batch_size):
    data = dataset(AHEAD | {"difference": "6h"})
    changes = np.diff(MEMBERS, axis=2, prepend=np.broadcast_to(TRUTH[:12, None, None], (12, 3, 1, 6, 8)))
    scorers = []
    for rank in range(3):
        scorer = data.scorer("y")
        for batch in data.to_torch(batch_size, shuffle=False, rank=rank, world_size=3):
            said = torch.tensor(
                data.normalize("y", changes[batch["index"].numpy(), :, :, None]), requires_grad=True
            )
            scorer.add(said.transpose(0, 1), batch, member_axis=0)
        scorers.append(pickle.loads(pickle.dumps(scorer)))
    close(of(sum(scorers)).rmse, rmse(MEMBERS.mean(1)), 1e-3)
    close(of(sum(scorers)).spread, rmse(OBSERVED + MEMBERS.std(1, ddof=1)), 1e-3)
    close(of(sum(scorers), "persistence").crps, of(sum(scorers), "persistence").mae)
    close(of(sum(scorers), "persistence").rmse, rmse(TRUTH[:12, None]), 1e-3)


def test_tiles_give_the_score_of_the_whole_map():
    data = dataset(patch=[2, 4], stride=[2, 4])
    scorer, batch = data.scorer("y", regions={"west": {"cols": [0, 3]}}), whole(data)
    scorer.add(np.repeat(batch["x"], 2, 1), batch)
    close(of(scorer).rmse, rmse(TRUTH[:12, None]), 1e-4)
    close(of(scorer, region="west").rmse, rmse(TRUTH[:12, None], area=AREA * (np.arange(8) < 3)), 1e-4)


def test_masked_cells_are_not_scored_and_later_leads_may_be_left_out():
    values = TRUTH.copy()
    values[:, 2, :5] = np.nan
    data = dataset(values=values, source={"missing": "fill"})
    scorer, batch = data.scorer("y"), whole(data)
    scorer.add(data.normalize("y", MEMBERS[:, 0, 0, None]), batch)
    close(of(scorer).rmse, [rmse(MEMBERS[:, 0], OBSERVED + 0 * values[0])[0], np.nan], 1e-4)
    with refused("'y_mask'"):
        scorer.add(batch["y"], {key: value for key, value in batch.items() if key != "y_mask"})


@pytest.mark.parametrize("keys", [{}, {"precision": 16}, {"precision": 16, "format": "memmap"}])
@pytest.mark.parametrize("target", [{}, {"difference": "6h"}])
def test_values_at_a_threshold_are_events_and_bounds_hold(target, keys):
    rain = np.random.default_rng(0).integers(0, 12, TRUTH.shape).astype("f4") / 10
    data, thresholds = (
        dataset(AHEAD | target | {"bounds": {"t": [0, None]}}, rain, **keys),
        np.arange(1, 12, dtype="f4") / 10,
    )
    scorer, batch = data.scorer("y", thresholds={"t": thresholds.tolist()}), whole(data)
    scorer.add(data.normalize("y", np.full(batch["y"].shape, -5.0)), batch)
    f, o = rain[:12, ..., None] >= thresholds, rain[1:13, ..., None] >= thresholds
    close(of(scorer, "persistence").csi[0], (f & o).sum((0, 1, 2)) / (f | o).sum((0, 1, 2)))
    close(of(scorer).rmse[0], rmse(0, rain[1:13, None])[0], 1e-3)


def test_samples_count_by_their_importance_weights():
    data = dataset()
    scorer, batch = data.scorer("y"), whole(data)
    scorer.add(data.normalize("y", MEMBERS[:, 0, :, None]), batch | {"weight": np.r_[2, np.ones(11)]})
    twice = [0, *range(12)]
    close(of(scorer).rmse, rmse(MEMBERS[twice, 0], OBSERVED[twice]), 1e-4)


def test_a_model_that_blows_up_is_pointed_out_and_repeated_samples_are_refused():
    data = dataset()
    scorer, batch = data.scorer("y"), whole(data)
    scorer.add(np.where(np.arange(12)[:, None, None, None, None] < 3, np.inf, batch["y"]), batch)
    with warned("lacks up to 25%"):
        close(of(scorer).coverage, [0.75, 0.75])
    with refused("12 samples were added again", "remainder"):
        (scorer + scorer).result()


def test_mistakes_are_refused():
    data = dataset()
    scorer, batch = data.scorer("y"), whole(data)
    with refused("no batch"):
        scorer.result()
    with refused("member_axis"):
        scorer.add(MEMBERS[:, :, :, None], batch)
    with refused("differ"):
        scorer + data.scorer("y", spectra=True)
    with refused("'x'", "climatology", "offsets"):
        data.scorer("y", climatology="x")
    with refused("'region'", "regions"):
        data.scorer("y", region={})
    with refused("changes over 6h"):
        dataset({"offsets": ["12h"], "difference": "6h"}).scorer("y")


@pytest.mark.parametrize("count", [2, 11, 51])
def test_the_kernel_for_ensembles_follows_the_formulas(count):
    random = np.random.default_rng(count)
    truth = (5e4 + random.normal(size=(2, 7, 45))).astype("f4")
    members = (truth[:, None] + random.normal(size=(2, count, 7, 45))).astype("f4")
    members[0, 1, 2, 3], members[1, 0, 4, 5] = np.nan, np.inf
    exact = np.where(np.isfinite(members), members, np.nan).astype("f8")
    pairs = np.abs(exact[:, None] - exact[:, :, None]).sum((1, 2)) / (2 * count * (count - 1))
    expected = exact.mean(1), exact.var(1, ddof=1), np.abs(exact - truth[:, None]).mean(1) - pairs
    compiled = ensemble_maps(Quantity(), members, truth)
    with without_kernels(), np.errstate(invalid="ignore"):
        plain = ensemble_maps(Quantity(), members, truth)
    for found in compiled, plain:
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(np.where(np.isfinite(ours), ours, np.nan), theirs, 1e-6, 2e-5)
