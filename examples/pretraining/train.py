"""Learn the next two days from two climate models, of which each has variables that the other lacks."""

import torch

import gridshard

torch.manual_seed(0)
train, held_out = (
    gridshard.mix([gridshard.open(f"results/datasets/{name}", split) for name in "ab"], channels="union")
    for split in ("train", "eval")
)
count = len(train.channels("x"))
layer = torch.nn.Conv2d(count, count, (1, 7), padding="same", padding_mode="circular")
optimizer = torch.optim.Adam(layer.parameters(), 2e-2)


def model(inputs):
    return layer(inputs["x"][:, -1])


def error(prediction, batch):
    """Of each sample: the mean square over the channels that it has."""
    squares, has = ((prediction - batch["y"]) ** 2).mean((1, 3, 4)), batch["y_channels"]
    return (squares * has).sum(1) / has.sum(1)


loader = train.to_torch(16)
for _ in range(5):
    for batch in loader:
        optimizer.zero_grad()
        error(train.rollout(model, batch), batch).mean().backward()
        optimizer.step()

(batch,) = held_out.to_torch(len(held_out), shuffle=False)
errors = torch.stack([error(guess, batch) for guess in (held_out.rollout(model, batch), batch["x"])], 1)
for n, name in enumerate("ab"):
    own = errors[batch["dataset"] == n].mean(0).sqrt().tolist()
    print("{}: normalized RMSE: model {:.3f}, persistence {:.3f}".format(name, *own))
