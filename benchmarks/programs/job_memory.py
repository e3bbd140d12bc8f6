"""Running each job of a config as a node would. Prints, per stage, the MB used and those asked of Slurm."""

import json
import os
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

from gridshard.config.load import load_config
from gridshard.pipeline.cache import SPEC
from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.targets import targets_of
from gridshard.runner.resources import cluster_threads, megabytes
from gridshard.runner.scripts import script_command

subprocess.run([sys.executable, "-m", "gridshard", "run", sys.argv[1], "-n"], check=True, capture_output=True)
target = targets_of(load_config(Path(sys.argv[1])))["datasets", "d"]
jobs, stages = {job.id: job for job in Catalog.read(target.catalog_path).jobs(target.cache)}, {}
for job_id in TopologicalSorter({job.id: job.upstream for job in jobs.values()}).static_order():
    cost, spec = jobs[job_id].cost, target.cache.folder(job_id) / SPEC
    process = subprocess.Popen([*script_command(job_id.rule), "--threads", str(cluster_threads(cost)), spec])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    found = round(usage.ru_maxrss * 1024 / 1e6), megabytes(cost, cluster_threads(cost))
    stages[job_id.rule] = max(stages.get(job_id.rule, (0, 1)), found, key=lambda pair: pair[0] / pair[1])
print(json.dumps(stages))
