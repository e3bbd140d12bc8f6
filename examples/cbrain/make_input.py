"""Write synthetic noise in SPCAM's layout: a NetCDF 3 file a day, half-hourly, from noleap year 0000."""

from pathlib import Path

import netCDF4
import numpy as np

AXES = {  # really 30 levels of 64 x 128
    "lev": (np.array([3.643, 103.3, 409.1, 763.4, 992.6]), "level"),
    "lat": (np.linspace(-75, 75, 6), "degrees_north"),
    "lon": (np.arange(12) * 30.0, "degrees_east"),
}
PROFILES = {  # mean, std and units
    "TBP": (250, 20, "K"),
    "QBP": (5e-3, 1e-3, "kg/kg"),
    "dTdt_adiabatic": (0, 5e-5, "K/s"),
    "dQdt_adiabatic": (0, 2e-8, "kg/kg/s"),
    "SPDT": (0, 4e-5, "K/s"),
    "SPDQ": (0, 2e-8, "kg/kg/s"),
}
SURFACE = {
    "PS": (1e5, 800, "Pa"),
    "SOLIN": (400, 90, "W/m2"),
    "SHFLX": (12, 9, "W/m2"),
    "LHFLX": (80, 20, "W/m2"),
}

random = np.random.default_rng(0)
Path("data").mkdir(exist_ok=True)
for day in range(5):
    path = f"data/AndKua_aqua_SPCAM3.0.cam2.h1.0000-01-{day + 1:02d}-00000.nc"
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        time = day + np.arange(48) / 48, "days since 0000-01-01 00:00:00"
        for name, (values, units) in ({"time": time} | AXES).items():
            file.createDimension(name, None if name == "time" else len(values))
            file.createVariable(name, "f8", (name,))[:] = values
            file[name].units = units
        file["time"].calendar = "noleap"
        for name, (mean, std, units) in (PROFILES | SURFACE).items():
            dims = ("time", "lev", "lat", "lon") if name in PROFILES else ("time", "lat", "lon")
            variable = file.createVariable(name, "f4", dims)
            variable[:], variable.units = random.normal(mean, std, variable.shape), units
