"""What `cdo ml2pl` does, and no more: from a file of model levels to a file of pressure levels."""

import sys

import gridshard

path, output, *pressures = sys.argv[1:]
transforms = [{"to_levels": {"levels": list(map(float, pressures))}}]
gridshard.open_source(path, variables=["u", "v"], transforms=transforms).to_netcdf(output)
