"""The two training examples, on the demo data."""

import os
import re
import socket
import subprocess
import sys

import pytest
import yaml
from support import ROOT, build

from gridshard.synthetic import write_year

EXAMPLES = ROOT / "examples/training"


def demo(folder, dataset):

    for year in 2001, 2002:
        write_year(folder / f"results/synthetic/gridshard_synthetic_{year}.nc", year)
    settings = yaml.safe_load((ROOT / "config.yaml").read_text())
    build(settings | {"datasets": {dataset: settings["datasets"][dataset]}})


def python(*arguments):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=400, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def torchrun(processes, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = (
        f"-m torch.distributed.run --nproc-per-node {processes} --master-addr 127.0.0.1 --master-port {port}"
    )
    return python(*launcher.split(), EXAMPLES / "torch_forecast.py", "--epochs", "1", *arguments)


def scores(line):
    return [float(each) for each in re.findall(r"\d+\.\d+", line)]


def test_keras_learns_the_lag(tmp_path):
    demo(tmp_path, "pairs")
    model, baseline = scores(python(EXAMPLES / "keras_lag.py", "--epochs", "2"))
    assert model > 2 * baseline > 0.25


def test_torch_resumes_as_if_it_had_never_stopped(tmp_path):
    demo(tmp_path, "forecast")
    assert "stopped" in torchrun(2, "--stop-after", "50")
    resumed = torchrun(2)
    assert resumed.startswith("from epoch 0, sample 800")
    model, persistence = scores(resumed)
    assert model < 0.8 * persistence
    assert scores(torchrun(1, "--checkpoint", "unbroken.pt")) == pytest.approx([model, persistence], abs=2e-3)
