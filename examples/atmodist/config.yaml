sources:
  era5:
    files: [data/ds_train_1979_1998.hdf5, data/ds_eval_2000_2005.hdf5]
    array: data
    axes: [channel, time, y, x]
    variables: [divergence, vorticity]
    start: from_name
    step: 3h

splits:
  train: {files: "*train*"}
  eval: {files: "*eval*"}

datasets:
  rplearn:
    kind: pairs
    patch: [8, 8]  # [160, 160] on the real grid
    per_step: 20
    max_lag: 31
    latitude: [-60, 60]
    shards: 2

  sr:
    kind: superres
    patch: [8, 8]  # [96, 96] on the real grid
    per_step: 20
    factor: 4
    latitude: [-60, 60]
    splits: [train]
    shards: 2

  sr_whole:  # whole frames in time order, to evaluate on
    kind: superres
    factor: 4
    splits: [eval]
    shuffle: false
    shards: 2
