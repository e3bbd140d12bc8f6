import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from gridshard.runner.launcher import WARM_SOCKET

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def reports_only_where_they_differ(request, monkeypatch):
    """Drawing takes longer than all the rest of a tiny build."""
    drawing = "report", "kinds", "points", "projections", "users_files", "test_module"
    if not any(word in request.node.nodeid for word in drawing):
        monkeypatch.setattr("support.DRAWS_REPORTS", False)


@pytest.fixture(scope="session")
def warm_socket():
    program = (
        "from gridshard.runner.warm import warm_process\n"
        "with warm_process() as socket: print(socket, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as process:
        yield process.stdout.readline().strip()
        print(file=process.stdin, flush=True)  # closing is not enough: forks of this process hold it open


@pytest.fixture
def warm_jobs(warm_socket, monkeypatch):
    """Plain Snakemake's jobs fork from a process that has imported the library, as in `gridshard run`."""
    monkeypatch.setenv(WARM_SOCKET, warm_socket)
