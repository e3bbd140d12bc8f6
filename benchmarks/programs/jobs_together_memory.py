"""Running each job of a config as a node would. Prints the most MB that one job's processes held together."""

import subprocess
import sys
import time
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path

import psutil

from gridshard.config.load import load_config
from gridshard.pipeline.build import make_catalog
from gridshard.pipeline.cache import SPEC
from gridshard.pipeline.targets import targets_of
from gridshard.remote.access import pass_on_to_jobs
from gridshard.runner.resources import cluster_threads
from gridshard.runner.scripts import script_command

target = targets_of(load_config(Path(sys.argv[1])))["datasets", "d"]
pass_on_to_jobs()
jobs, peak = {job.id: job for job in make_catalog(target).jobs(target.cache)}, 0
for job_id in TopologicalSorter({job.id: job.upstream for job in jobs.values()}).static_order():
    threads, spec = cluster_threads(jobs[job_id].cost), target.cache.folder(job_id) / SPEC
    process = subprocess.Popen([*script_command(job_id.rule), "--threads", str(threads), spec])
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [own := psutil.Process(process.pid), *own.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.02)
    assert process.returncode == 0
print(peak / 1e6)
