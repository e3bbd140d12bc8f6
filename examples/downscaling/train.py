"""Learn fine temperatures from coarse ones and the orography, and stitch the held-out days into maps."""

import keras

import gridshard

keras.utils.set_random_seed(0)
train, held_out = (gridshard.open("results/datasets/downscaling", split) for split in ("train", "eval"))

# A field is (offset, channel, y, x), and these have one offset and one channel.
lr, height = (keras.Input(train[0][name].shape) for name in ("lr", "height"))
planes = [keras.layers.Reshape((*field.shape[-2:], 1))(field) for field in (lr, height)]
planes[0] = keras.layers.UpSampling2D(4, interpolation="bilinear")(planes[0])
hidden = keras.layers.Conv2D(8, 3, padding="same", activation="gelu")(keras.layers.concatenate(planes))
model = keras.Model(
    [lr, height], keras.layers.Reshape(train[0]["hr"].shape)(keras.layers.Conv2D(1, 1)(hidden))
)

model.compile(keras.optimizers.Adam(1e-2), "mse")
batches = train.to_tensorflow(16, epochs=5).map(lambda batch: ((batch["lr"], batch["height"]), batch["hr"]))
model.fit(batches, verbose=0)

tiles = (
    (model([batch["lr"], batch["height"]]), batch) for batch in held_out.to_tensorflow(64, shuffle=False)
)
maps = held_out.stitch("hr", tiles, blend="hann", valid_times=True)
maps.to_netcdf("downscaled.nc")
print(maps)
