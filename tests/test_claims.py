"""Two login nodes, between which `flock` does nothing. Slurm's commands are stand-ins."""

import fcntl
import os
import subprocess
import sys
import uuid
from dataclasses import replace
from pathlib import Path

import pytest
from support import refused

from gridshard.files import write_checked_json
from gridshard.pipeline import holder
from gridshard.pipeline.claim import clear_up_after_earlier_run, locked
from gridshard.pipeline.holder import Process
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.slurm_jobs import note_slurm_run

PATHS = OutputPaths(Path("results"))
NAME = f"gridshard_{uuid.UUID(int=1)}"


@pytest.fixture(autouse=True)
def cluster(in_a_folder_of_its_own, monkeypatch):
    Path("bin").mkdir()
    for name, line in ("squeue", "cat queue"), ("scancel", ": > queue"):
        Path("bin", name).write_text(f"#!/bin/sh\n{line}\n")
        Path("bin", name).chmod(0o755)
    Path("queue").write_text("17\n18\n")
    Path("log").write_text(f"SLURM run ID: {NAME}\n")
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    monkeypatch.setattr(holder, "HEARTBEAT", 0.05)


def claim():
    with locked(PATHS):
        clear_up_after_earlier_run(PATHS)


def dead_process(**changed):
    with subprocess.Popen([sys.executable, "-c", ""]) as child:
        return replace(Process.current(), pid=child.pid, **changed)


def move_to_another_node(monkeypatch):
    monkeypatch.setattr(holder.socket, "gethostname", lambda: "login2")


def test_a_live_run_keeps_its_folder_and_its_jobs(monkeypatch):
    with locked(PATHS):
        note_slurm_run(PATHS, ["log"], first := Process.current())
        move_to_another_node(monkeypatch)
        with refused("another run", first.host):
            claim()
        assert Path("queue").read_text()
    claim()  # it has said that it ended
    assert not Path("queue").read_text()


@pytest.mark.parametrize("changed", [{"host": "login2"}, {"system": "another boot"}])
def test_the_jobs_of_a_silent_run_elsewhere_are_left_to_the_user(changed):
    process = dead_process(**changed)
    note_slurm_run(PATHS, ["log"], process)
    write_checked_json(PATHS.holder, {"process": vars(process)})
    os.utime(PATHS.holder, (1e9, 1e9))
    for _ in range(2):
        with refused("2 job(s)", process.host, f"scancel --name={NAME}"):
            claim()
    Path("queue").write_text("")
    claim()


def test_the_jobs_of_a_run_that_died_on_this_node_are_cancelled():
    note_slurm_run(PATHS, ["log"], process := dead_process())
    write_checked_json(PATHS.holder, {"process": vars(process)})
    claim()
    assert not Path("queue").read_text()


def test_release_1_0_left_no_evidence():
    PATHS.work.mkdir(parents=True)
    (PATHS.work / "slurm-name").write_text(NAME)
    with refused("scancel"):
        claim()
    assert Path("queue").read_text()
