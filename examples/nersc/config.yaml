sources:
  era5:
    files: data/*/*.h5
    array: fields
    axes: [time, channel, y, x]
    variables: [u10, v10, t2m, sp]
    extent: {latitude: [90, -90], longitude: [0, 350]}  # 359.75 on the real grid
    crop: {rows: [0, 18]}  # without the south pole

splits:
  train: {files: "train/*"}
  valid: {files: "valid/*"}
  test: {files: "test/*"}

datasets:
  forecast:
    kind: windows
    fields:
      input: {offsets: [0]}
      target: {offsets: [1]}  # dt
    normalize: {method: zscore}
