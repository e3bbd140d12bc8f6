"""`gridshard.mix(channels="union")`."""

import pickle

import numpy as np
import pytest
from support import build, close, noise, refused, whole, windows, write, zscore

import gridshard

A, B = noise(8, 3, 4, 6) + 5, 3 * noise(8, 3, 4, 6, seed=1)
B[:, 2, 0, 0] = np.nan
NAMES = ["t_850", "t_500", "p", "t_700", "q"]
PLACES = [0, 1, 2], [3, 0, 4]  # of each dataset's channels
FIELDS = {"x": {"offsets": [-1, 0]}, "y": {"offsets": [1, 2], "difference": 1}}


def parts(level_units="Pa", units="K", **keys):
    """The first has t at 850 and 500 hPa, and p. The second has t at 700 and 850 hPa, and q with a hole."""
    for path, values, other, levels, own in (
        ("a.nc", A, "p", ([850.0, 500], {"units": "hPa"}), "K"),
        ("b.nc", B, "q", ([70000.0, 85000], {"units": level_units}), units),
    ):
        write(
            path,
            {"t": values[:, :2], other: values[:, 2]},
            extra={"level": levels},
            attrs={"t": {"units": own}},
        )
    sources = {"a": {"files": "a.nc"}, "b": {"files": "b.nc", "missing": "fill"}}
    dataset = windows(FIELDS, normalize={"method": "zscore"}) | keys
    build({"sources": sources, "datasets": {name: dataset | {"source": name} for name in sources}})
    return [gridshard.open(f"results/datasets/{name}") for name in sources]


def in_union(own, batch, absent):
    """Each dataset's (time, channel, y, x) as the batch's (sample, channel, y, x)."""
    expected = np.full((len(batch["time"]), len(NAMES), 4, 6), absent, "f8")
    for n, (dataset, time) in enumerate(zip(batch["dataset"], batch["time"], strict=True)):
        expected[n, PLACES[dataset]] = own[dataset][(time - 946684800) // 21600]
    return expected


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_values_masks_and_physical_units(format):
    mixed = pickle.loads(pickle.dumps(gridshard.mix(parts(format=format), channels="union")))
    batch = next(mixed.batches(len(mixed)))
    physical = in_union((A, B), batch, np.nan)
    assert mixed.channels("x") == mixed.channels("x_mask") == NAMES
    close(batch["x"][:, 1], np.nan_to_num(in_union((zscore(A, A), zscore(B, B)), batch, 0)))
    assert (batch["x_mask"][:, 1] == np.isfinite(physical)).all()
    assert (
        batch["y_channels"].dtype == "uint8"
        and (batch["y_channels"] == np.isfinite(physical[..., 1, 1])).all()
    )
    close(mixed.denormalize("x", batch["x"], batch["x_mask"], dataset=batch["dataset"])[:, 1], physical)
    assert np.isnan(mixed.denormalize("x", mixed[0]["x"], dataset=0)[:, 3:]).all()
    close(mixed.normalize("x", physical, dataset=batch["dataset"]), batch["x"][:, 1])
    with refused("dataset="):
        mixed.denormalize("x", batch["x"])
    with refused("5 channels"):
        mixed.denormalize("x", batch["x"][:, :, :3], dataset=batch["dataset"])


def test_maps_have_the_channels_of_their_dataset():
    mixed = gridshard.mix(parts(), channels="union")
    batch = {name: values[5:] for name, values in whole(mixed).items()}
    for found in mixed.to_xarray("x", batch["x"], batch), mixed.stitch("x", [(batch["x"], batch)]):
        assert set(found.data_vars) == {"t", "q"}
        close(found.t.sel(level=85000).isel(lead=1), B[1:6, 1])


@pytest.mark.parametrize("framework", ["batches", "to_torch", "to_tensorflow"])
def test_a_rollout_advances_each_sample_by_its_own_constants(framework):
    mixed = gridshard.mix(parts(), channels="union")
    batch = next(iter(getattr(mixed, framework)(len(mixed))))
    plain, states = {name: np.asarray(values) for name, values in batch.items()}, []

    def knows_the_truth(inputs):
        states.append(np.asarray(inputs["x"]))
        return np.where(plain["y_mask"], plain["y"], 9)[:, len(states) - 1]

    assert mixed.rollout(knows_the_truth, batch).shape == (10, 2, 5, 4, 6)
    expected = np.nan_to_num(in_union((zscore(A, A)[1:], zscore(B, B)[1:]), plain, 0))
    close(states[1][:, 1], expected)
    close(
        np.asarray(mixed.advance(batch["x"], batch["y"][:, 0], dataset=batch["dataset"]))[:, 1, :, 1:],
        expected[:, :, 1:],
    )
    with refused("dataset="):
        mixed.advance(batch["x"], batch["y"][:, 0])
    with np.errstate(invalid="ignore"):
        unknown = np.asarray(mixed.advance(batch["x"], batch["y"][:, 0], dataset=np.arange(10)))
    assert np.isfinite(unknown[:2]).all() and np.isnan(unknown[2:]).all()


def test_gradients_pass():
    mixed = gridshard.mix(parts(), channels="union")
    batch = next(iter(mixed.to_torch(len(mixed))))
    prediction = batch["y"][:, 0].requires_grad_()
    mixed.advance(batch["x"], prediction, dataset=batch["dataset"]).sum().backward()
    assert ((prediction.grad[..., 1, 1] != 0) == batch["y_channels"]).all()


def test_what_cannot_be_united_is_refused():
    with refused('channels="union"'):
        gridshard.mix(parts())
    with refused("'all'", "'union'"):
        gridshard.mix(parts(), channels="all")
    with refused("t_85000", "degC", "convert"):
        gridshard.mix(parts(units="degC"), channels="union")
    with refused("levels of 't'", "hPa", "to_levels"):
        gridshard.mix(parts(level_units="m"), channels="union")


def test_units_are_compared_where_the_first_dataset_lacks_the_channel():
    sources = {
        name: {"files": write(f"{name}.nc", {variable: A[:, 0]}, attrs={variable: {"units": units}})}
        for name, variable, units in (("a", "p", "Pa"), ("b", "t", "K"), ("c", "t", "degC"))
    }
    build({"sources": sources, "datasets": {name: windows(source=name) for name in sources}})
    with refused("dataset 2", "dataset 1", "degC"):
        gridshard.mix([gridshard.open(f"results/datasets/{name}") for name in sources], channels="union")
