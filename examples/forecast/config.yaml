sources:
  era5:
    files: [data/surface_*.nc, data/levels_*.nc]
    variables: [t2m, u10, v10, tp, z]
    transforms:
      - derive: {ws10: "hypot(u10, v10)"}
      # ERA5's tp is the rain of the hour before, so a sum of six is stamped with its end.
      - resample: {step: 6h, method: point, variables: {tp: sum}, label: end}
      - regrid: {resolution: 15}
      - forcings: [tisr, sin_day, cos_day]
  land:
    files: data/constants.nc
    constant: true
    transforms:
      - regrid: {to: era5}
      - forcings: [sin_lat]

splits:
  train: {to: 2020-01-16}
  eval: {from: 2020-01-17}

datasets:
  forecast:
    kind: windows
    format: memmap
    fields:
      x: {source: era5, channels: [t2m, ws10, tp, z], offsets: [-6h, 0h]}
      sun: {source: era5, channels: [tisr, sin_day, cos_day], offsets: {from: 6h, to: 24h}}
      land: {source: land}
      y: {source: era5, channels: [t2m, ws10, tp, z], offsets: {from: 6h, to: 24h}, difference: 6h}
