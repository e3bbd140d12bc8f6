"""The files and the config of `plain-numbers`: a preprocessor of much that release 1.1 got wrong.

Release 1.1 ran this module as a script, in an empty folder. `served.npz` has the samples that it trained on.
"""

import h5py
import netCDF4
import numpy as np
from support import noise, write

HOURS, LAT = np.arange(1.0, 97), np.linspace(90, -90, 4)
SIX_HOURLY = {"resample": {"step": "6h", "method": "point"}}
DAILY = {"resample": {"step": "1d"}}
SOURCES = {
    "means": {"files": "means.nc", "transforms": [{"coarsen": 2}, DAILY, {"forcings": ["tisr"]}]},
    "picked": {
        "files": "means.nc",
        "variables": ["tp"],
        "transforms": [SIX_HOURLY, {"resample": {"step": "1d", "method": "sum", "label": "start"}}],
    },
    "clipped": {
        "files": "totals.nc",
        "transforms": [{"deaccumulate": {"variables": ["pev"], "clip": True, "may_fall": True}}, DAILY],
    },
    "summed": {
        "files": "totals.nc",
        "transforms": [{"resample": {"step": "1d", "method": "sum", "label": "start"}}, {"anomaly": {}}],
    },
    "upside_down": {"files": "upside_down.nc"},
    "turned": {
        "files": "turned.nc",
        "transforms": [{"regrid": {"resolution": 5, "method": "nearest"}}],
        "missing": "fill",
    },
    "square": {
        "files": "square.h5",
        "array": "data",
        "axes": ["time", "y", "x"],
        "start": "2000-01-01",
        "step": "1d",
        "transforms": [{"forcings": ["sin_lat"]}],
    },
}
CONFIG = {
    "sources": SOURCES,
    "datasets": {
        "d": {"kind": "windows", "shuffle": False, "fields": {name: {"source": name} for name in SOURCES}}
    },
}


def write_files():
    flagged = np.where(noise(96, 4, 6, seed=3) > 1, 251, np.abs(noise(96, 4, 6, seed=4)) * 9).astype("i2")
    variables = {
        "wdir": noise(96, 4, 6) * 40 % 360,
        "soil": np.where(noise(96, 4, 6, seed=1) > 0, 1, 7).astype("f4"),
        "tp": np.abs(noise(96, 4, 6, seed=2)),
        "speed": flagged,
    }
    attrs = {
        "wdir": {"units": "degree", "standard_name": "wind_from_direction"},
        "soil": {"flag_values": [1, 7]},
        "tp": {"units": "m", "cell_methods": "time: sum"},
        "speed": {"units": "m/s", "flag_values": [251]},
    }
    with netCDF4.Dataset(write("means.nc", variables, HOURS, lat=LAT, attrs=attrs), "a") as file:
        file.createDimension("two", 2)
        file.createVariable("bounds", "f8", ("time", "two"))[:] = HOURS[:, None] - [1, 0]
        file["time"].bounds = "bounds"
    totals = 30 - np.abs(noise(96, 4, 6, seed=5)).cumsum(0) * 10 + 15 * (HOURS % 2)[:, None, None] - 300
    write("totals.nc", {"pev": totals.astype("f4")}, HOURS, attrs={"pev": {"units": "m"}})
    days, jumping = np.arange(4.0) * 24, np.r_[0:3, 357:360] * 1.0
    write("upside_down.nc", {"a": noise(4, 4, 6, seed=6)}, days, lat=LAT[::-1], lon=jumping)
    winds = {"u": noise(4, 4, 6, seed=7), "v": noise(4, 4, 6, seed=8)}
    attrs = {name: {"standard_name": f"{axis}_wind", "grid_mapping": "pole"} for name, axis in ("ux", "vy")}
    pole = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 40.0,
        "grid_north_pole_longitude": -170.0,
    }
    write(
        "turned.nc",
        winds,
        days,
        lat=np.arange(4.0) * 4,
        lon=np.arange(6.0) * 4,
        attrs=attrs,
        scalars={"pole": (0, pole)},
    )
    with h5py.File("square.h5", "w") as file:
        file["data"] = noise(4, 4, 4, seed=9)


if __name__ == "__main__":
    from support import build, whole

    import gridshard

    write_files()
    build(CONFIG)
    data = gridshard.open("results/datasets/d")
    data.save_preprocessor("model.gridshard")
    np.savez_compressed("served.npz", **whole(data))
