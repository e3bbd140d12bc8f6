"""The probe's model in PyTorch."""

import itertools
import math
from collections.abc import Mapping

import torch
from torch import nn

from gridshard.loading.dataset import Dataset
from gridshard.report.probe import Inputs, Training


def device_name() -> str | None:
    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def training(data: Dataset, batch_size: int, inputs: Inputs) -> Training:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.ModuleList(map(_layers, inputs.values())).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.0)

    def step(batch: Mapping[str, torch.Tensor]) -> float:
        outputs = []
        for (name, axes), layers in zip(inputs.items(), model, strict=True):
            values = batch[name].to(device, non_blocking=True)
            if "y" in axes:
                values = values.movedim([list(axes).index(axis) + 1 for axis in "yx"], [-2, -1]).flatten(
                    1, -3
                )
            outputs.append(layers(values))
        loss = torch.stack(outputs).sum(0).square().mean()
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.item()

    return (batch for epoch in itertools.count() for batch in data.to_torch(batch_size, epoch=epoch)), step


def _layers(axes: Mapping[str, int]) -> nn.Module:
    size = math.prod(axes.values())
    if "y" not in axes:
        return nn.Sequential(nn.Flatten(), nn.Linear(size, 128), nn.Tanh(), nn.Linear(128, 1))
    first, second = nn.Conv2d(size // (axes["y"] * axes["x"]), 16, 3, 2, 1), nn.Conv2d(16, 32, 3, 2, 1)
    return nn.Sequential(
        first, nn.Tanh(), second, nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 1)
    )
