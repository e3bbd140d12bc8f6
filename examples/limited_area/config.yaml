sources:
  region: {files: data/region.nc}
  driver:
    files: data/driver.nc
    variables: [t]  # to_levels reads the surface pressure too
    transforms:
      - to_levels: {levels: [850]}
      - resample: {step: 1h, method: linear}
      - regrid: {to: region, method: bilinear}

datasets:
  limited_area:
    kind: windows
    fields:
      x: {source: region}
      boundary: {source: driver, offsets: [1h]}
      y: {source: region, offsets: [1h]}
