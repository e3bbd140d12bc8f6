"""Reading finished datasets. Nothing here imports xarray, netCDF4, h5py or a training framework."""
