sources:
  a:
    files: data/a.nc
    variables: [ta, ua]
    transforms: &on_common_levels_and_cells
      - to_levels: {levels: [850, 500]}
      - regrid: {resolution: 15}
  b:
    files: data/b.nc
    variables: [ta, hus]         # to_levels also reads the surface pressure
    transforms: *on_common_levels_and_cells

splits: {train: 0.8, eval: 0.2}

datasets:
  a: {kind: windows, source: a, fields: &next_days {x: {offsets: [0d]}, y: {offsets: [1d, 2d]}}}
  b: {kind: windows, source: b, fields: *next_days}
