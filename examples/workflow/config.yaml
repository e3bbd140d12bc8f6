data:  # a gridshard config
  sources:
    weather:
      files: [data/t2m_2001.nc, data/t2m_2002.nc]
  splits:
    train: {to: 2001}
    eval: {from: 2002}
  datasets:
    tomorrow:
      kind: windows
      fields:
        past: {offsets: [-1d, 0d]}
        future: {offsets: [1d]}
      format: memmap

train:
  ridge: 0.01
