"""Reading a curvilinear grid, and writing its conservative weights to 0.25 degrees."""

import sys
from pathlib import Path

from gridshard.config.source import Source
from gridshard.grids.axes import at_resolution
from gridshard.sources.files.scan import scan_source
from gridshard.transforms.regrid import WeightsFit

grid = scan_source(Source(files=[sys.argv[1]]))[0].variables[0].grid
fit = WeightsFit(grid, at_resolution(grid, 0.25), "conservative", (grid.corners, None))
fit.write(Path(sys.argv[2]), threads=2)
