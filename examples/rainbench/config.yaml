sources:
  era5:
    files: data/era5/*_5.625deg.nc  # a file for each variable and year
    variables: [t2m, t]
    levels: [300, 500, 850]
  simsat:
    files: data/simsat/sat*.nc
    variables: [clbt]
    axes: {level: channel}
  imerg:
    files: data/imerg/imerg*.nc
    variables: [precipitationcal]
  constants:
    files: data/constants_5.625deg.nc
    variables: [lsm, orography]

splits:
  train: {to: 2017}
  valid: {from: 2018}

datasets:
  rain:
    kind: windows
    fields:
      state: {source: era5, offsets: [-12h, -9h, -6h, -3h, 0h]}
      satellite: {source: simsat, offsets: [-12h, -9h, -6h, -3h, 0h], align: past}
      constants: {source: constants}
      rain:
        source: imerg
        offsets: [115h, 116h, 117h, 118h, 119h, 120h]
        reduce: sum
        normalize: {method: log_positive}
    normalize: {method: zscore}
    format: memmap
