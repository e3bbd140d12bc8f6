sources:
  observed:
    files: data/observations.csv
    missing: fill                # some stations lack some days
  ensemble:
    files: data/ensemble.nc
    leads: [24h]
    transforms:
      - regrid: {to: observed, method: bilinear}
      - summarize_members: [mean, std]

splits:
  train: {to: 2020}
  eval: {from: 2021}

datasets:
  stations:
    kind: windows
    fields:
      x: {source: ensemble}                    # dated by the forecast's start
      y: {source: observed, offsets: [24h]}
