"""JAX: the loader, and the methods under `jit` and `grad`. conftest.py asks for two CPU devices."""

import re

import numpy as np
import pytest
from support import ROOT, build, close, config, noise, preprocessor, refused, same, whole, windows, write
from test_union import parts

import gridshard

jax = pytest.importorskip("jax")
from jax.sharding import Mesh, NamedSharding, PartitionSpec  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:os.fork")
AIR, RAIN = 280 + noise(11, 4, 6), np.abs(noise(11, 4, 6, seed=1))
FIELDS = {"x": {}, "y": {"offsets": [1, 2]}}


def settings(dataset, **source):
    write("a.nc", {"t": AIR, "q": RAIN, "flat": np.ones_like(AIR)}, units="hours since 2095-01-01")
    return config(dataset, **source)


def opened(method="zscore", **keys):
    build(settings(windows(FIELDS, normalize={"method": method}) | keys))
    return gridshard.open("results/datasets/d")


def over_devices(*more):
    return NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec(*more or ["data"]))


def test_batches_are_sharded_and_keep_their_dates():
    data = opened()
    batches = list(data.to_jax(4, over_devices(), shuffle=False))
    for found, expected in zip(batches, data.batches(4, shuffle=False), strict=True):
        np.testing.assert_equal(jax.device_get(found), expected)
        assert isinstance(found["time"], np.ndarray) and isinstance(found["index"], jax.Array)
    first, second = batches[0]["x"].addressable_shards
    assert first.device != second.device
    same(second.data, whole(data)["x"][2:4])
    assert batches[-1]["x"].sharding.is_fully_replicated  # one sample
    assert str(data.dates(batches[0])[1]) == "2095-01-01T06:00:00"
    with refused("int32"):
        data.dates(jax.jit(lambda batch: batch)(batches[0]))
    rows = next(iter(data.to_jax(3, over_devices(None, None, None, "data"))))
    assert rows["x"].addressable_shards[0].data.shape == (3, 1, 3, 2, 6)
    assert next(iter(data.to_jax(3, jax.devices()[1])))["x"].devices() == {jax.devices()[1]}
    with refused("3 samples", "2 devices"):
        data.to_jax(3, over_devices())
    with refused("`sharding` is a bool"):
        data.to_jax(3, False)


def test_each_pass_is_the_next_epoch_and_the_rank_is_that_of_the_process(monkeypatch):
    data = opened()
    monkeypatch.setattr(jax, "process_index", lambda: 1)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    loader = data.to_jax(2, seed=5, epoch=3, start=4)
    next(iter(loader))
    for epoch, start in (3, 4), (4, 0), (5, 0):
        expected = [batch["index"].tolist() for batch in data.batches(2, True, 5, epoch, 1, 2, start)]
        assert len(loader) == len(expected) and [batch["index"].tolist() for batch in loader] == expected


@pytest.mark.parametrize("method", ["none", "zscore", "minmax", "log1p", "log_positive"])
def test_units_under_jit_and_grad(method):
    data = opened(method)
    stored, physical = whole(data)["x"], np.stack([AIR, RAIN, np.ones_like(AIR)], 1)[:9, None]
    close(jax.jit(lambda values: data.denormalize("x", values))(stored), physical)
    close(jax.jit(lambda values: data.normalize("x", values))(physical), stored, 1e-4)
    slope = jax.grad(lambda values: data.denormalize("x", values).sum())(stored)
    above, below = (data.denormalize("x", stored + step).astype("f8") for step in (0.01, -0.01))
    close(slope, (above - below) / 0.02, 2e-2)
    physical[0, 0, 0, 0, 0] = np.nan
    assert np.isfinite(jax.grad(lambda values: jax.numpy.nansum(data.normalize("x", values)))(physical)).all()
    halved = data.denormalize("x", jax.numpy.asarray(stored, "bfloat16"))
    assert isinstance(halved, jax.Array) and halved.dtype == "float32"


def test_columns_have_their_channels_on_two_axes():
    values = noise(4, 3, 4, 6)
    write("a.nc", {"t": values, "q": values * 3 + 1}, extra={"level": ([850.0, 500, 250], {"units": "hPa"})})
    build(config({"kind": "columns", "inputs": ["t", "q"], "targets": ["q"]}))
    data = gridshard.open("results/datasets/d")
    batch = next(data.batches(5))
    close(
        jax.jit(lambda values: data.denormalize("X", values))(batch["X"]), data.denormalize("X", batch["X"])
    )


@pytest.mark.parametrize("batch_is_traced", [False, True])
def test_the_gradient_of_a_rollout(batch_is_traced):
    """With a prediction of gain * x, the second step's is gain**2 * x."""
    data = opened()
    fields = {name: whole(data)[name] for name in "xy"}

    def total(gain, fields):
        return data.rollout(lambda inputs: gain * inputs["x"], fields)[:, 1, 0].sum()

    slope = jax.jit(jax.grad(total))(0.3, fields) if batch_is_traced else jax.grad(total)(0.3, fields)
    close(slope, 2 * 0.3 * fields["x"][:, 0, 0].sum(), 1e-3)


def test_a_union_under_jit():
    mixed = gridshard.mix(parts(), channels="union")
    batch, plain = next(iter(mixed.to_jax(10, over_devices()))), next(mixed.batches(10))

    def work(batch):
        physical = mixed.denormalize("x", batch["x"], batch["x_mask"], dataset=batch["dataset"])
        again = mixed.normalize("x", physical, dataset=batch["dataset"])
        return physical, again, mixed.rollout(lambda inputs: 0.5 * inputs["x"][:, -1], batch)

    assert set(plain["dataset"]) == {0, 1}
    for found, expected in zip(jax.jit(work)(batch), work(plain), strict=True):
        close(found, expected)
    assert np.isfinite(jax.grad(lambda x: jax.numpy.nansum(work(batch | {"x": x})[0]))(batch["x"])).all()


def test_the_scorer_and_maps_take_jax_arrays():
    data = opened()
    ours, plain = data.scorer(), data.scorer()
    for batch in data.to_jax(4, over_devices(), shuffle=False):
        ours.add((batch["y"] * 0.5).astype("bfloat16"), batch)
    plain.add(whole(data)["y"] * 0.5, whole(data))
    close(ours.result().rmse, plain.result().rmse, 1e-2)
    close(data.to_xarray("x", batch["x"], batch).t[0, 0], AIR[8])
    with refused("outside `jax.jit`"):
        jax.jit(lambda values: data.to_xarray("x", values, batch))(batch["x"])


def test_a_forecast_by_a_jax_function():
    pre = preprocessor(settings(windows(FIELDS, normalize={"method": "zscore"})))
    forecast = pre.forecast(
        lambda inputs: inputs["x"].at[:, -1].get(), {"s": "a.nc"}, steps=2, framework="jax"
    )
    close(forecast.t[0, 1], AIR[-1])


def test_the_manuals_examples_run():
    """Persistence is best for a constant field, so the gain must rise from 0."""
    pytest.importorskip("grain")
    write("a.nc", {"t": np.tile(noise(1, 4, 6), (20, 1, 1))})
    build(
        {
            "sources": {"s": {"files": "a.nc"}},
            "datasets": {"forecast": {"kind": "windows", "fields": FIELDS}},
            "splits": {"train": 1.0},
        }
    )
    page = (ROOT / "docs/reference/loaders.md").read_text()
    section = page.partition("## JAX")[2].partition("## Lightning")[0]
    names = {"gridshard": gridshard}
    for code in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
        exec(code, names)
    assert 0 < names["gain"] < 1 and names["batch"]["time"].dtype == "int64"
    close(names["physical"][:, 0, 0], np.tile(noise(1, 4, 6), (8, 1, 1)))
