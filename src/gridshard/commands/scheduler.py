"""`python -m snakemake`, with a quicker start."""

import gc
import importlib.util
import sys

if __name__ == "__main__":
    gc.disable()
    # Snakemake imports every plugin, and Slurm's imports pandas for a report that is seldom asked for.
    if (spec := importlib.util.find_spec("pandas")) and spec.loader:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules["pandas"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["pandas"])
    from snakemake.cli import main

    gc.freeze()
    gc.enable()
    sys.argv[0] = "snakemake"
    main()
