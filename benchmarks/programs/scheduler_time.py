"""`gridshard run CONFIG`, and then the CPU time of that command and of its Snakemake process."""

import json
import sys
import time
from pathlib import Path

import snakemake.cli

from gridshard.cli import main

run_snakemake = snakemake.cli.args_to_api


def timed(*arguments):
    """It runs in the forked process, whose clock starts at 0."""
    ended_well = run_snakemake(*arguments)
    Path("seconds").write_text(str(time.process_time()))
    return ended_well


snakemake.cli.args_to_api = timed
assert main(["run", sys.argv[1]]) == 0
print(json.dumps({"seconds": time.process_time() + float(Path("seconds").read_text())}))
