sources:
  ecmwf:
    files:
      - data/training-input/0.3.0/netcdf/ecmwf-hindcast-t2m-*.nc
      - data/test-input/0.3.0/netcdf/ecmwf-forecast-t2m-*.nc
    variables: [t2m]
  observed:
    files:
      - data/training-output-reference/0.3.1/t2m-*.nc
      - data/test-output-reference/0.3.1/t2m-*.nc
    variables: [t2m]
    missing: fill

splits:
  train: {to: 2019}
  test: {from: 2020}

datasets:
  t2m:
    kind: ensemble
    source: ecmwf
    truth: observed
    members: each
    compression: none
