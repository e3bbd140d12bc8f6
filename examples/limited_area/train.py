"""Learn the region's next hour from its state, and from the driver at that hour."""

import torch
from model import LimitedArea

import gridshard

torch.manual_seed(0)
data, model = gridshard.open("results/datasets/limited_area"), LimitedArea()
optimizer, loader = torch.optim.Adam(model.parameters(), 0.02), data.to_torch(16)
for _ in range(60):
    for batch in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(batch), batch["y"]).backward()
        optimizer.step()

torch.save(model.state_dict(), "limited_area.pt")
data.save_preprocessor("limited_area.gridshard")
