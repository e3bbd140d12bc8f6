"""Train on changes with an area-weighted loss, and a rollout that grows from one step to four."""

import torch
from model import Model

import gridshard

DATASET = "results/datasets/forecast"

torch.manual_seed(0)
held_out = gridshard.open(DATASET, "eval")
model = Model(len(held_out.channels("x")), len(held_out.channels("sun") + held_out.channels("land")))
optimizer = torch.optim.Adam(model.parameters(), 5e-3)
area = torch.from_numpy(held_out.area_weights("y"))

for epoch, steps in enumerate([1] * 8 + [2, 3, 4]):
    train = gridshard.open(DATASET, offsets={"y": steps})
    for batch in train.to_torch(4, epoch=epoch):
        loss = (area * (train.rollout(model, batch) - batch["y"]) ** 2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

torch.save(model.state_dict(), "forecast.pt")
train.save_preprocessor("forecast.gridshard")

with torch.no_grad():
    (batch,) = held_out.to_torch(len(held_out), shuffle=False)
    predicted, no_change = held_out.rollout(model, batch), 0
    losses = [(area * (change - batch["y"]) ** 2).mean() for change in (predicted, no_change)]
print("eval loss over four steps: model {:.3f}, no change {:.3f}".format(*losses))
