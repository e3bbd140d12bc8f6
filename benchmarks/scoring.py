"""Scoring an ensemble in files, beside the package `scores`, and what more starts cost."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np
from timing import Row, Setting, gridshard, program

MEMBERS, LEADS, GRID = 10, 4, (360, 720)


def write_case(folder: Path, starts: int) -> tuple[dict, list[Path]]:
    """A forecast every six hours, and its truth. Returns the config, and the two files."""
    random, paths = (
        np.random.default_rng(0),
        [folder / f"{name}_{starts}.nc" for name in ("forecast", "truth")],
    )
    cells = {
        "lat": (np.linspace(89.75, -89.75, GRID[0]), "degrees_north"),
        "lon": (np.arange(GRID[1]) / 2, "degrees_east"),
    }
    truth = 280 + random.standard_normal((starts + LEADS, *GRID), np.float32)
    inner = {"number": (np.arange(MEMBERS), "1"), "step": (6 + 6 * np.arange(LEADS), "hours")}
    for path, steps, own in (paths[0], starts, inner), (paths[1], len(truth), {}):
        axes = {"time": (6 * np.arange(steps), "hours since 2000-01-01")} | own | cells
        with netCDF4.Dataset(path, "w") as file:
            for name, (values, units) in axes.items():
                file.createDimension(name, len(values))
                file.createVariable(name, "f8", name)[:], file[name].units = values, units
            variable = file.createVariable("t", "f4", tuple(axes))
            for step in range(steps):
                errors = random.standard_normal((MEMBERS, LEADS, *GRID), np.float32) if own else None
                variable[step] = truth[step + 1 : step + 1 + LEADS] + errors if own else truth[step]
    sources = {name: {"files": path.name} for name, path in zip("fo", paths, strict=True)}
    sources["normal"] = {"source": "o", "transforms": ["climatology"]}
    return {
        "sources": sources,
        "scores": {"mine": {"forecast": "f", "truth": "o", "climatology": "normal"}},
    }, paths


def scores(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    (few, _), (config, paths) = (write_case(folder, starts) for starts in (5, 50))
    programs = (
        partial(gridshard, few, folder),
        partial(gridshard, config, folder),
        partial(program, "package_scores", folder, *paths),
    )
    tenth, ours, theirs = setting.alternate(*programs, inputs=paths)
    with netCDF4.Dataset(folder / "results/scores/mine/scores.nc") as file:
        for name, values in theirs.said.items():
            assert np.allclose(file[name][0, 0, 0], values, 1e-4), f"the package's {name} differs"
    yield Row(
        f"RMSE, ACC and CRPS of {paths[0].stat().st_size / 1e9:.1f} GB of ten members", "scores", ours, theirs
    )
    yield Row("the same on 5 starts", "10 times the starts", tenth, ours)
