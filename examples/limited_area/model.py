"""The interior steps forward by itself. The outermost cells are the driver's."""

import torch


class LimitedArea(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.interior, self.rim = torch.nn.Conv2d(1, 1, 3), torch.nn.Conv2d(1, 1, 1)

    def forward(self, inputs):
        # A field is (sample, offset, channel, y, x), and these have one offset.
        later = self.rim(inputs["boundary"][:, 0]).clone()
        later[..., 1:-1, 1:-1] = self.interior(inputs["x"][:, 0])
        return later[:, None]
