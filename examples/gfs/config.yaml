sources:
  gfs:
    files: s3://noaa-gfs-bdp-pds/gfs.2024010*/*/atmos/gfs.t*z.pgrb2.0p25.f000
    storage_options: {anon: true}
    variables: [t2m, u10, v10, prmsl, isobaricInhPa/gh, isobaricInhPa/t]
    levels: {isobaricInhPa/gh: [500], isobaricInhPa/t: [850]}

splits: {train: 0.8, eval: 0.2}

datasets:
  next_step:
    kind: windows
    format: memmap
    fields:
      x: {offsets: [0]}
      y: {offsets: [6h]}
    normalize: {method: zscore}
