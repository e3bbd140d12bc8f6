# For a dry run only: make_input.py writes headers without values.
sources:
  era5:
    files: data/era5_*.h5
    array: data
    axes: [channel, time, y, x]
    variables: [divergence, vorticity]
    start: from_name
    step: 3h

datasets:
  pairs:
    kind: pairs
    patch: [160, 160]
    per_step: 20
    max_lag: 31
    latitude: [-60, 60]
