"""Persistence forecasts into a file, counting the frames that are read from the new files."""

import json
import sys

import numpy as np

import gridshard
from gridshard.sources.files.reader import FileReader

starts, steps, to = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
read, frames = FileReader.read, 0


def counted(reader, steps, members):
    global frames
    frames += len(steps)
    return read(reader, steps, members)


FileReader.read = counted
pre = gridshard.load_preprocessor("model.gridshard")
times = np.datetime64("2000-01-01T06") + np.arange(starts) * np.timedelta64(6, "h")
forecast = pre.forecast(lambda inputs: inputs["x"][:, -1], "input.nc", steps, time=times, batch_size=2, to=to)
assert (forecast.sizes["time"], forecast.sizes["lead"]) == (starts, steps)
print(json.dumps({"frames": frames}))
