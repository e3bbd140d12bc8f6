"""`summarize_members`, against NumPy."""

import numpy as np
import pytest
from support import close, config, noise, preprocessor, quantities, refused, samples, windows, write

import gridshard
from gridshard.sources import slabs

T = 280 + noise(4, 5, 3, 4)
ALL = ["mean", "std", "min", "max"]


def ensemble(variables, path="a.nc", members=range(5), **keys):
    return write(path, variables, extra={"number": (np.array(members), {})}, **keys)


def summary(statistics, files="a.nc", **keys):
    return gridshard.open_source(files, transforms=[{"summarize_members": statistics}], **keys)


def statistics_of(values):
    values = values.astype("f8")
    return np.stack([values.mean(1), values.std(1, ddof=1), values.min(1), values.max(1)], 1)


@pytest.mark.parametrize("slab_bytes", [1, 10**6])
def test_each_statistic_and_a_missing_cell(slab_bytes, monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_BYTES", slab_bytes)
    values = T.copy()
    values[1, 2, 0, 0] = np.nan
    view = summary(ALL, ensemble({"t": values}))
    assert view.channel.values.tolist() == ["t_mean", "t_std", "t_min", "t_max"]
    close(view[:], statistics_of(values)[:, None])


def test_a_step_that_lacks_a_member_is_left_out():
    ensemble({"t": T[:, :4]}, members=range(4))
    ensemble({"t": T[[0, 1, 3], 4:]}, "b.nc", [4], time=[0.0, 6, 18])
    close(summary(ALL, "*.nc")[:, 0], statistics_of(T[[0, 1, 3]]))


def test_directions_classes_vectors_and_temperatures():
    def members(*values):
        return np.ones((4, 5, 3, 4), "f4") * np.array(values)[:, None, None]

    ensemble(
        {"d": members(350, 0, 10, 20, 30), "c": members(1, 7, 7, 2, 3), "u": T, "v": T, "t": T},
        attrs={"t": {"units": "K"}},
    )
    kinds = {"treat_as": {"d": "direction"}, "variables": "d"}
    close(summary(["mean", "std"], **kinds)[0, 0, :, 0, 0], [10, np.std([-20, -10, 0, 10, 20], ddof=1)])
    assert summary("mean", variables="c", treat_as={"c": "class"})[0, 0, 0, 0, 0] == 7
    with refused("'d'", "no max"):
        summary("max", **kinds)
    transforms = [{"summarize_members": ["mean", "std"]}, {"convert": {"t_mean": "degC", "t_std": "degC"}}]
    found = gridshard.open_source("a.nc", variables="t", transforms=transforms)
    close(found[:, 0], statistics_of(T)[:, :2] - np.array([273.15, 0])[:, None, None], 1e-4)
    found = quantities("a.nc", transforms=transforms[:1], vectors={"earth": [["u", "v"]]})
    assert (found["u_mean"].component.partner, found["u_std"].component) == ("v_mean", None)


def test_a_source_without_members_is_refused():
    with refused("no members", "`axes"):
        summary("mean", write("a.nc", {"t": T[:, 0]}))


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_a_dataset_and_its_preprocessor(format):
    ensemble({"t": T})
    prep = preprocessor(config(windows(format=format), transforms=[{"summarize_members": ALL}]))
    close([sample["x"][0] for sample in samples()], statistics_of(T))
    more = np.concatenate([T, T[:, :2] + 1], 1)
    batch = prep.inputs(ensemble({"t": more}, "b.nc", range(7)), time="latest")
    close(batch["x"][:, 0], statistics_of(more[-1:]))
    with refused("have 3 members", "had 5 in training", "all members"):
        prep.inputs(ensemble({"t": T[:, :3]}, "b.nc", range(3)), time="latest")
    with refused("have 1 member,"):
        prep.inputs(write("c.nc", {"t": T[:, 0]}), time="latest")
