sources:
  ifs:
    files:
      - s3://ecmwf-forecasts/2024060*/00z/ifs/0p25/oper/*-0h-oper-fc.grib2
      - s3://ecmwf-forecasts/2024060*/00z/ifs/0p25/oper/*-24h-oper-fc.grib2
    storage_options: {anon: true}
    variables: [t2m, msl, gh]
    levels: [500]

splits: {train: 0.8, eval: 0.2}

datasets:
  day_ahead:
    kind: windows
    format: memmap
    fields:
      x: {channels: [t2m_0h, msl_0h, gh_500_0h]}
      y: {channels: [t2m_24h, msl_24h, gh_500_24h]}
    normalize: {method: zscore}
