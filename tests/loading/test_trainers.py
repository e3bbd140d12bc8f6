"""Lightning and Accelerate on two ranks. trainers.py runs every case, since starting the ranks is slow."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import build, config, noise, warned, windows, write

import gridshard

pytestmark = pytest.mark.xdist_group("trainers")
TRAIN, ODD, EVAL = 32, 15, 17  # a step of both ranks takes 8, so one rank has a third batch of eval


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("trainers")):
        write("a.nc", {"a": noise(64, 2, 3)})
        build(config(windows(), splits={"train": TRAIN / 64, "odd": ODD / 64, "eval": EVAL / 64}))
    return folder


def served(folder, trainer):
    """By case and epoch: the samples of each rank, in order."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    done = subprocess.run(
        [sys.executable, *launcher.split(), Path(__file__).with_name("trainers.py"), trainer],
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr[-6000:]
    one, two = (json.loads((folder / f"{trainer}{rank}.json").read_text()) for rank in (0, 1))
    return {case: {int(n): (one[case][n], two[case][n]) for n in one[case]} for case in one}


@pytest.fixture(scope="module")
def lightning(folder):
    return served(folder, "lightning")


@pytest.fixture(scope="module")
def accelerate(folder):
    return served(folder, "accelerate")


@pytest.mark.parametrize(
    "trainer, case",
    [("lightning", case) for case in ("early", "hook", "workers", "often")]
    + [("accelerate", case) for case in ("early", "late", "workers", "unprepared")],
)
def test_every_sample_once_an_epoch_in_a_new_order(trainer, case, request):
    epochs = request.getfixturevalue(trainer)[case].values()
    assert [sorted(one + two) for one, two in epochs] == [list(range(TRAIN))] * 3
    assert len({tuple(one) for one, _ in epochs}) == 3


@pytest.mark.parametrize("trainer", ["lightning", "accelerate"])
def test_what_fills_no_step_is_left_out_and_differs_by_epoch(trainer, request):
    epochs = request.getfixturevalue(trainer)["odd"].values()
    assert [(len(one), len(two), len({*one, *two})) for one, two in epochs] == [(4, 4, 8)] * 3
    assert len({frozenset(one + two) for one, two in epochs}) == 3


@pytest.mark.parametrize("case, passes", [("early, validation", 3), ("predict", 1), ("predict, given", 1)])
def test_lightning_evaluates_each_sample_once(lightning, case, passes):
    assert [sorted(one + two) for one, two in lightning[case].values()] == [list(range(EVAL))] * passes


def test_accelerate_gathers_each_sample_once(accelerate):
    assert accelerate["gathered"] == {0: (list(range(EVAL)), list(range(EVAL)))}


def after(steps, epochs):
    """What an unbroken run serves after this many steps, of four per epoch."""
    rest = {n: tuple(rank[max(0, steps - 4 * n) * 4 :] for rank in ranks) for n, ranks in epochs.items()}
    return {n: ranks for n, ranks in rest.items() if ranks[0]}


@pytest.mark.parametrize(
    "case, steps",
    [("epoch4", 4), ("step6", 6), ("step8", 8), ("step6, workers", 6), ("validated6", 6), ("validated8", 8)],
)
def test_lightning_resumes_as_if_it_had_never_stopped(lightning, case, steps):
    assert lightning[case] == after(steps, lightning["hook"])


def test_accelerate_resumes_as_if_it_had_never_stopped(accelerate):
    assert accelerate["resumed"] == after(6, accelerate["late"])


def indices(batches):
    return [n for batch in batches for n in batch["index"].tolist()]


def test_a_saved_loader_goes_on_once_with_any_batch_size(folder):
    data = gridshard.open(folder / "results/datasets/d")
    first = data.to_torch(4, epoch=2)
    batches = iter(first)
    before = indices(next(batches) for _ in range(3))
    second = data.to_torch(5)
    second.load_state_dict(first.state_dict())
    assert second.state_dict() == first.state_dict()
    assert before + indices(second) == indices(data.batches(TRAIN, epoch=2))
    assert indices(second) == indices(data.batches(5, epoch=3))

    other = data.to_torch(4, seed=1)
    other.load_state_dict(first.state_dict())
    with warned("saved with seed 0, and the loader now has 1"):
        next(iter(other))
