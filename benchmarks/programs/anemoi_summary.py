"""What an anemoi dataset holds: its statistics, and a sum over one step."""

import json
import sys

import numpy as np
from anemoi.datasets import open_dataset

data = open_dataset(sys.argv[1])
statistics = zip(data.variables, data.statistics["mean"], data.statistics["stdev"], strict=True)
channels = {name: {"mean": float(mean), "std": float(std)} for name, mean, std in statistics}
print(
    json.dumps({"channels": channels, "steps": len(data), "total": float(np.abs(data[5]).sum(dtype=float))})
)
