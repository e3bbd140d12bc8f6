"""Learn next month's anomalies from three climate models, with most weight on the shortest run."""

import torch

import gridshard

torch.manual_seed(0)
train = gridshard.mix([gridshard.open(f"results/datasets/{name}") for name in "abc"], weights=[1, 1, 2])
layer = torch.nn.Conv2d(1, 1, (1, 7), padding="same", padding_mode="circular")
optimizer = torch.optim.Adam(layer.parameters(), 3e-2)
area = torch.from_numpy(train.area_weights("y"))

for epoch in range(3):
    for batch in train.to_torch(16, epoch=epoch):
        optimizer.zero_grad()
        (area * (layer(batch["x"][:, 0]) - batch["y"][:, 0]) ** 2).mean().backward()
        optimizer.step()

for name in "abc":
    held_out = gridshard.open(f"results/datasets/{name}", "eval")
    (batch,) = held_out.to_torch(len(held_out), shuffle=False)
    arrays = layer(batch["x"][:, 0]), batch["x"], batch["y"]
    model, persistence, truth = (held_out.to_xarray("y", values, batch) for values in arrays)
    model.to_netcdf(f"next_month_{name}.nc")  # in that model's calendar
    errors = [float(((guess.tas - truth.tas) ** 2).mean() ** 0.5) for guess in (model, persistence)]
    print("{}: RMSE in K: model {:.3f}, persistence {:.3f}".format(name, *errors))
