"""Reading a mesh and writing its weights. Imports are left out, as the workflow's jobs share them."""

import json
import sys
import time
from pathlib import Path

import scipy.spatial  # noqa: F401

import gridshard.sources.formats.hdf5
import gridshard.sources.formats.netcdf  # noqa: F401
from gridshard.config.source import Source
from gridshard.grids.axes import at_resolution
from gridshard.sources.files.scan import scan_source
from gridshard.transforms.regrid import WeightsFit

source, start = Source(files=[sys.argv[1]]), time.perf_counter()
mesh = scan_source(source)[0].variables[0].grid
WeightsFit(mesh, at_resolution(mesh, 0.25), "nearest").write(Path(sys.argv[2]), threads=2)
print(json.dumps({"seconds": time.perf_counter() - start}))
