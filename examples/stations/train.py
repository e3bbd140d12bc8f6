"""Learn each station's bias and spread from the ensemble's mean and spread."""

import torch

import gridshard

torch.manual_seed(0)
train, held_out = (gridshard.open("results/datasets/stations", split) for split in ("train", "eval"))
layer = torch.nn.Conv2d(2, 2, 1)
of_station = torch.zeros(2, 1, len(train.coords("y")["station"]), requires_grad=True)
optimizer = torch.optim.Adam([*layer.parameters(), of_station], 3e-2)


def model(batch):
    mean, log_spread = (layer(batch["x"][:, 0]) + of_station)[:, None].split(1, 2)
    return torch.distributions.Normal(mean, log_spread.exp())


loader = train.to_torch(32)
for _ in range(15):
    for batch in loader:
        optimizer.zero_grad()
        (-model(batch).log_prob(batch["y"]) * batch["y_mask"]).mean().backward()
        optimizer.step()

(batch,) = held_out.to_torch(len(held_out), shuffle=False)
corrected, truth = (held_out.to_xarray("y", values, batch) for values in (model(batch).mean, batch["y"]))
corrected.to_netcdf("at_stations.nc")
raw = held_out.denormalize("x", batch["x"])[:, :, 0, 0] - 273.15
errors = [float(((guess - truth.t2m) ** 2).mean() ** 0.5) for guess in (corrected.t2m, raw)]
print("RMSE in K: model {:.3f}, ensemble mean {:.3f}".format(*errors))
