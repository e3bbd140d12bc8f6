"""Forecast tomorrow's temperature on several processes. A stopped run resumes where it was, on any number."""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist

import gridshard

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset", nargs="?", default="results/datasets/forecast")
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--batch", type=int, default=16, help="of all processes together")
parser.add_argument("--stop-after", type=int, help="steps, as a job's time limit would")
parser.add_argument("--checkpoint", type=Path, default=Path("forecast.pt"))
arguments = parser.parse_args()


class Forecast(torch.nn.Module):
    """Today's temperature, plus a change that is learned from the last twelve hours."""

    def __init__(self, planes):
        super().__init__()
        self.first = torch.nn.Conv2d(planes, 8, (1, 9), padding="same", padding_mode="circular")
        self.last = torch.nn.Conv2d(8, 1, 1)

    def forward(self, past):  # (sample, offset, channel, y, x), with t2m as channel 0
        # Differences from now say more than the fields themselves, which barely change.
        planes = torch.cat([5 * (past[:, :-1] - past[:, -1:]), past[:, -1:]], 1).flatten(1, 2)
        return past[:, -1:, :1] + 0.1 * self.last(self.first(planes).tanh())[:, None]


def save(epoch, consumed):
    if dist.get_rank() == 0:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"epoch": epoch, "consumed": consumed}, f"{arguments.checkpoint}.partial")
        os.replace(f"{arguments.checkpoint}.partial", arguments.checkpoint)


def fit(first_epoch, consumed):
    """Returns whether it reached the end."""
    parallel, steps = torch.nn.parallel.DistributedDataParallel(model), 0
    own = arguments.batch // dist.get_world_size()
    for epoch in range(first_epoch, arguments.epochs):
        # The rank and the world size come from torch.distributed.
        for batch in train.to_torch(own, epoch=epoch, start=consumed):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(parallel(batch["past"]), batch["temperature"]).backward()
            optimizer.step()
            consumed, steps = consumed + own * dist.get_world_size(), steps + 1
            if steps == arguments.stop_after:
                save(epoch, consumed)
                return False
        consumed = 0
        save(epoch + 1, consumed)
    return True


@torch.no_grad()
def evaluate():
    sums = torch.zeros(3, dtype=torch.float64)
    for batch in held_out.to_torch(32, shuffle=False):  # the ranks together see each sample once
        fields = model(batch["past"]), batch["past"][:, -1:, :1], batch["temperature"]
        forecast, persistence, truth = (held_out.denormalize("temperature", field) for field in fields)
        sums += torch.tensor(
            [((forecast - truth) ** 2).sum(), ((persistence - truth) ** 2).sum(), truth.size]
        )
    dist.all_reduce(sums)
    return (sums[:2] / sums[2]).sqrt().tolist()


dist.init_process_group("gloo")
torch.manual_seed(0)
train, held_out = (gridshard.open(arguments.dataset, split) for split in ("train", "eval"))
model = Forecast(train[0]["past"][..., 0, 0].size)
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
saved = {"epoch": 0, "consumed": 0}
if arguments.checkpoint.exists():
    saved = torch.load(arguments.checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])

message = "stopped; run again to resume"
if fit(saved["epoch"], saved["consumed"]):
    message = "eval RMSE in K: model {:.3f}, persistence {:.3f}".format(*evaluate())
if dist.get_rank() == 0:
    print(f"from epoch {saved['epoch']}, sample {saved['consumed']}: {message}")
dist.destroy_process_group()
