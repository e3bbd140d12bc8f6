sources:
  a:
    files: data/tas_a.nc
    transforms: &as_anomalies_on_one_grid
      - regrid: {resolution: 15}
      - anomaly: {by: month}       # from each model's own climate
  b: {files: data/tas_b.nc, transforms: *as_anomalies_on_one_grid}
  c: {files: data/tas_c.nc, transforms: *as_anomalies_on_one_grid}

splits:
  train: {to: 2012}
  eval: {from: 2013}

# Calendars differ, so each model is a dataset. Months differ in length, so offsets count steps.
datasets:
  a: {kind: windows, source: a, fields: &next_month {x: {offsets: [0]}, y: {offsets: [1]}}}
  b: {kind: windows, source: b, fields: *next_month}
  c: {kind: windows, source: c, fields: *next_month}
