"""Who may write to an output folder, seen from two login nodes. Slurm's commands are stand-ins."""

import fcntl
import multiprocessing
import os
import signal
import socket
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import config, loaded, pairs, refused

from gridshard.cli import main
from gridshard.pipeline import lease
from gridshard.pipeline.output import OutputFolder
from gridshard.runner import slurm
from gridshard.runner.run import running

OUTPUT, NAME = OutputFolder(Path("results")), "gridshard_run1"
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(autouse=True)
def cluster(in_a_folder_of_its_own, monkeypatch):
    Path("bin").mkdir()
    squeue = "[ -e busy ] && { echo 'Socket timed out' >&2; exit 1; }; cat queue"
    for name, line in ("squeue", squeue), ("scancel", ": > queue"):
        Path("bin", name).write_text(f"#!/bin/sh\n{line}\n")
        Path("bin", name).chmod(0o755)
    Path("queue").write_text("17\n18\n")
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    monkeypatch.setattr(lease, "HEARTBEAT", 0.05)
    monkeypatch.setattr(lease, "EXPIRY", 2.0)


def claim():
    with running(loaded(config(pairs())), forced=False):
        pass


@contextmanager
def run_on(host):
    """A process that holds the folder and has submitted jobs. It is killed at the end."""

    def hold():
        if host != socket.gethostname():
            socket.gethostname = lambda: host
            fcntl.flock = lambda *_: None  # its lock does not reach this node
        with lease.lease(OUTPUT):
            slurm.note_run(OUTPUT, NAME)
            is_holding.set()
            time.sleep(60)

    context = multiprocessing.get_context("fork")
    is_holding, process = context.Event(), context.Process(target=hold)
    process.start()
    assert is_holding.wait(30)
    try:
        yield process
    finally:
        os.kill(process.pid, signal.SIGKILL)
        process.join()


@pytest.mark.parametrize("host", [socket.gethostname(), "login2"], ids=["here", "elsewhere"])
def test_a_live_run_keeps_its_folder_and_its_jobs(host):
    with run_on(host) as process, refused("another run", host, str(process.pid)):
        claim()
    assert Path("queue").read_text()


def test_a_suspended_run_keeps_its_folder_in_a_container_too(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "a name that filelock escapes")
    with run_on(socket.gethostname()) as process:
        os.kill(process.pid, signal.SIGSTOP)
        with refused("another run"):
            claim()


def test_a_killed_run_that_no_one_has_waited_for():
    with run_on(socket.gethostname()) as process:
        os.kill(process.pid, signal.SIGKILL)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        claim()


def test_the_jobs_of_a_silent_run_elsewhere_are_left_to_the_user():
    with run_on("login2"):
        pass
    for _ in range(2):
        with refused("2 job(s)", "login2", f"scancel --name={NAME}"):
            claim()
    Path("queue").write_text("")
    claim()


def test_the_jobs_of_a_run_that_died_on_this_node_are_cancelled():
    with run_on(socket.gethostname()):
        pass
    claim()
    assert not Path("queue").read_text()


def test_the_jobs_of_a_run_that_ended_elsewhere_are_cancelled(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: "login2")
        slurm.note_end_of_run(OUTPUT, NAME)
    claim()
    assert not Path("queue").read_text()


def test_a_failing_squeue_is_not_an_empty_queue(capsys):
    with run_on(socket.gethostname()):
        Path("busy").touch()
    with refused("squeue", "Socket timed out", NAME):
        claim()
    assert main(["clean"]) == 1 and "squeue" in capsys.readouterr().err
    Path("busy").unlink()
    assert main(["clean"]) == 0 and not Path("queue").read_text()
