# For `snakemake --sdm conda`. The library itself comes from the installation that starts the run.
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - cftime>=1.6.4
  - google-crc32c>=1.6
  - imagecodecs>=2025.3.30
  - jinja2>=3.1
  - numpy>=2.4.5
  - pydantic>=2.11,<3
  - python-isal>=1.8
  - pyyaml>=6.0.3
  - scipy>=1.15
  - cf-units>=3.3
  - basemap-data>=2.0
  - matplotlib-base>=3.9
  - pillow>=10.1
  - h5py>=3.12.1
  - hdf5plugin>=5.0
  - netcdf4>=1.7.1
  - pyproj>=3.6.1
  - cfgrib>=0.9.15
  - python-eccodes>=2.43
  - zarr>=3.0.1
  - aiohttp>=3.10
  - gcsfs>=2025.9
  - h5netcdf>=1.6
  - s3fs>=2025.9
