"""Forecast a day from one analysis of the region, with the driver's forecast at its edges."""

import torch
from model import LimitedArea

import gridshard

model = LimitedArea()
model.load_state_dict(torch.load("limited_area.pt"))

files = {"region": "new/region.nc", "driver": {"files": "new/driver.nc", "axes": {"time": "valid_time"}}}
pre = gridshard.load_preprocessor("limited_area.gridshard")
print(pre.forecast(model, files, steps=24, to="forecast.nc"))
