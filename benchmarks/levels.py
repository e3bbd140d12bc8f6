"""From model levels to pressures, beside `cdo ml2pl`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np
from computing import config
from timing import Row, Setting, gridshard, measure, program

import gridshard as library

PRESSURES = [50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000]
LEVELS, GRID, NAMES, STEPS = 137, (721, 1440), ("u", "v"), 2


def half_levels() -> tuple[np.ndarray, np.ndarray]:
    """Coefficients that are spaced much as ECMWF's are: 48 levels above 50 hPa, and 23 below 850."""
    pressure = np.exp(
        np.interp(
            np.arange(138),
            [0, 14, 48, 60, 83, 96, 114, 137],
            np.log([1, 1e2, 5e3, 1e4, 3e4, 5e4, 85e3, 101325]),
        )
    )
    pressure[0] = 0
    b = ((pressure - 7000).clip(0) / (101325 - 7000)) ** 1.4
    return pressure - 101325 * b, b


def write_model_levels(path: Path) -> None:
    """As cdo writes ERA5's model levels, with mountains on a third of the globe."""
    random, (a, b) = np.random.default_rng(0), half_levels()
    lat, lon = np.linspace(90, -90, GRID[0]), np.arange(GRID[1]) / 4
    relief = np.sin(np.radians(5 * lat))[:, None] * np.cos(np.radians(4 * lon)) - 0.2
    with netCDF4.Dataset(path, "w") as file:
        axes = {"time": 6.0 * np.arange(STEPS), "lev": np.arange(1.0, LEVELS + 1), "lat": lat, "lon": lon}
        for name, values in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        for ending, (own_a, own_b) in {
            "i": (a, b),
            "m": ((a[1:] + a[:-1]) / 2, (b[1:] + b[:-1]) / 2),
        }.items():
            file.createDimension(f"nhy{ending}", len(own_a))
            file.createVariable(f"hya{ending}", "f8", f"nhy{ending}")[:] = own_a
            file.createVariable(f"hyb{ending}", "f8", f"nhy{ending}")[:] = own_b
        file["time"].units, file["lat"].units, file["lon"].units = (
            "hours since 2000-01-01",
            "degrees_north",
            "degrees_east",
        )
        terms = {"formula_terms": "ap: hyam b: hybm ps: aps", "long_name": "hybrid level at layer midpoints"}
        file["lev"].setncatts({"standard_name": "hybrid_sigma_pressure", "units": "level"} | terms)
        surface = file.createVariable("aps", "f4", ("time", "lat", "lon"))
        surface.setncatts({"units": "Pa", "standard_name": "surface_air_pressure"})
        surface[:] = 101500 - 55000 * relief.clip(0) * random.uniform(0.8, 1, (STEPS, *GRID))
        for name in NAMES:
            variable = file.createVariable(name, "f4", tuple(axes), chunksizes=(1, 1, *GRID))
            for step, level in np.ndindex(STEPS, LEVELS):
                variable[step, level] = random.random(GRID, np.float32)


def model_levels(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_model_levels(path := folder / "input.nc")
    settings = config(path.name, [{"to_levels": {"levels": PRESSURES}}])
    settings["sources"]["s"] |= {"variables": list(NAMES), "missing": "fill"}
    cdo = f"cdo -s -P 2 ml2pl,{','.join(str(100 * level) for level in PRESSURES)} input.nc cdo.nc"
    build, alone, peer = setting.alternate(
        partial(gridshard, settings, folder),
        partial(program, "to_levels", folder, path, "ours.nc", *PRESSURES),
        partial(measure, cdo.split(), folder),
        inputs=[path],
    )
    data = library.open(folder / "results/datasets/d")
    (batch,) = data.batches(len(data), shuffle=False)
    ours, is_valid = data.denormalize("x", batch["x"])[:, 0], batch["x_mask"][:, 0] == 1
    with netCDF4.Dataset(folder / "cdo.nc") as file:
        theirs = np.concatenate([file[name][:].filled(np.nan) for name in NAMES], 1)
    # cdo also fills the few metres between the lowest level and the ground.
    assert (is_valid != np.isfinite(theirs)).mean() < 0.005, "cdo has other cells"
    assert np.abs(ours - theirs)[is_valid].max() < 1e-3, "cdo's values differ"
    with netCDF4.Dataset(folder / "ours.nc") as file:
        (written,) = (variable for variable in file.variables.values() if variable.ndim == 5)
        assert np.abs(written[:, 0] - theirs).max() < 1e-3, "cdo's values differ"
    work = f"{path.stat().st_size / 1e9:.1f} GB from 137 model levels to 13 pressures"
    yield Row(f"{work}, as a dataset", "cdo", build, peer)
    yield Row("the same as a NetCDF file, by `open_source`", "cdo", alone, peer)
