"""The coarse fields on the fine grid, and a correction that depends on them and on the orography."""

import torch


class Downscaler(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(3, 16, 1), torch.nn.GELU(), torch.nn.Conv2d(16, 2, 1)
        )

    def forward(self, inputs):
        # A field is (sample, offset, channel, y, x), and these have one offset.
        smooth = torch.nn.functional.interpolate(inputs["lr"][:, 0], scale_factor=4, mode="bilinear")
        return (smooth + self.layers(torch.cat([smooth, inputs["height"][:, 0]], 1)))[:, None]
