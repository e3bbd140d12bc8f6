sources:
  radar:
    files: data/radar_*.nc
    missing: fill        # cells without coverage become 0, and each field gets a mask

splits:
  train: {to: 2020-06-03}
  eval: {from: 2020-06-04}

datasets:
  nowcasting:
    kind: windows
    format: memmap
    fields:              # no sample spans a lost image
      x: {offsets: [-5min, 0min]}
      y: {offsets: {from: 5min, to: 15min}}
    patch: [16, 16]
    stride: [16, 16]
    normalize: {method: log_positive, epsilon: 1}
    keep: {field: y, valid: 0.5, splits: [train]}
    importance: {field: y, scale: 1, multiplier: 5, floor: 0.05}     # on train only
