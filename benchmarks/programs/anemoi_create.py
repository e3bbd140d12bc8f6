"""anemoi-datasets' steps for building in parallel, with one `load` a core."""

import subprocess
import sys
from pathlib import Path

tool, parts = Path(sys.executable).with_name("anemoi-datasets"), int(sys.argv[1])
subprocess.run([tool, "init", "recipe.yaml", "out.zarr", "--overwrite"], check=True)
loads = [subprocess.Popen([tool, "load", "out.zarr", "--parts", f"{n + 1}/{parts}"]) for n in range(parts)]
if {load.wait() for load in loads} != {0}:
    sys.exit("a load failed")
subprocess.run([tool, "finalise", "out.zarr"], check=True)
