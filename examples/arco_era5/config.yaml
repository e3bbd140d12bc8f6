# Six-hour forecasts of two fields, straight from Google's public copy of ERA5.
sources:
  era5:
    files: gs://gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3
    storage_options: {anon: true}
    variables: [2m_temperature, geopotential]
    levels: [500, 850]
    transforms:
      - resample: {step: 6h, method: point}
      - regrid: {resolution: 1.5}

splits:
  train: {from: 2020-01-01, to: 2020-01-05}
  eval: {from: 2020-01-06, to: 2020-01-07}

datasets:
  forecast:
    kind: windows
    format: memmap
    fields:
      x: {offsets: [-6h, 0h]}
      y: {offsets: [6h]}
