"""`gridshard run CONFIG`, and then the CPU time of that process, in which Snakemake runs."""

import json
import sys
import time

from gridshard.cli import main

assert main(["run", sys.argv[1]]) == 0
print(json.dumps({"seconds": time.process_time()}))
