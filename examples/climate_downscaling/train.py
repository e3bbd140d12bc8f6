"""Learn the reanalysis's fine days from its coarse ones."""

import torch
from model import Downscaler

import gridshard

torch.manual_seed(0)
data, model = gridshard.open("results/datasets/downscaling"), Downscaler()
optimizer, loader = torch.optim.Adam(model.parameters(), 0.01), data.to_torch(16)
for _ in range(15):
    for batch in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(batch), batch["hr"]).backward()
        optimizer.step()

torch.save(model.state_dict(), "downscaler.pt")
data.save_preprocessor("downscaler.gridshard")
