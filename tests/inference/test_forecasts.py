"""`forecast` and `predict`: the starts, the fields that move along, the models, and the output."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from support import (
    build,
    close,
    config,
    noise,
    persistence,
    preprocessor,
    refused,
    same,
    warned,
    whole,
    windows,
    write,
    zscore,
)

import gridshard
from gridshard.inference.starts import last_where
from gridshard.sources.files.reader import FileReader

STEPS = np.arange(16)
T = (STEPS[:, None, None] + noise(16, 4, 6) / 100).astype("f4")  # each frame holds its own number
SEA, LAND, RAIN = T + 100, noise(4, 6, seed=1), np.abs(noise(16, 4, 6, seed=2))
X, Y = {"channels": ["t"], "offsets": [-1, 0]}, {"channels": ["t"], "offsets": [1, 2]}
START = np.datetime64("2000-01-01T00")


def files(path="a.nc", steps=STEPS, **values):
    values = values or {"t": T, "sea": SEA}
    return write(
        path, {name: each[steps] if each.ndim > 2 else each for name, each in values.items()}, 6.0 * steps
    )


def trained(fields=None, dataset=None, **source):
    files(t=T, sea=SEA, tp=RAIN, land=LAND)
    return preprocessor(config(windows({"x": X, **(fields or {}), "y": Y}, **dataset or {}), **source))


def starts(forecast):
    return ((forecast.time.values - START) // np.timedelta64(6, "h")).tolist()


def seen_by_model(pre, field, *arguments, **keys):
    seen = []

    def model(inputs):
        seen.append(inputs[field])
        return persistence(inputs)

    pre.forecast(model, *arguments, **keys)
    return np.array(seen)


@pytest.mark.parametrize(
    "keys, expected",
    [
        ({}, [15]),
        ({"every": "12h"}, [14]),
        ({"every": np.timedelta64(1, "D"), "fields": ["x", "time"]}, [12]),
        ({"time": "all", "every": "1d"}, [4, 8, 12]),
        ({"time": slice("2000-01-02", "2000-01-02")}, [4, 5, 6, 7]),
        ({"time": slice(None, "2000-01-01T12"), "batch_size": 5}, [1, 2]),
        ({"time": slice("2000-01-04T12", "2030")}, [14, 15]),
        ({"time": ["2000-01-03", np.datetime64("2000-01-01T06")], "batch_size": 2}, [1, 8]),
        ({"time": xarray.DataArray(np.datetime64("2000-01-02T18", "ns"))}, [7]),
    ],
)
def test_the_starts(keys, expected):
    found = trained().forecast(persistence, "a.nc", 3, **keys)
    assert starts(found) == expected
    close(found.t[:, 2], T[expected])


def test_starts_that_cannot_be():
    pre = trained()
    for keys, words in [
        ({"time": "2000-01-01"}, ["cannot start at 2000-01-01 00:00", "'t' at 1999-12-31 18:00", "06:00 to"]),
        ({"time": "2000-01-01T07"}, ["no step at 2000-01-01 07:00"]),
        ({"time": "2050"}, ["no step", "to 2000-01-04 18:00"]),
        ({"time": slice("2001", "2002")}, ["run from 2000-01-01 00:00 to 2000-01-04 18:00"]),
        ({"time": slice("2000", "2001", "6h")}, ["`every`"]),
        ({"time": []}, ["empty"]),
        ({"every": 12}, ["`every`", "12h"]),
        ({"hold": ["see"]}, ["`hold`"]),
        ({"members": 0}, ["`members`"]),
    ]:
        with refused(*words):
            pre.forecast(persistence, "a.nc", **keys)


def test_trainings_every_chooses_many_starts_but_not_the_latest():
    pre = trained(dataset={"every": "1d"})
    assert starts(pre.forecast(persistence, "a.nc", time="all")) == [4, 8, 12]
    assert starts(pre.forecast(persistence, "a.nc")) == [15]


def test_gaps_cost_starts_and_latest_does_not_pass_over_one():
    pre = trained()
    files("new.nc", np.array([0, 1, 2, 3, 4, 8, 9, 15]))
    with warned("4 start.*2000-01-02 06:00"):
        assert starts(pre.forecast(persistence, "new.nc", time="all")) == [1, 2, 3, 4, 9]
    with warned("4 start.*2000-01-02 06:00"):
        pre.forecast(persistence, "new.nc", time="all", check=False)
    with refused("cannot start at 2000-01-04 18:00", "'t' at 2000-01-04 12:00"):
        pre.forecast(persistence, "new.nc")


def test_nor_over_steps_too_few_to_resample():
    pre = trained(transforms=[{"resample": {"step": "12h"}}])
    with refused("end at 2000-01-04 12:00", "start at 2000-01-02 00:00"):
        pre.forecast(persistence, files("new.nc", np.r_[:6, 14]))


@pytest.mark.parametrize("missing", ["fill", "error"])
def test_a_step_without_values_has_not_arrived(missing):
    pre, ends_empty = trained(missing=missing), np.where(STEPS[:, None, None] > 9, np.nan, T)
    assert starts(pre.forecast(persistence, files("new.nc", t=ends_empty))) == [9]
    assert starts(pre.forecast(persistence, "new.nc", time="all"))[-1] == 9
    ends_empty[8] = np.nan
    with refused("cannot start at 2000-01-03 06:00", "no value at all at 2000-01-03 00:00"):
        pre.forecast(persistence, files("new.nc", t=ends_empty))
    with warned("2 sample"):
        found = pre.forecast(persistence, "new.nc", time="all", batch_size=4)
    assert found.t.isnull().all(["lead", "latitude", "longitude"]).values.tolist() == [False] * 7 + [True] * 2


def test_unless_training_had_such_steps():
    files(t=(at_night := np.where(STEPS[:, None, None] % 4 == 3, np.nan, T)))
    pre = preprocessor(config(windows({"x": X, "y": Y}, normalize={}), missing="fill"))
    assert starts(pre.forecast(persistence, files("new.nc", t=at_night))) == [15]


@given(st.integers(1, 10**6), st.data())
def test_the_search_finds_the_end_of_the_data_in_few_reads(count, data):
    length, asked = data.draw(st.integers(count // 30 + 1, count)), []
    end = data.draw(st.integers(length, count))
    assert last_where(count, lambda n: asked.append(n) or end - length <= n < end) == end - 1
    assert len(asked) < 1500


def test_a_forcing_moves_beside_a_mask_from_the_files():
    fields = {"sun": {"channels": ["sin_day", "land"]}, "ground": {"channels": ["land"]}}
    pre = trained(fields, transforms=[{"forcings": ["sin_day"]}])
    seen = seen_by_model(pre, "sun", "a.nc", 5)[:, 0, 0]
    close(seen[:, 0, 0, 0], [-1, 0, 1, 0, -1])
    same(seen[4, 1], LAND)
    data = gridshard.open("results/datasets/d")
    with refused("'sun' holds a forcing", "6h apart"):
        data.rollout(persistence, whole(data))


def test_a_field_that_never_changed_in_training_needs_no_later_steps():
    files(t=T, height=np.broadcast_to(LAND, T.shape))
    pre = preprocessor(config(windows({"x": X, "ground": {"channels": ["height"]}, "y": Y}, normalize={})))
    close(seen_by_model(pre, "ground", "a.nc", 3)[2, 0, 0, 0], (LAND - LAND.mean()) / LAND.std())


def test_a_dated_field_moves_as_far_as_its_files_and_a_held_one_sees_nothing_later():
    pre = trained(
        {"sea": {"channels": ["sea", "sin_day"], "offsets": [0, 1]}}, transforms=[{"forcings": ["sin_day"]}]
    )
    early = {"time": "2000-01-02"}
    close(seen_by_model(pre, "sea", "a.nc", 4, **early)[:, 0, 0, 0], SEA[4:8])
    held = seen_by_model(pre, "sea", "a.nc", 4, hold="sea", **early)[:, 0, 0]
    close(held[:, 0], SEA[[4, 5, 5, 5]])
    close(held[:, 1, 0, 0], [0, 1, 0, -1])
    with refused("step 2", "'sea' at 2000-01-05 00:00", "hold=['sea']"):
        pre.forecast(persistence, "a.nc", 4)
    with warned("no file holds 'sea'"):
        lagging = seen_by_model(
            pre, "sea", [files("t.nc", t=T), files("sea.nc", STEPS[:12], sea=SEA)], hold=["sea"]
        )
    close(lagging[:, 0, 0, 0], SEA[[11, 11]])


def test_forcings_move_by_calendar_months():
    firsts = np.arange("2000-01", "2001-05", dtype="M8[M]").astype("M8[D]").astype(int)
    write("a.nc", {"t": T}, firsts, "days since 1970-01-01")
    fields = {"x": X, "season": {"channels": ["cos_year"]}, "y": Y}
    pre = preprocessor(config(windows(fields), transforms=[{"forcings": ["cos_year"]}]))
    days = np.arange("2001-04", "2003-10", dtype="M8[M]").astype("M8[D]").astype(int)
    close(seen_by_model(pre, "season", "a.nc", 30)[:, 0, 0, 0, 0, 0], np.cos(2 * np.pi * days / 365.24219))


def test_each_step_of_the_files_is_read_once(monkeypatch):
    pre, read, counts = trained(), FileReader.read, Counter()

    def counted(reader, steps, members):
        counts.update(reader._series.times[steps].tolist())
        return read(reader, steps, members)

    monkeypatch.setattr(FileReader, "read", counted)
    pre.forecast(persistence, "a.nc", 5, time="all", batch_size=3, members=2)
    assert len(counts) == 16 and sum(counts.values()) <= 17  # the newest is also looked at, to find the end


@pytest.mark.parametrize("form", ["tfrecord", "memmap"])
def test_rain_as_it_is_beside_changes_and_within_bounds(form):
    import torch

    both = {"channels": ["t", "tp"]}
    y = both | {
        "offsets": [1],
        "difference": {"step": "6h", "except": "tp"},
        "bounds": {"tp": [0, None], "t": [None, 16]},
    }
    files(t=T, tp=RAIN)
    pre = preprocessor(config(windows({"x": both, "y": y}, normalize={}, format=form)))
    batch = whole(gridshard.open("results/datasets/d"))
    close(batch["y"][:, 0, 0], np.diff(T, axis=0) / np.diff(T, axis=0).std(), 1e-3)
    close(batch["y"][:, 0, 1], zscore(RAIN[1:, None], RAIN[:, None])[:, 0])
    close(pre.advance(batch["x"], batch["y"])[:-1], batch["x"][1:], 1e-4)
    wild = pre.normalize("y", np.float32([5, -3])[:, None, None] * np.ones((1, 1, 2, 4, 6), "f4"))
    advanced = pre.advance(torch.from_numpy(batch["x"][-1:]), torch.from_numpy(wild))
    close(pre.denormalize("x", advanced)[0, 0, :, 0, 0], [16, 0])
    found = pre.forecast(lambda _: wild, "a.nc", 2)
    assert (found.t == 16).all() and (found.tp == 0).all()
    changes = pre.predict(lambda _: wild, "a.nc", time="latest")
    assert changes.t.long_name == "change of t over 6h" and (changes.tp == 0).all()
    close(changes.t[0, 0], np.full((4, 6), 5))


@pytest.mark.parametrize(
    "keys, words",
    [
        ({"difference": {"step": 1, "except": ["rain"]}}, ["`except`", "'rain'"]),
        ({"bounds": {"sea": [0, 1]}}, ["`bounds`", "'sea'"]),
        ({"bounds": {"t": [1, 0]}}, ["Swap"]),
    ],
)
def test_mistakes_in_except_and_bounds(keys, words):
    with refused(*words):
        build(config(windows({"y": Y | keys}), files()))


def test_members_of_the_files_keep_their_numbers_beside_draws():
    numbers = {"number": ([3, 7], {"standard_name": "realization"})}
    write("a.nc", {"t": (values := np.stack([T, -T], 1))}, extra=numbers)
    pre, calls = preprocessor(config(windows({"x": X, "y": Y}))), iter(range(99))
    write("new.nc", {"t": values}, extra={"number": ([10, 11], numbers["number"][1])})
    close(pre.forecast(persistence, "new.nc").t.sel(member=11)[0, 0], -T[15])
    batch = pre.inputs("new.nc", ["x"], "latest")
    assert pre.to_xarray("x", batch["x"], batch).member.values.tolist() == [10, 11]
    drawn = pre.forecast(lambda inputs: persistence(inputs) + next(calls), "new.nc", 1, members=2, to="f.nc")
    assert drawn.member_name.values.tolist() == ["10-0", "10-1", "11-0", "11-1"]
    close(drawn.t[0, :, 0], [T[15], T[15] + 1, -T[15], 1 - T[15]])
    assert gridshard.open_source("f.nc").sizes["member"] == 4


@pytest.mark.parametrize("name", ["f.nc", "f.zarr"])
@pytest.mark.parametrize("keys", [{"time": "all", "members": 2}, {"valid_times": True}])
def test_a_file_has_what_memory_has_and_its_name_only_when_it_is_whole(name, keys, capsys):
    pre, calls = trained(), iter([0, 1])
    for _ in range(2):  # the second takes the place of the first
        with pre.forecast(persistence, "a.nc", 3, to=name, **keys) as written:
            xarray.testing.assert_equal(written, expected := pre.forecast(persistence, "a.nc", 3, **keys))
    assert "100%" in capsys.readouterr().err
    with pytest.raises(IndexError):
        pre.forecast(lambda inputs: inputs["x"][:, 1 + next(calls)], "a.nc", 3, to=name)
    assert not list(Path().glob(".*partial"))
    same(xarray.load_dataset(name).t.values, expected.t.values)


def test_nothing_of_the_users_is_overwritten():
    pre = trained()
    xarray.Dataset({"mine": 1}).to_zarr("mine.zarr", zarr_format=2)
    for to, words in (
        ("a.nc", "one of the new files"),
        ("mine.zarr", "did not write"),
        ("s3://b/f.zarr", "local"),
    ):
        with refused(words):
            pre.forecast(persistence, "a.nc", to=to)
    with xarray.open_dataset("a.nc") as opened, refused("one of the new files"):
        pre.forecast(persistence, opened, to="a.nc")
    with refused("no folder"):
        pre.forecast(persistence, "a.nc", to="a.nc/f.nc")


def test_a_torch_model_runs_in_its_own_type_and_without_learning():
    import torch

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm2d(1, eps=1e-12)

        def forward(self, inputs):
            return self.norm(inputs["x"][:, -1])

    pre, model = trained(), Model().double()
    close(pre.forecast(model, "a.nc").t[0, 1], T[15])
    assert model.training and model.norm.training and model.norm.num_batches_tracked == 0

    def around(inputs):
        return torch.relu(inputs["x"][:, -1])

    with refused("framework='torch'", "device"):
        pre.forecast(around, "a.nc")
    close(pre.forecast(around, "a.nc", framework="torch", device="cpu").t[0, 1], T[15])
    with pytest.raises(NotImplementedError, match="meta"):  # a device that holds no values
        pre.forecast(around, "a.nc", framework="torch", device="meta")


@pytest.mark.parametrize("form", ["dict", "list", "lone", "function"])
def test_a_keras_model_gets_the_inputs_that_it_declares(form):
    import keras
    import tensorflow as tf

    pre, keys = trained({"ground": {"channels": ["land"]}}), {}
    x, ground = keras.Input((2, 1, 4, 6), name="x"), keras.Input((1, 1, 4, 6), name="ground")
    out = keras.layers.Dropout(0.5)(x[:, 1:] + ground)
    if form == "function":
        model, keys = (
            lambda inputs: inputs["x"][:, 1:] + tf.convert_to_tensor(inputs["ground"].numpy()),
            {"framework": "tensorflow"},
        )
    elif form == "lone":
        model, keys = (
            keras.Sequential([keras.Input((2, 1, 4, 6)), keras.layers.Lambda(lambda x: x[:, 1:] + LAND)]),
            {"fields": ["x"]},
        )
        with refused("Name its inputs"):
            pre.forecast(model, "a.nc")
    else:
        model = keras.Model({"x": x, "ground": ground} if form == "dict" else [ground, x], out)
    close(pre.forecast(model, "a.nc", **keys).t[0, 1], T[15] + 2 * LAND)


def downscaler(**keys):
    write("a.nc", {"t": noise(3, 8, 12)})
    sources = {"s": {"files": "a.nc"}, "coarse": {"source": "s", "transforms": [{"coarsen": 2}]}}
    fields = {"lr": {"source": "coarse"}, "hr": {"source": "s"}}
    return preprocessor({"sources": sources, "datasets": {"d": windows(fields, normalize={}, **keys)}})


def enlarge(inputs):
    """It depends on the whole tile, so the blend shows."""
    return (inputs["lr"] - inputs["lr"].mean((-2, -1), keepdims=True)).repeat(2, -1).repeat(2, -2)


@pytest.mark.parametrize("blend", ["mean", "hann"])
def test_tiles_are_blended_as_by_stitch(blend):
    pre, data = downscaler(patch=[3, 4], stride=[1, 3]), gridshard.open("results/datasets/d")
    expected = data.stitch("hr", ((enlarge(each), each) for each in data.batches(4, shuffle=False)), blend)
    xarray.testing.assert_allclose(
        pre.predict(enlarge, "a.nc", "hr", tile=[3, 4], blend=blend, batch_size=3), expected, atol=1e-5
    )
    with refused("of its 4 tiles", "shuffle=False", "partial=True"):
        data.stitch("hr", ((enlarge(each), each) for each in data.batches(5)))
    assert data.stitch("hr", [(data[0]["hr"], data[0])], partial=True).t.count() == 6 * 8


def test_mistakes_in_predict():
    pre = downscaler()
    for model, keys, words in [
        (enlarge, {"tile": 5}, ["larger than the grid"]),
        (enlarge, {"tile": 2, "stride": 3}, ["holes"]),
        (enlarge, {"stride": 3}, ["Add `tile`"]),
        (enlarge, {"target": "high"}, ["'high'"]),
        (lambda inputs: inputs["lr"], {}, ["(1, 1, 1, 8, 12)", "(1, 1, 1, 4, 6)"]),
    ]:
        with refused(*words):
            pre.predict(model, "a.nc", **{"target": "hr"} | keys)


def test_a_nowcaster_gives_all_its_leads_at_once_and_may_ask_for_the_time():
    def nowcast(inputs):
        assert set(inputs) == {"x", "time"}
        return inputs["x"] + 2

    found = trained().predict(nowcast, "a.nc", fields=["x", "time"], batch_size=4)
    assert starts(found) == list(range(1, 16))
    close(found.t[:-2].round(), np.stack([T[2:-1], T[3:]], 1).round())


def test_predict_for_superres_and_columns():
    write("a.nc", {"t": (fine := noise(2, 8, 12))})
    pre = preprocessor(config({"kind": "superres", "factor": 2, "normalize": {"method": "zscore"}}))
    found = pre.predict(
        lambda inputs: inputs["data_LR"].repeat(2, 1).repeat(2, 2), "a.nc", "data_HR", tile=[4, 6]
    )
    close(found.t, fine.reshape(2, 4, 2, 6, 2).mean((2, 4)).repeat(2, 1).repeat(2, 2))
    levels = {"level": ([500, 850], {"units": "hPa"})}
    write("a.nc", {"q": (profiles := noise(2, 2, 3, 4)), "heat": 2 * profiles}, extra=levels)
    pre = preprocessor(config({"kind": "columns", "inputs": ["q"], "targets": ["heat"]}))
    found = pre.predict(
        lambda inputs: 2 * inputs["X"][:, :, :],
        write("new.nc", {"q": profiles}, extra=levels),
        "Y",
        batch_size=5,
    )
    close(found.heat, 2 * profiles)


def test_a_change_that_the_state_lacks_is_not_written_as_the_value():
    y = {"channels": ["t", "tp"], "offsets": [1], "difference": "6h"}
    pre = preprocessor(config(windows({"x": X, "y": y}), files(t=T, tp=RAIN)))
    with refused("change of tp", "except: [tp]"):
        pre.forecast(persistence, "a.nc")


def test_a_model_may_use_one_buffer_for_all_its_results_but_not_return_several():
    pre, data = trained(), gridshard.open("results/datasets/d")
    batch = whole(data)
    buffer = np.empty_like(batch["x"][:, -1])
    found = data.rollout(lambda inputs: np.add(inputs["x"][:, -1], 1, out=buffer), batch)
    close(found, batch["x"][:, -1:] + np.float32([1, 2])[:, None, None, None])
    with refused("several things"):
        pre.forecast(lambda inputs: (persistence(inputs), 0.5), "a.nc")


def test_a_held_field_keeps_its_last_frame_with_values():
    pre = trained({"sea": {"channels": ["sea"]}})
    files("new.nc", t=T, sea=np.where(STEPS[:, None, None] > 12, np.nan, SEA))
    close(seen_by_model(pre, "sea", "new.nc", hold=["sea"])[:, 0, 0, 0], SEA[[12, 12]])


def test_latest_waits_for_every_member_and_a_lone_member_keeps_its_number():
    role, values = {"standard_name": "realization"}, np.stack([T, T], 1)
    pre = preprocessor(
        config(windows({"x": X, "y": Y}), write("a.nc", {"t": values}, extra={"number": ([1, 2], role)}))
    )
    values[15, 1] = np.nan
    assert starts(
        pre.forecast(persistence, write("new.nc", {"t": values}, extra={"number": ([1, 2], role)}))
    ) == [14]
    batch = pre.inputs(write("new.nc", {"t": values[:, :1]}, extra={"number": ([20], role)}), ["x"], "latest")
    assert pre.to_xarray("x", batch["x"], batch).member.values.tolist() == [20]


def test_only_the_dataset_knows_that_it_dropped_tiles():
    write("a.nc", {"t": np.where(LAND > 1, np.nan, T[:2])})
    pre = preprocessor(config(windows(patch=[2, 2], stride=[2, 2]), missing="skip"))
    data = gridshard.open("results/datasets/d")
    tiles = [(each["x"], each) for each in data]
    assert data.stitch("x", tiles).t.count() == 4 * len(data) < T[:2].size
    for owner, given_tiles in (data, tiles[1:]), (pre, tiles):
        with refused("partial=True"):
            owner.stitch("x", given_tiles)
