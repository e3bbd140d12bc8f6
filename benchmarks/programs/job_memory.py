"""Running each job of a config as a node would. Prints, per stage, the MB used and those asked of Slurm."""

import json
import os
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

from gridshard.config.load import load_config
from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.declared import script_command
from gridshard.pipeline.resources import cluster_threads, megabytes
from gridshard.pipeline.targets import targets_of

subprocess.run([sys.executable, "-m", "gridshard", "run", sys.argv[1], "-n"], check=True, capture_output=True)
target = targets_of(load_config(Path(sys.argv[1])))["datasets", "d"]
jobs, stages = Catalog.read(target.catalog_path).jobs(target.paths), {}
for job_id in TopologicalSorter({each.id: each.upstream for each in jobs.values()}).static_order():
    cost = jobs[job_id].cost
    threads = ["--threads", str(cluster_threads(cost))] * bool(cost.memory)
    paths = target.paths.spec(job_id), *target.paths.outputs(job_id)
    process = subprocess.Popen([*script_command(job_id.stage, sys.executable), *threads, *paths])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    found = round(usage.ru_maxrss * 1024 / 1e6), megabytes(cost, cluster_threads(cost))
    stages[job_id.stage] = max(stages.get(job_id.stage, (0, 1)), found, key=lambda each: each[0] / each[1])
print(json.dumps(stages))
