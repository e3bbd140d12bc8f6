"""Apply the downscaler to a climate model with other names, units, cells and dates."""

import torch
from model import Downscaler

import gridshard

model = Downscaler()
model.load_state_dict(torch.load("downscaler.pt"))

cmip = {
    "files": "cmip/*.nc",
    "transforms": [{"rename": {"tas": "t2m", "pr": "tp"}}, {"regrid": {"method": "bilinear"}}],
}
pre = gridshard.load_preprocessor("downscaler.gridshard")
fine = pre.predict(
    model, {"era5": cmip}, target="hr", tile=[16, 16], blend="hann", valid_times=True, to="fine_2095.nc"
)
print(fine)
