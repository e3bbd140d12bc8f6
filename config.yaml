# The demo: three datasets from two years of SYNTHETIC weather, which a rule writes first.
# For your own files, start with `gridshard init FILES`. docs/reference/config.md lists every key.

sources:
  synthetic:
    files:
      - results/synthetic/gridshard_synthetic_2001.nc
      - results/synthetic/gridshard_synthetic_2002.nc
    variables: [t2m, vo, tp]

splits:
  train: {from: 2001, to: 2002-06}
  eval: {from: 2002-07}

datasets:
  pairs:  # two patches of one place; the label is the number of steps between them
    kind: pairs
    patch: [24, 24]
    per_step: 4
    max_lag: 8
    latitude: [-60, 60]
    shards: 4

  superres:  # a patch and its 4 x 4 average
    kind: superres
    patch: [32, 32]
    per_step: 2
    factor: 4
    shards: 2

  forecast:  # the last twelve hours, and the temperature and the rain total of the next day
    kind: windows
    fields:
      past: {offsets: [-12h, -6h, 0h]}
      temperature: {channels: [t2m], offsets: [24h]}
      rain: {channels: [tp], offsets: [6h, 12h, 18h, 24h], reduce: sum}
    normalize:
      method: zscore
      variables: {tp: {method: log_positive}}
    format: memmap
