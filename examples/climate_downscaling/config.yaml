sources:
  era5:
    files: data/reanalysis.nc
    treat_as: {tp: {amount: 3h}}  # the file does not say which period its rain covers
    transforms:
      - resample: {step: 1d, method: mean, variables: {tp: sum}, label: start}
  coarse:
    source: era5
    transforms: [{coarsen: 4}]
  orography: {files: data/orography.nc}

datasets:
  downscaling:
    kind: windows
    fields:
      hr: {source: era5, bounds: {tp: [0, null]}}
      lr: {source: coarse}
      height: {source: orography}
    patch: [16, 16]
    per_step: 4
