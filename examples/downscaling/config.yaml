sources:
  fine: {files: data/fine.nc}
  coarse:
    files: data/coarse.nc
    # Each of its new cells is then 4 x 4 of the fine ones.
    transforms: [{regrid: {to: fine, factor: 4}}]
  orography: {files: data/orography.nc}

splits:
  train: {to: 2020-01}
  eval: {from: 2020-02}

datasets:
  downscaling:
    kind: windows
    fields:
      hr: {source: fine}
      lr: {source: coarse}
      height: {source: orography}
    patch: [16, 16]
    stride: [8, 8]
    format: memmap  # the tiles overlap
