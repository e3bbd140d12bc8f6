"""Predict the next three radar images, with a loss over the covered cells alone."""

import torch

import gridshard

torch.manual_seed(0)
train, held_out = (gridshard.open("results/datasets/nowcasting", split) for split in ("train", "eval"))
layers = torch.nn.Sequential(
    torch.nn.Conv2d(4, 16, (3, 9), padding="same"), torch.nn.GELU(), torch.nn.Conv2d(16, 3, 1)
)
optimizer = torch.optim.Adam(layers.parameters(), 1e-2)


def model(batch):
    return layers(torch.cat([batch["x"], batch["x_mask"]], 1)[:, :, 0])[:, :, None]


def loss(prediction, batch):
    """Rainy patches are drawn more often, and `weight` undoes the bias of that."""
    weights = batch["y_mask"] * batch["weight"][:, None, None, None, None]
    return (weights * (prediction - batch["y"]) ** 2).sum() / weights.sum()


for epoch in range(6):
    for batch in train.to_torch(16, epoch=epoch):
        optimizer.zero_grad()
        loss(model(batch), batch).backward()
        optimizer.step()

with torch.no_grad():
    (batch,) = held_out.to_torch(len(held_out), shuffle=False)
    held_out.stitch("y", [(model(batch), batch)]).to_netcdf("nowcast.nc")
    scorer = held_out.scorer("y", thresholds={"rain": [1]}, windows=[5])
    scorer.add(model(batch), batch)

at_15_minutes = scorer.result().sel(region="all", channel="rain", threshold=1, window=5).isel(lead=-1)
for name in "csi", "fss":
    print("{}: model {:.3f}, persistence {:.3f}".format(name, *at_15_minutes[name].values))
