sources:
  hrrr:
    files: s3://noaa-hrrr-bdp-pds/hrrr.2024060[1-3]/conus/hrrr.t*z.wrfsfcf01.grib2
    storage_options: {anon: true}
    variables: [refc, t2m, u10, v10, tp]
    axes: {time: valid_time}

splits: {train: 0.8, eval: 0.2}

datasets:
  next_hour:
    kind: windows
    format: memmap
    fields:
      x: {offsets: [-1h, 0]}
      y: {offsets: [1h], channels: [refc, tp]}
    normalize: {method: zscore}
