"""Forecast two days from the latest of some new files."""

import torch
from model import Model

import gridshard

pre = gridshard.load_preprocessor("forecast.gridshard")
model = Model(len(pre.channels("x")), len(pre.channels("sun") + pre.channels("land")))
model.load_state_dict(torch.load("forecast.pt"))

forecast = pre.forecast(model.eval(), {"era5": "new/*.nc"}, steps=8, valid_times=True)
forecast.to_netcdf("forecast.nc")
print(forecast)
