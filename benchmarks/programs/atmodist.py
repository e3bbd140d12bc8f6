"""The reference workload, by the script in a given folder."""

import importlib
import sys

sys.path.append(sys.argv[1])
script = importlib.import_module("atmodist_data_tool")
sampler = script.DataSampler(
    "rplearn", sys.argv[2], "original.{}.tfrecords", (160, 160), 20, 31, (30, 150), n_files=2
)
sampler.mean = sampler.std = sampler.mean_log1p = sampler.std_log1p = None
sampler.run()
