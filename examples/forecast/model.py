"""A small convolutional model of the change over one step."""

import torch


class Model(torch.nn.Module):
    def __init__(self, channels: int, other_planes: int) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(2 * channels + other_planes, 32, (1, 5), padding="same", padding_mode="circular"),
            torch.nn.GELU(),
            torch.nn.Conv2d(32, channels, 1),
        )

    def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        """Each input is (sample, offset, channel, y, x)."""
        before, now = inputs["x"].unbind(1)
        return self.layers(torch.cat([now, 4 * (now - before), inputs["sun"][:, 0], inputs["land"][:, 0]], 1))
